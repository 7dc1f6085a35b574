"""The coordinator's folder: its address, its certificate, and the sites that it has invited."""

import hashlib
import hmac
import json
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from fedgraph.deploy import credentials
from fedgraph.deploy.credentials import Invitation, write_new
from fedgraph.deploy.job import NAME, VERSION
from fedgraph.errors import FedGraphError, require

ADDRESS, CERTIFICATE, KEY = "address.txt", "coordinator.crt", "coordinator.key"
MAX_DAYS = 3650


class Roster:
    """Each site has a file of its own, so a command can change one while a job runs."""

    def __init__(self, folder: Path) -> None:
        require(
            (folder / ADDRESS).is_file(),
            f"{folder} is no coordinator's folder. Make one with `fedgraph coordinator init`.",
        )
        self.folder = folder
        self.address = (folder / ADDRESS).read_text(encoding="utf-8").strip()

    @classmethod
    def create(cls, folder: Path, address: str, days: int) -> Self:
        require(
            credentials.split_address(address)[0] not in ("0.0.0.0", "::"),
            f"No site can call {address}. Give the address at which they reach this machine. "
            "To listen on every interface, give `run` --listen.",
        )
        _check_days(days)
        require(
            not folder.exists() or not any(folder.iterdir()),
            f"{folder} is not empty. Choose a new folder, so that no key is overwritten.",
        )
        (folder / "sites").mkdir(parents=True)
        folder.chmod(0o700)
        write_new(folder / ADDRESS, f"{address}\n")
        roster = cls(folder)
        roster.renew(days)
        return roster

    @property
    def certificate(self) -> str:
        return (self.folder / CERTIFICATE).read_text(encoding="utf-8")

    def tls_files(self) -> tuple[Path, Path]:
        credentials.load_key(self.folder / KEY)  # The server's thread could not report a bad one.
        return self.folder / CERTIFICATE, self.folder / KEY

    def renew(self, days: int) -> None:
        """Make a certificate. An earlier one is kept under another name."""
        _check_days(days)
        key = credentials.load_or_make_key(self.folder / KEY)
        text = credentials.make_certificate(key, credentials.split_address(self.address)[0], days)
        if (path := self.folder / CERTIFICATE).exists():
            path.rename(path.with_stem(f"replaced-{credentials.fingerprint(self.certificate)}"))
        write_new(path, text)

    def sites(self) -> dict[str, dict[str, Any]]:
        """Each site's token digest, its key once it has called, and the days of both."""
        paths = sorted((self.folder / "sites").glob("*.json"))
        return {path.stem: self._entry(path.stem) for path in paths}

    def keys(self) -> dict[str, str]:
        """The public key of each site that has called."""
        return {name: entry["key"] for name, entry in self.sites().items() if "key" in entry}

    def invite(self, name: str, path: Path) -> None:
        """Write an invitation. It ends an earlier one, but a site that has joined keeps its key."""
        require(
            NAME.fullmatch(name),
            f"'{name}' cannot be a site's name. Use up to 64 letters, digits, - and _.",
        )
        for other in self.sites():
            alike = other != name and other.casefold() == name.casefold()
            require(not alike, f"There is a site '{other}' already.")
        token = secrets.token_urlsafe(32)
        write_new(path, Invitation(name, self.address, self.certificate, token, VERSION).to_text())
        self._save(name, self._entry(name) | {"token": _digest(token), "invited": _today()})

    def remove(self, name: str) -> None:
        known = self.sites()
        require(name in known, f"There is no site '{name}'. The sites are: {', '.join(known)}.")
        self._path(name).unlink()

    def enrol(self, name: str, token: str, key: str) -> None:
        """Accept a caller. The first key that comes with a site's token is that site's for good."""
        entry = self._entry(name) if NAME.fullmatch(name) else {}
        require(
            hmac.compare_digest(entry.get("token", ""), _digest(token)),
            "The coordinator does not know this invitation: the site was removed, or invited "
            "again. Ask for a new one.",
        )
        require(
            entry.get("key", key) == key,
            "This invitation was used with another key. If nobody at this site did that, tell the "
            "coordinator to remove the site, and invite it again.",
        )
        if "key" not in entry:
            taken = any(other.get("key") == key for other in self.sites().values())
            require(not taken, "This key is another site's. Join in a new folder.")
            self._save(name, entry | {"key": key, "joined": _today()})

    def holds(self, name: str, key: bytes) -> bool:
        return self._entry(name).get("key", "").encode() == key

    def _entry(self, name: str) -> dict[str, Any]:
        try:
            return json.loads(self._path(name).read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise FedGraphError(f"{self._path(name)} is damaged. Delete it.") from error

    def _save(self, name: str, entry: dict[str, Any]) -> None:
        partial = self._path(name).with_suffix(".partial")
        partial.write_text(json.dumps(entry, indent=2), encoding="utf-8")
        partial.replace(self._path(name))

    def _path(self, name: str) -> Path:
        return self.folder / "sites" / f"{name}.json"


def _check_days(days: int) -> None:
    require(0 < days <= MAX_DAYS, f"--days must be from 1 to {MAX_DAYS}.")


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _today() -> str:
    return datetime.now(UTC).date().isoformat()
