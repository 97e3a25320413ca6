"""The lab's controller process. It owns the desired state, and keeps every switch in it."""

import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NoReturn

import grpc
from p4.v1 import p4runtime_pb2

from mrc_bmv2.queue_setup import set_queues
from mrc_controller import Entry, Schema, SwitchAddress, build_entries, read_counters
from mrc_controller.client import SwitchUnreachable
from mrc_controller.counters import QUEUES_PER_PORT
from mrc_controller.reconciler import Reconciler
from mrc_controller.tables import DATA_QUEUE, mark_entries, ports_by_rate, queue_rates
from mrc_fabric import InputError, MrcError, Switch, Timing
from mrc_host.agent.channel import Json
from mrc_lab.engines.folder import LabFolder, switch_options
from mrc_lab.engines.realtime.load import QUICK_SOCKET, read_links
from mrc_lab.engines.realtime.processes import Service
from mrc_lab.replacing import replacing
from mrc_lab.waiting import wait_for

_TIMEOUT = 3
_FIRST_FILL_TIMEOUT = 120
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


class Controller:
    def __init__(self, folder: LabFolder) -> None:
        self._folder = folder
        self._fabric = fabric = folder.spec.fabric
        self._timing = Timing.of(fabric, real_time=True)
        # Old trim marks are still on packets in flight, and old queues still hold counts. Both are
        # remembered on disk, so that a restarted controller knows them too.
        self._history = folder.path / "controller.json"
        past = json.loads(self._history.read_text()) if self._history.exists() else {}
        self._marks = {*past.get("marks", ()), *fabric.trim_marks}
        self._queues = {*past.get("queues", ()), *queue_rates(fabric)}
        self._failed = _failed_links(folder)

        schema, device_config = Schema(folder.pipeline.p4info), folder.pipeline.device_config
        self._reconcilers: dict[str, Reconciler] = {}
        self._ports: dict[str, list[int]] = {}
        for switch in fabric.topology.switches:
            if switch.name not in fabric.external:
                options = switch_options(fabric, switch)
                self._ports[switch.name] = list(options.interfaces)
                self._reconcilers[switch.name] = Reconciler(
                    SwitchAddress(switch.name, options.grpc_address, options.device_id),
                    schema,
                    device_config,
                    partial(self._entries, switch),
                    partial(self._set_queues, switch, options.thrift_port),
                )
        self._pool = ThreadPoolExecutor(max(1, len(self._reconcilers)))
        self._readers = {
            name: CounterReader(reconciler.address, schema)
            for name, reconciler in self._reconcilers.items()
        }

    def run(self) -> NoReturn:
        for reconciler in self._reconcilers.values():
            reconciler.start()
        threading.Thread(target=self._announce_when_filled, daemon=True).start()
        operations: dict[str, Callable[..., Any]] = {
            "status": self._status,
            "apply": self._apply,
            "counters": self._counters,
            "data_queues": self._data_queues,
            "reroute": self._reroute,
            "tune": self._tune,
        }
        # These get their own socket and thread, since a write to every switch can take seconds.
        quick = self._folder.socket(QUICK_SOCKET), {"status": self._status, "links": self._links}
        threading.Thread(target=Service().serve, args=quick, daemon=True).start()
        Service().serve(self._folder.socket("controller"), operations)

    def _announce_when_filled(self) -> None:
        """Lets the hosts start probing. A switch that never comes up delays them only so long."""
        reconcilers = self._reconcilers.values()
        wait_for(lambda: not any(one.problem for one in reconcilers), _FIRST_FILL_TIMEOUT)
        self._folder.filled_file.touch()

    def _entries(self, switch: Switch) -> list[Entry]:
        own = build_entries(self._fabric, self._timing, switch, self._failed)
        return mark_entries(self._marks) + own

    def _set_queues(self, switch: Switch, thrift_port: int) -> None:
        for rate, ports in ports_by_rate(self._fabric, switch).items():
            set_queues(switch.name, thrift_port, ports, queue_rates(self._fabric, rate))

    def _status(self) -> dict[str, Any]:
        return {
            name: {
                "problem": reconciler.problem,
                "refused": reconciler.refused,
                "writes": reconciler.writes,
            }
            for name, reconciler in self._reconcilers.items()
        }

    def _reroute(self) -> dict[str, Any]:
        before, self._failed = self._failed, _failed_links(self._folder)
        names = (switch.name for switch in self._fabric.topology.rerouted_by(before ^ self._failed))
        return self._apply([name for name in names if name in self._reconcilers])

    def _apply(self, switches: list[str] | None = None) -> dict[str, Any]:
        def apply(reconciler: Reconciler) -> int:
            with reconciler.connect() as client:
                return reconciler.apply(client).writes

        return self._on_each(self._reconcilers if switches is None else switches, apply)

    def _tune(self, before: Json, trimming: Json, ecn: Json) -> Json | None:
        """Returns None, and changes nothing, if another change has come in since `before`."""
        if before != self._fabric.to_json():
            return None
        fabric = self._fabric.replace(trimming=trimming, ecn=ecn)
        new_marks = fabric.trim_marks - self._marks
        self._marks = self._marks | new_marks
        self._queues = self._queues | set(queue_rates(fabric))
        self._save(
            self._history.name,
            json.dumps({"marks": sorted(self._marks), "queues": sorted(self._queues)}),
        )
        if new_marks:
            self._apply()  # Every switch must know a mark before any sets it.
        spec = self._folder.spec.model_copy(update={"fabric": fabric})
        self._save("lab.json", spec.model_dump_json(by_alias=True))
        self._fabric = fabric
        return self._apply()

    def _counters(self, switches: list[str], others: bool = False) -> dict[str, Any]:
        def read(reconciler: Reconciler) -> object:
            with reconciler.connect() as client:
                counters = read_counters(
                    client.read_counters, self._ports[reconciler.address.name], self._queues
                )
                if others:
                    counters["others"] = client.read_other_counters()
                return counters

        own = [name for name in switches if name in self._reconcilers]
        if switches and not own:
            raise InputError(f"{switches[0]} is external, so the lab cannot read its counters")
        return self._on_each(own, read)

    def _links(self) -> dict[str, Any]:
        """Reads the link counters for callers outside the lab's namespace, who cannot."""
        return {"time": time.monotonic(), "sent": read_links(self._fabric, "self")}

    def _data_queues(self, ports: dict[str, list[int]], counters: list[str]) -> dict[str, Any]:
        """Reads only the data queues' counters, over connections that stay open between calls."""

        def read(reconciler: Reconciler) -> object:
            name = reconciler.address.name
            cells = [
                (counter, port * QUEUES_PER_PORT + DATA_QUEUE)
                for port in ports[name]
                for counter in counters
            ]
            values = iter(self._readers[name].read(cells))
            return {port: {counter: next(values) for counter in counters} for port in ports[name]}

        began = time.process_time()
        return self._on_each(ports, read) | {"cpu_seconds": time.process_time() - began}

    def _on_each(
        self, switches: Iterable[str], work: Callable[[Reconciler], object]
    ) -> dict[str, Any]:
        """Returns results and problems by switch. A switch that is down hides no other."""
        attempts = {name: self._pool.submit(work, self._reconcilers[name]) for name in switches}
        outcome: dict[str, Any] = {"results": {}, "problems": {}}
        for name, attempt in attempts.items():
            try:
                outcome["results"][name] = attempt.result()
            except MrcError as error:
                outcome["problems"][name] = str(error)
        return outcome

    def _save(self, name: str, text: str) -> None:
        with replacing(self._folder.path / name) as file:
            file.write(text)


def _failed_links(folder: LabFolder) -> frozenset[str]:
    file = folder.failed_links_file
    return frozenset(json.loads(file.read_text()) if file.exists() else ())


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
