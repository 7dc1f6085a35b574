"""What stands between a site's data and its uploads under `--model.epsilon`."""

import hashlib
import json
import logging
from collections.abc import Iterable
from dataclasses import asdict

import torch

from fedgraph.core.messages import Broadcast, Tensors, pack, unpack
from fedgraph.core.site import Site
from fedgraph.core.statistic import Statistic
from fedgraph.data.declared import Bounds, declared_schema
from fedgraph.data.names import column_key, words_key
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import fingerprint
from fedgraph.errors import FedGraphError, refuse_unless, require
from fedgraph.privacy.budget import Budget, add_noise
from fedgraph.privacy.columns import DeclaredColumns
from fedgraph.privacy.ledger import Ledger
from fedgraph.privacy.statistic import BoundedStatistic

log = logging.getLogger("fedgraph")

OLD_REPLIES = (
    "This job was run before, on other data, and the site repeated the replies that it made then. "
    "To fit today's data, at a new cost, the job needs another seed."
)


def check_bounded(statistics: Iterable[Statistic]) -> None:
    """Refuse any statistic that depends on the nodes, and does not say how much."""
    safe = BoundedStatistic | DeclaredColumns
    names = sorted({statistic.name for statistic in statistics if not isinstance(statistic, safe)})
    refuse_unless(
        not names,
        f"--model.epsilon needs a stated sensitivity for every upload, and there is none for "
        f"{', '.join(names)}. Use --config private.",
    )


class NoiseGuard:
    """It trusts nothing in a broadcast: budget, shares and sensitivities are the site's own.

    Args:
        budget: What the job may cost.
        bounds: The declared bounds of the columns.
        ledger: Where releases are charged and kept.
        job: The job's name in the ledger.
    """

    def __init__(self, budget: Budget, bounds: Bounds, ledger: Ledger, job: str) -> None:
        self.budget, self.bounds, self.ledger, self.job = budget, bounds, ledger, job

    def admit(self, site: Site, broadcast: Broadcast) -> None:
        """Refuse a broadcast that a private job cannot have, or that the site cannot afford."""
        refuse_unless(not (broadcast.train or broadcast.weights), "A private job does not train.")
        require(not site.data.corrupt, "--data.perturb cannot be used with --model.epsilon.")
        require(not site.data.withhold_below, "A private site cannot withhold its rare words.")
        if broadcast.schema:  # Under other kinds, whether the cells can be read would be an answer.
            asked = Schema.from_json(broadcast.schema)
            declared = declared_schema(site.data, self.bounds, asked.hash_width)
            refuse_unless(
                asked.respelled(words_key) == declared.respelled(words_key)
                and len(asked.columns) == len(declared.columns),
                "The coordinator's columns or bounds are not those that this site has declared.",
            )
        if broadcast.requests:
            self.ledger.admit(self.job, self.budget)

    def release(self, site: Site, statistic: Statistic, request: Tensors) -> Tensors:
        """The reply with noise: paid for before it is computed, and the same if asked for again."""
        check_bounded([statistic])
        if not isinstance(statistic, BoundedStatistic):
            return statistic.compute(site, request)
        refuse_unless(site.broadcast.schema, f"{statistic.name} was asked for without the columns.")
        statistic.sizes(request)
        job, data = self.job, site.fingerprint
        # The key leaves the data out. A new reply only after a change would tell of the change.
        columns = _columns_for_ledger(site.broadcast.schema)
        key = _digest(job, site.name, statistic.name, columns, *_described(request))
        rho = self.budget.rho * statistic.share
        if not (saved := self.ledger.charge(key, job, self.budget, statistic.name, rho)):
            return unpack(self.ledger.keep(key, pack(_noisy(site, statistic, request, rho)), data))
        if self.warnings(site):
            log.warning(OLD_REPLIES)
        return unpack(saved)

    def warnings(self, site: Site) -> list[str]:
        """For the site alone to read."""
        return [OLD_REPLIES] * self.ledger.used_other_data(self.job, site.fingerprint)


def _noisy(site: Site, statistic: BoundedStatistic, request: Tensors, rho: float) -> Tensors:
    shapes = statistic.shapes(site.broadcast, request)
    try:
        exact = statistic.compute(site, request)
    except (ValueError, IndexError) as error:  # Its text may hold the number of nodes.
        raise FedGraphError(f"The arguments of {statistic.name} do not fit together.") from error
    require(
        {key: tuple(value.shape) for key, value in exact.items()} == shapes,
        f"{statistic.name} has other shapes than it states.",
    )
    values = torch.cat([value.flatten() for value in exact.values()]).numpy()
    noisy = torch.from_numpy(add_noise(values, statistic.sensitivity(request), rho)).float()
    parts = noisy.split([value.numel() for value in exact.values()])
    return {key: part.view(exact[key].shape) for key, part in zip(exact, parts, strict=True)}


def _columns_for_ledger(text: str) -> str:
    """All of an admitted schema that a reply depends on, in the form that stored ledgers have."""
    fields = asdict(Schema.from_json(text).respelled(column_key))
    kept = ("matrix_width", "columns", "long_form", "hash_width", "details", "means")
    return json.dumps({name: fields[name] for name in kept})


def _described(request: Tensors) -> list[object]:
    return [
        (key, tuple(value.shape), fingerprint(value.cpu().double().flatten().numpy()))
        for key, value in sorted(request.items())
    ]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
