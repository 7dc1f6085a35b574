"""Nest the clusters into coarser and finer levels."""
