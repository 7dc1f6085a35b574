"""A site's side of one secure sum, by the protocol of Bonawitz et al. (CCS 2017).

Each two sites agree on a mask that one adds and the other subtracts, and each adds one of its own.
The secrets behind both are dealt out in shares. For a site that uploaded, the others reveal their
shares of its own mask. For one that was lost, they reveal those of its pairs' masks. Never both.
"""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from flwr.common.secure_aggregation.crypto.shamir import create_shares

from fedgraph.deploy import wire
from fedgraph.deploy.digits import carried
from fedgraph.errors import Refusal, refuse_unless

KEY_BYTES = 32


def add_mask(arrays: list[np.ndarray], key: bytes, sign: int) -> None:
    """Add uniform digits in place: the ChaCha20 stream of all 256 bits of the key."""
    stream = Cipher(algorithms.ChaCha20(key, nonce=bytes(16)), mode=None).encryptor()
    for row in (row for array in arrays for row in array):
        mask = np.frombuffer(stream.update(bytes(4 * len(row))), "<i4")
        (np.add if sign > 0 else np.subtract)(row, mask, out=row)


def public_key(secret: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def agreed_key(secret: bytes, public: bytes, purpose: str = "mask") -> bytes:
    """The key that two sites share, from one's secret and the other's public key."""
    private = X25519PrivateKey.from_private_bytes(secret)
    shared = private.exchange(X25519PublicKey.from_public_bytes(public))
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=purpose.encode()).derive(shared)


def pair_sign(site: str, other: str) -> int:
    return 1 if site < other else -1


def majority(count: int) -> int:
    """The fewest of `count` sites whose shares may open a total."""
    return max(2, count // 2 + 1)


class Masker:
    """The four stages, which must come in order, and once each.

    Attributes:
        name: The site's name.
        secrets: What it holds between the stages.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.secrets: dict[str, Any] = {}

    def keys(self, min_sites: int) -> dict[str, Any]:
        """Stage 0: fresh public keys, for the masks and for sealing shares."""
        fresh = {use: os.urandom(KEY_BYTES) for use in ("pairs", "seal", "single")}
        self.secrets = fresh | {"stage": 0, "min_sites": min_sites}
        public = {use: public_key(fresh[use]) for use in ("pairs", "seal")}
        return public | {"min_sites": min_sites}

    def shares(self, keys: Mapping[str, Mapping[str, bytes]], threshold: int) -> dict[str, bytes]:
        """Stage 1: each site's shares of this one's secrets, sealed for it."""
        secrets = self._enter(1)
        fewest = max(secrets["min_sites"], majority(len(keys)))
        refuse_unless(
            self.name in keys and fewest <= threshold <= len(keys),
            f"A total could be opened by {threshold} of {len(keys)} sites, and this site needs "
            f"{fewest} (min_sites).",
        )
        secrets |= {"keys": keys, "threshold": threshold}
        dealt = [create_shares(secrets[use], threshold, len(keys)) for use in ("single", "pairs")]
        return {
            site: self._seal(site, self.name, site).encrypt(bytes(12), wire.encode(pair), None)
            for site, *pair in zip(sorted(keys), *dealt, strict=True)
        }

    def masked(self, sealed: Mapping[str, bytes], arrays: list[np.ndarray]) -> list[bytes]:
        """Stage 2: the integers under this site's own mask, and one for each sender of shares."""
        secrets = self._enter(2)
        self._require_threshold(sealed)
        secrets["held"] = {site: self._open(site, box) for site, box in sealed.items()}
        add_mask(arrays, secrets["single"], 1)
        for site in sealed.keys() - {self.name}:
            key = agreed_key(secrets["pairs"], secrets["keys"][site]["pairs"])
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
        refuse_unless(self.secrets.get("stage") == stage - 1, "It is not at that stage of a sum.")
        self.secrets["stage"] = stage
        return self.secrets

    def _require_threshold(self, sites: Any) -> None:
        refuse_unless(
            self.name in sites and len(sites) >= self.secrets["threshold"],
            f"The total would cover fewer than {self.secrets['threshold']} sites (min_sites).",
        )

    def _seal(self, other: str, sender: str, receiver: str) -> ChaCha20Poly1305:
        """A key for one message in one direction, so its nonce can be zero."""
        public = self.secrets["keys"][other]["seal"]
        return ChaCha20Poly1305(agreed_key(self.secrets["seal"], public, repr((sender, receiver))))

    def _open(self, sender: str, box: bytes) -> list[bytes]:
        try:
            return wire.decode(self._seal(sender, sender, self.name).decrypt(bytes(12), box, None))
        except InvalidTag as error:
            raise Refusal(f"The shares from site '{sender}' are damaged.") from error
