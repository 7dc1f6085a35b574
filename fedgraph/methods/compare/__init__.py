"""Run several methods on the same splits, and tabulate their scores."""
