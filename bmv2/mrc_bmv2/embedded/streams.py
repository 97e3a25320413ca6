"""The clients' streams, and the election among them."""

import logging
import queue
import threading
from typing import Any

from google.rpc import code_pb2
from p4.v1 import p4runtime_pb2

from mrc_bmv2.embedded.tables import StatusError
from mrc_bmv2.embedded.wire import Fields, encode

MAX_UNREAD = 16_384

_RESPONSE = p4runtime_pb2.StreamMessageResponse.DESCRIPTOR

_log = logging.getLogger(__name__)


class Stream:
    def __init__(self) -> None:
        # A StatusError ends the stream with that status, and None ends it cleanly.
        self.outbox: queue.SimpleQueue[bytes | StatusError | None] = queue.SimpleQueue()
        self._has_overflowed = False

    def send(self, message: Fields) -> None:
        self.outbox.put(encode(_RESPONSE, message))

    def offer(self, message: Fields) -> None:
        """Drops the message if the client has stopped reading, since forwarding must not wait."""
        if self.outbox.qsize() < MAX_UNREAD:
            self.send(message)
        elif not self._has_overflowed:
            self._has_overflowed = True
            _log.warning("dropping messages to a client that has left %d unread", MAX_UNREAD)


class Election:
    """As in BMv2, the primary is the connected client with the highest id, whatever its role."""

    def __init__(self, device_id: int) -> None:
        self._device_id = device_id
        self._lock = threading.Lock()
        self._ids: dict[Stream, int] = {}
        self._primary: Stream | None = None

    def enter(self, stream: Stream, request: Any) -> None:
        election_id = _election_id(request)
        with self._lock:
            if self._ids.get(stream) != election_id and election_id in self._ids.values():
                # Clients such as finsy look for these words.
                raise StatusError(
                    "INVALID_ARGUMENT", f"election id {election_id} is used by another client"
                )
            highest = max(self._ids.values(), default=None)
            self._ids[stream] = election_id
            self._announce([stream] if highest == max(self._ids.values()) else list(self._ids))

    def leave(self, stream: Stream) -> None:
        with self._lock:
            self._ids.pop(stream, None)
            if stream is self._primary:
                self._announce(list(self._ids))

    def allows(self, request: Any) -> bool:
        """As in BMv2, a request needs no election id while no client has a stream."""
        with self._lock:
            if self._primary is None:
                return not request.HasField("election_id")
            return self._ids[self._primary] == _election_id(request)

    def is_primary(self, stream: Stream) -> bool:
        with self._lock:
            return stream is self._primary

    def notify_primary(self, message: Fields) -> None:
        if primary := self._primary:
            primary.offer(message)

    def _announce(self, streams: list[Stream]) -> None:
        primary = max(self._ids, key=self._ids.__getitem__, default=None)
        high, low = divmod(max(self._ids.values(), default=0), 2**64)
        for stream in streams:
            arbitration = {
                "device_id": self._device_id,
                "election_id": {"high": high, "low": low},
                "status": {"code": code_pb2.OK if stream is primary else code_pb2.ALREADY_EXISTS},
            }
            stream.send({"arbitration": arbitration})
        # This comes last, so that no packet-in reaches a client before its verdict does.
        self._primary = primary


def _election_id(message: Any) -> int:
    return int(message.election_id.high << 64 | message.election_id.low)
