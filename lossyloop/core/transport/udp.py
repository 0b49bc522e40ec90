"""UDP, for real time over a radio link: a lost packet stays lost, and holds up no other."""

import contextlib
import errno
import select
import socket
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

from lossyloop.core.errors import InputError
from lossyloop.core.transport.base import IDLE_S, IN_USE, WRONG_KEY, Hub, Link
from lossyloop.core.transport.keys import Keys
from lossyloop.core.transport.sealing import ReplayWindow, Sealer, new_session

T = TypeVar("T")

MAX_SESSIONS = 64
_REFUSED = b"?"  # the channel's answer to a datagram that it cannot open


def _open_socket(address: str, attach: Callable[[socket.socket, Any], None]) -> socket.socket:
    parts = urlsplit(address)
    try:
        family, kind, *_, place = socket.getaddrinfo(
            parts.hostname, parts.port, type=socket.SOCK_DGRAM
        )[0]
        with contextlib.ExitStack() as unless_it_fails:
            opened = unless_it_fails.enter_context(socket.socket(family, kind))
            attach(opened, place)
            unless_it_fails.pop_all()
    except OSError as error:
        cause = IN_USE if error.errno == errno.EADDRINUSE else error.strerror
        raise InputError(f"cannot use {address}: {cause}") from None
    opened.setblocking(False)
    return opened


def _first_accepted(
    source: socket.socket, timeout: float, accept: Callable[[bytes, Any], T | None]
) -> T | None:
    deadline = time.perf_counter() + timeout
    while select.select([source], (), (), max(deadline - time.perf_counter(), 0))[0]:
        # A network error about an earlier datagram turns up here; it is only one more loss.
        with contextlib.suppress(OSError):
            if (accepted := accept(*source.recvfrom(1 << 16))) is not None:
                return accepted
        if time.perf_counter() > deadline:
            break
    return None


class UdpLink(Link):
    def __init__(self, address: str, keys: Keys) -> None:
        self._socket = _open_socket(address, socket.socket.connect)
        self._public, self._sealer = keys.public, Sealer(keys.secret, keys.trusted[0])
        self._ours, self._theirs = new_session(), bytes(8)
        self._windows: defaultdict[bytes, ReplayWindow] = defaultdict(ReplayWindow)
        self._refusals = 0

    def send(self, frame: bytes) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(self._public + self._sealer.seal(self._ours, self._theirs, frame))

    def receive(self, timeout: float = IDLE_S) -> bytes | None:
        return _first_accepted(self._socket, timeout, self._accept)

    def _accept(self, sealed: bytes, _: object) -> bytes | None:
        self._refusals += sealed == _REFUSED
        datagram = self._sealer.open(sealed)
        if not datagram or datagram.receiver != self._ours:
            return None
        if not self._windows[datagram.sender].admits(datagram.counter):
            return None
        self._theirs = datagram.sender
        return datagram.frame or None

    def was_cut(self) -> bool:
        # Anyone can forge a refusal, so it counts only until the channel has proved itself.
        if self._refusals >= 3 and not self._windows:
            raise InputError(WRONG_KEY)
        return False

    def close(self) -> None:
        self._socket.close()


@dataclass
class _Session:
    sealer: Sealer
    theirs: bytes
    ours: bytes = field(default_factory=new_session)
    window: ReplayWindow = field(default_factory=ReplayWindow)
    place: Any = None  # where its last fresh datagram came from


class UdpHub(Hub):
    def __init__(self, address: str, keys: Keys) -> None:
        self._socket = _open_socket(address, socket.socket.bind)
        self.address = f"{address.rpartition(':')[0]}:{self._socket.getsockname()[1]}"
        self._sealers = {public: Sealer(keys.secret, public) for public in keys.trusted}
        # Apart, so that replayed datagrams, which can only ever offer, push out no live session.
        self._offered: OrderedDict[bytes, _Session] = OrderedDict()
        self._live: OrderedDict[bytes, _Session] = OrderedDict()

    def send(self, peer: bytes, frame: bytes) -> bool:
        if session := self._live.get(peer):
            self._send(session, frame, session.place)
        return session is not None

    def receive(self, timeout: float = IDLE_S) -> tuple[bytes, bytes] | None:
        return _first_accepted(self._socket, timeout, self._accept)

    def _accept(self, data: bytes, place: Any) -> tuple[bytes, bytes] | None:
        sealer = self._sealers.get(data[:32])
        if not (sealer and (datagram := sealer.open(data[32:]))):
            if len(data) > 32:
                self._socket.sendto(_REFUSED, place)
            return None
        peer = data[:32] + datagram.sender
        session = self._live.get(peer) or self._offered.get(peer)
        if session is None:
            _remember(self._offered, peer, session := _Session(sealer, datagram.sender))
        if datagram.receiver != session.ours:
            self._send(session, b"", place)  # which tells it the session to name
            return None
        if not session.window.admits(datagram.counter):
            return None
        session.place = place
        self._offered.pop(peer, None)
        _remember(self._live, peer, session)
        return peer, datagram.frame

    def _send(self, session: _Session, frame: bytes, place: Any) -> None:
        with contextlib.suppress(OSError):
            self._socket.sendto(session.sealer.seal(session.ours, session.theirs, frame), place)

    def close(self) -> None:
        self._socket.close()


def _remember(sessions: OrderedDict[bytes, _Session], peer: bytes, session: _Session) -> None:
    sessions[peer] = session
    sessions.move_to_end(peer)
    if len(sessions) > MAX_SESSIONS:
        sessions.popitem(last=False)
