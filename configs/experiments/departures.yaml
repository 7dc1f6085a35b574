# Each departure from the paper, switched back in turn.
methods:
  - default-0.1
  - ablations/no-scaling
  - ablations/random-start
  - ablations/local-negatives
  - ablations/anchor-negatives
  - ablations/merge-by-distance
