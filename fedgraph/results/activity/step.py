"""The server's step that describes a log's clusters from the sites' uploads."""

from dataclasses import dataclass
from typing import Any

import torch

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import Record
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.nn.embedding import require_anchors
from fedgraph.results.activity.description import describe_activity
from fedgraph.results.activity.periods import periods_of, time_sums
from fedgraph.results.activity.sums import activity_shapes, activity_sums, withheld


@dataclass(frozen=True)
class Activity(Record):
    """The result of `describe_activity`, for a coordinator, which has no events at hand."""

    key = "activity"

    described: dict[str, Any]


class TimeSums(Statistic):
    """The count, sum and sum of squares of the events' times, to choose the report's periods."""

    any_scale = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        return {"sums": torch.from_numpy(time_sums(site.data.events, site.min_group_size))}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sums": (3,)}


class ActivitySums(Statistic):
    """Each cluster's events and amounts: in all, towards each cluster, and in each period."""

    any_scale = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        clusters, count = site.received.clusters.cpu().numpy(), len(site.received.anchors)
        sums = activity_sums(site.data.events, clusters, count, request["borders"].cpu().numpy())
        allowed = withheld(sums, site.min_group_size)
        return {name: torch.from_numpy(values[:2]) for name, values in allowed.items()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        count, periods = len(require_anchors(broadcast.anchors)), len(request["borders"][1:])
        return {name: (2, *shape[1:]) for name, shape in activity_shapes(count, periods).items()}


class DescribeActivity(ServerCallback):
    """If the sites have a log, say what each cluster does in it, in one or two exchanges."""

    on_demand = (TimeSums(), ActivitySums())

    needs_features = False

    def on_finish(self, server: Server) -> None:
        if not (parts := server.schema.log):
            return
        periods = None
        if "dates" in parts or "steps" in parts:
            periods = periods_of(server.exchange(TimeSums())["sums"].numpy(), "dates" in parts)
        borders = torch.from_numpy(periods.borders) if periods else torch.zeros(0)
        totals = server.exchange(ActivitySums(), borders=borders)
        sums = {name: values.numpy() for name, values in totals.items()}
        least = server.settings.min_group_size
        Activity(describe_activity(sums, {}, periods, parts, least)).write(server.state)
