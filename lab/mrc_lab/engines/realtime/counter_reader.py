"""Reads a running switch's counters cheaply, and keeps their counts across its reboots."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import grpc
from p4.v1 import p4runtime_pb2

from mrc_controller import Schema, SwitchAddress
from mrc_controller.client import SwitchUnreachable
from mrc_controller.counters import Cell, carried_over

_TIMEOUT = 3
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("SingleThreadedUnaryStream", 1),  # This avoids a new thread for each call.
)
_COUNTER_ENTRY = p4runtime_pb2.Entity.COUNTER_ENTRY_FIELD_NUMBER
_COUNTER_ID = p4runtime_pb2.CounterEntry.COUNTER_ID_FIELD_NUMBER
_INDEX = p4runtime_pb2.CounterEntry.INDEX_FIELD_NUMBER
_INDEX_VALUE = p4runtime_pb2.Index.INDEX_FIELD_NUMBER
_DATA = p4runtime_pb2.CounterEntry.DATA_FIELD_NUMBER
_PACKETS = p4runtime_pb2.CounterData.PACKET_COUNT_FIELD_NUMBER


class RunningTotals:
    """A switch's counters as they would be if it had never rebooted, as far as they were read."""

    def __init__(self, address: SwitchAddress, schema: Schema) -> None:
        self._reader = CounterReader(address, schema)
        self._boots = 0
        self._earlier: Counter[Cell] = Counter()
        self._latest: dict[Cell, int] = {}

    def refresh(self, cells: Sequence[Cell], boots: int) -> None:
        """`boots` must have grown if the switch has started again since the last call."""
        if boots != self._boots:
            self._earlier.update(carried_over(self._latest))
            self._boots, self._latest = boots, {}
        self._latest.update(zip(cells, self._reader.read(cells), strict=True))

    def get(self, cells: Sequence[Cell]) -> list[int]:
        return [self._earlier[cell] + self._latest.get(cell, 0) for cell in cells]


class CounterReader:
    """Reads counter cells over P4Runtime, cheaply enough to do so every second.

    The protobuf release that p4runtime-shell needs is pure Python on 3.11 and later, and spends
    about 250 μs on a cell. Here a cell's request is encoded once, and replies are parsed directly.
    """

    def __init__(self, address: SwitchAddress, schema: Schema) -> None:
        self._address = address
        self._schema = schema
        self._heading = p4runtime_pb2.ReadRequest(device_id=address.device_id).SerializeToString()
        self._channel: Any = None

    def read(self, cells: Sequence[Cell]) -> list[int]:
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
            self._channel.close()  # An old channel would back off before reconnecting.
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
    """Yields each field's number and value. Nested messages are left as bytes."""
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
