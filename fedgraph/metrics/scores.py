"""TorchMetrics that take one site per `update`, and add up across sites and processes."""

import torch
from torch import Tensor
from torchmetrics import Metric

from fedgraph.metrics import functional

LABEL_SCORES = {
    "acc": functional.accuracy,
    "nmi": functional.normalized_mutual_info,
    "ari": functional.adjusted_rand,
    "f1": functional.macro_f1,
}


class LabelScores(Metric):
    """Hungarian accuracy, NMI, ARI and macro-F1, both pooled and per client.

    `pooled/*` scores one table of all nodes, so a cluster id must mean the same at every site.
    `per_client/*` scores each site alone and takes the plain mean, as the AdaFGC paper does.

    Args:
        num_classes: The number of true classes. A target of -1 marks a node with no label.
        num_clusters: The number of cluster ids.
    """

    full_state_update = False
    table: Tensor
    site_scores: Tensor
    num_sites: Tensor

    def __init__(self, num_classes: int, num_clusters: int) -> None:
        super().__init__()
        self.add_state("table", torch.zeros(num_classes, num_clusters).double(), "sum")
        self.add_state("site_scores", torch.zeros(len(LABEL_SCORES)).double(), "sum")
        self.add_state("num_sites", torch.tensor(0), "sum")

    def update(self, preds: Tensor, target: Tensor) -> None:
        """Add one site's clusters and classes, each of shape (n,)."""
        table = functional.contingency_table(preds, target, *self.table.shape)
        if table.any():
            self.table += table
            self.site_scores += torch.stack([score(table) for score in LABEL_SCORES.values()])
            self.num_sites += 1

    def compute(self) -> dict[str, Tensor]:
        if not self.num_sites:
            return {}
        pooled = {f"pooled/{name}": score(self.table) for name, score in LABEL_SCORES.items()}
        means = zip(LABEL_SCORES, self.site_scores / self.num_sites, strict=True)
        return pooled | {f"per_client/{name}": mean for name, mean in means}


class GraphScores(Metric):
    """Modularity and conductance over the edges that the sites hold. They need no labels.

    Args:
        num_clusters: The number of cluster ids.
    """

    full_state_update = False
    internal: Tensor
    volume: Tensor

    def __init__(self, num_clusters: int) -> None:
        super().__init__()
        self.add_state("internal", torch.zeros(num_clusters).double(), "sum")
        self.add_state("volume", torch.zeros(num_clusters).double(), "sum")

    def update(self, preds: Tensor, adjacency: Tensor, across: Tensor | None = None) -> None:
        """Add one site's clusters, shape (n,), and its symmetric sparse CSR adjacency.

        `across` is the weight from each of its clusters to each at other sites.
        """
        if across is not None:
            self.internal += across.diag()
            self.volume += across.sum(1)
        internal, volume = functional.edge_totals(preds, adjacency, len(self.volume))
        self.internal += internal
        self.volume += volume

    def compute(self) -> dict[str, Tensor]:
        return {
            "modularity": functional.modularity(self.internal, self.volume),
            "conductance": functional.conductance(self.internal, self.volume),
        }
