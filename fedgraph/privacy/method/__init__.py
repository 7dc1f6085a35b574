"""Clustering with differential privacy for each node. docs/private.md has the proof."""
