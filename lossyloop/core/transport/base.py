"""What a transport offers. The channel listens, and the plant and the controller connect to it."""

from abc import ABC, abstractmethod

IDLE_S = 0.1  # the longest that any `receive` waits

IN_USE = "it is already in use; end the channel that has it, or choose another --address"
WRONG_KEY = (
    "the channel and this process do not accept each other's keys. Give both --keys; the channel's "
    "folder needs this process's .key, and this one's needs that channel's channel.key"
)


class Link(ABC):
    """A connection to the channel. It may be made before the channel is there."""

    @abstractmethod
    def send(self, frame: bytes) -> None:
        """Never blocks: a frame that cannot leave now is lost."""

    @abstractmethod
    def receive(self, timeout: float = IDLE_S) -> bytes | None:
        """The next frame, waiting at most `timeout` seconds, to well under a millisecond."""

    @abstractmethod
    def was_cut(self) -> bool:
        """Whether an established connection has broken. Raises `InputError` if it is refused."""

    @abstractmethod
    def close(self) -> None: ...


class Hub(ABC):
    """The channel's end. A peer is known by an opaque name."""

    address: str  # as bound, with any wildcard port filled in

    @abstractmethod
    def send(self, peer: bytes, frame: bytes) -> bool:
        """Never blocks. Returns False if the peer is known to be gone."""

    @abstractmethod
    def receive(self, timeout: float = IDLE_S) -> tuple[bytes, bytes] | None:
        """The next peer and frame."""

    @abstractmethod
    def close(self) -> None: ...
