"""FedDC (Gao et al., CVPR 2022). Its correction is derived for plain SGD."""

import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.losses import Batch
from fedgraph.methods.drift import DriftLoss, flat
from fedgraph.protocol.needs import AGGREGATION, LOCAL_STEPS
from fedgraph.server import Server, ServerCallback
from fedgraph.steps.aggregate.fedavg import WeightSums, weighted_mean

MEAN_STEP = "feddc_mean_step"


class FedDCLoss(DriftLoss):
    """Tie the site's total drift h_k to the received weights, and correct its gradient.

    Needs `FedDCAggregation`.

    Args:
        weight: The term's weight in the objective.
        alpha: The strength of the tie.
    """

    def __init__(self, weight: float = 1.0, alpha: float = 0.1) -> None:
        super().__init__(weight)
        self.alpha = alpha

    def forward(self, batch: Batch) -> Tensor:
        drift = self.drift(batch)
        correction = self.kept("step") - batch.need(MEAN_STEP, "FedDCAggregation")
        tie = self.alpha / 2 * (self.kept("total") + drift).square().sum()
        return tie + (drift * correction).sum() / batch.step_length

    def on_round_end(self, batch: Batch) -> None:
        self.memory["step"] = self.drift(batch)
        self.memory["total"] = self.kept("total") + self.memory["step"]


class CorrectedWeightSums(WeightSums):
    """The trained parameters plus the site's total drift, times the number of nodes."""

    def upload(self, site: Site) -> Tensors:
        weights, names = site.client.weights(), sorted(site.broadcast.weights)
        total = site.client.term(FedDCLoss).memory["total"].cpu()
        parts = zip(names, total.split([weights[name].numel() for name in names]), strict=True)
        return {name: weights[name] + part.view_as(weights[name]) for name, part in parts}


class RoundStep(Statistic):
    """How far the site's parameters moved in this round, to correct for drift."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        return {"step": site.client.term(FedDCLoss).memory["step"], "sites": torch.tensor(1)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"step": tuple(broadcast.shared[MEAN_STEP].shape), "sites": ()}


class FedDCAggregation(ServerCallback):
    """Average the drift-corrected parameters, in place of `FedAvg`."""

    each_round = (CorrectedWeightSums(), RoundStep())
    needs = (LOCAL_STEPS,)
    provides = (AGGREGATION,)

    def on_setup(self, server: Server) -> None:
        server.state.shared |= {MEAN_STEP: torch.zeros_like(flat(server.state.weights))}

    def on_round_end(self, server: Server, totals: Totals) -> None:
        steps = totals["RoundStep"]
        server.state.weights = weighted_mean(totals["CorrectedWeightSums"])
        mean_step = (steps["step"] / steps["sites"]).float()
        server.state.shared = server.state.shared | {MEAN_STEP: mean_step}
