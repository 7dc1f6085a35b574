"""Baselines, built from the same seams as a user's own method. `configs/methods` assembles them."""
