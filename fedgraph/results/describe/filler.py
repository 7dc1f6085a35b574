"""Words that may mark a cluster, but say nothing in its name."""

import re
from collections import Counter
from collections.abc import Sequence

from fedgraph.data.columns.tags import Tags
from fedgraph.data.columns.text import Text, words
from fedgraph.results.describe.words import Tally

# English words with which a text speaks of itself, beyond scikit-learn's stop words.
OF_ANY_TEXT = frozenset(
    words(
        "approach approaches article based case describes different example examples existing "
        "given good important including large like method methods need new novel paper present "
        "presents propose provide provides result results shown shows study use used uses using "
        "various way work"
    )
)
# Participles and adverbs, such as "described" and "usually", but not "speed" or "family".
VERB_OR_ADVERB = re.compile(r"[a-z]{3,}([a-df-z]ed|[elst]ly)")
# A column has headings if its cells are at most this share of a text's length, and this share of
# its words are in that text too. They must use a word at this share of the text's own rate.
SHORTER, SHARED, RATE = 1 / 3, 0.5, 0.5

# For each column, the words that cannot name a cluster.
Prose = dict[str, set[str]]


def is_filler(word: str) -> bool:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # Slow, and only text needs it.

    too_short = word.isascii() and (len(word) < 2 or word.isdigit())
    listed = word in ENGLISH_STOP_WORDS or word in OF_ANY_TEXT
    return too_short or listed or bool(VERB_OR_ADVERB.fullmatch(word))


def mere_prose(columns: Sequence[Tally]) -> Prose:
    """For each column of long text, the words that the data's titles and tags hardly use.

    Those say what a text is about, in any language. The rest is how its authors write.
    """
    counted = [tally for tally in columns if tally.kind in (Text.name, Tags.name)]
    uses, found = [_word_uses(tally) for tally in counted], {}
    for text, in_text in zip(counted, uses, strict=True):
        headings = Counter[str]()
        for other, in_other in zip(counted, uses, strict=True):
            shared = sum(count for word, count in in_other.items() if word in in_text)
            if _length(other) < SHORTER * _length(text) and shared > SHARED * in_other.total():
                headings += in_other
        if text.kind == Text.name and headings:
            rate = RATE * headings.total() / in_text.total()
            found[text.column] = {w for w, count in in_text.items() if headings[w] < rate * count}
    return found


def _length(tally: Tally) -> float:
    return float(tally.lengths.sum() / max(tally.filled.sum(), 1))


def _word_uses(tally: Tally) -> Counter[str]:
    uses = Counter[str]()
    for value, count in zip(tally.values, tally.everywhere.tolist(), strict=True):
        for word in words(value) if tally.kind == Tags.name else [value]:
            uses[word] += count
    return uses
