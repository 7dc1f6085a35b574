"""The parts that `--config private` names. Their code is in `privacy.method`."""

from fedgraph.privacy.method.server import PrivateClustering
from fedgraph.privacy.method.stages import FilteredMemberships

__all__ = ["FilteredMemberships", "PrivateClustering"]
