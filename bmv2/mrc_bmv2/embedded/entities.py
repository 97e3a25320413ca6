"""Carries out P4Runtime's reads and writes on a datapath."""

from collections.abc import Iterable, Iterator
from typing import Any

from p4.v1 import p4runtime_pb2

from mrc_bmv2.embedded.codegen.externs import Meter, MeterConfig
from mrc_bmv2.embedded.datapath import Datapath, Replica
from mrc_bmv2.embedded.table_messages import TableCodec, invalid
from mrc_bmv2.embedded.tables import Row, StatusError

_Update = p4runtime_pb2.Update
_HIGHEST_GROUP = 2**15 - 1


class Entities:
    """Dispatches each kind of entity to the methods `_read_<kind>` and `_write_<kind>`."""

    def __init__(self, p4info: Any, datapath: Datapath) -> None:
        self._datapath = datapath
        actions = {action.preamble.id: action for action in p4info.actions}
        # p4c may list an object in the P4Info and then remove it from the program as dead code.
        self._tables = {
            info.preamble.id: TableCodec(info, actions, datapath.tables[info.preamble.name])
            for info in p4info.tables
            if info.preamble.name in datapath.tables
        }
        self._counters = _arrays(p4info.counters, datapath.counters)
        self._meters = _arrays(p4info.meters, datapath.meters)
        self._counted = {counter.direct_table_id for counter in p4info.direct_counters}
        self._metered = {meter.direct_table_id for meter in p4info.direct_meters}

    def read(self, entity: Any) -> Iterator[Any]:
        kind = entity.WhichOneof("entity")
        for found in self._handler("read", kind)(getattr(entity, kind)):
            yield p4runtime_pb2.Entity(**{kind: found})

    def write(self, update: Any) -> None:
        kind = update.entity.WhichOneof("entity")
        if update.type == _Update.UNSPECIFIED:
            raise invalid("the update has no type")
        self._handler("write", kind)(getattr(update.entity, kind), update.type)

    def _handler(self, verb: str, kind: str | None) -> Any:
        if not hasattr(self, f"_{verb}_{kind}"):
            raise StatusError("UNIMPLEMENTED", f"the embedded switch cannot {verb} a {kind}")
        return getattr(self, f"_{verb}_{kind}")

    def _read_table_entry(self, wanted: Any) -> Iterator[Any]:
        try:
            rows = list(self._rows(wanted, self._tables))
        except StatusError as failure:
            if failure.code != "NOT_FOUND":
                raise
            rows = []  # In a read the match is a filter, so finding nothing is not an error.
        for codec, row in rows:
            entry = codec.message(row)
            entry.is_default_action = wanted.is_default_action
            if wanted.HasField("counter_data") and entry.table_id in self._counted:
                entry.counter_data.CopyFrom(_counter_data(row.packets, row.bytes))
            if wanted.HasField("meter_config") and row.meter.config:
                entry.meter_config.CopyFrom(p4runtime_pb2.MeterConfig(**row.meter.config._asdict()))
            yield entry

    def _write_table_entry(self, entry: Any, kind: int) -> None:
        codec = _lookup(self._tables, entry.table_id, "table")
        if entry.idle_timeout_ns:
            raise invalid("the table has no idle timeout")
        for field, tables in (("counter_data", self._counted), ("meter_config", self._metered)):
            if entry.HasField(field) and entry.table_id not in tables:
                raise invalid(f"the table has nothing to take a {field}")
        if entry.is_default_action:
            if kind != _Update.MODIFY or entry.match or entry.priority:
                raise invalid("a default entry has no match or priority, and can only be modified")
            if codec.info.const_default_action_id:
                raise StatusError("PERMISSION_DENIED", "the default action is constant")
            codec.table.set_default(
                *codec.action(entry) if entry.HasField("action") else (None, {})
            )
            return
        if codec.info.is_const_table:
            raise StatusError("PERMISSION_DENIED", "the table's entries are constant")
        if not codec.info.match_fields:
            raise invalid("a table without a key has only its default entry")
        if kind == _Update.DELETE:
            codec.table.delete(codec.match(entry), entry.priority)
            return
        config = _checked_config(entry, "meter_config")
        change = codec.table.insert if kind == _Update.INSERT else codec.table.modify
        change(codec.match(entry), *codec.action(entry), entry.priority)
        row = codec.find(entry)
        if entry.HasField("counter_data"):
            row.packets, row.bytes = entry.counter_data.packet_count, entry.counter_data.byte_count
        if config:
            row.meter.configure(config)

    def _read_direct_counter_entry(self, wanted: Any) -> Iterator[Any]:
        for codec, row in self._rows(wanted.table_entry, self._counted):
            entry = codec.message(row, with_action=False)
            yield {"table_entry": entry, "data": _counter_data(row.packets, row.bytes)}

    def _write_direct_counter_entry(self, entry: Any, kind: int) -> None:
        _require_modify(kind)
        for _, row in self._rows(entry.table_entry, self._counted):
            row.packets, row.bytes = entry.data.packet_count, entry.data.byte_count

    def _read_direct_meter_entry(self, wanted: Any) -> Iterator[Any]:
        for codec, row in self._rows(wanted.table_entry, self._metered):
            yield {"table_entry": codec.message(row, with_action=False), **_meter_config(row.meter)}

    def _write_direct_meter_entry(self, entry: Any, kind: int) -> None:
        _require_modify(kind)
        for _, row in self._rows(entry.table_entry, self._metered):
            row.meter.configure(_checked_config(entry, "config"))

    def _read_counter_entry(self, wanted: Any) -> Iterator[Any]:
        for array_id, cells, index in _cells(self._counters, wanted.counter_id, wanted):
            data = _counter_data(*cells.get(index, (0, 0)))
            yield {"counter_id": array_id, "index": {"index": index}, "data": data}

    def _write_counter_entry(self, entry: Any, kind: int) -> None:
        _require_modify(kind)
        for _, cells, index in _cells(self._counters, entry.counter_id, entry):
            cells[index] = [entry.data.packet_count, entry.data.byte_count]

    def _read_meter_entry(self, wanted: Any) -> Iterator[Any]:
        for array_id, cells, index in _cells(self._meters, wanted.meter_id, wanted):
            yield {"meter_id": array_id, "index": {"index": index}, **_meter_config(cells[index])}

    def _write_meter_entry(self, entry: Any, kind: int) -> None:
        _require_modify(kind)
        for _, cells, index in _cells(self._meters, entry.meter_id, entry):
            cells[index].configure(_checked_config(entry, "config"))

    def _read_packet_replication_engine_entry(self, wanted: Any) -> Iterator[Any]:
        kind, id_field, groups = self._replication(wanted)
        for number, replicas in list(groups.items()):
            if getattr(getattr(wanted, kind), id_field) in (0, number):
                copies = [
                    {"egress_port": port, "instance": instance} for port, instance in replicas
                ]
                yield {kind: {id_field: number, "replicas": copies}}

    def _write_packet_replication_engine_entry(self, entry: Any, update_kind: int) -> None:
        kind, id_field, groups = self._replication(entry)
        group = getattr(entry, kind)
        number = getattr(group, id_field)
        if not 0 < number <= _HIGHEST_GROUP:
            too_high = number and kind == "multicast_group_entry"
            code = "OUT_OF_RANGE" if too_high else "INVALID_ARGUMENT"
            raise StatusError(code, f"{id_field} must be from 1 to {_HIGHEST_GROUP}")
        replicas = [Replica(copy.egress_port, copy.instance) for copy in group.replicas]
        if len(set(replicas)) < len(replicas):
            raise invalid("a replica is given twice")
        if getattr(group, "packet_length_bytes", 0) or getattr(group, "class_of_service", 0):
            raise StatusError(
                "UNIMPLEMENTED", "as in BMv2, a clone session has no length limit or class"
            )
        if (number in groups) == (update_kind == _Update.INSERT):
            raise StatusError(
                "ALREADY_EXISTS" if number in groups else "NOT_FOUND", f"{id_field} {number}"
            )
        if update_kind == _Update.DELETE:
            del groups[number]
        else:
            groups[number] = replicas

    def _replication(self, entry: Any) -> tuple[str, str, dict[int, list[Replica]]]:
        if entry.HasField("clone_session_entry"):
            return "clone_session_entry", "session_id", self._datapath.clone_sessions
        return "multicast_group_entry", "multicast_group_id", self._datapath.multicast_groups

    def _rows(self, wanted: Any, among: Iterable[int]) -> Iterator[tuple[TableCodec, Row]]:
        """Yields the wanted rows. Table id 0 means every table, and an empty match every entry."""
        tables = {
            table_id: self._tables[table_id] for table_id in among if table_id in self._tables
        }
        for codec in (
            [_lookup(tables, wanted.table_id, "table")] if wanted.table_id else tables.values()
        ):
            if wanted.is_default_action:
                rows = [codec.table.default]
            else:
                rows = [codec.find(wanted)] if wanted.match else codec.table.rows()
            yield from ((codec, row) for row in rows)


def _arrays(infos: Any, storage: dict[str, Any]) -> dict[int, tuple[int, Any]]:
    kept = (info for info in infos if info.preamble.name in storage)
    return {info.preamble.id: (info.size, storage[info.preamble.name]) for info in kept}


def _cells(arrays: dict[int, Any], wanted_id: int, wanted: Any) -> Iterator[tuple[int, Any, int]]:
    for array_id in [wanted_id] if wanted_id else arrays:
        size, cells = _lookup(arrays, array_id, "array")
        if wanted.HasField("index") and not 0 <= wanted.index.index < size:
            code = "INVALID_ARGUMENT" if wanted.index.index < 0 else "OUT_OF_RANGE"
            raise StatusError(code, f"the index must be from 0 to {size - 1}")
        for index in [wanted.index.index] if wanted.HasField("index") else range(size):
            yield array_id, cells, index


def _lookup(items: dict[int, Any], item_id: int, what: str) -> Any:
    if item_id not in items:
        raise invalid(f"no such {what} has the id {item_id}")
    return items[item_id]


def _require_modify(kind: int) -> None:
    if kind != _Update.MODIFY:
        raise invalid("counters and meters can only be modified")


def _counter_data(packets: int, octets: int) -> Any:
    return p4runtime_pb2.CounterData(packet_count=packets, byte_count=octets)


def _meter_config(meter: Meter) -> dict[str, Any]:
    return {"config": meter.config._asdict()} if meter.config else {}


def _checked_config(message: Any, field: str) -> MeterConfig | None:
    given = getattr(message, field)
    config = MeterConfig(given.cir, given.cburst, given.pir, given.pburst)
    if min(config) < 0 or config.cir > config.pir:
        raise invalid("a meter's figures cannot be negative, nor its CIR above its PIR")
    return config if message.HasField(field) else None
