"""The roster as a site knows it: each site's public key, pinned in the site's own folder."""

import hashlib
import json
import logging
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from flwr.supercore.primitives.asymmetric import bytes_to_public_key

from fedgraph.deploy import credentials
from fedgraph.deploy.job import NAME
from fedgraph.deploy.wire import MALFORMED
from fedgraph.errors import FedGraphError, Refusal, refuse_unless, require
from fedgraph.output import write_text

log = logging.getLogger("fedgraph")

PINNED, OFFERED = "roster.json", "roster-offered.json"
# Each site's public key as text, by its name.
Keys = Mapping[str, str]


def roster_fingerprint(keys: Keys) -> str:
    """Longer than a key's, since a coordinator could search for two rosters that share one."""
    return hashlib.sha256(json.dumps(sorted(keys.items())).encode()).digest()[:16].hex("-", 2)


@lru_cache(maxsize=4096)
def parsed_key(text: str) -> EllipticCurvePublicKey:
    key = bytes_to_public_key(text.encode())
    if not isinstance(key, EllipticCurvePublicKey):
        raise ValueError("It is another kind of key.")
    return key


def changes(before: Keys, after: Keys) -> str:
    found = [f"'{name}' is new" for name in sorted(after.keys() - before.keys())]
    found += [f"'{name}' is gone" for name in sorted(before.keys() - after.keys())]
    found += [
        f"'{n}' has another key" for n in sorted(before) if after.get(n, before[n]) != before[n]
    ]
    return ", ".join(found)


class PinnedRoster:
    """The first roster that a site is offered, or the last one that its officer accepted."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def pinned(self) -> Keys | None:
        return self._read(PINNED)

    @property
    def offered(self) -> Keys | None:
        """A roster that the site has refused, and that waits for its officer."""
        return self._read(OFFERED)

    def admit(self, keys: Keys, name: str, key: str) -> None:
        """Refuse a job's roster unless it is the pinned one. `name` and `key` are this site's."""
        refuse_unless(_well_formed(keys), "The job's roster is malformed.")
        refuse_unless(
            keys.get(name) == key,
            "The job's roster lacks this site's key. A site must call before its first job starts.",
        )
        pinned, fingerprint = self.pinned, roster_fingerprint(keys)
        if pinned is None:
            self._write(PINNED, keys)
            log.info(
                f"Pinned the roster {fingerprint}, of {', '.join(sorted(keys))}. Compare this "
                "fingerprint with the other sites' officers."
            )
        elif pinned != keys:
            self._write(OFFERED, keys)
            raise Refusal(
                f"The roster has changed. This site's officer must check and accept {fingerprint}, "
                f"with `fedgraph site roster`. In it, {changes(pinned, keys)}."
            )

    def accept(self, fingerprint: str) -> None:
        offered = self.offered
        require(offered, "No changed roster has been offered to this site.")
        require(
            fingerprint.strip().lower() == roster_fingerprint(offered or {}),
            f"The roster that this site was offered does not have the fingerprint {fingerprint}. "
            "If the other sites have that one, the coordinator has shown them other keys.",
        )
        (self.folder / OFFERED).replace(self.folder / PINNED)

    def _read(self, file: str) -> Keys | None:
        if not (path := self.folder / file).exists():
            return None
        try:
            keys = json.loads(path.read_bytes())
        except ValueError:
            keys = None
        if not _well_formed(keys):
            raise FedGraphError(f"{path} is damaged. Restore it, or delete it and compare anew.")
        return keys

    def _write(self, file: str, keys: Keys) -> None:
        write_text(self.folder / file, json.dumps(keys, indent=2, sort_keys=True))


def roster_lines(keys: Keys) -> list[str]:
    width = max(map(len, keys))
    return [f"  {name:{width}}  {credentials.fingerprint(keys[name])}" for name in sorted(keys)]


def _well_formed(keys: Keys) -> bool:
    try:
        return bool(keys) and all(NAME.fullmatch(name) and parsed_key(keys[name]) for name in keys)
    except (*MALFORMED, UnsupportedAlgorithm):
        return False
