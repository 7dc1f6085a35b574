"""The hash that gives a token its column, for many tokens at once.

It is Austin Appleby's 32-bit MurmurHash3 with seed 0, as in scikit-learn, whose import alone would
take longer than all the rest of `fedgraph check`.
"""

from collections.abc import Sequence
from itertools import repeat

import numpy as np


def murmur_hashes(texts: Sequence[str]) -> np.ndarray:
    """The hash of each text's UTF-8 bytes, as int32."""
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    # Each text becomes its whole blocks of four bytes, and then a tail, which zeros fill up.
    whole = lengths // 4
    padded = b"".join(map(bytes.ljust, encoded, (4 * whole + 4).tolist(), repeat(b"\0")))
    blocks = _rotated(np.frombuffer(padded, "<u4") * 0xCC9E2D51, 15) * 0x1B873593
    starts = np.cumsum(whole + 1) - (whole + 1)

    hashes, longer = np.zeros(len(texts), np.uint32), np.arange(len(texts))
    for step in range(whole.max(initial=0)):
        longer = longer[whole[longer] > step]
        mixed = hashes[longer] ^ blocks[starts[longer] + step]
        hashes[longer] = _rotated(mixed, 13) * 5 + 0xE6546B64
    hashes ^= blocks[starts + whole] ^ lengths.astype(np.uint32)

    hashes = (hashes ^ (hashes >> 16)) * 0x85EBCA6B
    hashes = (hashes ^ (hashes >> 13)) * 0xC2B2AE35
    return (hashes ^ (hashes >> 16)).view(np.int32)


def _rotated(values: np.ndarray, bits: int) -> np.ndarray:
    return (values << bits) | (values >> (32 - bits))
