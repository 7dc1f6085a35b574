# Each departure from the paper, switched back in turn.
methods:
  - default
  - ablations/no-scaling
  - ablations/random-start
  - ablations/local-negatives
  - ablations/anchor-negatives
  - ablations/merge-by-distance
