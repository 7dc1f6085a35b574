"""Callbacks that combine what the sites learned in a round."""
