"""The coordinator's side of one secure sum. `masking` has the protocol, and the sites' side."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from fedgraph.deploy import shamir
from fedgraph.deploy.channel import FOR_SUM, KEY_BYTES, Offer, Signatures, agreed_key, public_key
from fedgraph.deploy.masking import USES, add_mask, majority, pair_sign
from fedgraph.deploy.peers import Keys
from fedgraph.errors import RunStopped

# Sends a step to sites, each with its arguments, and returns what a function of the site and of its
# reply makes of each.
Ask = Callable[[str, Mapping[str, dict[str, Any]], Callable[[str, Any], Any]], dict[str, Any]]


class SecureSum:
    """The sum of what the sites upload in answer to their requests.

    A lost site is left out. If too few remain to open the total, they start again with fresh keys.

    Attributes:
        too_few: Why each site that did answer is in no total.
    """

    def __init__(
        self, ask: Ask, roster: Keys, requests: Mapping[str, Any], shapes: list[tuple[int, int]]
    ) -> None:
        self.ask, self.requests, self.shapes = ask, requests, shapes
        self.signatures = Signatures(roster, FOR_SUM)
        self.too_few: dict[str, str] = {}

    def run(self) -> tuple[list[str], list[np.ndarray]]:
        """The sites in the total, and the sums of their digits. Both are empty if too few are."""
        sites = sorted(self.requests)
        while keys := self._keys(sites):
            sites, sums = self._attempt(keys)
            if sums is not None:
                return sites, sums
        return [], []

    def _keys(self, sites: list[str]) -> dict[str, Any]:
        """The keys of the sites that answer, and that accept a total over so many."""
        keys = self.ask("keys", {site: {} for site in sites}, self._read_keys)
        for site in sorted(keys, key=lambda site: -keys[site]["min_sites"]):
            if len(keys) < (fewest := keys[site]["min_sites"]):
                self.too_few[site] = f"it joins no secure total of fewer than {fewest} sites"
                del keys[site]
        return keys

    def _attempt(self, keys: dict[str, Any]) -> tuple[list[str], list[np.ndarray] | None]:
        """The sites in the total and its sums, or else the sites to try again with."""
        threshold = max(majority(len(keys)), *(offer["min_sites"] for offer in keys.values()))
        offers = {site: reply["offer"] for site, reply in keys.items()}
        dealing = {site: {"offers": offers, "threshold": threshold} for site in keys}
        sealed = self.ask("shares", dealing, lambda _, reply: _bytes_for(keys, reply))
        if len(sealed) < threshold:
            return sorted(sealed), None

        uploading = {
            site: {
                "sealed": {sender: boxes[site] for sender, boxes in sealed.items()},
                **self.requests[site],
            }
            for site in sealed
        }
        masked = self.ask("masked", uploading, self._read_digits)
        if len(masked) < threshold:
            return sorted(masked), None

        revealing = {site: {"uploaded": sorted(masked)} for site in masked}
        shares = self.ask(
            "reveal", revealing, lambda _, reply: _bytes_for(sealed, reply, KEY_BYTES)
        )
        if len(shares) < threshold:
            return sorted(shares), None

        holders = {site: number for number, site in enumerate(sorted(keys), 1)}
        held = {holders[s]: [shares[s][site] for site in sealed] for s in list(shares)[:threshold]}
        secrets = dict(zip(sealed, shamir.combine(held), strict=True))
        return sorted(masked), self._unmasked(masked, secrets, offers)

    def _unmasked(
        self, masked: dict[str, Any], secrets: dict[str, bytes], offers: dict[str, Offer]
    ) -> list[np.ndarray]:
        sums = [np.zeros(shape, np.int64) for shape in self.shapes]
        for upload in masked.values():
            for total, part in zip(sums, upload, strict=True):
                total += part
        for site, secret in secrets.items():
            if public_key(secret) != offers[site]["keys"]["single" if site in masked else "pairs"]:
                raise RunStopped("A site sent a damaged share, so a total cannot be opened.")
            if site in masked:
                add_mask(sums, secret, -1)
                continue
            for other in masked:
                key = agreed_key(secret, offers[other]["keys"]["pairs"])
                add_mask(sums, key, pair_sign(site, other))
        return sums

    def _read_keys(self, site: str, reply: dict[str, Any]) -> dict[str, Any]:
        offer = self.signatures.checked(site, reply, USES)
        return {"offer": offer, "min_sites": max(2, int(reply["min_sites"]))}

    def _read_digits(self, site: str, reply: list[bytes]) -> list[np.ndarray]:
        pairs = zip(reply, self.shapes, strict=True)
        return [np.frombuffer(block, "<i4").reshape(shape) for block, shape in pairs]


def _bytes_for(
    sites: Iterable[str], reply: dict[str, bytes], length: int | None = None
) -> dict[str, bytes]:
    if not all(isinstance(reply[s], bytes) and length in (None, len(reply[s])) for s in sites):
        raise TypeError("A share is malformed.")
    return reply
