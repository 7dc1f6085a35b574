"""The feature columns that sites agree on, by name and kind. No value is part of it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

NUMERIC, CATEGORICAL, TEXT, EMPTY = "numeric", "categorical", "text", "empty"

# A column whose cells average more words than this, and mostly differ, is free text.
CATEGORY_WORDS = 2


@dataclass(frozen=True)
class Schema:
    """The layout of the feature matrix: positional columns, numeric ones, then hashed ones.

    Attributes:
        matrix_width: The number of features that align by position.
        columns: The kind of each named column, in the order of their names.
        long_form: Whether there are `node, feature, value` rows.
        hash_width: The number of columns that categories, words and long-form features share.
    """

    matrix_width: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    long_form: bool = False
    hash_width: int = 0

    def named(self, *kinds: str) -> list[str]:
        """The columns of the given kinds."""
        return [name for name, kind in self.columns.items() if kind in kinds]

    @property
    def hashed(self) -> bool:
        return self.long_form or bool(self.named(CATEGORICAL, TEXT))

    @property
    def width(self) -> int:
        return self.matrix_width + len(self.named(NUMERIC)) + self.hash_width * self.hashed

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


def describe(site: SiteData, hash_width: int) -> Schema:
    """A site's columns, as far as it can tell their kinds alone."""
    kinds = dict.fromkeys(site.numbers, NUMERIC)
    for name, cells in site.texts.items():
        filled = [cell for cell in cells if cell]
        wordy = sum(len(cell.split()) for cell in filled) > CATEGORY_WORDS * len(filled)
        varied = 2 * len(set(filled)) > len(filled)
        kinds[name] = EMPTY if not filled else TEXT if wordy and varied else CATEGORICAL
    width = 0 if site.matrix is None else site.matrix.shape[1]
    return Schema(width, dict(sorted(kinds.items())), site.entries is not None, hash_width)


def agree(schemas: Mapping[str, Schema]) -> Schema:
    """One schema for all sites, or a refusal that names the site and column that differ."""
    first_name, first = next(iter(schemas.items()))
    kinds = {}
    for column in sorted({column for schema in schemas.values() for column in schema.columns}):
        holders = {schema.columns.get(column): name for name, schema in schemas.items()}
        if None in holders:
            raise FedGraphError(
                f"Site '{holders[None]}' has no column '{column}', which other sites have. "
                "Add it there, or leave it out with --data.exclude_columns."
            )
        other = holders.get(TEXT) or holders.get(CATEGORICAL)
        if NUMERIC in holders and other:
            raise FedGraphError(
                f"Column '{column}' holds numbers at site '{holders[NUMERIC]}' and text at site "
                f"'{other}'. Correct it, or name it in --data.categorical_columns."
            )
        kinds[column] = next(k for k in (NUMERIC, TEXT, CATEGORICAL, EMPTY) if k in holders)
    for name, schema in schemas.items():
        require(
            _layout(schema) == _layout(first),
            f"Site '{name}' has {_layout(schema)}, but site '{first_name}' has {_layout(first)}.",
        )
    agreed = Schema(first.matrix_width, kinds, first.long_form, first.hash_width)
    require(
        agreed.width,
        f"Site '{first_name}' has no features. Edges alone cannot align communities across "
        "sites: add feature columns to the node table, or a features file.",
    )
    return agreed


def check_fits(site: SiteData, schema: Schema) -> None:
    """Refuse a site whose features are not those of the schema."""
    width = 0 if site.matrix is None else site.matrix.shape[1]
    own = Schema(width, {}, site.entries is not None, schema.hash_width)
    require(
        _layout(own) == _layout(schema),
        f"Site '{site.name}' has {_layout(own)}, but the model needs {_layout(schema)}.",
    )
    for column in schema.named(NUMERIC, CATEGORICAL, TEXT):
        require(
            column in site.numbers or column in site.texts,
            f"Site '{site.name}' has no column '{column}', which the model needs.",
        )
        kind = schema.columns[column]
        require(
            column in (site.numbers if kind == NUMERIC else site.texts),
            f"Site '{site.name}': column '{column}' must be {kind}, as it is in the model; "
            f"here it holds {'no' if kind == NUMERIC else 'only'} numbers.",
        )


def _layout(schema: Schema) -> str:
    long_form = f" and long-form features in {schema.hash_width} columns" * schema.long_form
    return f"{schema.matrix_width} unnamed feature columns{long_form}"
