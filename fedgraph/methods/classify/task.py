"""The federated loop with sites that know the classes of their training nodes."""

from pathlib import Path

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.prepared import PreparedGraph
from fedgraph.core.site import Site
from fedgraph.data import Graph
from fedgraph.data.site_data import SiteData
from fedgraph.methods.classifier import UNKNOWN, ClassifierLoss, LabelledGraph
from fedgraph.methods.supervised import Classifier
from fedgraph.run.federation import Federation


class LabelledSite(Site):
    """A site whose graph carries `targets`, which a `ClassifierLoss` then trains on."""

    targets: Tensor

    def _graph_of(self, prepared: PreparedGraph) -> Graph:
        graph, targets = prepared.graph, self.targets.to(self.device)
        return LabelledGraph(graph.x, graph.adjacency, graph.channels, targets=targets)


class Classification(Federation):
    """Runs a method's rounds with no need of anchors. Set `targets`, by site, before fitting."""

    _site_class = LabelledSite
    _needs_anchors = False
    targets: dict[str, Tensor]

    def make_site(
        self, data: SiteData, device: torch.device, upload_log: Path | None = None
    ) -> Site:
        site = super().make_site(data, device, upload_log)
        assert isinstance(site, LabelledSite)
        site.targets = self.targets[site.name]
        return site

    def on_fit_end(self) -> None:
        """There are no clusters to describe."""

    @torch.no_grad()
    def classify(self, site: Site) -> Tensor:
        """All nodes' classes, by the model's head or, if it has none, by the site's own probe."""
        h = self.embed(site).h
        if isinstance(site.encoder, Classifier):
            return h.argmax(1).cpu()
        site.receive(self.model_for(site))  # The head's weights too.
        for loss in site.client.terms:
            if isinstance(loss, ClassifierLoss):
                return loss.head(h).argmax(1).cpu()
        return linear_probe(h.cpu(), self.targets[site.name])


def linear_probe(h: Tensor, targets: Tensor) -> Tensor:
    """Each node's class, by logistic regression from the frozen embeddings of those with one."""
    known = targets != UNKNOWN
    if len(targets[known].unique()) < 2:
        return targets.max().clamp(min=0).expand(len(h))
    # One scale for any method, or the probe's regularisation would favour long embeddings.
    x = normalize(h - h.mean(0))
    probe = LogisticRegression(C=10, max_iter=1000).fit(x[known], targets[known])
    return torch.from_numpy(probe.predict(x))
