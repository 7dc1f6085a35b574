"""Callbacks that settle the feature space."""
