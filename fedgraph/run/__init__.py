"""From a config to a run: the method, the Lightning loop, and checkpoints."""
