"""Free text in any script, as words or as the embeddings of a language model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import PurePath
from typing import Any, ClassVar, Self

import numpy as np
import regex

from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Hashed, Measured
from fedgraph.data.names import column_key
from fedgraph.errors import FedGraphError, require

# Scripts that put no space between words. Pairs of characters stand in for their words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Here, unlike in `re`, a word includes its combining marks, such as Hindi's vowel signs.
RUNS = regex.compile(rf"([{UNSPACED}]+)|([^\W{UNSPACED}]+)")
CHARACTER, UNSPACED_CHARACTER = regex.compile(r"\X"), regex.compile(f"[{UNSPACED}]")
WORD = regex.compile(r"\w+")
# Lowers the letters and blanks what is no part of a word, three times as fast as a pattern would.
ASCII_WORDS = bytes(
    ord(chr(k).lower() if k < 128 and WORD.match(chr(k)) else " ") for k in range(256)
)
# A column is text if its cells average over this many words and mostly differ, or are long.
SHORT, LONG = 2, 6


def words(text: str) -> list[str]:
    if text.isascii():
        return text.encode().translate(ASCII_WORDS).decode().split()
    text = column_key(text)
    if not UNSPACED_CHARACTER.search(text):
        return WORD.findall(text)
    found = []
    for unspaced, word in RUNS.findall(text):
        characters = CHARACTER.findall(unspaced)
        found += [a + b for a, b in pairwise(characters)] or [word or unspaced]
    return found


def count_words(text: str) -> float:
    unspaced = 0 if text.isascii() else len(UNSPACED_CHARACTER.findall(text))
    return max(len(text.split()), unspaced / 2)


@dataclass(frozen=True)
class Text(Hashed):
    name = "text"
    why = "cells have several words, and each word is a feature"
    joiner = ": "

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        sample, (distinct, filled) = column.filled(column.texts), column.variety()
        length = sum(count_words(text) * n for text, n in sample) / sum(n for _, n in sample)
        return cls() if length > LONG or (length > SHORT and 2 * distinct > filled) else None

    def terms(self, column: Column) -> Iterator[list[str]]:
        return map(words, column.texts)


@dataclass(frozen=True)
class Embedded(Measured):
    """Text through the site's own copy of a sentence-transformers model.

    Attributes:
        model: The last part of the model's name. A site loads only the model that it named itself.
        length: The number of columns that the model gives.
        device: Where this process runs the model. Until a site says, on a GPU if there is one.
    """

    name = "embedded"
    why = "it is text, and the model embeds it at the site"
    device: ClassVar[str | None] = None

    model: str = ""
    length: int = 0

    @classmethod
    def of(cls, column: Column) -> Self:
        require(column.text_model, f"Column '{column.name}' is embedded: give --data.text_model.")
        length = len(_model_of(column).encode("a", show_progress_bar=False))
        return cls(PurePath(column.text_model).name, length)

    @classmethod
    def merged(cls, column: str, kinds: Mapping[str, Self]) -> Self:
        models = {kind.model: site for site, kind in kinds.items()}
        listed = " and ".join(f"{model} at site '{site}'" for model, site in models.items())
        require(len(models) == 1, f"Column '{column}' is embedded by {listed}. Use one model.")
        return next(iter(kinds.values()))

    @property
    def width(self) -> int:
        return self.length

    def numbers(self, column: Column) -> np.ndarray:
        require(
            self.of(column) == self,
            f"Column '{column.name}' needs {self.model} as --data.text_model.",
        )
        rows = _model_of(column).encode(
            column.texts, normalize_embeddings=True, show_progress_bar=False
        )
        rows[[not text for text in column.texts]] = np.nan
        return rows

    def remarks(self, column: Column) -> list[str]:
        model = _model_of(column)
        limit = model.max_seq_length
        if not isinstance(limit, int):  # A model of static word vectors has none.
            return []
        tokens = model.tokenizer(column.texts, truncation=True, max_length=limit + 1)["input_ids"]
        too_long = np.array([len(text) > limit for text in tokens])[column.codes].sum()
        return [
            f"{column.where}: the model reads {limit:,} tokens of a text, so {too_long:,} texts in "
            f"column '{column.name}' are cut short."
        ] * bool(too_long)


def _model_of(column: Column) -> Any:
    return _language_model(column.text_model, Embedded.device)


@cache
def _language_model(name: str, device: str | None) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging
    except ImportError as error:
        raise FedGraphError(
            '--data.text_model needs the text extra: run pip install ".[text]" in the checkout.'
        ) from error
    logging.disable_progress_bar()
    try:
        return SentenceTransformer(name, device=device, model_kwargs={"use_safetensors": True})
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise FedGraphError(f"--data.text_model {name} cannot be loaded: {cause}") from error
