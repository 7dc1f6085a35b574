"""Trainer callbacks: progress, TensorBoard, checkpoints, result files and the HTML report."""
