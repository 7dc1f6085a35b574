"""Graph filters, encoders, random walks and k-means: plain torch, with no federation."""

from fedgraph.nn.encoders import Encoder, FilterEncoder, MixingEncoder, SpectralEncoder

__all__ = ["Encoder", "FilterEncoder", "MixingEncoder", "SpectralEncoder"]
