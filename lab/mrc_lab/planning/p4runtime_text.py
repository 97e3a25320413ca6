"""Table entries as a p4.v1.WriteRequest in protobuf's text format.

Written directly: p4runtime-shell pins a protobuf that is pure Python on most interpreters, and
takes longer to print one large switch than all the rest of the command does.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from mrc_controller.binding import KINDS
from mrc_controller.entries import Entry, MatchValue
from mrc_controller.schema import Schema

HEADER = "# proto-file: p4/v1/p4runtime.proto\n# proto-message: p4.v1.WriteRequest"


def updates(schema: Schema, entries: Iterable[Entry]) -> Iterator[str]:
    """One for each entry, under a comment that says the same by name."""
    action_of = {action.preamble.name: action for action in schema.p4info.actions}
    for entry in schema.bind_all(entries):
        table, action = schema.table(entry.table), action_of[entry.action]
        fields = [f"table_id: {table.preamble.id}"]
        fields += [
            _match(key, entry.match[key.name])
            for key in table.match_fields
            if key.name in entry.match
        ]
        params = "".join(
            f" params {{ param_id: {param.id} value: {_bytes(entry.params[param.name])} }}"
            for param in action.params
        )
        fields.append(f"action {{ action {{ action_id: {action.preamble.id}{params} }} }}")
        if entry.priority:
            fields.append(f"priority: {entry.priority}")
        if entry.is_default:
            fields.append("is_default_action: true")
        kind = "MODIFY" if entry.is_default else "INSERT"
        body = " ".join(fields)
        yield f"# {entry}\nupdates {{ type: {kind} entity {{ table_entry {{ {body} }} }} }}"


def _match(key: Any, value: MatchValue) -> str:
    kind = KINDS[key.match_type]
    if not isinstance(value, tuple):
        body = f"value: {_bytes(value)}"
    elif kind == "lpm":
        body = f"value: {_bytes(value[0])} prefix_len: {value[1]}"
    else:
        first, second = ("low", "high") if kind == "range" else ("value", "mask")
        body = f"{first}: {_bytes(value[0])} {second}: {_bytes(value[1])}"
    return f"match {{ field_id: {key.id} {kind} {{ {body} }} }}"


def _bytes(value: int) -> str:
    """In the fewest bytes, which is P4Runtime's canonical form."""
    packed = value.to_bytes(max(1, (value.bit_length() + 7) // 8))
    return '"\\x' + packed.hex(" ").replace(" ", "\\x") + '"'
