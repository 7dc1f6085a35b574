"""The coordinator's side of one secure sum. `masking` has the protocol, and the sites' side."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from flwr.common.secure_aggregation.crypto.shamir import combine_shares

from fedgraph.deploy.masking import KEY_BYTES, add_mask, agreed_key, majority, pair_sign
from fedgraph.errors import RunStopped

# Sends a step to sites, each with its arguments, and returns the replies that a function can read.
Ask = Callable[[str, Mapping[str, dict[str, Any]], Callable[[Any], Any]], dict[str, Any]]


class SecureSum:
    """The sum of what the sites upload in answer to their broadcasts.

    A lost site is left out. If too few remain to open the total, they start again with fresh keys.

    Attributes:
        too_few: Why each site that did answer is in no total.
    """

    def __init__(
        self, ask: Ask, broadcasts: Mapping[str, Any], shapes: list[tuple[int, int]]
    ) -> None:
        self.ask, self.broadcasts, self.shapes = ask, broadcasts, shapes
        self.too_few: dict[str, str] = {}

    def run(self) -> tuple[list[str], list[np.ndarray]]:
        """The sites in the total, and the sums of their digits. Both are empty if too few are."""
        sites = sorted(self.broadcasts)
        while keys := self._keys(sites):
            sites, sums = self._attempt(keys)
            if sums is not None:
                return sites, sums
        return [], []

    def _keys(self, sites: list[str]) -> dict[str, Any]:
        """The keys of the sites that answer, and that accept a total over so many."""
        keys = self.ask("keys", {site: {} for site in sites}, _read_keys)
        for site in sorted(keys, key=lambda site: -keys[site]["min_sites"]):
            if len(keys) < (fewest := keys[site]["min_sites"]):
                self.too_few[site] = f"it joins no secure total of fewer than {fewest} sites"
                del keys[site]
        return keys

    def _attempt(self, keys: dict[str, Any]) -> tuple[list[str], list[np.ndarray] | None]:
        """The sites in the total and its sums, or else the sites to try again with."""
        threshold = max(majority(len(keys)), *(offer["min_sites"] for offer in keys.values()))
        dealing = {site: {"keys": keys, "threshold": threshold} for site in keys}
        sealed = self.ask("shares", dealing, lambda reply: _bytes_for(keys, reply))
        if len(sealed) < threshold:
            return sorted(sealed), None

        uploading = {
            site: {
                "sealed": {sender: boxes[site] for sender, boxes in sealed.items()},
                "broadcast": self.broadcasts[site],
            }
            for site in sealed
        }
        masked = self.ask("masked", uploading, self._read_digits)
        if len(masked) < threshold:
            return sorted(masked), None

        revealing = {site: {"uploaded": sorted(masked)} for site in masked}
        shares = self.ask("reveal", revealing, lambda reply: _bytes_for(sealed, reply))
        if len(shares) < threshold:
            return sorted(shares), None

        sums = [np.zeros(shape, np.int64) for shape in self.shapes]
        for upload in masked.values():
            for total, part in zip(sums, upload, strict=True):
                total += part
        for site in sealed:
            secret = _secret([revealed[site] for revealed in shares.values()][:threshold])
            if site in masked:
                add_mask(sums, secret, -1)
                continue
            for other in masked:
                add_mask(sums, agreed_key(secret, keys[other]["pairs"]), pair_sign(site, other))
        return sorted(masked), sums

    def _read_digits(self, reply: list[bytes]) -> list[np.ndarray]:
        pairs = zip(reply, self.shapes, strict=True)
        return [np.frombuffer(block, "<i4").reshape(shape) for block, shape in pairs]


def _read_keys(reply: dict[str, Any]) -> dict[str, Any]:
    keys = {use: reply[use] for use in ("pairs", "seal")}
    for key in keys.values():  # An unusable key must fail here, and not at a healthy site.
        agreed_key(os.urandom(KEY_BYTES), key)
    return keys | {"min_sites": max(2, int(reply["min_sites"]))}


def _bytes_for(sites: Iterable[str], reply: dict[str, bytes]) -> dict[str, bytes]:
    if not all(isinstance(reply[site], bytes) for site in sites):
        raise TypeError("A share is not bytes.")
    return reply


def _secret(shares: list[bytes]) -> bytes:
    try:
        return combine_shares(shares)
    except (ValueError, ZeroDivisionError) as error:
        raise RunStopped("A site sent a damaged share, so a total cannot be opened.") from error
