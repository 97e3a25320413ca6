"""Binds names to one P4Info, and turns entries into P4Runtime messages and back."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from google.protobuf import text_format
from p4.config.v1 import p4info_pb2
from p4.v1 import p4runtime_pb2

from mrc_controller.entries import Entry, MatchValue
from mrc_fabric import InputError

_Field = p4info_pb2.MatchField
# For each match kind: its message in a FieldMatch, and that message's fields.
_MATCH_MESSAGES = {
    _Field.EXACT: ("exact", ("value",)),
    _Field.OPTIONAL: ("optional", ("value",)),
    _Field.LPM: ("lpm", ("value", "prefix_len")),
    _Field.TERNARY: ("ternary", ("value", "mask")),
    _Field.RANGE: ("range", ("low", "high")),
}


class Schema:
    """What a P4 program offers the control plane."""

    def __init__(self, p4info_text: str) -> None:
        self.p4info = p4info_pb2.P4Info()
        try:
            text_format.Merge(p4info_text, self.p4info, allow_unknown_field=True)
        except text_format.ParseError as error:
            raise InputError(f"the P4Info is not in text format: {error}") from None
        self._by_id = {
            item.preamble.id: item for item in (*self.p4info.tables, *self.p4info.actions)
        }
        self._tables = _by_ending(self.p4info.tables)
        self._counters = _by_ending(self.p4info.counters)
        self._actions = {
            table.preamble.id: _by_ending(self._by_id[ref.id] for ref in table.action_refs)
            for table in self.p4info.tables
        }

    def table(self, name: str) -> Any:
        return _find(self._tables, name, "table")

    def counter(self, name: str) -> Any:
        return _find(self._counters, name, "counter")

    def check(self, entries: Iterable[Entry], counters: Iterable[str] = ()) -> None:
        """Raises one error that names everything needed here and missing from the program."""
        problems: dict[str, None] = {}
        needed: list[Entry | str] = [*entries, *counters]
        for item in needed:
            try:
                _ = self.bind(item) if isinstance(item, Entry) else self.counter(item)
            except InputError as error:
                problems[str(error)] = None
        if problems:
            raise InputError("the P4 program does not fit the controller: " + "; ".join(problems))

    def bind(self, entry: Entry) -> Entry:
        """The entry with whole names, once its keys and parameters are known to fit."""
        table = self.table(entry.table)
        action = self._action(table, entry.action)
        keys = {key.name: key for key in table.match_fields}
        exact = {name for name, key in keys.items() if key.match_type == _Field.EXACT}
        if not exact <= set(entry.match) <= set(keys):
            raise InputError(_differs(f"table {entry.table}", "keys", keys, entry.match))
        params = {param.name: param for param in action.params}
        if set(params) != set(entry.params):
            raise InputError(_differs(f"action {entry.action}", "parameters", params, entry.params))
        for declared, given in ((keys, entry.match), (params, entry.params)):
            for name, value in given.items():
                number = value[0] if isinstance(value, tuple) else value
                if not 0 <= number < 1 << declared[name].bitwidth:
                    raise InputError(f"{entry}: {name} does not fit {declared[name].bitwidth} bits")
        return replace(entry, table=table.preamble.name, action=action.preamble.name)

    def encode(self, entry: Entry) -> Any:
        table = self.table(entry.table)
        message = p4runtime_pb2.TableEntry(table_id=table.preamble.id, priority=entry.priority)
        for key in table.match_fields:
            if key.name not in entry.match:
                continue
            value = entry.match[key.name]
            kind, names = _MATCH_MESSAGES[key.match_type]
            match = getattr(message.match.add(field_id=key.id), kind)
            for name, part in zip(
                names, value if isinstance(value, tuple) else [value], strict=True
            ):
                setattr(match, name, part if name == "prefix_len" else _to_bytes(part))
        action = self._action(table, entry.action)
        message.action.action.action_id = action.preamble.id
        for param in action.params:
            value_bytes = _to_bytes(entry.params[param.name])
            message.action.action.params.add(param_id=param.id, value=value_bytes)
        return message

    def decode(self, message: Any) -> Entry:
        """Values become numbers, because servers differ over leading zero bytes."""
        table = self._by_id[message.table_id]
        keys = {key.id: key for key in table.match_fields}
        match: dict[str, MatchValue] = {}
        for field in message.match:
            key = keys[field.field_id]
            kind, names = _MATCH_MESSAGES[key.match_type]
            parts = [_to_int(getattr(getattr(field, kind), name)) for name in names]
            match[key.name] = (parts[0], parts[1]) if len(parts) == 2 else parts[0]
        action = self._by_id[message.action.action.action_id]
        param_names = {param.id: param.name for param in action.params}
        params = {param_names[p.param_id]: _to_int(p.value) for p in message.action.action.params}
        return Entry(table.preamble.name, match, action.preamble.name, params, message.priority)

    def _action(self, table: Any, name: str) -> Any:
        return _find(self._actions[table.preamble.id], name, f"action of {table.preamble.alias}")


def _by_ending(items: Iterable[Any]) -> dict[str, list[Any]]:
    index: dict[str, list[Any]] = {}
    for item in items:
        parts = item.preamble.name.split(".")
        for start in range(len(parts)):
            index.setdefault(".".join(parts[start:]), []).append(item)
    return index


def _find(index: dict[str, list[Any]], name: str, kind: str) -> Any:
    found = index.get(name, [])
    whole = [item for item in found if item.preamble.name == name]
    if whole or len(found) == 1:
        return (whole or found)[0]
    if not found:
        raise InputError(f"no {kind} named {name}")
    raise InputError(f"{name} could be {' or '.join(item.preamble.name for item in found)}")


def _differs(what: str, kind: str, declared: Iterable[str], given: Iterable[str]) -> str:
    return f"{what} has {kind} ({', '.join(declared)}), not ({', '.join(given)})"


def _to_bytes(value: int) -> bytes:
    return value.to_bytes(max(1, (value.bit_length() + 7) // 8))


def _to_int(value: bytes | int) -> int:
    return value if isinstance(value, int) else int.from_bytes(value)
