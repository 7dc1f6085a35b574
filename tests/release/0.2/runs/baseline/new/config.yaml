ckpt_path: runs/baseline/checkpoints/last.ckpt
warm_start: null
import_from: []
save_embeddings: false
level: null
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 2
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: null
  log_every_n_steps: 1
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: false
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: false
  model_registry: null
model:
  encoder:
    class_path: fedgraph.methods.networks.MLPEncoder
    init_args:
      widths:
      - 128
      - 32
      unit_length: true
      dropout: 0.0
      he_start: false
  losses:
  - class_path: fedgraph.methods.networks.ReconstructionLoss
    init_args:
      weight: 1.0
  - class_path: fedgraph.losses.CommunityLoss
    init_args:
      weight: 0.1
      temperature: 1.0
      share: 0.5
  - class_path: fedgraph.methods.fedprox.ProximalLoss
    init_args:
      weight: 0.001
  server:
  - class_path: fedgraph.methods.count.DefaultCount
  - class_path: fedgraph.server.FeatureScaling
    init_args:
      max_sparse_columns: 32768
  - class_path: fedgraph.server.SpectralStart
    init_args:
      rank: 32
      steps: 4
      alpha: 10.0
      depth: 0
  - class_path: fedgraph.server.FedAvg
    init_args:
      private: []
  - class_path: fedgraph.server.EvidenceMerging
    init_args:
      reselect_at:
      - 5
      - 25
      num_anchors: 128
      refine_steps: 3
      plateau: 0.98
  - class_path: fedgraph.server.LloydStep
    init_args:
      setup_steps: 8
      final_steps: 20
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
  local_steps: 10
  batch_size: 128
  num_clusters: null
  min_clusters: 2
  max_clusters: 64
  center_per_site: false
  min_group_size: 5
  participation: 1.0
  late_share: 0.0
  quorum: 0.5
  secure_aggregation: false
  log_uploads: false
  client: fedgraph.Client
  batched: true
  stop_when_settled: true
  withhold_rare_words: false
  epsilon: null
  delta: 1.0e-05
  column_bounds: null
  expected_nodes: null
data:
  source: new
  num_clients: 1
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
  categorical_columns: []
  hash_width: 64
  perturb:
    feature_noise: 0.0
    edge_noise: 0.0
    feature_sparsity: 0.0
    edge_sparsity: 0.0
  column_kinds: {}
  site_column: null
  separator: null
  encoding: null
  quotes: true
  drop_unknown_nodes: false
  text_model: null
  legacy_reading: false
seed_everything: 0
