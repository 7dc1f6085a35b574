"""SCAFFOLD (Karimireddy et al., ICML 2020). Its correction is derived for plain SGD."""

import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.losses import Batch
from fedgraph.methods.drift import DriftLoss, flat
from fedgraph.protocol.needs import AGGREGATION, LOCAL_STEPS
from fedgraph.server import Server, ServerCallback

CONTROL = "scaffold_control"


class ScaffoldLoss(DriftLoss):
    """Adds c - c_k to every gradient. Needs `ScaffoldControls`."""

    def forward(self, batch: Batch) -> Tensor:
        correction = batch.need(CONTROL, "ScaffoldControls") - self.kept("control")
        return (self.drift(batch) * correction).sum()

    def on_round_end(self, batch: Batch) -> None:
        self.change = -batch.shared[CONTROL] - self.drift(batch) / batch.step_length
        self.memory["control"] = self.kept("control") + self.change


class ControlChange(Statistic):
    """The change in the site's estimate of its own gradient, to correct for drift."""

    usable_late = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        return {"change": site.client.term(ScaffoldLoss).change}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"change": tuple(broadcast.shared[CONTROL].shape)}


class ScaffoldControls(ServerCallback):
    """Keep c at the mean of all sites' latest controls."""

    each_round = (ControlChange(),)
    needs = (LOCAL_STEPS,)
    after = (AGGREGATION,)

    def on_setup(self, server: Server) -> None:
        server.state.shared |= {CONTROL: torch.zeros_like(flat(server.state.weights))}

    def on_round_end(self, server: Server, totals: Totals) -> None:
        change = totals["ControlChange"]["change"].float() / len(server.sites)
        server.state.shared = server.state.shared | {CONTROL: server.state.shared[CONTROL] + change}
