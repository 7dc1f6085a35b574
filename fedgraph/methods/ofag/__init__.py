"""OFAG (Liu et al., arXiv 2610.07778), from a summary of it: every formula is reconstructed."""

from fedgraph.methods.ofag.encoder import FrozenFilterEncoder

__all__ = ["FrozenFilterEncoder"]
