"""What a component needs from the rest of its method. It is checked before a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Need:
    """Something that one component provides, and others rely on.

    Attributes:
        name: What it is, to follow "needs" in an error.
        remedy: What to do if the method lacks it.
    """

    name: str
    remedy: str


ANCHORS = Need("anchors", "add EvidenceMerging or AnchorStart to model.server")
AGGREGATION = Need("a rule that keeps what the sites learn", "add FedAvg to model.server")
BARE_GRAPHS = Need("a step for data with no features", "add EdgeCommunities to model.server")
BUDGET = Need("a privacy budget", "pass one, as in --model.epsilon 4")
CENTRING = Need("a step that centres the features", "add FeatureScaling to model.server")
FIXED_COUNT = Need("DefaultCount", "put it first in model.server")
LOCAL_STEPS = Need("local steps", "set --model.local_steps to at least 1")
MOMENTS = Need("the moments of all embeddings", "add EmbeddingMoments to model.server")
PROJECTION = Need("filtered features", "add SpectralStart to model.server")
SCALING = Need("scaled features", "add FeatureScaling to model.server")
