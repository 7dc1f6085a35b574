# lightning.pytorch==2.6.6
seed_everything: 0
ckpt_path: null
save_embeddings: false
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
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
    class_path: fedgraph.nn.SpectralEncoder
    init_args:
      width: 32
  losses:
  - class_path: fedgraph.losses.CommunityLoss
    init_args:
      weight: 1.0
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
  - class_path: fedgraph.server.FeatureScaling
    init_args:
      max_sparse_columns: 32768
  - class_path: fedgraph.server.SpectralStart
    init_args:
      rank: 128
      steps: 4
      alpha: 10.0
      depth: 4
  - class_path: fedgraph.server.FedAvg
    init_args:
      private: []
  - class_path: fedgraph.server.EvidenceMerging
    init_args:
      reselect_at:
      - 25
      num_anchors: 128
      refine_steps: 3
      plateau: 0.98
  - class_path: fedgraph.server.LloydStep
    init_args:
      setup_steps: 8
      final_steps: 20
  - class_path: fedgraph.server.EmbeddingMoments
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
data:
  source: odd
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
  exclude_columns:
  - nothing
  categorical_columns: null
  hash_width: 128
  perturb:
    feature_noise: 0.0
    edge_noise: 0.0
    feature_sparsity: 0.0
    edge_sparsity: 0.0
