"""Shamir's secret sharing, by PyCryptodome, with a quick way to open many secrets at once."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from Crypto.Protocol.SecretSharing import Shamir, _Element

# The library shares blocks of 16 bytes, as elements of the field GF(2^128).
BLOCK_BYTES, BLOCK_BITS = 16, 128


def split(secret: bytes, threshold: int, count: int) -> list[bytes]:
    """Shares of whole blocks, for the holders 1 to `count`. Each is as long as the secret."""
    blocks = [secret[at : at + BLOCK_BYTES] for at in range(0, len(secret), BLOCK_BYTES)]
    dealt = zip(
        *(Shamir.split(threshold, count, block, ssss=False) for block in blocks), strict=True
    )
    return [b"".join(share for _, share in shares) for shares in dealt]


def combine(held: Mapping[int, Sequence[bytes]]) -> list[bytes]:
    """The secrets, from each holder's share of every one of them.

    `Shamir.combine` would work out Lagrange's weights again for each block, though they depend on
    the holders alone. Multiplying by one weight is linear in a block's bits, so it is a matrix.
    """
    total = np.zeros((), np.float32)
    for holder, shares in held.items():
        total = total + _bits(b"".join(shares)) @ _matrix(_weight(holder, list(held)))
    secrets = np.packbits(total.astype(np.int64) % 2).reshape(len(shares), -1)
    return [secret.tobytes() for secret in secrets]


def _weight(holder: int, holders: list[int]) -> Any:
    """The value at 0 of the polynomial that is 1 at `holder`, and 0 at the others."""
    others, one = [_Element(other) for other in holders if other != holder], _Element(1)
    gaps = [other + _Element(holder) for other in others]
    return math.prod(others, start=one) * math.prod(gaps, start=one).inverse()  # type: ignore[operator]


def _matrix(weight: Any) -> np.ndarray:
    """The weight times each single bit of a block, from the highest."""
    products = [weight]
    while len(products) < BLOCK_BITS:
        products.append(products[-1] * _Element(2))
    return _bits(b"".join(product.encode() for product in reversed(products)))


def _bits(blocks: bytes) -> np.ndarray:
    return np.unpackbits(np.frombuffer(blocks, np.uint8)).reshape(-1, BLOCK_BITS).astype(np.float32)
