"""The terms of the local objective, one to a file."""

from fedgraph.core.loss import Batch, ContrastiveLoss, Loss
from fedgraph.losses.community import CommunityLoss
from fedgraph.losses.node import NodeLoss
from fedgraph.losses.paper_community import PaperCommunityLoss
from fedgraph.losses.paper_node import PaperNodeLoss
from fedgraph.losses.paper_topology import PaperTopologyLoss
from fedgraph.losses.topology import TopologyLoss

__all__ = [
    "Batch",
    "CommunityLoss",
    "ContrastiveLoss",
    "Loss",
    "NodeLoss",
    "PaperCommunityLoss",
    "PaperNodeLoss",
    "PaperTopologyLoss",
    "TopologyLoss",
]
