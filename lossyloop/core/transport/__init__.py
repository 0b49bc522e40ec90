"""Carrying frames between processes."""

import ipaddress
from urllib.parse import urlsplit

from lossyloop.core.errors import InputError
from lossyloop.core.transport.base import Hub, Link
from lossyloop.core.transport.zeromq import ZeroMQHub, ZeroMQLink


def listen(address: str) -> Hub:
    _check(address)
    return ZeroMQHub(address)


def connect(address: str) -> Link:
    _check(address)
    return ZeroMQLink(address)


def _check(address: str) -> None:
    if address.startswith("ipc://"):
        return
    try:
        local = ipaddress.ip_address(urlsplit(address).hostname or "").is_loopback
    except ValueError:
        local = False
    if not local:
        raise InputError(f"{address}: expected ipc://PATH or tcp://127.0.0.1:PORT")
