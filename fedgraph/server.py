"""The server and the steps that a config can name. Their code is in `core` and `steps`."""

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Totals
from fedgraph.core.server import Server
from fedgraph.core.state import Record
from fedgraph.core.statistic import Letters
from fedgraph.steps.aggregate.fedavg import FedAvg
from fedgraph.steps.aggregate.moments import EmbeddingMoments
from fedgraph.steps.aggregate.single_uploads import (
    SingleUpload,
    SingleUploadAggregation,
    SiteWeights,
    Uploads,
)
from fedgraph.steps.align.step import SiteAlignment
from fedgraph.steps.anchors.evolution import AnchorEvolution
from fedgraph.steps.anchors.lloyd import LloydStep
from fedgraph.steps.anchors.merging import AnchorMerging
from fedgraph.steps.anchors.settling import Settling
from fedgraph.steps.anchors.start import AnchorStart
from fedgraph.steps.bare.step import EdgeCommunities
from fedgraph.steps.between.meeting import BetweenSites
from fedgraph.steps.columns.findings import ColumnFindings
from fedgraph.steps.columns.scaling import FeatureScaling
from fedgraph.steps.columns.weighing import ColumnWeighing
from fedgraph.steps.count.merging import CommunityMerging, EvidenceMerging
from fedgraph.steps.edge_types.weighing import EdgeTypeWeighing
from fedgraph.steps.filter.choice import FilterChoice
from fedgraph.steps.filter.gaps import GapFilling
from fedgraph.steps.filter.spectral import SpectralStart
from fedgraph.steps.levels.hierarchy import Hierarchy
from fedgraph.steps.neighbours.step import NearestNeighbours

__all__ = [
    "AnchorEvolution",
    "AnchorMerging",
    "AnchorStart",
    "BetweenSites",
    "ColumnFindings",
    "ColumnWeighing",
    "CommunityMerging",
    "EdgeCommunities",
    "EdgeTypeWeighing",
    "EmbeddingMoments",
    "EvidenceMerging",
    "FeatureScaling",
    "FedAvg",
    "FilterChoice",
    "GapFilling",
    "Hierarchy",
    "Letters",
    "LloydStep",
    "NearestNeighbours",
    "Record",
    "Server",
    "ServerCallback",
    "Settling",
    "SingleUpload",
    "SingleUploadAggregation",
    "SiteAlignment",
    "SiteWeights",
    "SpectralStart",
    "Totals",
    "Uploads",
]
