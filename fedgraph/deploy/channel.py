"""One signed key exchange, after which each site can seal one message for each other.

The coordinator relays all of it. It cannot read or alter a message, nor put a key of its own in a
site's place. The keys are fresh each time, so an old message or an old offer is of no use to it.
"""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from flwr.supercore.primitives.asymmetric import sign_message, verify_signature

from fedgraph.deploy import wire
from fedgraph.deploy.peers import Keys, parsed_key, roster_fingerprint
from fedgraph.errors import Refusal, refuse_unless

KEY_BYTES = 32
# What an exchange is for. A signature for one purpose does not count for the other.
FOR_SUM, FOR_LETTERS = "secure sum", "letters"
# A site's fresh public keys under `keys`, and its `signature` of them.
Offer = Mapping[str, Any]


def public_key(secret: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def agreed_key(secret: bytes, public: bytes, purpose: str = "mask") -> bytes:
    """The key that two sites share, from one's secret and the other's public key."""
    private = X25519PrivateKey.from_private_bytes(secret)
    shared = private.exchange(X25519PublicKey.from_public_bytes(public))
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=purpose.encode()).derive(shared)


class Signatures:
    """What the sites of one roster sign, for one purpose."""

    def __init__(self, roster: Keys, purpose: str) -> None:
        self.roster, self._context = roster, ["fedgraph", purpose, roster_fingerprint(roster)]

    def offer(self, site: str, key: EllipticCurvePrivateKey, keys: dict[str, bytes]) -> Offer:
        return {"keys": keys, "signature": sign_message(key, self._text(site, keys))}

    def is_from(self, site: str, offer: Offer) -> bool:
        return site in self.roster and verify_signature(
            parsed_key(self.roster[site]),
            self._text(site, offer["keys"]),
            offer["signature"],
        )

    def checked(self, site: str, reply: Offer, uses: tuple[str, ...] = ()) -> Offer:
        """For the coordinator: an unusable offer must fail here, and not at a healthy site."""
        offer = {"keys": reply["keys"], "signature": reply["signature"]}
        if offer["keys"].keys() != {"seal", *uses} or not self.is_from(site, offer):
            raise ValueError("The offer is not the site's.")
        for key in offer["keys"].values():
            agreed_key(os.urandom(KEY_BYTES), key)
        return offer

    def _text(self, site: str, keys: Mapping[str, bytes]) -> bytes:
        return wire.encode([*self._context, site, sorted(keys.items())])


class Channel:
    """A site's end. It sends its `offer`, calls `seal` once, and then `open`.

    Args:
        name: The site's name.
        key: Its lasting key, which the roster lists.
        signatures: The roster that it has pinned, and what this exchange is for.
        keys: More public keys for the offer.
    """

    def __init__(
        self, name: str, key: EllipticCurvePrivateKey, signatures: Signatures, **keys: bytes
    ) -> None:
        self.name, self._signatures, self._secret = name, signatures, os.urandom(KEY_BYTES)
        self.offer = signatures.offer(name, key, keys | {"seal": public_key(self._secret)})
        self.offers: Mapping[str, Offer] = {}
        self._agreed = b""

    def seal(
        self, offers: Mapping[str, Offer], messages: Mapping[str, object], terms: object = None
    ) -> dict[str, bytes]:
        """A box for each site that has a message.

        It opens only at a site that was shown the same `offers` and the same `terms`.
        """
        refuse_unless(not self.offers, "It has used these keys already.")
        refuse_unless(offers.get(self.name) == self.offer, "Its keys were changed on the way.")
        for site, offer in offers.items():
            refuse_unless(
                self._signatures.is_from(site, offer),
                f"The keys given for site '{site}' are not signed by a site on the roster.",
            )
        listed = [[site, sorted(offers[site]["keys"].items())] for site in sorted(offers)]
        self.offers, self._agreed = offers, hashlib.sha256(wire.encode([listed, terms])).digest()
        return {
            site: self._cipher(self.name, site).encrypt(bytes(12), wire.encode(value), self._agreed)
            for site, value in messages.items()
        }

    def open(self, boxes: Mapping[str, bytes]) -> dict[str, Any]:
        """The message in each sender's box."""
        messages = {}
        for sender, box in boxes.items():
            try:
                opened = self._cipher(sender, self.name).decrypt(bytes(12), box, self._agreed)
            except (InvalidTag, KeyError) as error:
                raise Refusal(f"The sealed message from site '{sender}' is damaged.") from error
            messages[sender] = wire.decode(opened)
        return messages

    def _cipher(self, sender: str, receiver: str) -> ChaCha20Poly1305:
        """A key for one message in one direction, so its nonce can be zero."""
        public = self.offers[receiver if sender == self.name else sender]["keys"]["seal"]
        return ChaCha20Poly1305(agreed_key(self._secret, public, repr((sender, receiver))))
