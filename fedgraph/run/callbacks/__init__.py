"""The Trainer's callbacks: the run folder, checkpoints, logs and the progress bar."""
