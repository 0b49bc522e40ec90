"""ZeroMQ over ipc or tcp: a ROUTER at the channel, and a DEALER at each end."""

import secrets
import select
import time

import zmq
from zmq.utils.monitor import recv_monitor_message

from lossyloop.core.errors import InputError
from lossyloop.core.messages import MAX_FRAME
from lossyloop.core.transport.base import IDLE_S, Hub, Link

QUEUE = 256  # frames each way; with the limit on their size, this bounds memory

# Plain integers, since pyzmq's flag objects cost a microsecond at each use.
_NOBLOCK, _MORE, _POLLIN = int(zmq.NOBLOCK), int(zmq.SNDMORE | zmq.NOBLOCK), int(zmq.POLLIN)


class _Socket:
    def __init__(self, kind: int) -> None:
        self._context = zmq.Context()
        self._socket = socket = self._context.socket(kind)
        socket.linger = 100  # long enough for a goodbye to leave
        socket.sndhwm = socket.rcvhwm = QUEUE
        socket.rcvtimeo = round(IDLE_S * 1000)
        socket.reconnect_ivl = 10
        socket.reconnect_ivl_max = 200
        self._ready = [socket.get(zmq.FD)]

    def _receive(self, timeout: float) -> bytes | None:
        if timeout < IDLE_S:
            # ZeroMQ's own timeouts are whole milliseconds, so wait on its descriptor.
            deadline = time.monotonic() + timeout
            while not self._socket.get(zmq.EVENTS) & _POLLIN:  # type: ignore[operator]
                if (left := deadline - time.monotonic()) <= 0:
                    return None
                select.select(self._ready, (), (), left)
        try:
            return self._socket.recv()
        except zmq.Again:
            return None

    def close(self) -> None:
        self._context.destroy()


class ZeroMQLink(_Socket, Link):
    def __init__(self, address: str) -> None:
        super().__init__(zmq.DEALER)
        self._socket.immediate = True  # never queue old frames for a channel that comes back
        self._socket.routing_id = secrets.token_hex(8).encode()  # the same after a reconnection
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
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
            cut = bool(recv_monitor_message(self._monitor))
        return cut


class ZeroMQHub(_Socket, Hub):
    def __init__(self, address: str) -> None:
        super().__init__(zmq.ROUTER)
        self._socket.router_mandatory = self._socket.router_handover = True
        self._socket.maxmsgsize = 4 * MAX_FRAME
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"cannot listen on {address}: {error.strerror}") from None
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
