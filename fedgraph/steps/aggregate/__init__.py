"""Combine what the sites have learnt in a round."""
