"""Checks P4Runtime's TableEntry messages, and converts them to and from the table store's rows."""

from typing import Any

from p4.config.v1 import p4info_pb2

from mrc_bmv2.embedded.codegen.definition import padded
from mrc_bmv2.embedded.tables import Call, Match, Row, StatusError, Table
from mrc_bmv2.embedded.wire import Fields, shortest

_KINDS = {number: name.lower() for name, number in p4info_pb2.MatchField.MatchType.items()}


def invalid(reason: str) -> StatusError:
    return StatusError("INVALID_ARGUMENT", reason)


class TableCodec:
    """Converts the entries of one table, using the ids and widths in its P4Info."""

    def __init__(self, info: Any, actions: dict[int, Any], table: Table) -> None:
        if [key.name for key in info.match_fields] != table.key_names:
            raise invalid(f"the P4Info and the program give {table.name} different keys")
        self.info = info
        self.table = table
        self._keys = {key.id: key for key in info.match_fields}
        self._actions = {ref.id: actions[ref.id] for ref in info.action_refs if ref.id in actions}
        self._by_name = {action.preamble.name: action for action in self._actions.values()}
        self._scopes = {ref.id: ref.scope for ref in info.action_refs}

    def find(self, entry: Any) -> Row:
        return self.table.find(self.match(entry), entry.priority)

    def match(self, entry: Any) -> Match:
        match: dict[str, int | tuple[int, int]] = {}
        for field in entry.match:
            key = self._keys.get(field.field_id)
            if key is None or key.name in match:
                raise invalid(f"match field {field.field_id} is unknown or given twice")
            if field.WhichOneof("field_match_type") != _KINDS[key.match_type]:
                raise invalid(f"{key.name} takes a match of kind {_KINDS[key.match_type]}")
            match[key.name] = _match_value(key, field)
        for key in self._keys.values():
            if _KINDS[key.match_type] == "exact" and key.name not in match:
                raise invalid(f"the exact match field {key.name} is missing")
        if self.table.has_priorities != (entry.priority > 0):
            raise invalid(f"this table needs {'a' if self.table.has_priorities else 'no'} priority")
        return match

    def action(self, call: Any, *, is_default: bool = False) -> tuple[str, dict[str, int]]:
        if call.action_id not in self._actions:
            raise invalid("the action is missing, or is not one of this table's")
        scopes = p4info_pb2.ActionRef
        if self._scopes[call.action_id] == (
            scopes.TABLE_ONLY if is_default else scopes.DEFAULT_ONLY
        ):
            raise StatusError("PERMISSION_DENIED", "the action's scope does not allow this use")
        action = self._actions[call.action_id]
        given = {param.param_id: param.value for param in call.params}
        if len(call.params) != len(action.params) or set(given) != {p.id for p in action.params}:
            raise invalid(
                f"{action.preamble.name} takes {len(action.params)} parameters, each once"
            )
        return action.preamble.name, {p.name: checked_number(p, given[p.id]) for p in action.params}

    def key_message(self, row: Row) -> Fields:
        """Returns as much of a TableEntry as identifies the row."""
        match = [
            _match_message(key, row.match[key.name])
            for key in self._keys.values()
            if key.name in row.match
        ]
        return {
            "table_id": self.info.preamble.id,
            "match": match,
            "priority": row.priority,
            "is_default_action": row is self.table.default,
        }

    def entry_message(self, row: Row) -> Fields:
        entry = self.key_message(row) | (row.kept or {})
        if row.target:
            entry["action"] = row.target.message()
        elif row.action >= 0:
            entry["action"] = {"action": self.action_message(row)}
        return entry

    def action_message(self, call: Call | Row) -> Fields:
        name, values = self.table.describe(call)
        action = self._by_name[name]
        params = [{"param_id": p.id, "value": shortest(values[p.name])} for p in action.params]
        return {"action_id": action.preamble.id, "params": params}


def _match_value(key: Any, field: Any) -> int | tuple[int, int]:
    kind = _KINDS[key.match_type]
    if kind == "range":
        low, high = checked_number(key, field.range.low), checked_number(key, field.range.high)
        if low > high or (low, high) == (0, 2**key.bitwidth - 1):
            raise invalid(f"the range of {key.name} is empty, or whole and should be left out")
        return low, high
    value = checked_number(key, getattr(field, kind).value)
    if kind == "lpm":
        length = field.lpm.prefix_len
        if not 0 < length <= key.bitwidth or value % 2 ** (padded(key.bitwidth) - length):
            raise invalid(f"{key.name} has a bad prefix length, or bits set beyond it")
        return value, length
    if kind == "ternary":
        bits = checked_number(key, field.ternary.mask)
        if not bits or value & ~bits:
            raise invalid(f"{key.name} has an empty mask, or bits set outside it")
        return value, bits
    return value


def _match_message(key: Any, value: int | tuple[int, int]) -> Fields | None:
    """Returns a FieldMatch, or None for a constant entry's wildcard, which P4Runtime omits."""
    kind = _KINDS[key.match_type]
    first, second = value if isinstance(value, tuple) else (value, -1)
    fields: Fields = {"value": shortest(first)}
    if kind == "range":
        fields = {"low": shortest(first), "high": shortest(second)}
        if (first, second) == (0, 2**key.bitwidth - 1):
            return None
    elif second == 0:
        return None
    elif kind == "lpm":
        fields["prefix_len"] = second
    elif kind == "ternary":
        fields["mask"] = shortest(second % 2**key.bitwidth)
    return {"field_id": key.id, kind: fields}


def checked_number(declared: Any, value: bytes) -> int:
    number = int.from_bytes(value)
    if not value or number >> declared.bitwidth:
        raise invalid(f"the value of {declared.name} does not fit {declared.bitwidth} bits")
    return number
