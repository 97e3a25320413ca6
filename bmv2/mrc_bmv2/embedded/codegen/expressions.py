"""Translates expressions. As in BMv2, arithmetic is unbounded, and a store masks the value."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mrc_bmv2.embedded.codegen.layout import (
    MAX_FIELD_BITS,
    Field,
    Header,
    Layout,
    Stack,
    Union,
    UnionStack,
)
from mrc_bmv2.embedded.codegen.source import (
    Json,
    Lines,
    Unsupported,
    as_tuple,
    branches,
    hexstr,
    mask,
)

_ARITHMETIC = {"+": "+", "-": "-", "*": "*", "/": "//", "%": "%", "<<": "<<"}
_BITWISE = {"|": "|", "^": "^"}
_BOOLEAN = {op: op for op in ("==", "!=", "<", ">", "<=", ">=", "and", "or")}
_CASTS = {op: op for op in ("two_comp_mod", "sat_cast", "usat_cast")}
_HEADER_TYPES = ("header", "regular")
_STACK_FIELDS = ("stack_field", "union_stack_field")
_DEREFERENCES = ("dereference_header_stack", "dereference_stack")


class Value(NamedTuple):
    code: str
    width: int | None = None  # If known, the value lies in [0, 2**width) and needs no mask.
    # For a variable-length field, this names its bytes, and `code` reads them as a number.
    varbit: str | None = None


class Element(NamedTuple):
    """A header that is chosen from a stack by an index known only at run time."""

    headers: list[Header]
    position: str


def constant(number: int) -> Value:
    return Value(f"({number:#x})", number.bit_length() if number >= 0 else None)


def store(field: Field, value: Value) -> str:
    if field.signed:
        return f"{field.variable} = signed_field({value.code}, {field.width})"
    if not field.width:
        if value.varbit is None:
            raise Unsupported("giving a number to a variable-length field")
        return f"{field.variable} = {value.varbit}"
    fits = value.width is not None and value.width <= field.width
    return f"{field.variable} = {value.code}" + ("" if fits else f" & {mask(field.width):#x}")


def store_bits(field: Field, value: Value) -> str:
    """Stores bits read from the frame. Unlike `store`, it always sign-extends a signed field."""
    if field.signed:
        return f"{field.variable} = two_comp_mod({value.code}, {field.width})"
    return store(field, value)


class Expressions:
    def __init__(self, layout: Layout, arguments: Sequence[Value] = ()) -> None:
        self.layout = layout
        self._arguments = arguments

    def code(self, node: Json) -> str:
        return self.value(node).code

    def value(self, node: Json) -> Value:
        node = _unwrap(node)
        if "op" in node:
            return self._operation(node["op"], node.get("left") or {}, node["right"], node)
        kind, value = node["type"], node["value"]
        if kind == "field":
            return _read(self.layout.field(value))
        if kind == "hexstr":
            return constant(hexstr(value))
        if kind == "bool":
            return constant(int(bool(value)))
        if kind in ("runtime_data", "local"):
            return self._arguments[value]
        if kind in _STACK_FIELDS:
            return _select(self.last(node), lambda header: _read(header.fields[value[-1]]))
        raise Unsupported(f"operands of type {kind!r}")

    def assign(self, node: Json, value: Value) -> Lines:
        node = _unwrap(node)
        if node.get("type") == "field":
            return [store(self.layout.field(node["value"]), value)]
        if node.get("type") in _STACK_FIELDS:
            name = node["value"][-1]
            return _for_element(self.last(node), lambda header: [store(header.fields[name], value)])
        if node.get("op") == "access_field":
            return self.for_header(node["left"], lambda h: [store(_nth(h, node["right"]), value)])
        raise Unsupported(f"assignment to {node.get('type') or node.get('op')!r}")

    def for_header(self, node: Json, emit: Callable[[Header], Lines]) -> Lines:
        return _for_element(self._element(node), emit)

    def stack(self, node: Json) -> Stack | UnionStack:
        node = _unwrap(node)
        is_of_unions = node["type"] == "header_union_stack"
        return (self.layout.union_stacks if is_of_unions else self.layout.stacks)[node["value"]]

    def union(self, node: Json) -> Union:
        node = _unwrap(node)
        if "op" in node:
            raise Unsupported("a stack of header unions with an index known only at run time")
        return self.layout.unions[node["value"]]

    def last(self, node: Json) -> Element:
        """Returns the header that holds a field of `stack.last` or of `stack.last.member`."""
        name, *member, _ = node["value"]
        stacks, of_unions = self.layout.stacks, self.layout.union_stacks
        stack = of_unions[name].member(member[0]) if member else stacks[name]
        return Element(stack.elements, f"{stack.count} - 1")

    def _element(self, node: Json) -> Element:
        node = _unwrap(node)
        if node.get("type") in _HEADER_TYPES:
            return Element([self.layout.headers[node["value"]]], "0")
        if node.get("op") in _DEREFERENCES:
            stack = self.stack(node["left"])
            if isinstance(stack, UnionStack):
                raise Unsupported("a stack of header unions with an index known only at run time")
            return Element(stack.elements, self.code(node["right"]))
        raise Unsupported(f"headers given as {node.get('type') or node.get('op')!r}")

    def _operation(self, op: str, left: Json, right: Json, node: Json) -> Value:
        if op in ("==", "!=") and _is_header_or_union(left):
            equal = f"({self._contents(left)} == {self._contents(right)} != 0)"
            return Value(equal if op == "==" else f"(not {equal})", 1)
        if op == "valid_union":
            members = self.union(right).members.values()
            return Value(f"({' | '.join(header.valid for header in members) or 0})", 1)
        if op == "access_field":
            return _select(self._element(left), lambda header: _read(_nth(header, node["right"])))
        if op == "valid":
            return _select(self._element(right), lambda header: Value(header.valid, 1))
        if op == "size_stack":
            return Value(self.stack(right).count)
        if op == "last_stack_index":
            return Value(f"(({self.stack(right).count} - 1) & {mask(64):#x})", 64)
        if op in ("b2d", "d2b", "not", "~"):
            return _unary(op, self.value(right))
        if op in ("?", "&", ">>", *_ARITHMETIC, *_BITWISE, *_BOOLEAN, *_CASTS):
            return self._binary(op, self.value(left), self.value(right), node)
        raise Unsupported(f"the operator {op!r}")

    def _binary(self, op: str, left: Value, right: Value, node: Json) -> Value:
        known = [width for width in (left.width, right.width) if width is not None]
        widest = max(known) if len(known) == 2 else None
        if op == "?":
            return Value(f"({left.code} if {self.code(node['cond'])} else {right.code})", widest)
        if op == "&":
            # p4c masks after nearly every step, and most of those masks change nothing.
            if widest == right.width and right == constant(mask(widest or 0)):
                return left
            return Value(f"({left.code} & {right.code})", min(known, default=None))
        if op == ">>":
            return Value(f"({left.code} >> {right.code})", left.width)
        if op in _BITWISE:
            return Value(f"({left.code} {_BITWISE[op]} {right.code})", widest)
        if op in _BOOLEAN:
            return Value(f"({left.code} {_BOOLEAN[op]} {right.code})", 1)
        if op in _CASTS:
            return Value(f"{_CASTS[op]}({left.code}, {right.code})")
        if op == "<<" and (right.width is None or 1 << right.width > MAX_FIELD_BITS):
            return Value(f"({left.code} << min({right.code}, {MAX_FIELD_BITS}))")
        grown = None
        if op == "+" and widest is not None:
            grown = widest + 1
        elif (
            op == "<<" and left.width is not None and _unwrap(node["right"]).get("type") == "hexstr"
        ):
            grown = left.width + hexstr(_unwrap(node["right"])["value"])
        return Value(f"({left.code} {_ARITHMETIC[op]} {right.code})", grown)

    def _contents(self, node: Json) -> str:
        """Reads a header's fields, or 0 if it is invalid: in BMv2 such a header equals no other."""
        if _unwrap(node).get("type") != "header_union":
            return _select(self._element(node), _fields_if_valid).code
        members = enumerate(self.union(node).members.values())
        cases = (f"({n}, {_fields_if_valid(h).code}) if {h.valid} else " for n, h in members)
        return f"({''.join(cases)}0)"


def _unwrap(node: Json) -> Json:
    while node.get("type") == "expression":
        node = node["value"]
    return node


def _is_header_or_union(node: Json) -> bool:
    node = _unwrap(node)
    return node.get("type") in (*_HEADER_TYPES, "header_union") or node.get("op") in _DEREFERENCES


def _unary(op: str, operand: Value) -> Value:
    if op == "~":
        return Value(f"(~{operand.code})")
    if op == "not":
        return Value(f"(not {operand.code})", 1)
    return operand if operand.width == 1 else Value(f"({operand.code} != 0)", 1)


def _read(field: Field) -> Value:
    if not field.width:
        return Value(f"from_bytes({field.variable})", varbit=field.variable)
    return Value(field.variable, None if field.signed else field.width)


def _nth(header: Header, position: int) -> Field:
    return [*header.fields.values(), Field(header.valid, 1)][position]


def _fields_if_valid(header: Header) -> Value:
    return Value(f"({as_tuple(f.bits for f in header.fields.values())} if {header.valid} else 0)")


def _select(element: Element, read: Callable[[Header], Value]) -> Value:
    values = [read(header) for header in element.headers]
    if len(values) == 1:
        return values[0]
    codes, widths, varbits = zip(*values, strict=True)
    varbit = f"{as_tuple(varbits)}[{element.position}]" if all(varbits) else None
    return Value(f"{as_tuple(codes)}[{element.position}]", widths[0], varbit)


def _for_element(element: Element, emit: Callable[[Header], Lines]) -> Lines:
    if len(element.headers) == 1:
        return emit(element.headers[0])
    return branches((f"{element.position} == {n}", emit(h)) for n, h in enumerate(element.headers))
