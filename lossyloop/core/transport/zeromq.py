"""ZeroMQ over ipc or tcp: a ROUTER at the channel, and a DEALER at each end."""

import secrets
import select
import socket
import sys
import threading
import time
from contextlib import suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

from lossyloop.core.errors import InputError
from lossyloop.core.messages import MAX_FRAME
from lossyloop.core.transport.base import IDLE_S, IN_USE, WRONG_KEY, Hub, Link
from lossyloop.core.transport.keys import Keys

QUEUE = 256  # frames each way; with the limit on their size, this bounds memory

# Plain integers, since pyzmq's flag objects cost a microsecond at each use.
_NOBLOCK, _MORE, _POLLIN = int(zmq.NOBLOCK), int(zmq.SNDMORE | zmq.NOBLOCK), int(zmq.POLLIN)
_PROBE_MS = 500
_REFUSALS = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL


class _Socket:
    def __init__(self, kind: int, address: str, keys: Keys | None) -> None:
        self._context = zmq.Context()
        self._socket = self._context.socket(kind)
        self._socket.linger = 100  # long enough for a goodbye to leave
        self._socket.sndhwm = self._socket.rcvhwm = QUEUE
        self._socket.rcvtimeo = round(IDLE_S * 1000)
        self._socket.reconnect_ivl = 10
        self._socket.reconnect_ivl_max = 200
        self._socket.maxmsgsize = 4 * MAX_FRAME
        self._socket.ipv6 = "[" in address
        if address.startswith("tcp://"):  # A cut cable closes nothing, so probe for one.
            self._socket.heartbeat_ivl, self._socket.heartbeat_timeout = 500, 5000
            self._socket.connect_timeout = 1000
        if keys:
            self._socket.curve_publickey, self._socket.curve_secretkey = keys.public, keys.secret
        self._ready = [self._socket.fileno()]

    def _receive(self, timeout: float) -> bytes | None:
        if timeout < IDLE_S:
            # ZeroMQ's own timeouts are whole milliseconds, so wait on its descriptor.
            deadline = time.perf_counter() + timeout
            while not self._socket.get(zmq.EVENTS) & _POLLIN:  # type: ignore[operator]
                if (left := deadline - time.perf_counter()) <= 0:
                    return None
                select.select(self._ready, (), (), left)
        try:
            return self._socket.recv()
        except zmq.Again:
            return None

    def close(self) -> None:
        self._context.destroy()


class ZeroMQLink(_Socket, Link):
    def __init__(self, address: str, keys: Keys | None) -> None:
        super().__init__(zmq.DEALER, address, keys)
        if keys:
            self._socket.curve_serverkey = keys.trusted[0]
        self._address = address
        self._met, self._hangups, self._greetings = False, 0, 0
        self._socket.immediate = True  # never queue old frames for a channel that comes back
        self._socket.routing_id = secrets.token_hex(8).encode()  # the same after a reconnection
        self._monitor = self._socket.get_monitor_socket(
            zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | _REFUSALS
        )
        try:
            self._socket.connect(address)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"cannot connect to {address}: {error.strerror}") from None

    def send(self, frame: bytes) -> None:
        try:  # noqa: SIM105
            self._socket.send(frame, _NOBLOCK)
        except zmq.Again:
            pass

    def receive(self, timeout: float = IDLE_S) -> bytes | None:
        return self._receive(timeout)

    def was_cut(self) -> bool:
        cut = False
        while self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)["event"]
            self._met |= event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            cut |= event == zmq.EVENT_DISCONNECTED and self._met
            self._hangups += event == zmq.EVENT_DISCONNECTED
            if event & _REFUSALS:
                raise InputError(WRONG_KEY)
        # A channel that cannot open our greeting just hangs up, and so does a tunnel with nothing
        # behind it. Only the channel greets. It has to twice, since it may have only just started.
        if self._hangups >= 3 and not self._met:
            self._hangups, self._greetings = 0, self._greetings + 1 if self._is_greeted() else 0
            if self._greetings == 2:
                raise InputError(WRONG_KEY)
        return cut

    def _is_greeted(self) -> bool:
        """Whether a bare connection to the address gets the first byte of ZeroMQ's greeting."""
        with self._context.socket(zmq.STREAM) as probe:
            probe.linger, probe.ipv6, probe.reconnect_ivl = 0, self._socket.ipv6, -1
            probe.connect(self._address)
            # An empty message stands for the connection, and another for its end.
            heard = (probe.recv_multipart()[1] for _ in range(2) if probe.poll(_PROBE_MS))
            return b"".join(heard).startswith(b"\xff")


class ZeroMQHub(_Socket, Hub):
    def __init__(self, address: str, keys: Keys | None) -> None:
        if _is_served(address):
            raise InputError(f"cannot listen on {address}: {IN_USE}")
        super().__init__(zmq.ROUTER, address, keys)
        if keys:
            door = self._context.socket(zmq.REP)
            door.bind("inproc://zeromq.zap.01")
            threading.Thread(target=_admit, args=(door, keys.trusted), daemon=True).start()
            self._socket.curve_server = True
        self._socket.router_mandatory = self._socket.router_handover = True
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            self.close()
            cause = IN_USE if error.errno == zmq.EADDRINUSE else zmq.strerror(error.errno or 0)
            raise InputError(f"cannot listen on {address}: {cause}") from None
        self.address = self._socket.get_string(zmq.LAST_ENDPOINT)

    def send(self, peer: bytes, frame: bytes) -> bool:
        try:
            self._socket.send(peer, _MORE)
            self._socket.send(frame, _NOBLOCK)
        except zmq.ZMQError as error:
            return error.errno == zmq.EAGAIN  # a full queue: the peer is slow, but there
        return True

    def receive(self, timeout: float = IDLE_S) -> tuple[bytes, bytes] | None:
        if (peer := self._receive(timeout)) is None:
            return None
        frame = self._socket.recv()
        while self._socket.get(zmq.RCVMORE):  # no frame of ours has further parts
            frame = self._socket.recv()[:0]
        return peer, frame

    def close(self) -> None:
        self._socket.close()
        self._context.term()  # which has `_admit` close its own socket


def _admit(door: zmq.Socket[bytes], allowed: list[bytes]) -> None:
    """Answer ZeroMQ's authentication requests (RFC 27), or CURVE would let in any key.

    pyzmq's own authenticator needs an event loop that Windows does not have by default.
    """
    with door, suppress(zmq.ContextTerminated):
        while True:
            version, request, *_, key = door.recv_multipart()
            status = b"200" if key in allowed else b"400"
            door.send_multipart([version, request, status, b"", b"", b""])


def _is_served(address: str) -> bool:
    """A second bind to an ipc path would steal it without a word."""
    if not address.startswith("ipc://") or sys.platform == "win32":
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            probe.connect(address.removeprefix("ipc://"))
        except OSError:
            return False
    return True
