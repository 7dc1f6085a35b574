"""Cluster a graph that has no features, by its edges alone."""
