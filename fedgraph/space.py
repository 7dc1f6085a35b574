"""The federation's feature space: the stages by which every site prepares its features."""

from fedgraph.core.space import FeatureSpace, Stage
from fedgraph.steps.columns.repair import Repair
from fedgraph.steps.columns.scaled import Scaling
from fedgraph.steps.filter.projection import Projection

__all__ = ["FeatureSpace", "Projection", "Repair", "Scaling", "Stage"]
