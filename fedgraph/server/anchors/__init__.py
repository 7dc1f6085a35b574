"""Callbacks that start, move and merge the anchors."""
