"""Clustering scores. This is the only part of clustering that labels reach."""

from fedgraph.metrics.scores import GraphScores, LabelScores

__all__ = ["GraphScores", "LabelScores"]
