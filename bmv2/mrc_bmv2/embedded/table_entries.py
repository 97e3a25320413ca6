"""Reads and writes table entries and their direct counters and meters, and ages the entries."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from p4.v1 import p4runtime_pb2

from mrc_bmv2.embedded.action_profiles import ActionProfile
from mrc_bmv2.embedded.codegen.externs import Meter, MeterConfig
from mrc_bmv2.embedded.table_messages import TableCodec, invalid
from mrc_bmv2.embedded.tables import Row, StatusError, Table
from mrc_bmv2.embedded.wire import Fields

_Update = p4runtime_pb2.Update
_KEPT_FIELDS = ("metadata", "controller_metadata", "idle_timeout_ns")
_SWEEP_SECONDS = 0.25
_REMINDER_SECONDS = 2.0  # BMv2 reports an idle entry this often, until it is hit or deleted.
_ENTRIES_PER_NOTIFICATION = 1024


class TableEntries:
    def __init__(
        self,
        p4info: Any,
        tables: dict[str, Table],
        clock: Callable[[], float],
        port_is_up: Callable[[int], bool],
    ) -> None:
        actions = {action.preamble.id: action for action in p4info.actions}
        # p4c may list an object in the P4Info and then remove it from the program as dead code.
        self._codecs = {
            info.preamble.id: TableCodec(info, actions, tables[info.preamble.name])
            for info in p4info.tables
            if info.preamble.name in tables
        }
        self.profiles = {}
        for info in p4info.action_profiles:
            number = info.preamble.id
            if codecs := [c for c in self._codecs.values() if c.info.implementation_id == number]:
                self.profiles[number] = ActionProfile(info, codecs, port_is_up)
        self.ageing = [codec for codec in self._codecs.values() if codec.table.ages]
        self._counted = {counter.direct_table_id for counter in p4info.direct_counters}
        self._metered = {meter.direct_table_id for meter in p4info.direct_meters}
        self._clock = clock
        self._sweep_at = 0.0
        self._reported_at: dict[Row, float] = {}

    def read(self, wanted: Any) -> Iterator[Fields]:
        try:
            rows = self._rows(wanted, self._codecs)
        except StatusError as failure:
            if failure.code != "NOT_FOUND":
                raise
            rows = []  # In a read the match is a filter, so finding nothing is not an error.
        asked = {field.name for field, _ in wanted.ListFields()}
        for codec, row in rows:
            entry = codec.entry_message(row)
            if "counter_data" in asked and entry["table_id"] in self._counted:
                entry["counter_data"] = counter_data(*row.counts)
            if "meter_config" in asked:
                entry["meter_config"] = meter_config(row.meter)
            if "time_since_last_hit" in asked:
                if not codec.table.ages or wanted.is_default_action:
                    raise invalid(f"this entry of {codec.table.name} does not time out")
                elapsed = self._clock() - row.last_hit
                entry["time_since_last_hit"] = {"elapsed_ns": max(0, int(elapsed * 1e9))}
            yield entry

    def write(self, entry: Any, kind: int) -> None:
        codec = lookup(self._codecs, entry.table_id, "table")
        config = self._check_resources(codec, entry, kind)
        change = self._set_default if entry.is_default_action else self._change
        if (row := change(codec, entry, kind)) is None:
            return
        row.kept = {name: value for name in _KEPT_FIELDS if (value := getattr(entry, name))}
        if entry.HasField("counter_data"):
            row.counts[0], row.counts[1] = _counts(entry.counter_data)
        if config:
            row.meter.configure(config)

    def read_counters(self, wanted: Any) -> Iterator[Fields]:
        for codec, row in self._rows(wanted.table_entry, self._counted):
            data = counter_data(*row.counts)
            yield {"table_entry": codec.key_message(row), "data": data}

    def write_counter(self, entry: Any, kind: int) -> None:
        row = self._row(entry.table_entry, self._counted)
        row.counts[0], row.counts[1] = checked_counts(entry, kind)

    def read_meters(self, wanted: Any) -> Iterator[Fields]:
        for codec, row in self._rows(wanted.table_entry, self._metered):
            yield {"table_entry": codec.key_message(row), "config": meter_config(row.meter)}

    def write_meter(self, entry: Any, kind: int) -> None:
        require_modify(kind)
        self._row(entry.table_entry, self._metered).meter.configure(checked_config(entry, "config"))

    def written(self) -> Iterator[Fields]:
        """Yields the entries that a client, and not the program, has put in the tables."""
        for codec in self._codecs.values():
            for row in [*codec.table.rows(), codec.table.default]:
                if row.kept is None:
                    continue
                entry = codec.entry_message(row) | {"meter_config": meter_config(row.meter)}
                if any(row.counts):
                    entry["counter_data"] = counter_data(*row.counts)
                yield entry

    def idle_notifications(self) -> Iterator[Fields]:
        now = self._clock()
        if now < self._sweep_at:
            return
        self._sweep_at = now + _SWEEP_SECONDS
        earlier, self._reported_at, idle = self._reported_at, {}, []
        for codec in self.ageing:
            for row in codec.table.rows():
                if not row.kept or not (timeout := row.kept.get("idle_timeout_ns")):
                    continue
                if now - row.last_hit >= timeout / 1e9:
                    is_due = row not in earlier or now - earlier[row] >= _REMINDER_SECONDS
                    self._reported_at[row] = now if is_due else earlier[row]
                    if is_due:
                        idle.append(codec.key_message(row) | row.kept)
        for start in range(0, len(idle), _ENTRIES_PER_NOTIFICATION):
            entries = idle[start : start + _ENTRIES_PER_NOTIFICATION]
            yield {"table_entry": entries, "timestamp": time.time_ns()}

    def _check_resources(self, codec: TableCodec, entry: Any, kind: int) -> MeterConfig | None:
        if kind == _Update.DELETE:  # Only the key of an entry matters to its deletion.
            return None
        if entry.HasField("time_since_last_hit"):
            raise invalid("time_since_last_hit can be read, but not written")
        if entry.idle_timeout_ns < 0:
            raise invalid("an idle timeout cannot be negative")
        if entry.idle_timeout_ns and (entry.is_default_action or not codec.table.ages):
            raise invalid(f"this entry of {codec.table.name} cannot have an idle timeout")
        for field, tables in (("counter_data", self._counted), ("meter_config", self._metered)):
            if entry.HasField(field) and entry.table_id not in tables:
                raise invalid(f"the table has nothing to take a {field}")
        return checked_config(entry, "meter_config")

    def _set_default(self, codec: TableCodec, entry: Any, kind: int) -> Row | None:
        """Returns the new default row, or None if the program's own is restored."""
        if kind != _Update.MODIFY or entry.match or entry.priority:
            raise invalid("a default entry has no match or priority, and can only be modified")
        if codec.table.is_indirect:
            raise invalid("the default of a table with an action profile cannot be changed")
        if codec.info.const_default_action_id:
            raise StatusError("PERMISSION_DENIED", "the default action is constant")
        if not entry.HasField("action"):
            codec.table.set_default(None, {})
            return None
        codec.table.set_default(*codec.action(entry.action.action, is_default=True))
        return codec.table.default

    def _change(self, codec: TableCodec, entry: Any, kind: int) -> Row | None:
        """Inserts, modifies or deletes an entry, and returns its new row."""
        if codec.info.is_const_table:
            raise StatusError("PERMISSION_DENIED", "the table's entries are constant")
        if not codec.info.match_fields:
            raise invalid("a table without a key has only its default entry")
        table, match, priority = codec.table, codec.match(entry), entry.priority
        profile = self.profiles.get(codec.info.implementation_id)
        old = None if kind == _Update.INSERT else table.find(match, priority)
        change = table.insert if kind == _Update.INSERT else table.modify
        row = None
        if kind == _Update.DELETE:
            table.delete(match, priority)
        elif profile is None:
            row = change(match, *codec.action(entry.action.action), priority)
        else:
            target = profile.acquire(entry.action)
            try:
                row = change(match, target, {}, priority)
            except StatusError:
                profile.release(target)
                raise
        if profile and old and old.target:
            profile.release(old.target)
        if row:
            row.last_hit = self._clock()
        return row

    def _row(self, entry: Any, among: Iterable[int]) -> Row:
        codec: TableCodec = lookup(self._among(among), entry.table_id, "table")
        return codec.table.default if entry.is_default_action else codec.find(entry)

    def _rows(self, wanted: Any, among: Iterable[int]) -> list[tuple[TableCodec, Row]]:
        """Returns the wanted rows. Table id 0 means every table, and an empty match every entry."""
        found = []
        for codec in each(self._among(among), wanted.table_id, "table"):
            if wanted.is_default_action:
                rows = [codec.table.default]
            else:
                rows = [codec.find(wanted)] if wanted.match else codec.table.rows()
            found += [(codec, row) for row in rows]
        return found

    def _among(self, table_ids: Iterable[int]) -> dict[int, TableCodec]:
        return {number: self._codecs[number] for number in table_ids if number in self._codecs}


def lookup(items: dict[int, Any], item_id: int, what: str) -> Any:
    if item_id not in items:
        raise invalid(f"no such {what} has the id {item_id}")
    return items[item_id]


def each(items: dict[int, Any], item_id: int, what: str) -> list[Any]:
    """Returns the item with this id, or every item for an id of 0."""
    return [lookup(items, item_id, what)] if item_id else list(items.values())


def require_modify(kind: int) -> None:
    if kind != _Update.MODIFY:
        raise invalid("counters and meters can only be modified")


def counter_data(packets: int, octets: int) -> Fields:
    signed = ((count + 2**63) % 2**64 - 2**63 for count in (octets, packets))
    return dict(zip(("byte_count", "packet_count"), signed, strict=True))


def checked_counts(entry: Any, kind: int) -> list[int]:
    """Returns the packets and bytes that an update sets. As in BMv2, a deletion clears them."""
    if kind == _Update.DELETE:
        return [0, 0]
    require_modify(kind)
    return _counts(entry.data)


def _counts(data: Any) -> list[int]:
    """P4Runtime's counts are signed, and a switch's are not."""
    return [data.packet_count % 2**64, data.byte_count % 2**64]


def meter_config(meter: Meter) -> Fields | None:
    return meter.config._asdict() if meter.config else None


def checked_config(message: Any, field: str) -> MeterConfig | None:
    """As in BMv2, -1 in every figure means no configuration."""
    if not message.HasField(field):
        return None
    given = getattr(message, field)
    config = MeterConfig(given.cir, given.cburst, given.pir, given.pburst)
    if set(config) == {-1}:
        return None
    if min(config) < 0 or config.cir > config.pir:
        raise invalid("a meter's figures cannot be negative, nor its CIR above its PIR")
    return config
