"""The server and its callbacks, one to a file."""

from fedgraph.server.anchor_start import AnchorStart
from fedgraph.server.base import ServerCallback
from fedgraph.server.coordinator import Server
from fedgraph.server.evidence import EvidenceMerging
from fedgraph.server.evolution import AnchorEvolution
from fedgraph.server.fedavg import FedAvg
from fedgraph.server.lloyd import LloydStep
from fedgraph.server.merging import AnchorMerging
from fedgraph.server.moments import EmbeddingMoments
from fedgraph.server.scaling import FeatureScaling
from fedgraph.server.single_uploads import SingleUploadAggregation, Uploads
from fedgraph.server.spectral import SpectralStart

__all__ = [
    "AnchorEvolution",
    "AnchorMerging",
    "AnchorStart",
    "EmbeddingMoments",
    "EvidenceMerging",
    "FeatureScaling",
    "FedAvg",
    "LloydStep",
    "Server",
    "ServerCallback",
    "SingleUploadAggregation",
    "SpectralStart",
    "Uploads",
]
