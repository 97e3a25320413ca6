"""Emits the code that turns bytes into fields and back: extraction, deparsing and hash input."""

from collections.abc import Sequence

from mrc_bmv2.embedded.codegen.expressions import Value, store_bits
from mrc_bmv2.embedded.codegen.externs import HASHES
from mrc_bmv2.embedded.codegen.layout import Field, Header, Layout
from mrc_bmv2.embedded.codegen.source import Json, Lines, Unsupported, as_tuple, hexstr, mask


def extract(header: Header) -> Lines:
    """Reads the header at `offset`, once the caller has checked that the frame is long enough.

    A varbit field takes `extra` bytes.
    """
    lines: Lines = []
    for run in _runs(header):
        if not run[0].width:
            lines += [f"{run[0].variable} = frame[offset:offset + extra]", "offset += extra"]
            continue
        below = total = sum(field.width for field in run)
        lines += [
            f"word = from_bytes(frame[offset:offset + {below // 8}])",
            f"offset += {below // 8}",
        ]
        for field in run:
            below -= field.width
            code = f"word >> {below}" if below else "word"
            lines.append(store_bits(field, Value(code, total - below)))
    return [*lines, f"{header.valid} = 1", *header.invalidate_siblings]


def emit(header: Header) -> str:
    """Returns an expression for the header's bytes, which are empty if it is invalid."""
    parts = []
    for run in _runs(header):
        if not run[0].width:
            parts.append(run[0].variable)
            continue
        parts.append(f"({_joined(run)}).to_bytes({sum(field.width for field in run) // 8})")
    return f"({' + '.join(parts) or repr(b'')} if {header.valid} else b'')"


def calculate(layout: Layout, name: str) -> Value:
    return hash_of(layout, layout.find("calculations", name))


def hash_of(layout: Layout, calculation: Json) -> Value:
    if calculation["algo"] not in HASHES:
        raise Unsupported(f"the hash algorithm {calculation['algo']!r}")
    inputs: Sequence[Json] = calculation["input"]
    parts = [_hash_input(layout, item) for item in inputs if item["type"] != "payload"]
    payload = " + frame[offset:offset + truncate_to]" if len(parts) < len(inputs) else ""
    algorithm = list(HASHES).index(calculation["algo"])
    return Value(f"hashes[{algorithm}](pack_bits({as_tuple(parts)}){payload})", 64)


def _hash_input(layout: Layout, item: Json) -> str:
    """Returns an expression for a (value, width) pair. An invalid header's fields have width 0."""
    if item["type"] == "hexstr":
        width = int(item["bitwidth"])
        return f"({hexstr(item['value']) & mask(min(width, 4096))}, {width})"
    if item["type"] == "header":
        content = emit(layout.headers[item["value"]])
        return f"(from_bytes({content}), 8 * len({content}))"
    if item["type"] != "field":
        raise Unsupported(f"hash inputs of type {item['type']!r}")
    field = layout.field(item["value"])
    pair = f"({field.bits}, {field.width})"
    if not field.width:
        pair = f"(from_bytes({field.variable}), 8 * len({field.variable}))"
    return f"({pair} if {layout.headers[item['value'][0]].valid} else (0, 0))"


def _joined(fields: list[Field]) -> str:
    """Concatenates fields by halves, so that most shifts are of small numbers, which is faster."""
    if len(fields) == 1:
        return fields[0].bits
    high, low = fields[: len(fields) // 2], fields[len(fields) // 2 :]
    return f"({_joined(high)}) << {sum(field.width for field in low)} | {_joined(low)}"


def _runs(header: Header) -> list[list[Field]]:
    """Splits a header into the fields before a varbit, the varbit, and the fields after it."""
    runs: list[list[Field]] = [[]]
    for field in header.fields.values():
        if field.width:
            runs[-1].append(field)
        else:
            runs += [[field], []]
    return [run for run in runs if run]
