"""Turn a site's columns into one feature matrix, laid out as the schema says.

Categories, words and long-form features are hashed, so sites share a space without ever
exchanging a vocabulary.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse as sp

from fedgraph.data.graph import Graph, Matrix, to_tensor
from fedgraph.data.schema import CATEGORICAL, EMPTY, NUMERIC, TEXT, Schema, check_fits
from fedgraph.data.site_data import SiteData
from fedgraph.data.tables import column_key


def build_graph(site: SiteData, schema: Schema) -> Graph:
    """The graph that training receives."""
    x, adjacency = build_features(site, schema), site.adjacency
    if site.corrupt:
        x, adjacency = site.corrupt(x, adjacency)
    if adjacency.nnz and (adjacency.data != 1).any():
        # The filter adds self-loops of weight 1, so the unit of the weights must not matter.
        adjacency = adjacency / adjacency.data.mean(dtype=np.float64)
    return Graph(to_tensor(x), to_tensor(adjacency))


def build_features(site: SiteData, schema: Schema) -> Matrix:
    """The feature matrix, shape (n, schema.width). It is sparse if any part of it is."""
    check_fits(site, schema)
    blocks: list[Matrix] = [] if site.matrix is None else [site.matrix]
    if numeric := schema.named(NUMERIC):
        blocks.append(np.column_stack([_filled(site.numbers[name]) for name in numeric]))
    if schema.hashed:
        hashed = _hash(_row_tokens(site, schema), schema.hash_width)
        if site.entries is not None:
            hashed += site.entries @ _hash(([name] for name in site.vocabulary), schema.hash_width)
        blocks.append(hashed)
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.hstack(blocks)
    return sp.hstack([sp.csr_array(block) for block in blocks], format="csr")


def feature_names(
    schema: Schema, columns: Iterable[int], sites: Iterable[SiteData]
) -> dict[int, str]:
    """Names for feature columns. A hashed column takes its commonest token at the given sites."""
    numeric = schema.named(NUMERIC)
    first_hashed = schema.matrix_width + len(numeric)
    counts: Counter[str] = Counter()
    for site in sites if schema.hashed else ():
        counts.update(token for tokens in _row_tokens(site, schema) for token in tokens)
        if site.entries is not None:
            uses = np.bincount(site.entries.indices, minlength=len(site.vocabulary))
            counts.update(dict(zip(site.vocabulary, uses.tolist(), strict=True)))
    tokens = sorted(counts, key=lambda token: (counts[token], token))
    slots = _hash(([token] for token in tokens), schema.hash_width).indices if tokens else []
    known = {first_hashed + int(slot): token for slot, token in zip(slots, tokens, strict=True)}
    known |= dict(enumerate(numeric, schema.matrix_width))
    known |= {column: f"feature {column}" for column in columns if column < schema.matrix_width}
    return {column: known[column] for column in columns if column in known}


def column_uses(site: SiteData, schema: Schema) -> dict[str, str]:
    """How each of a site's columns is used, in words."""
    uses = dict.fromkeys([*site.numbers, *site.texts], "left out: not in the model")
    uses |= {name: "left out: empty" if k == EMPTY else k for name, k in schema.columns.items()}
    if schema.matrix_width:
        uses[f"{schema.matrix_width} matrix columns"] = "aligned by position"
    if schema.long_form:
        uses["long-form features"] = "aligned by name"
    return site.notes | uses


def fill_warnings(site: SiteData) -> list[str]:
    """A warning that counts the site's empty feature cells, if it has any."""
    gaps = {name: int(np.isnan(values).sum()) for name, values in site.numbers.items()}
    gaps |= {name: int((cells == "").sum()) for name, cells in site.texts.items() if cells.any()}
    listed = ", ".join(f"{count} in '{name}'" for name, count in sorted(gaps.items()) if count)
    rule = "An empty number takes the site's median; an empty category or text adds no feature."
    return [f"Site '{site.name}' has empty feature cells: {listed}. {rule}"] if listed else []


def _filled(values: np.ndarray) -> np.ndarray:
    gaps = np.isnan(values)
    median = 0.0 if gaps.all() else np.median(values[~gaps])
    return np.where(gaps, median, values).astype(np.float32)


def _row_tokens(site: SiteData, schema: Schema) -> Iterator[list[str]]:
    categories, texts = schema.named(CATEGORICAL), schema.named(TEXT)
    for row in range(site.num_nodes):
        cells = ((name, column_key(site.texts[name][row])) for name in categories)
        tokens = [f"{name} = {cell}" for name, cell in cells if cell]
        for name in texts:
            words = dict.fromkeys(re.findall(r"\w+", column_key(site.texts[name][row])))
            tokens += [f"{name}: {word}" for word in words]
        yield tokens


def _hash(rows: Iterable[list[str]], width: int) -> sp.csr_array:
    from sklearn.feature_extraction import FeatureHasher

    hasher = FeatureHasher(width, input_type="string", alternate_sign=False, dtype=np.float32)
    return sp.csr_array(hasher.transform(rows))
