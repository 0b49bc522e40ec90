"""Datagrams that are secret, authentic and never accepted twice, on libsodium's crypto_box."""

import secrets
import struct
from typing import NamedTuple

from nacl.exceptions import CryptoError
from nacl.public import Box, PrivateKey, PublicKey

WINDOW = 64  # how far a datagram may be overtaken and still count

_HEADER = struct.Struct(">8s8sQ")


class Datagram(NamedTuple):
    """Each side names a session with fresh random bytes. Naming the receiver's proves freshness."""

    sender: bytes
    receiver: bytes
    counter: int
    frame: bytes


class Sealer:
    """The secret that two key pairs share."""

    def __init__(self, secret: bytes, public: bytes) -> None:
        self._box = Box(PrivateKey(secret), PublicKey(public))
        self._counter = 0

    def seal(self, sender: bytes, receiver: bytes, frame: bytes) -> bytes:
        self._counter += 1
        return self._box.encrypt(_HEADER.pack(sender, receiver, self._counter) + frame)

    def open(self, sealed: bytes) -> Datagram | None:
        try:
            plain = self._box.decrypt(sealed)
            return Datagram._make((*_HEADER.unpack_from(plain), plain[_HEADER.size :]))
        except (CryptoError, struct.error):
            return None


class ReplayWindow:
    def __init__(self) -> None:
        self._newest = self._seen = 0  # bit i of `_seen`: counter `_newest` - i has come

    def admits(self, counter: int) -> bool:
        """True the first time that a recent counter is offered."""
        if counter > self._newest:
            self._seen = (self._seen << min(counter - self._newest, WINDOW)) % (1 << WINDOW)
            self._newest = counter
        age = self._newest - counter
        if age >= WINDOW or self._seen >> age & 1:
            return False
        self._seen |= 1 << age
        return True


def new_session() -> bytes:
    return secrets.token_bytes(8)
