"""The server and its callbacks, one to a file."""

from fedgraph.protocol.messages import Totals
from fedgraph.server.aggregation.fedavg import FedAvg
from fedgraph.server.aggregation.moments import EmbeddingMoments
from fedgraph.server.aggregation.single_uploads import (
    SingleUpload,
    SingleUploadAggregation,
    SiteWeights,
    Uploads,
)
from fedgraph.server.anchors.communities import CommunityMerging
from fedgraph.server.anchors.evidence import EvidenceMerging
from fedgraph.server.anchors.evolution import AnchorEvolution
from fedgraph.server.anchors.hierarchy import Hierarchy
from fedgraph.server.anchors.lloyd import LloydStep
from fedgraph.server.anchors.merging import AnchorMerging
from fedgraph.server.anchors.settling import Settling
from fedgraph.server.anchors.start import AnchorStart
from fedgraph.server.callback import ServerCallback
from fedgraph.server.features.filter_choice import FilterChoice
from fedgraph.server.features.findings import ColumnFindings
from fedgraph.server.features.scaling import FeatureScaling
from fedgraph.server.features.spectral import SpectralStart
from fedgraph.server.features.weighing import ColumnWeighing
from fedgraph.server.server import Server
from fedgraph.server.state import Record

__all__ = [
    "AnchorEvolution",
    "AnchorMerging",
    "AnchorStart",
    "ColumnFindings",
    "ColumnWeighing",
    "CommunityMerging",
    "EmbeddingMoments",
    "EvidenceMerging",
    "FeatureScaling",
    "FedAvg",
    "FilterChoice",
    "Hierarchy",
    "LloydStep",
    "Record",
    "Server",
    "ServerCallback",
    "Settling",
    "SingleUpload",
    "SingleUploadAggregation",
    "SiteWeights",
    "SpectralStart",
    "Totals",
    "Uploads",
]
