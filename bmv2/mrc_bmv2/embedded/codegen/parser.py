"""Translates the parser, the deparser, and the checksums that run beside them."""

from mrc_bmv2.embedded.codegen import headers
from mrc_bmv2.embedded.codegen.expressions import Expressions, Value, store, store_bits
from mrc_bmv2.embedded.codegen.layout import Header, Layout
from mrc_bmv2.embedded.codegen.primitives import statements
from mrc_bmv2.embedded.codegen.source import (
    Json,
    Lines,
    Unsupported,
    block,
    branches,
    hexstr,
    mask,
    padded,
)

# This ends a parser loop that consumes no bytes, in which BMv2 would spin for ever.
_MAX_LOOPS = 100_000


class Parser:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._scope = Expressions(layout)
        self._parser = layout.find("parsers", "parser")
        self._numbers = {state["name"]: n for n, state in enumerate(self._parser["parse_states"])}

    def lines(self) -> Lines:
        body: Lines = []
        for number, state in enumerate(self._parser["parse_states"]):
            steps = [line for op in state["parser_ops"] for line in self._operation(op)]
            body += block(f"if at == {number}", steps + self._transitions(state))
        return [
            f"at = {self._numbers[self._parser['init_state']]}",
            f"error = {self._layout.error('NoError')}",
            *block(f"for _ in range({_MAX_LOOPS})", body),
        ]

    def _operation(self, operation: Json) -> Lines:
        op, parameters = operation["op"], operation["parameters"]
        if op in ("extract", "extract_VL"):
            return self._extract(*parameters)
        if op == "set" and parameters[1]["type"] == "lookahead":
            start, width = map(int, parameters[1]["value"])
            field = self._layout.field(parameters[0]["value"])
            keep = store_bits if field.width == width else store
            checks = [*self._need(str((width + 7) // 8)), _note_peek(start, width)]
            return [*checks, keep(field, _lookahead(start, width))]
        if op == "set":
            return self._scope.assign(parameters[0], self._scope.value(parameters[1]))
        if op == "verify":
            condition, error = map(self._scope.code, parameters)
            return block(f"if not {condition}", [f"error = {error}", "break"])
        if op == "advance":
            return [*self._whole_bytes(parameters[0]), *self._need("extra"), "offset += extra"]
        if op == "primitive":
            return statements(self._scope, parameters)
        raise Unsupported(f"the parser operation {op!r}")

    def _extract(self, target: Json, varbit_bits: Json | None = None) -> Lines:
        def extract(header: Header) -> Lines:
            if varbit_bits is None:
                return self._need(str(header.fixed_bytes)) + headers.extract(header)
            size = f"{header.fixed_bytes} + extra"
            checks = self._whole_bytes(varbit_bits) + self._need(size)
            if header.max_bytes:
                checks += self._reject(f"{size} > {header.max_bytes}", "HeaderTooShort")
            return checks + headers.extract(header)

        if target["type"] == "union_stack":
            name, member = target["value"]
            stack = self._layout.union_stacks[name].member(member)
        elif target["type"] == "stack":
            stack = self._layout.stacks[target["value"]]
        else:
            return self._scope.for_header(target, extract)
        return [
            *self._reject(f"{stack.count} == {len(stack.elements)}", "StackOutOfBounds"),
            *branches((f"{stack.count} == {n}", extract(h)) for n, h in enumerate(stack.elements)),
            f"{stack.count} += 1",
        ]

    def _transitions(self, state: Json) -> Lines:
        """With no match and no default, BMv2 accepts. It also tries the default last."""
        cases, otherwise = [], ["break"]
        for transition in state["transitions"]:
            target = transition["next_state"]
            go = [f"at = {self._numbers[target]}"] if target in self._numbers else ["break"]
            kind = transition.get("type", "hexstr")
            if "default" in (kind, transition.get("value")):
                otherwise = go
            elif kind != "hexstr":
                raise Unsupported(f"parser transitions of type {kind!r}")
            elif transition["mask"] is None:
                cases.append((f"key == {hexstr(transition['value'])}", go))
            else:
                bits = hexstr(transition["mask"])
                cases.append((f"key & {bits} == {hexstr(transition['value']) & bits}", go))
        if not cases or not state["transition_key"]:
            return otherwise
        parts = state["transition_key"]
        peeks = (_note_peek(*map(int, p["value"])) for p in parts if p["type"] == "lookahead")
        return [*peeks, f"key = {self._key(parts)}", *branches(cases, otherwise)]

    def _key(self, parts: list[Json]) -> str:
        key = ""
        for part in parts:
            if part["type"] == "lookahead":
                start, width = map(int, part["value"])
                value = _lookahead(start, width).code
            else:
                if part["type"] == "field":
                    field = self._layout.field(part["value"])
                else:
                    field = self._scope.last(part).headers[0].fields[part["value"][-1]]
                width = field.width
                value = self._scope.code(part) + (f" & {mask(width)}" if field.signed else "")
            key = f"({key}) << {padded(width)} | ({value})" if key else value
        return key

    def _whole_bytes(self, bits: Json) -> Lines:
        split = f"extra, odd_bits = divmod({self._scope.code(bits)}, 8)"
        return [split, *self._reject("odd_bits", "ParserInvalidArgument")]

    def _need(self, size: str) -> Lines:
        return self._reject(f"offset + {size} > received", "PacketTooShort")

    def _reject(self, condition: str, error: str) -> Lines:
        return block(f"if {condition}", [f"error = {self._layout.error(error)}", "break"])


def _lookahead(start: int, width: int) -> Value:
    return Value(f"peek(frame, offset, {start}, {width})", width)


def _note_peek(start: int, width: int) -> str:
    """Tracks in `peeked` how far lookahead has read, since the flow cache's key must cover it."""
    return f"peeked = max(peeked, offset + {(start + width + 7) // 8})"


def verify_checksums(layout: Layout) -> Lines:
    """Emits the code after the parser, which sets `parser_error` and `checksum_error`."""
    standard = layout.standard
    lines = [f"{standard('parser_error')} = error", f"{standard('checksum_error')} = 0"]
    for checksum, condition, value in _checksums(layout, "verify"):
        valid = layout.headers[checksum["target"][0]].valid
        wrong = f"{value.code} != {layout.field(checksum['target']).variable}"
        lines += block(
            f"if {valid} and {condition} and {wrong}", [f"{standard('checksum_error')} = 1"]
        )
    return lines


def deparser(layout: Layout) -> Lines:
    """Emits code that updates the checksums and leaves the headers' bytes in `head`."""
    scope = Expressions(layout)
    definition = layout.find("deparsers", "deparser")
    if definition.get("primitives"):
        raise Unsupported("statements other than emit in the deparser")
    lines: Lines = []
    for checksum, condition, value in _checksums(layout, "update"):
        lines += block(
            f"if {condition}", scope.assign({"type": "field", "value": checksum["target"]}, value)
        )
    parts = "".join(f"{headers.emit(layout.headers[name])}, " for name in definition["order"])
    return [*lines, f"head = b''.join(({parts}))"]


def _checksums(layout: Layout, use: str) -> list[tuple[Json, str, Value]]:
    found = []
    for checksum in layout.program.get("checksums", []):
        if checksum["type"] != "generic":
            raise Unsupported(f"checksums of type {checksum['type']!r}")
        if checksum.get(use, True):
            condition = (
                Expressions(layout).code(checksum["if_cond"]) if checksum.get("if_cond") else "True"
            )
            found.append((checksum, condition, headers.calculate(layout, checksum["calculation"])))
    return found
