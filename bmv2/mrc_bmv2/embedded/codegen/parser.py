"""Translates the parser, the deparser, and the checksums that run beside them."""

from collections.abc import Callable

from mrc_bmv2.embedded.codegen import headers, ir
from mrc_bmv2.embedded.codegen.definition import Json, Unsupported, hexstr, mask, padded
from mrc_bmv2.embedded.codegen.expressions import Expressions, store, store_bits
from mrc_bmv2.embedded.codegen.ir import Body, Effect, Expr
from mrc_bmv2.embedded.codegen.layout import OFFSET, RECEIVED, Field, Header, Layout
from mrc_bmv2.embedded.codegen.primitives import statements

# This ends a parser loop that consumes no bytes, in which BMv2 would spin for ever.
_MAX_LOOPS = 100_000

_STATE = ir.variable("parser_state", 32)
_ERROR = ir.variable("parser_error", 32)
_STOP = Effect("break")


class Parser:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._scope = Expressions(layout)
        self._parser = layout.find("parsers", "parser")
        self._numbers = {state["name"]: n for n, state in enumerate(self._parser["parse_states"])}

    def code(self) -> Body:
        body: Body = []
        for number, state in enumerate(self._parser["parse_states"]):
            steps = [step for op in state["parser_ops"] for step in self._operation(op)]
            body += ir.when(ir.equal(_STATE, number), steps + self._transitions(state))
        return [
            ir.assign(_STATE, self._numbers[self._parser["init_state"]]),
            ir.assign(_ERROR, self._layout.error("NoError")),
            ir.Loop(_MAX_LOOPS, body),
        ]

    def _operation(self, operation: Json) -> Body:
        op, parameters = operation["op"], operation["parameters"]
        if op in ("extract", "extract_VL"):
            return self._extract(*parameters)
        if op == "set" and parameters[1]["type"] == "lookahead":
            start, width = map(int, parameters[1]["value"])
            field = self._layout.field(parameters[0]["value"])
            keep = store_bits if field.width == width else store
            return [*self._need((width + 7) // 8), keep(field, _lookahead(start, width))]
        if op == "set":
            return self._scope.copy(*parameters)
        if op == "verify":
            condition, error = map(self._scope.value, parameters)
            return ir.when(ir.equal(condition, 0), [ir.assign(_ERROR, error), _STOP])
        if op == "advance":
            code, size = self._whole_bytes(parameters[0])
            return [*code, *self._need(size), ir.assign(OFFSET, OFFSET + size)]
        if op == "primitive":
            return statements(self._scope, parameters)
        raise Unsupported(f"the parser operation {op!r}")

    def _extract(self, target: Json, varbit_bits: Json | None = None) -> Body:
        def extract(header: Header) -> Body:
            checks, extra = self._whole_bytes(varbit_bits) if varbit_bits else ([], ir.constant(0))
            size = extra + header.fixed_bytes
            checks += self._need(size)
            if varbit_bits and header.max_bytes:
                checks += self._reject(size > header.max_bytes, "HeaderTooShort")
            return checks + headers.extract(self._layout, header, extra)

        if target["type"] == "union_stack":
            name, member = target["value"]
            stack = self._layout.union_stacks[name].member(member)
        elif target["type"] == "stack":
            stack = self._layout.stacks[target["value"]]
        else:
            return self._scope.for_header(target, extract)
        count, elements = stack.count, stack.elements
        return [
            *self._reject(ir.equal(count, len(elements)), "StackOutOfBounds"),
            *ir.branches((ir.equal(count, n), extract(one)) for n, one in enumerate(elements)),
            ir.assign(count, count + 1),
        ]

    def _transitions(self, state: Json) -> Body:
        """With no match and no default, BMv2 accepts. It also tries the default last."""
        value = ir.joined([self._key_part(part) for part in state["transition_key"]])
        key = self._layout.temporary(value)
        cases: list[tuple[Expr, Body]] = []
        otherwise: Body = [_STOP]
        for transition in state["transitions"]:
            target = self._numbers.get(transition["next_state"])
            go: Body = [_STOP if target is None else ir.assign(_STATE, target)]
            kind = transition.get("type", "hexstr")
            if "default" in (kind, transition.get("value")):
                otherwise = go
            elif kind != "hexstr":
                raise Unsupported(f"parser transitions of type {kind!r}")
            elif transition["mask"] is None:
                cases.append((ir.equal(key, hexstr(transition["value"])), go))
            else:
                bits = hexstr(transition["mask"])
                cases.append((ir.equal(key & bits, hexstr(transition["value"]) & bits), go))
        if not cases or not state["transition_key"]:
            return otherwise
        return [ir.assign(key, value), *ir.branches(cases, otherwise)]

    def _key_part(self, part: Json) -> tuple[Expr, int]:
        if part["type"] == "lookahead":
            start, width = map(int, part["value"])
            return _lookahead(start, width), padded(width)
        width = self._scope.width(part)
        return self._scope.value(part) & mask(width), padded(width)

    def _whole_bytes(self, node: Json) -> tuple[Body, Expr]:
        """Returns the code that checks a count of bits, and the count in bytes."""
        value = ir.apply("max", self._scope.value(node), 0)
        bits = self._layout.temporary(value)
        return [ir.assign(bits, value), *self._reject(bits & 7, "ParserInvalidArgument")], bits >> 3

    def _need(self, size: ir.Operand) -> Body:
        return self._reject(OFFSET + size > RECEIVED, "PacketTooShort")

    def _reject(self, condition: Expr, error: str) -> Body:
        return ir.when(condition, [ir.assign(_ERROR, self._layout.error(error)), _STOP])


def _lookahead(start: int, width: int) -> Expr:
    size = (start % 8 + width + 7) // 8
    return ir.bytes_at(OFFSET + start // 8, size, size) >> -(start + width) % 8 & mask(width)


def verify_checksums(layout: Layout) -> Body:
    """The code after the parser, which sets `parser_error` and `checksum_error`."""
    failed = layout.standard("checksum_error")

    def verify(header: Header, field: Field) -> Body:
        wrong = ir.all_of(header.valid, ir.apply("!=", headers.HASH, field.variable))
        return ir.when(wrong, [ir.assign(failed, 1)])

    errors = [ir.assign(layout.standard("parser_error"), _ERROR), ir.assign(failed, 0)]
    return [*errors, *_checksums(layout, "verify", verify)]


def deparser(layout: Layout) -> Body:
    """Updates the checksums, and leaves the headers' bytes in the buffer."""
    definition = layout.find("deparsers", "deparser")
    if definition.get("primitives"):
        raise Unsupported("statements other than emit in the deparser")
    code = _checksums(layout, "update", lambda header, field: [store(field, headers.HASH)])
    code.append(Effect("clear"))
    for name in definition["order"]:
        if layout.headers[name].is_metadata:
            raise Unsupported("emitting metadata")
        code += headers.emit(layout.headers[name])
    return code


def _checksums(layout: Layout, use: str, then: Callable[[Header, Field], Body]) -> Body:
    code: Body = []
    for checksum in layout.program.get("checksums", []):
        if checksum["type"] != "generic":
            raise Unsupported(f"checksums of type {checksum['type']!r}")
        if checksum.get(use, True):
            target, condition = checksum["target"], checksum.get("if_cond")
            steps = headers.calculate(layout, layout.find("calculations", checksum["calculation"]))
            steps += then(layout.headers[target[0]], layout.field(target))
            code += ir.when(Expressions(layout).value(condition), steps) if condition else steps
    return code
