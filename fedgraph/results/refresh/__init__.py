"""Keep an earlier run's cluster ids on changed data."""
