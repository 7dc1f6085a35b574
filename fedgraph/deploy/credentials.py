"""Keys, the coordinator's certificate and invitations. Nothing here overwrites a file."""

import hashlib
import ipaddress
import json
import logging
import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding
from flwr.supercore.primitives.asymmetric import (
    bytes_to_private_key,
    private_key_to_bytes,
    public_key_to_bytes,
)

from fedgraph.deploy.job import NAME
from fedgraph.errors import FedGraphError, require

log = logging.getLogger("fedgraph")

NOTICE = timedelta(days=30)


def write_new(path: Path, text: str) -> None:
    """A new file that only its owner can read."""
    require(not path.exists(), f"{path} exists, and is never overwritten.")
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(text.encode())


def load_or_make_key(path: Path) -> ec.EllipticCurvePrivateKey:
    if not path.exists():
        write_new(path, private_key_to_bytes(ec.generate_private_key(ec.SECP384R1())).decode())
    return load_key(path)


def load_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        return bytes_to_private_key(path.read_bytes())
    except ValueError as error:
        raise FedGraphError(f"{path} is not a key, or is damaged.") from error


def public_text(key: ec.EllipticCurvePrivateKey) -> str:
    return public_key_to_bytes(key.public_key()).decode()


def fingerprint(text: str) -> str:
    """A form of a public key or a certificate that two people can compare by telephone."""
    return hashlib.sha256(text.encode()).digest()[:12].hex("-", 2)


def split_address(address: str) -> tuple[str, int]:
    problem = f"'{address}' is no address. Give a host and a port, as in example.org:18000."
    try:
        parts = urlsplit(f"//{address}")
        require(parts.netloc == address and address.isascii() and not parts.username, problem)
        require(parts.hostname and parts.port, problem)
    except ValueError as error:
        raise FedGraphError(problem) from error
    return str(parts.hostname), int(parts.port or 0)


def make_certificate(key: ec.EllipticCurvePrivateKey, host: str, days: int) -> str:
    """A self-signed certificate for the host, which the sites take as their only root."""
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fedgraph coordinator")])
    try:
        subject: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        subject = x509.DNSName(host)
    now = datetime.now(UTC)
    valid = (now - timedelta(days=1), now + timedelta(days=days))
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *valid
    ).add_extension(x509.SubjectAlternativeName([subject]), critical=False)
    return builder.sign(key, SHA256()).public_bytes(Encoding.PEM).decode()


def validity(certificate: str) -> tuple[datetime, datetime]:
    try:
        parsed = x509.load_pem_x509_certificate(certificate.encode())
    except ValueError as error:
        raise FedGraphError("The coordinator's certificate is damaged.") from error
    return parsed.not_valid_before_utc, parsed.not_valid_after_utc


def check_certificate(certificate: str) -> None:
    (start, end), now = validity(certificate), datetime.now(UTC)
    clock = f"This machine's clock says {now:%Y-%m-%d %H:%M} UTC."
    require(
        now >= start,
        f"The coordinator's certificate is valid from {start:%Y-%m-%d}. {clock} Check both clocks.",
    )
    require(
        now < end,
        f"The coordinator's certificate expired on {end:%Y-%m-%d}. {clock} If that is right, the "
        "coordinator must run `fedgraph coordinator renew`, and send out new invitations.",
    )


def warn_of_expiry(certificate: str) -> None:
    if (end := validity(certificate)[1]) < datetime.now(UTC) + NOTICE:
        log.warning(f"The coordinator's certificate expires on {end:%Y-%m-%d}.")


@dataclass(frozen=True)
class Invitation:
    """All that a site needs to find, trust and join a coordinator.

    Attributes:
        name: The site's name.
        address: The coordinator's host and port.
        certificate: The coordinator's certificate.
        token: A secret, with which the first key to call becomes the site's.
        version: The coordinator's version of fedgraph, when it wrote this.
    """

    name: str
    address: str
    certificate: str
    token: str
    version: str

    def to_text(self) -> str:
        return json.dumps(vars(self), indent=2) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            invitation = cls(**json.loads(path.read_bytes()))
            whole = all(isinstance(value, str) for value in vars(invitation).values())
            require(whole and NAME.fullmatch(invitation.name), "Its name is none.")
        except (ValueError, TypeError, RecursionError) as error:
            raise FedGraphError(f"{path} is not an invitation, or is damaged.") from error
        split_address(invitation.address)
        return invitation
