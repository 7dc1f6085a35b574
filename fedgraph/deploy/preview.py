"""Run a job on one site alone, and list what it would upload. Nothing is sent or kept."""

import json
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import torch
from tqdm import tqdm

from fedgraph.core.messages import Broadcast, Update, count_bytes, tensor_to_json
from fedgraph.core.runtime import Expected
from fedgraph.deploy.coordinator import make_job
from fedgraph.deploy.policy import check_names, strings
from fedgraph.deploy.site_folder import SiteFolder
from fedgraph.deploy.wire import printable
from fedgraph.deploy.work import Work
from fedgraph.errors import require
from fedgraph.output import show
from fedgraph.run.build import build
from fedgraph.run.config import Config
from fedgraph.run.trainer import make_trainer
from fedgraph.steps.columns.agreement import Columns, is_open


class Rehearsal:
    """A runtime of one site, which notes each upload."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.sizes: dict[str, list[int]] = defaultdict(list)
        self.shapes: dict[str, dict[str, list[int]]] = {}
        self.texts: dict[str, dict[str, None]] = defaultdict(dict)
        self.letters: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))

    def site_names(self) -> list[str]:
        return [self.work.name]

    def exchange(self, broadcasts: Mapping[str, Broadcast], expected: Expected) -> list[Update]:
        ((site, broadcast),) = broadcasts.items()
        plain, letters = broadcast.to_plain(), {}
        if broadcast.letters:  # As if each neighbour allowed and listed the same edges.
            letters = self.work.write_letters(plain, self.work.neighbours)
        for to, sent in letters.items():
            for name, letter in sent.items():
                self.letters[name][to] += [value.numel() for value in letter.values()]
        values = {} if broadcast.deliver else self.work.answer(plain, True, letters)
        for name, reply in values.items():
            if count_bytes(reply) >= max(self.sizes[name], default=0):
                self.shapes[name] = {key: list(value.shape) for key, value in reply.items()}
            self.sizes[name].append(count_bytes(reply))
            for value in reply.values():
                if value.dtype == torch.uint8:
                    self.texts[name] |= dict.fromkeys(_texts(name, value))
        return [Update(site, values)]

    def lines(self) -> list[str]:
        secure = self.work.method.settings.secure_aggregation
        purposes = {statistic.name: statistic.purpose for statistic in self.work.statistics}
        lines = [f"{'Upload':24}{'times':>6}{'in all':>10}  the coordinator sees"]
        for name, sizes in self.sizes.items():
            seen = "a total over sites" if secure and not is_open([name]) else "this site's own"
            parts = (f"{key} {shape}" for key, shape in self.shapes[name].items())
            lines.append(f"{name:24}{len(sizes):6}{_size(sum(sizes)):>10}  {seen}")
            lines += _indented(purposes[name]) + _indented(", ".join(parts))
        lines.append("\nWith other sites' data or in a warm start, the job may also ask for:")
        for name in sorted(purposes.keys() - self.sizes.keys()):
            lines += [name, *_indented(purposes[name])]
        lines += self._letter_lines(purposes)
        lines.append(f"\nAll text that is sent, beside the site's name ({self.work.name}):")
        for name, texts in self.texts.items():
            lines += [name, *_indented(", ".join(map(printable, texts)))] if texts else []
        total = _size(sum(map(sum, self.sizes.values())))
        return [
            *lines,
            f"\nThat is {total} in all. Times and shapes depend on the other sites too.",
        ]

    def _letter_lines(self, purposes: dict[str, str]) -> list[str]:
        if self.work.neighbours and not self.work.policy.tell_neighbours:
            return [
                "\nThe edges to other sites are not used, since the policy lacks tell_neighbours."
            ]
        lines = []
        for name, sent in self.letters.items():
            if counts := [f"{to}: {len(n)} of {max(n):,}" for to, n in sorted(sent.items()) if n]:
                lines += [name, *_indented(purposes[name]), *_indented("; ".join(counts))]
        title = "\nSealed letters to other sites. For each site, how many, of how many numbers:"
        return [title, *lines] if lines else []


def preview(site: SiteFolder, config: Config, allowed: set[str]) -> None:
    """Print the uploads of a resolved config, then fail if the policy would refuse it."""
    federation, data = build(config)
    job = make_job("preview", config, federation.method)
    site.policy.check_data_keys(job.config["data"])
    with tempfile.TemporaryDirectory(dir=site.path) as scratch:
        federation.remote = rehearsal = Rehearsal(site.prepare(config, Path(scratch), None))
        make_trainer(**job.config["trainer"]).fit(federation, datamodule=data)
    show(
        *rehearsal.lines(),
        f"Nothing was sent. The job's fingerprint is {job.fingerprint}.",
    )
    check_names(job.config, allowed)
    objections = site.policy.objections(job, config)
    require(not objections, " ".join(["This site would refuse the job.", *objections]))
    if budget := federation.method.budget:
        site.ledger.admit(federation.method.job, budget)
        show(f"It costs epsilon {budget.epsilon:g}. Earlier jobs cost {site.ledger.spent():.2f}.")


def _texts(upload: str, value: torch.Tensor) -> list[str]:
    """The text in a tensor of bytes. Each column comes with its kind and whatever else is said."""
    try:
        sent = tensor_to_json(value)
    except ValueError:
        return [f"({len(value):,} bytes that are no JSON)"]
    if upload != Columns().name:
        return [text for text in strings(sent) if text]
    schema = json.loads(sent)
    kinds, details = schema.pop("columns"), schema.pop("details")
    said = {name: filter(None, strings([kind, details[name]])) for name, kind in kinds.items()}
    return [*(f"{name} ({'; '.join(texts)})" for name, texts in said.items()), *strings(schema)]


def _indented(text: str) -> list[str]:
    return textwrap.wrap(text, 96, initial_indent="    ", subsequent_indent="    ")


def _size(count: int) -> str:
    return tqdm.format_sizeof(count, "B")
