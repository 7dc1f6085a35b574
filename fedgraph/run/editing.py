"""An edit as a fit of no rounds, so that it writes all that a fit does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fedgraph.core.messages import Broadcast, Update
from fedgraph.core.runtime import Expected
from fedgraph.data.module import FederatedGraphs
from fedgraph.errors import require
from fedgraph.results.edit.request import Request
from fedgraph.results.edit.step import apply_edits
from fedgraph.run.build import build
from fedgraph.run.checkpoint import Checkpoint
from fedgraph.run.config import Config
from fedgraph.run.federation import Federation
from fedgraph.run.neighbours import catch_up
from fedgraph.steps.bare.membership import KeptCommunities

REFRESH = "To keep the edits and learn from changed data, edit first and then use fit --warm_start."


class NoSites:
    """The runtime of a coordinator whose sites are not on line."""

    def site_names(self) -> list[str]:
        return []

    def exchange(self, broadcasts: Mapping[str, Broadcast], expected: Expected) -> list[Update]:
        return []


class Editing(Federation):
    """A saved run, whose final model a Trainer with no rounds changes. See `build_editing`."""

    saved: Checkpoint
    request: Request

    def on_fit_start(self) -> None:
        assert self.saved.final
        final = self.saved.final
        # New dictionaries, so that a refused edit leaves the saved model as it was.
        self.server.state = replace(final, memory=dict(final.memory), warnings=dict(final.warnings))
        if not self.remote:
            catch_up(self.server, self.saved, self.sites, self.gather)
        self.saved.restore(self.method, {site.name: site for site in self.sites})
        self._check_same_data(self.saved, f"An edit needs the run's own data. {REFRESH}")
        apply_edits(self.server, self.request, self.sites)
        self.final = self.server.state

    def checkpoint(self) -> Checkpoint:
        config = self._stored_config(self.config["trainer"].get("max_epochs"))
        return replace(self.saved, config=config, final=self.final)


def build_editing(
    config: Config, checkpoint: Mapping[str, Any], request: Request
) -> tuple[Editing, FederatedGraphs]:
    """The task and its data, for a run's resolved config. It refuses what needs no data to tell."""
    saved = Checkpoint.from_plain(checkpoint)
    require(saved.final, "That run did not finish. Finish it with fit --ckpt_path, and edit that.")
    assert saved.final
    require(saved.final.anchors is not None, "That run has no clusters to edit.")
    editing, data = build(config, Editing)
    editing.saved, editing.request = saved, request
    if not saved.sites:
        editing.remote = NoSites()
    require(
        not (request.counts and editing.method.budget),
        "A private run cannot be split: that would read the nodes again, outside its budget. It "
        "can be renamed and merged, at no cost.",
    )
    require(
        not (request.counts and editing.remote),
        "A split needs the sites' data, which a coordinator does not have. It can rename and "
        "merge. For more clusters, run a job with --warm_start and a higher --model.num_clusters.",
    )
    require(
        not (request.counts and saved.final.space.find(KeptCommunities)),
        "A cluster is split by its nodes' features, and this run has none. For more clusters, fit "
        "with a higher --model.num_clusters.",
    )
    return editing, data
