"""One table of all methods and sources, beside published scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fedgraph.errors import require
from fedgraph.methods.compare.tables import Row, count_cell, grouped, markdown_table, mean_cell
from fedgraph.metrics.scores import LABEL_SCORES

SCORES = " / ".join(name.upper() for name in LABEL_SCORES)


@dataclass(frozen=True)
class Published:
    """Published scores, to set beside the measured ones.

    Args:
        credit: Where they come from, and how they were measured.
        scores: By source and then by method: per-client ACC, NMI, ARI and F1, in percent.
    """

    credit: str = ""
    scores: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for source, methods in self.scores.items():
            for method, values in methods.items():
                require(
                    len(values) == len(LABEL_SCORES),
                    f"--published.scores of {method} on {source} must be four numbers: {SCORES}.",
                )

    def markdown(self, rows: Sequence[Row]) -> str:
        """A row for each method and setting, or nothing if there are no published scores."""
        if not self.scores:
            return ""
        sources = [source for (source,) in grouped(rows, "source")]
        parts = ("pooled NMI", f"per-client {SCORES}", "published")
        header = ["method", "runs", *(f"{source}: {part}" for source in sources for part in parts)]
        table = []
        for (method, setting), runs in grouped(rows, "method", "setting").items():
            by_source = [[run for run in runs if run["source"] == source] for source in sources]
            cells = [
                f"{method} {setting}".strip(),
                " / ".join(dict.fromkeys(map(count_cell, by_source))),
            ]
            for source, found in zip(sources, by_source, strict=True):
                measured = (
                    mean_cell(found, f"per_client_{name}", "{:.1f}") for name in LABEL_SCORES
                )
                cells += [mean_cell(found, "pooled_nmi"), " / ".join(filter(None, measured))]
                cells.append(" / ".join(f"{value:.1f}" for value in self._of(source, method)))
            table.append(cells)
        return f"## Beside published scores\n\n{markdown_table(header, *table)}\n{self.credit}\n\n"

    def _of(self, source: str, method: str) -> list[float]:
        """`Photo` by name and `photo.npz` are one source."""
        by_source = {name.casefold(): scores for name, scores in self.scores.items()}
        return by_source.get(source.casefold(), {}).get(method, [])
