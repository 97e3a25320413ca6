"""A switch's ports, which are either network interfaces or one nanomsg socket."""

import logging
import queue
import selectors
import struct
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress

from mrc_fabric import InputError
from mrc_fabric.interfaces import Interface

_PORTS = 512  # v1model's port numbers have 9 bits.

# BMv2's --packet-in and PTF's --platform nn share this protocol. A message opens with its kind, a
# port and one more number, which for a frame is its length.
_HEADER = struct.Struct("<iii")
_PACKET_IN, _PACKET_OUT, _INFO_REQUEST, _INFO_REPLY = range(3, 7)
_INFO_NOT_SUPPORTED = struct.pack("<i", 1)
_MAX_TX_BACKLOG = 16_384
_RX_BATCH = 64

_log = logging.getLogger(__name__)


class Interfaces:
    def __init__(self, names: Mapping[int, str]) -> None:
        self._interfaces = {port: Interface(name) for port, name in names.items()}
        self._selector = selectors.DefaultSelector()
        for port, interface in self._interfaces.items():
            self._selector.register(interface, selectors.EVENT_READ, port)

    def receive(self, timeout: float | None) -> Iterator[tuple[int, bytes]]:
        for key, _ in self._selector.select(timeout):
            for frame in self._interfaces[key.data].receive():
                yield key.data, frame

    def send(self, port: int, frame: bytes) -> None:
        if interface := self._interfaces.get(port):
            interface.send(frame)


class PacketSocket:
    """Carries all ports on one socket. As in BMv2, the peer cannot remove or disable a port."""

    def __init__(self, address: str) -> None:
        import pynng  # type: ignore[import-untyped, unused-ignore]

        self._empty, self._closed = pynng.TryAgain, pynng.Closed
        self._socket = pynng.Pair0(recv_buffer_size=_RX_BATCH)
        try:
            self._socket.listen(address)
        except pynng.NNGException as error:
            raise InputError(f"cannot listen for packets on {address}: {error}") from None
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket.recv_fd, selectors.EVENT_READ)
        # A peer may send a whole burst before it reads, so forwarding must not wait for it.
        self._tx_queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._send_loop, daemon=True).start()

    def receive(self, timeout: float | None) -> Iterator[tuple[int, bytes]]:
        self._selector.select(timeout)
        for _ in range(_RX_BATCH):
            try:
                message = self._socket.recv(block=False)
            except self._empty:
                return
            if len(message) < _HEADER.size:
                _log.warning("ignored a message of %d bytes, which is too short", len(message))
                continue
            kind, port, more = _HEADER.unpack_from(message)
            if kind == _PACKET_IN:
                yield port % _PORTS, message[_HEADER.size :][:more]
            elif kind == _INFO_REQUEST:
                self._enqueue(_HEADER.pack(_INFO_REPLY, port, more) + _INFO_NOT_SUPPORTED)

    def send(self, port: int, frame: bytes) -> None:
        self._enqueue(_HEADER.pack(_PACKET_OUT, port, len(frame)) + frame)

    def _enqueue(self, message: bytes) -> None:
        if self._tx_queue.qsize() < _MAX_TX_BACKLOG:
            self._tx_queue.put(message)
        else:
            _log.warning("dropped a frame: the peer has left %d unread", _MAX_TX_BACKLOG)

    def _send_loop(self) -> None:
        with suppress(self._closed):
            while True:
                self._socket.send(self._tx_queue.get())
