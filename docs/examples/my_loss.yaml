model:
  losses+:
    - class_path: my_loss.SpreadLoss
      init_args: {weight: 0.5}
