trainer:
  max_epochs: 0
model:
  encoder:
    class_path: fedgraph.methods.private.FilteredMemberships
    init_args:
      alpha: 30.0
      depth: 4
  losses: []
  server:
  - class_path: fedgraph.methods.private.PrivateClustering
  optimizer:
    class_path: torch.optim.SGD
    init_args:
      lr: 0.25
      momentum: 0.0
      dampening: 0.0
      weight_decay: 0.0
      nesterov: false
      maximize: false
      foreach: null
      differentiable: false
      fused: null
  local_steps: 4
  batch_size: 128
  num_clusters: 3
  min_clusters: 2
  max_clusters: 64
  center_per_site: false
  min_group_size: 5
  participation: 1.0
  late_share: 0.0
  quorum: 0.5
  secure_aggregation: true
  log_uploads: false
  client: fedgraph.Client
  batched: true
  stop_when_settled: true
  withhold_rare_words: false
  epsilon: 200.0
  delta: 1.0e-05
  column_bounds:
    budget:
    - 0.0
    - 9000.0
    months:
    - 0.0
    - 60.0
    started:
    - '2015-01-01'
    - '2025-01-01'
  expected_nodes: null
data:
  source: null
  num_clients: null
  split: louvain
  largest_component: false
  root: ~/.cache/fedgraph
  nodes_file: null
  edges_file: null
  features_file: null
  header: true
  id_column: null
  source_column: null
  target_column: null
  weight_column: null
  label_column: null
  exclude_columns: null
  categorical_columns: null
  hash_width: 64
  perturb:
    feature_noise: 0.0
    edge_noise: 0.0
    feature_sparsity: 0.0
    edge_sparsity: 0.0
  column_kinds:
    budget: numeric-point
    funded: boolean
    method: categorical
    months: numeric
    skills: tags
    started: time
    title: text
  site_column: null
  separator: null
  encoding: null
  quotes: true
  drop_unknown_nodes: false
  text_model: null
  legacy_reading: false
seed_everything: 0
import_from: []
