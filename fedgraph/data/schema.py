"""The feature columns that sites agree on, by name and kind."""

import json
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar

from fedgraph.data.columns import KINDS, agree_on, infer
from fedgraph.data.columns.kind import Hashed, Kind, Measured
from fedgraph.data.columns.left_out import Empty, LeftOut
from fedgraph.data.columns.released import ReleasedCategory, ReleasedText
from fedgraph.data.doubts import for_each_column
from fedgraph.data.logs.events import LOG_PARTS
from fedgraph.data.names import Named, across_sites, column_key, nearest
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

K = TypeVar("K", bound=Kind)

CATEGORICAL, TEXT, EMPTY = "categorical", "text", "empty"
GIVE_FEATURES = (
    "a node table with feature columns (--data.nodes_file), a features file, --data.related or "
    "--data.item_column."
)
NO_FEATURES = (
    "With neither features nor links between them, sites cannot align their communities. Name the "
    "site of each remote end in the edge table's source_site and target_site, leave "
    "--data.between_sites at keep and, in a deployment, set tell_neighbours in each policy. "
    f"Or give {GIVE_FEATURES}"
)
RELEASED_KINDS = KINDS | {CATEGORICAL: ReleasedCategory, TEXT: ReleasedText}


@dataclass(frozen=True)
class Schema:
    """The layout of the feature matrix: positional columns, measured ones, then hashed ones.

    Attributes:
        matrix_width: The number of features that align by position.
        columns: The name of each column's kind, in the order of the columns' names.
        long_form: Whether there are `node, feature, value` rows.
        hash_width: The number of columns that categories, words and long-form features share.
        details: The fields of each column's kind. Release 0.1 had none, and read text otherwise.
        means: The federation's mean of each measured feature, which stands in for an empty cell.
        site_medians: Whether a site's median does so instead, as in a model of release 0.2.
        holders: For each categorical column, its values' hashes, each with its number of sites.
        log: What the sites' logs hold, such as `amounts` and `types`. Plain edges are no log.
        type_weights: What the types of edge weigh, if the method has weighed them.
        remote_edges: Whether any site has edges to another.
    """

    matrix_width: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    long_form: bool = False
    hash_width: int = 0
    details: dict[str, dict[str, Any]] | None = None
    means: list[float] | None = None
    site_medians: bool = False
    holders: dict[str, list[list[int]]] | None = None
    log: list[str] = field(default_factory=list)
    type_weights: dict[str, list[float]] | None = None
    remote_edges: bool = False

    @classmethod
    def of(
        cls, matrix_width: int, kinds: Mapping[str, Kind], long_form: bool, hash_width: int
    ) -> Self:
        columns = {name: kinds[name].name for name in sorted(kinds, key=column_key)}
        details = {name: asdict(kinds[name]) for name in columns}
        return cls(matrix_width, columns, long_form, hash_width, details)

    @cached_property
    def kinds(self) -> Named[Kind]:
        columns = self.columns.items()
        if self.details is None:
            return Named({name: RELEASED_KINDS[kind]() for name, kind in columns})
        return Named({name: KINDS[kind](**self.details[name]) for name, kind in columns})

    def of_kind(self, kind: type[K]) -> dict[str, K]:
        return {name: found for name, found in self.kinds.items() if isinstance(found, kind)}

    def named(self, *kinds: str) -> list[str]:
        """The columns whose kinds have the given names."""
        return [name for name, kind in self.columns.items() if kind in kinds]

    @property
    def hashed(self) -> bool:
        return self.long_form or bool(self.of_kind(Hashed))

    @property
    def measured_width(self) -> int:
        return sum(kind.width for kind in self.of_kind(Measured).values())

    @property
    def width(self) -> int:
        return self.matrix_width + self.measured_width + self.hash_width * self.hashed

    def unhashed_names(self) -> list[str]:
        """The name of each measured feature: its column's and, in a vector, its position."""
        return [
            name if kind.width == 1 else f"{name}[{item}]"
            for name, kind in self.of_kind(Measured).items()
            for item in range(kind.width)
        ]

    def respelled(self, spell: Callable[[str], str]) -> Self:
        """The same columns under other names."""
        columns = {spell(name): kind for name, kind in self.columns.items()}
        details = self.details and {spell(name): fields for name, fields in self.details.items()}
        return replace(self, columns=columns, details=details)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    @lru_cache(maxsize=8)  # Every site asks for the same few, in every exchange.
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


def describe(site: SiteData, hash_width: int) -> Schema:
    """A site's columns, as far as it can tell their kinds alone."""
    least = max(site.withhold_below, site.blur_below, site.far_below)
    kinds = {column.name: infer(column).to_send(column, least) for column in site.columns.values()}
    schema = Schema.of(site.matrix_width, kinds, site.entries is not None, hash_width)
    return replace(
        schema, log=site.events.parts if site.events else [], remote_edges=bool(site.remote)
    )


def agree(schemas: Mapping[str, Schema]) -> Schema:
    """One schema for all sites, or a refusal that names the site and column that differ."""
    first_name, first = next(iter(schemas.items()))
    for name, schema in schemas.items():
        require(
            _layout(schema) == _layout(first),
            f"Site '{name}' has {_layout(schema)}, but site '{first_name}' has {_layout(first)}.",
        )
    found = across_sites({site: schema.kinds for site, schema in schemas.items()})
    kinds = for_each_column(found, lambda column: agreed_kind(column, found[column], schemas))
    agreed = Schema.of(first.matrix_width, kinds, first.long_form, first.hash_width)
    unused = "".join(f" '{name}' is left out: {kind.explain()}." for name, kind in kinds.items())
    remote_edges = any(schema.remote_edges for schema in schemas.values())
    require(
        agreed.width or remote_edges or len(schemas) == 1,
        f"Site '{first_name}' has no features, and no site offers an edge to another. "
        f"{NO_FEATURES}{unused}",
    )
    holders = {part: site for site, schema in schemas.items() for part in schema.log}
    require(
        not {"dates", "steps"} <= holders.keys(),
        f"The log's times are dates at site '{holders.get('dates')}', and other numbers at site "
        f"'{holders.get('steps')}'. Convert them, or pass --data.time_column none",
    )
    log = [part for part in LOG_PARTS if part in holders]
    return replace(agreed, log=log, remote_edges=remote_edges)


def agreed_kind(column: str, found: Mapping[str, Kind], sites: Iterable[str]) -> Kind:
    """One kind for a column. A site may lack the column only if that kind leaves it out."""
    kind, lacking = agree_on(column, found), [site for site in sites if site not in found]
    if lacking and not isinstance(kind, LeftOut | Empty):
        raise FedGraphError(
            f"Site '{lacking[0]}' has no column '{column}', which other sites have. Add it "
            f"there, or leave it out with --data.exclude_columns {_as_list(column)}"
        )
    return kind


def check_fits(site: SiteData, schema: Schema) -> None:
    """Refuse a site whose features are not those of the schema."""
    found = Schema(site.matrix_width, {}, site.entries is not None, schema.hash_width)
    require(
        _layout(found) == _layout(schema),
        f"Site '{site.name}' has {_layout(found)}, but the model needs {_layout(schema)}.",
    )
    unused = {column.name for column in site.columns.values()}
    for name in schema.of_kind(Measured) | schema.of_kind(Hashed):
        if name in site.columns and site.columns[name].name in unused:
            unused.remove(site.columns[name].name)
        else:
            spare = nearest(name, [other for other in unused if other not in schema.kinds])
            advice = f" {spare}" if spare.endswith("?") else ""
            raise FedGraphError(
                f"Site '{site.name}' has no column '{name}', which the model needs.{advice}"
            )


def _as_list(column: str) -> str:
    return shlex.quote(json.dumps([column], ensure_ascii=False))


def _layout(schema: Schema) -> str:
    long_form = f" and long-form features in {schema.hash_width} columns" * schema.long_form
    return f"{schema.matrix_width} unnamed feature columns{long_form}"
