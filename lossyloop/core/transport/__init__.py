"""Carrying frames between processes. An address that is not local needs keys."""

import ipaddress
from urllib.parse import urlsplit

from lossyloop.core.errors import InputError
from lossyloop.core.transport.base import Hub, Link
from lossyloop.core.transport.keys import Keys
from lossyloop.core.transport.zeromq import ZeroMQHub, ZeroMQLink


def listen(address: str, keys: Keys | None = None) -> Hub:
    address = _checked(address, keys)
    if keys and address.startswith("udp://"):
        from lossyloop.core.transport.udp import UdpHub

        return UdpHub(address, keys)
    return ZeroMQHub(address, keys)


def connect(address: str, keys: Keys | None = None) -> Link:
    address = _checked(address, keys)
    if keys and address.startswith("udp://"):
        from lossyloop.core.transport.udp import UdpLink

        return UdpLink(address, keys)
    return ZeroMQLink(address, keys)


def _checked(address: str, keys: Keys | None) -> str:
    if address.startswith("ipc://"):
        return address
    try:
        scheme, host, port = (parts := urlsplit(address)).scheme, parts.hostname, parts.port
    except ValueError:
        scheme, host, port = "", None, None
    if scheme not in ("tcp", "udp") or not host or port is None or parts.username or parts.path:
        raise InputError(f"{address}: expected ipc://PATH, tcp://HOST:PORT or udp://HOST:PORT")
    host = {"localhost": "127.0.0.1", "*": "0.0.0.0"}.get(host, host)
    if keys is None and (scheme == "udp" or not _is_loopback(host)):
        why = "UDP is always authenticated" if scheme == "udp" else "other hosts can reach it"
        raise InputError(
            f"{address} needs keys, since {why}; run `lossyloop keys DIR`, and pass --keys DIR"
        )
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
