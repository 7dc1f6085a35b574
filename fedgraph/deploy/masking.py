"""A site's side of one secure sum, by the protocol of Bonawitz et al. (CCS 2017).

Each two sites agree on a mask that one adds and the other subtracts, and each adds one of its own.
The secrets behind both are dealt out in shares. For a site that uploaded, the others reveal their
shares of its own mask. For one that was lost, they reveal those of its pairs' masks. Never both.
"""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from fedgraph.deploy import shamir
from fedgraph.deploy.channel import (
    FOR_SUM,
    KEY_BYTES,
    Channel,
    Offer,
    Signatures,
    agreed_key,
    public_key,
)
from fedgraph.deploy.digits import carried
from fedgraph.deploy.peers import Keys
from fedgraph.errors import refuse_unless

# A site's two secrets: the key of the mask that it alone adds, and that behind its pairs' masks.
USES = ("single", "pairs")


def add_mask(arrays: list[np.ndarray], key: bytes, sign: int) -> None:
    """Add uniform digits in place: the ChaCha20 stream of all 256 bits of the key."""
    stream = Cipher(algorithms.ChaCha20(key, nonce=bytes(16)), mode=None).encryptor()
    for row in (row for array in arrays for row in array):
        mask = np.frombuffer(stream.update(bytes(4 * len(row))), "<i4")
        (np.add if sign > 0 else np.subtract)(row, mask, out=row)


def pair_sign(site: str, other: str) -> int:
    return 1 if site < other else -1


def majority(count: int) -> int:
    """The fewest of `count` sites whose shares may open a total."""
    return max(2, count // 2 + 1)


class Masker:
    """The four stages, which must come in order, and once each.

    Attributes:
        name: The site's name.
        key: Its lasting key, with which it signs.
        secrets: What it holds between the stages.
    """

    def __init__(self, name: str, key: EllipticCurvePrivateKey) -> None:
        self.name, self.key = name, key
        self.secrets: dict[str, Any] = {}

    def keys(self, roster: Keys, min_sites: int) -> dict[str, Any]:
        """Stage 0: fresh public keys, signed. They also show whether a secret was opened right."""
        fresh = {use: os.urandom(KEY_BYTES) for use in USES}
        public = {use: public_key(secret) for use, secret in fresh.items()}
        channel = Channel(self.name, self.key, Signatures(roster, FOR_SUM), **public)
        self.secrets = fresh | {"stage": 0, "min_sites": min_sites, "channel": channel}
        return {**channel.offer, "min_sites": min_sites}

    def shares(self, offers: Mapping[str, Offer], threshold: int) -> dict[str, bytes]:
        """Stage 1: each site's shares of this one's secrets, sealed for it."""
        secrets = self._enter(1)
        fewest = max(secrets["min_sites"], majority(len(offers)))
        refuse_unless(
            self.name in offers and fewest <= threshold <= len(offers),
            f"A total could be opened by {threshold} of {len(offers)} sites, and this site needs "
            f"{fewest} (min_sites).",
        )
        secrets["threshold"] = threshold
        dealt = [shamir.split(secrets[use], threshold, len(offers)) for use in USES]
        pairs = {site: pair for site, *pair in zip(sorted(offers), *dealt, strict=True)}
        return secrets["channel"].seal(offers, pairs, threshold)

    def masked(self, sealed: Mapping[str, bytes], arrays: list[np.ndarray]) -> list[bytes]:
        """Stage 2: the integers under this site's own mask, and one for each sender of shares."""
        secrets = self._enter(2)
        self._require_threshold(sealed)
        secrets["held"] = secrets["channel"].open(sealed)
        add_mask(arrays, secrets["single"], 1)
        for site in sealed.keys() - {self.name}:
            key = agreed_key(secrets["pairs"], secrets["channel"].offers[site]["keys"]["pairs"])
            add_mask(arrays, key, pair_sign(self.name, site))
        return [carried(array).tobytes() for array in arrays]

    def reveal(self, uploaded: list[str]) -> dict[str, bytes]:
        """Stage 3: one share for each site, which depends on whether it uploaded."""
        held = self._enter(3)["held"]
        self._require_threshold(held.keys() & set(uploaded))
        self.secrets = {}
        return {
            site: single if site in uploaded else pairs for site, (single, pairs) in held.items()
        }

    def _enter(self, stage: int) -> dict[str, Any]:
        secrets = self.secrets
        refuse_unless(
            secrets.get("stage") == stage - 1,
            "It is not at that stage of a sum. It may have been started again.",
        )
        secrets["stage"] = stage
        return secrets

    def _require_threshold(self, sites: Any) -> None:
        refuse_unless(
            self.name in sites and len(sites) >= self.secrets["threshold"],
            f"The total would cover fewer than {self.secrets['threshold']} sites (min_sites).",
        )
