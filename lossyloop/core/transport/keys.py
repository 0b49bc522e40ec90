"""Key pairs, as ZeroMQ certificates: NAME.key is public, and NAME.key_secret is not."""

import os
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lossyloop.core.errors import InputError

ROLES = ("channel", "controller", "plant")


class Keys(NamedTuple):
    """Curve25519 keys, 32 bytes each."""

    public: bytes
    secret: bytes
    trusted: list[bytes]  # an end trusts the channel, and the channel every other key it has


def make_keys(folder: Path, names: Sequence[str] = ROLES) -> None:
    from zmq.auth import create_certificates

    for name in names:
        if not re.fullmatch(r"[\w-]+", name):
            raise InputError(f"{name}: expected a name of letters, digits, - and _")
        if any((folder / f"{name}{suffix}").exists() for suffix in (".key", ".key_secret")):
            raise InputError(
                f"{folder} already has a key for {name}; remove it, or use another folder"
            )
    earlier = os.umask(0o077)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            create_certificates(folder, name)
    finally:
        os.umask(earlier)


def one_time_keys() -> Keys:
    """One pair, never stored, for all the processes of a run on one computer."""
    from zmq import curve_keypair
    from zmq.utils import z85

    public, secret = map(z85.decode, curve_keypair())
    return Keys(public, secret, [public])


def load_keys(folder: Path, role: str) -> Keys:
    public, secret = _load(folder / f"{role}.key_secret")
    if role != "channel":
        return Keys(public, secret, [_load(folder / "channel.key")[0]])
    allowed = [_load(path)[0] for path in folder.glob("*.key") if path.stem != role]
    if not allowed:
        raise InputError(
            f"{folder} allows no one; put the plant's and the controller's .key files there"
        )
    return Keys(public, secret, allowed)


def _load(path: Path) -> tuple[bytes, bytes]:
    from zmq.auth import load_certificate
    from zmq.utils import z85

    if not path.is_file():
        raise InputError(f"there is no key {path}; `lossyloop keys` makes them")
    try:
        public, secret = (z85.decode(key or b"") for key in load_certificate(path))
    except (ValueError, KeyError, struct.error):
        public = secret = b""
    if len(public) != 32 or (path.suffix == ".key_secret" and len(secret) != 32):
        raise InputError(f"{path} is not a key that `lossyloop keys` made")
    return public, secret
