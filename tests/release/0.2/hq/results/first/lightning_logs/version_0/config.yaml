trainer:
  max_epochs: 2
model:
  encoder:
    class_path: fedgraph.nn.MixingEncoder
    init_args:
      width: 32
  losses:
  - class_path: fedgraph.losses.CommunityLoss
    init_args:
      weight: 0.2
      temperature: 1.0
      share: 0.5
  - class_path: fedgraph.losses.NodeLoss
    init_args:
      weight: 1.0
      temperature: 1.0
  - class_path: fedgraph.losses.TopologyLoss
    init_args:
      weight: 1.0
      temperature: 1.0
      num_walks: 2
      walk_length: 2
  server:
  - class_path: fedgraph.server.ColumnWeighing
    init_args:
      max_sparse_columns: 32768
      max_tested_occurrences: 1024
  - class_path: fedgraph.server.FilterChoice
    init_args:
      rank: 128
      steps: 3
      alpha: 10.0
      depth: 4
      first_steps: 2
  - class_path: fedgraph.server.FedAvg
    init_args:
      private: []
  - class_path: fedgraph.server.CommunityMerging
    init_args:
      reselect_at: []
      num_anchors: 128
      refine_steps: 3
      plateau: 0.98
      clear: true
      split: true
  - class_path: fedgraph.server.LloydStep
    init_args:
      setup_steps: 0
      final_steps: 3
  - class_path: fedgraph.server.Settling
    init_args:
      tolerance: 0.01
      patience: 2
  - class_path: fedgraph.server.EmbeddingMoments
  - class_path: fedgraph.server.Hierarchy
  optimizer:
    class_path: torch.optim.SGD
    init_args:
      lr: 2.2
      momentum: 0.0
      dampening: 0.0
      weight_decay: 0.0
      nesterov: false
      maximize: false
      foreach: null
      differentiable: false
      fused: null
  local_steps: 2
  batch_size: 256
  num_clusters: null
  min_clusters: 1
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
  withhold_rare_words: true
  epsilon: null
  delta: 1.0e-05
  column_bounds: null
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
  hash_width: 16384
  perturb:
    feature_noise: 0.0
    edge_noise: 0.0
    feature_sparsity: 0.0
    edge_sparsity: 0.0
  column_kinds: null
  site_column: null
  separator: null
  encoding: null
  quotes: true
  drop_unknown_nodes: false
  text_model: null
  legacy_reading: false
seed_everything: 0
import_from: []
