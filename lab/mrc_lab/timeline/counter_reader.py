"""Reads counter cells over P4Runtime, for one who does so every second.

The protobuf release that p4runtime-shell needs is pure Python on 3.11 and later, and spends about
250 μs on a cell. Here a cell's request is encoded once, and replies are picked apart directly.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import grpc
from p4.v1 import p4runtime_pb2

from mrc_controller import Schema, SwitchAddress
from mrc_controller.client import SwitchUnreachable

_TIMEOUT = 3
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("SingleThreadedUnaryStream", 1),  # Or each call starts a thread.
)
_COUNTER_ENTRY = p4runtime_pb2.Entity.COUNTER_ENTRY_FIELD_NUMBER
_COUNTER_ID = p4runtime_pb2.CounterEntry.COUNTER_ID_FIELD_NUMBER
_INDEX = p4runtime_pb2.CounterEntry.INDEX_FIELD_NUMBER
_INDEX_VALUE = p4runtime_pb2.Index.INDEX_FIELD_NUMBER
_DATA = p4runtime_pb2.CounterEntry.DATA_FIELD_NUMBER
_PACKETS = p4runtime_pb2.CounterData.PACKET_COUNT_FIELD_NUMBER


class CounterReader:
    def __init__(self, address: SwitchAddress, schema: Schema) -> None:
        self._address = address
        self._schema = schema
        self._heading = p4runtime_pb2.ReadRequest(device_id=address.device_id).SerializeToString()
        self._channel: Any = None

    def read(self, cells: Sequence[tuple[str, int]]) -> list[int]:
        """The packet count of each (counter, index), as `SwitchClient.read_counters` gives it."""
        keys = [(self._schema.counter(name).preamble.id, index) for name, index in cells]
        # Encoded messages that are joined decode as one.
        request = self._heading + b"".join(_request_for(*key) for key in keys)
        self._channel = self._channel or grpc.insecure_channel(self._address.grpc, _OPTIONS)
        call = self._channel.unary_stream("/p4.v1.P4Runtime/Read")
        try:
            counts = dict(
                cell for reply in call(request, _TIMEOUT) for cell in packet_counts(reply)
            )
        except grpc.RpcError as error:
            self._channel.close()  # It would wait ever longer before it tried again.
            self._channel = None
            reason = f"cannot read counters: {error.code().name}"
            raise SwitchUnreachable(f"{self._address.name}: {reason}") from None
        return [counts[key] for key in keys]


def packet_counts(reply: bytes) -> Iterator[tuple[tuple[int, int], int]]:
    """Each (counter id, index) in an encoded ReadResponse, with its packets. Zeros are not sent."""
    for _, entity in _fields(reply):
        cell = dict(_fields(dict(_fields(entity))[_COUNTER_ENTRY]))
        index = dict(_fields(cell.get(_INDEX, b""))).get(_INDEX_VALUE, 0)
        yield (cell[_COUNTER_ID], index), dict(_fields(cell.get(_DATA, b""))).get(_PACKETS, 0)


@cache
def _request_for(counter_id: int, index: int) -> bytes:
    cell = {"counter_entry": {"counter_id": counter_id, "index": {"index": index}}}
    return bytes(p4runtime_pb2.ReadRequest(entities=[cell]).SerializeToString())


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Numbers and values. These messages hold only integers, and other messages as bytes."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        value, at = _varint(message, at)
        if key & 7:
            yield key >> 3, message[at : at + value]
            at += value
        else:
            yield key >> 3, value


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := message[at]) & 0x80:
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | byte << shift, at + 1
