"""The federation's feature space: the stages by which every site prepares its features."""

from fedgraph.space.base import FeatureSpace, Stage
from fedgraph.space.projection import Projection
from fedgraph.space.repair import Repair
from fedgraph.space.scaling import Scaling

__all__ = ["FeatureSpace", "Projection", "Repair", "Scaling", "Stage"]
