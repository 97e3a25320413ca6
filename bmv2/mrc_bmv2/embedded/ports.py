"""A switch's ports, which are network interfaces or one nanomsg socket, and the CPU port."""

import ctypes
import logging
import mmap
import queue
import selectors
import socket
import struct
import threading
from collections import deque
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

# These are Linux's structs. The last is a cmsghdr, and the four fields that matter of the
# tpacket_auxdata behind it: the status, the frame's length, and its tag's TCI and TPID.
_IOVEC = struct.Struct("PN")
_MMSGHDR = struct.Struct("PIPNPNi0PI0P")
_AUXDATA = struct.Struct(f"{struct.calcsize('Nii')}x I4xI4xHH0N")
_VLAN_VALID = 0x10
_LARGEST_FRAME = 2**14 + 320  # Buffers a power of two apart would contend for the same cache sets.

_log = logging.getLogger(__name__)


class CpuPort:
    """Hands the controller's frames to the forwarding thread, and wakes it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._frames: deque[bytes] = deque()
        self._reader, self._writer = socket.socketpair()  # One byte passes for each frame.

    def fileno(self) -> int:
        return self._reader.fileno()

    def inject(self, frame: bytes) -> None:
        """Blocks while the switch is behind, which in turn slows the controller."""
        self._frames.append(frame)
        self._writer.send(b"\0")

    def receive(self) -> Iterator[tuple[int, bytes]]:
        for _ in self._reader.recv(_RX_BATCH):
            yield self.number, self._frames.popleft()


class _FrameReader:
    """Reads frames as they were on the wire.

    Linux takes a frame's VLAN tag off, and reports it as ancillary data. Python's `recvmsg` would
    fetch that at twice the cost of `recv`, so this calls recvmmsg(2), which costs less than either.
    """

    def __init__(self) -> None:
        self._recvmmsg = ctypes.CDLL(None).recvmmsg
        self._buffers = mmap.mmap(-1, _RX_BATCH * _LARGEST_FRAME, mmap.MAP_PRIVATE)
        self._control = bytearray(_RX_BATCH * _AUXDATA.size)
        self._vectors = bytearray(_RX_BATCH * _IOVEC.size)
        self._headers = ctypes.create_string_buffer(_RX_BATCH * _MMSGHDR.size)
        self._slots = []
        for n in range(_RX_BATCH):
            slot = memoryview(self._buffers)[n * _LARGEST_FRAME :][:_LARGEST_FRAME]
            self._slots.append(slot)
            _IOVEC.pack_into(self._vectors, n * _IOVEC.size, _address(slot), len(slot))
            vector = _address(self._vectors) + n * _IOVEC.size
            control = _address(self._control) + n * _AUXDATA.size
            fields = 0, 0, vector, 1, control, _AUXDATA.size, 0, 0
            _MMSGHDR.pack_into(self._headers, n * _MMSGHDR.size, *fields)

    def read(self, descriptor: int, port: int) -> list[tuple[int, bytes]]:
        frames = []
        count = self._recvmmsg(descriptor, self._headers, _RX_BATCH, 0, None)
        for n in range(count):  # The count is -1 if there is nothing, or the link has gone down.
            status, length, tci, tpid = _AUXDATA.unpack_from(self._control, n * _AUXDATA.size)
            frame = self._slots[n][:length].tobytes()
            if status & _VLAN_VALID:
                frame = frame[:12] + struct.pack("!HH", tpid, tci) + frame[12:]
            frames.append((port, frame))
        return frames


def _address(buffer: bytearray | memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


class Interfaces:
    def __init__(self, names: Mapping[int, str], cpu: CpuPort | None = None) -> None:
        self._interfaces = {port: Interface(name) for port, name in names.items()}
        self._selector = selectors.DefaultSelector()
        self._cpu = cpu
        if cpu:
            self._selector.register(cpu, selectors.EVENT_READ)
        if names:
            self._read = _FrameReader().read
        for port, interface in self._interfaces.items():
            interface.keep_vlan_tags()
            self._selector.register(interface, selectors.EVENT_READ, port)

    def receive(self, timeout: float | None) -> Iterator[tuple[int, bytes]]:
        for key, _ in self._selector.select(timeout):
            if self._cpu and key.fileobj is self._cpu:
                yield from self._cpu.receive()
            else:
                yield from self._read(key.fd, key.data)

    def is_up(self, port: int) -> bool:
        return port in self._interfaces and self._interfaces[port].has_carrier()

    def send(self, port: int, frame: bytes) -> None:
        if interface := self._interfaces.get(port):
            interface.send(frame)


class PacketSocket:
    """Carries all ports on one socket. As in BMv2, the peer cannot remove or disable a port."""

    def __init__(self, address: str, cpu: CpuPort | None = None) -> None:
        import pynng  # type: ignore[import-untyped, unused-ignore]

        self._empty, self._closed = pynng.TryAgain, pynng.Closed
        self._socket = pynng.Pair0(recv_buffer_size=_RX_BATCH)
        try:
            self._socket.listen(address)
        except pynng.NNGException as error:
            raise InputError(f"cannot listen for packets on {address}: {error}") from None
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket.recv_fd, selectors.EVENT_READ)
        if cpu:
            self._selector.register(cpu, selectors.EVENT_READ, cpu)
        # A peer may send a whole burst before it reads, so forwarding must not wait for it.
        self._tx_queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._send_loop, daemon=True).start()

    def receive(self, timeout: float | None) -> Iterator[tuple[int, bytes]]:
        for key, _ in self._selector.select(timeout):
            if key.data:
                yield from key.data.receive()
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

    def is_up(self, port: int) -> bool:
        return True

    def _enqueue(self, message: bytes) -> None:
        if self._tx_queue.qsize() < _MAX_TX_BACKLOG:
            self._tx_queue.put(message)
        else:
            _log.warning("dropped a frame: the peer has left %d unread", _MAX_TX_BACKLOG)

    def _send_loop(self) -> None:
        with suppress(self._closed):
            while True:
                self._socket.send(self._tx_queue.get())
