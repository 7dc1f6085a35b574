"""The settings of a private run: what they add and rule out, and how many nodes they need."""

from collections.abc import Iterable
from dataclasses import dataclass

from fedgraph.core.callback import ServerCallback
from fedgraph.core.server import Server
from fedgraph.core.state import Settings
from fedgraph.data.declared import Bounds
from fedgraph.errors import FedGraphError, require
from fedgraph.privacy.budget import Budget
from fedgraph.protocol.needs import BUDGET

# The flags that a private run cannot honour, and why.
NOT_PRIVATE = {
    "model.center_per_site": "a site's mean would make each row depend on all its nodes",
    "model.min_group_size": "the noise takes its place, and a withheld group would tell its size",
    "model.withhold_rare_words": "one node could make a word rare, and so change other nodes' rows",
    "model.protect_nodes": "one node could change how other nodes' numbers are rounded",
    "data.largest_component": "one node can decide which others are in it",
} | dict.fromkeys(
    [
        "model.losses",
        "model.local_steps",
        "model.batch_size",
        "model.participation",
        "model.late_share",
        "trainer.precision",
        "trainer.gradient_clip_val",
        "trainer.gradient_clip_algorithm",
        "trainer.max_epochs above 0",
    ],
    "it does not train",
)


@dataclass(frozen=True, kw_only=True)
class PrivateSettings(Settings):
    """What `server.settings` holds under `--model.epsilon`."""

    budget: Budget
    column_bounds: Bounds
    expected_nodes: int | None


class NoisyCallback(ServerCallback):
    """A server step that works on totals with noise."""

    needs = (BUDGET,)

    def fewest_nodes(self, budget: Budget, sites: int) -> int:
        """With fewer nodes in all, the noise would drown its totals."""
        raise NotImplementedError


def private_settings(server: Server) -> PrivateSettings:
    if not isinstance(server.settings, PrivateSettings):
        raise FedGraphError(f"The private method needs {BUDGET.name}: {BUDGET.remedy}.")
    return server.settings


def refuse_unusable(flags: Iterable[str]) -> None:
    """Refuse those of the flags that were set, if a private run cannot honour them."""
    problems = [
        f"--{flag} cannot be used with --model.epsilon: {NOT_PRIVATE[flag]}."
        for flag in flags
        if flag in NOT_PRIVATE
    ]
    require(not problems, " ".join(problems))


def fewest_nodes(server: Server) -> int:
    """About how many nodes the sites need together, for the noise of the run's budget, if any."""
    noisy = [step for step in server.callbacks if isinstance(step, NoisyCallback)]
    needed = (
        step.fewest_nodes(private_settings(server).budget, len(server.sites)) for step in noisy
    )
    return max(needed, default=0)


def too_few_nodes(server: Server, nodes: float, source: str) -> str:
    """A warning, if this many are too few for the budget. `source` says who counted them."""
    if nodes >= (fewest := fewest_nodes(server)):
        return ""
    return (
        f"The data is too small for the privacy budget, which needs about {fewest:,} nodes in "
        f"all: {source} {nodes:,.0f}. The clusters may be mostly noise. Raise --model.epsilon, "
        "or use more nodes or fewer sites."
    )
