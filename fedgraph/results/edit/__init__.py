"""Rename, merge and split the clusters of a finished model."""
