"""Translates the statements inside actions, each as BMv2's simple_switch carries it out."""

from collections.abc import Callable, Sequence
from typing import Any

from mrc_bmv2.embedded.codegen.expressions import Expressions, Value
from mrc_bmv2.embedded.codegen.headers import calculate
from mrc_bmv2.embedded.codegen.layout import Header, Union
from mrc_bmv2.embedded.codegen.source import Json, Lines, Unsupported, as_tuple, block, hexstr, mask

_Emitter = Callable[..., Lines]
_EMITTERS: dict[str, _Emitter] = {}


def statements(scope: Expressions, primitives: Sequence[Json]) -> Lines:
    """Translates an action. Jumps only go forward, so each sets `resume` and skips steps to it."""
    lines: Lines = []
    jumped = False
    for step, primitive in enumerate(primitives):
        op, parameters = primitive["op"], primitive["parameters"]
        if op in ("_jump", "_jump_if_zero"):
            target = hexstr(parameters[-1]["value"])
            if target <= step:
                raise Unsupported("loops inside actions")
            body = [f"resume = {target}"]
            if op == "_jump_if_zero":
                body = block(f"if not {scope.code(parameters[0])}", body)
        elif op in _EMITTERS:
            body = _EMITTERS[op](scope, *parameters)
        else:
            raise Unsupported(f"the primitive {op!r}")
        lines += block(f"if resume <= {step}", body) if jumped else body
        jumped = jumped or op not in _EMITTERS
    return ["resume = 0", *lines] if jumped else lines


def _primitive(*names: str) -> Callable[[_Emitter], _Emitter]:
    def register(emitter: _Emitter) -> _Emitter:
        _EMITTERS.update(dict.fromkeys(names, emitter))
        return emitter

    return register


@_primitive("assign", "assign_VL", "modify_field")
def _assign(scope: Expressions, target: Json, source: Json) -> Lines:
    return scope.assign(target, scope.value(source))


@_primitive("no_op")
def _no_op(scope: Expressions) -> Lines:
    return []


@_primitive("exit")
def _exit(scope: Expressions) -> Lines:
    return ["exited = True"]


@_primitive("mark_to_drop", "drop")
def _drop(scope: Expressions, node: Json | None = None) -> Lines:
    """An action with standard_metadata as a parameter marks a copy, and p4c copies that back."""
    fields = scope.layout.headers[node["value"] if node else "standard_metadata"].fields
    return [f"{fields['egress_spec'].variable} = drop_port", f"{fields['mcast_grp'].variable} = 0"]


@_primitive("truncate")
def _truncate(scope: Expressions, length: Json) -> Lines:
    return [f"truncate_to = min(truncate_to, {scope.code(length)})"]


@_primitive("add_header")
def _add_header(scope: Expressions, node: Json) -> Lines:
    def add(header: Header) -> Lines:
        zeros = [f"{field.variable} = 0" for field in header.fields.values() if field.width]
        if varbit := header.varbit:
            zeros.append(f"{varbit.variable} = bytes(len({varbit.variable}))")
        valid = [f"{header.valid} = 1", *header.invalidate_siblings]
        return block(f"if not {header.valid}", [*zeros, *valid, f"length += {header.size}"])

    return scope.for_header(node, add)


@_primitive("remove_header")
def _remove_header(scope: Expressions, node: Json) -> Lines:
    return scope.for_header(
        node, lambda h: block(f"if {h.valid}", [f"{h.valid} = 0", f"length -= {h.size}"])
    )


@_primitive("assign_header", "copy_header")
def _assign_header(scope: Expressions, target: Json, source: Json) -> Lines:
    return scope.for_header(target, lambda to: scope.for_header(source, lambda of: _copy(to, of)))


@_primitive("assign_union")
def _assign_union(scope: Expressions, target: Json, source: Json) -> Lines:
    return _copy(scope.union(target), scope.union(source))


@_primitive("assign_header_stack", "assign_union_stack")
def _assign_stack(scope: Expressions, target: Json, source: Json) -> Lines:
    to, of = scope.stack(target), scope.stack(source)
    pairs = zip(to.elements, of.elements, strict=True)
    return [f"{to.count} = {of.count}", *(line for pair in pairs for line in _copy(*pair))]


@_primitive("push")
def _push(scope: Expressions, node: Json, count: Json) -> Lines:
    stack, by = scope.stack(node), hexstr(count["value"])
    grow = f"{stack.count} = min({stack.count} + {by}, {len(stack.elements)})"
    return [grow, *_shift(stack.elements[::-1], by)]


@_primitive("pop")
def _pop(scope: Expressions, node: Json, count: Json) -> Lines:
    stack, by = scope.stack(node), hexstr(count["value"])
    return [f"{stack.count} = max({stack.count} - {by}, 0)", *_shift(stack.elements, by)]


@_primitive("count")
def _count(scope: Expressions, array: Json, index: Json) -> Lines:
    cell, guard = _cell(scope, "counter_arrays", array, index)
    return guard([f"cell = {cell}", "cell[0] += 1", "cell[1] += received"])


@_primitive("register_read")
def _register_read(scope: Expressions, target: Json, array: Json, index: Json) -> Lines:
    cell, guard = _cell(scope, "register_arrays", array, index)
    width = int(scope.layout.find("register_arrays", array["value"])["bitwidth"])
    return guard(scope.assign(target, Value(cell, width)))


@_primitive("register_write")
def _register_write(scope: Expressions, array: Json, index: Json, value: Json) -> Lines:
    cell, guard = _cell(scope, "register_arrays", array, index)
    width = int(scope.layout.find("register_arrays", array["value"])["bitwidth"])
    return guard([f"{cell} = {scope.code(value)} & {mask(min(width, 2**16)):#x}"])


@_primitive("execute_meter")
def _execute_meter(scope: Expressions, array: Json, index: Json, target: Json) -> Lines:
    cell, guard = _cell(scope, "meter_arrays", array, index)
    return guard(scope.assign(target, Value(f"{cell}.color(received, now)", 2)))


@_primitive("modify_field_rng_uniform")
def _random(scope: Expressions, target: Json, low: Json, high: Json) -> Lines:
    draw = scope.assign(target, Value("(low + int(random() * (high - low + 1)))"))
    return [f"low, high = {scope.code(low)}, {scope.code(high)}", *block("if low <= high", draw)]


@_primitive("modify_field_with_hash_based_offset")
def _hash(scope: Expressions, target: Json, base: Json, calculation: Json, size: Json) -> Lines:
    digest = calculate(scope.layout, calculation["value"]).code
    return scope.assign(
        target, Value(f"({digest} % ({scope.code(size)} or 1) + {scope.code(base)})")
    )


@_primitive("clone_ingress_pkt_to_egress", "clone_egress_pkt_to_egress")
def _clone(scope: Expressions, session: Json, field_list: Json) -> Lines:
    return [f"clone = ({scope.code(session)} & 0x7FFF, {_field_list(field_list)})"]


@_primitive("resubmit", "recirculate")
def _reinject(scope: Expressions, field_list: Json) -> Lines:
    return [f"reinject = {_field_list(field_list)}"]


@_primitive("generate_digest")
def _digest(scope: Expressions, receiver: Json, field_list: Json) -> Lines:
    return [f"digest = {_field_list(field_list)}"]


@_primitive("log_msg")
def _log(scope: Expressions, text: Json, values: Json | None = None) -> Lines:
    scope.layout.messages.append(str(text["value"]))
    arguments = as_tuple(scope.code(value) for value in (values["value"] if values else []))
    return [f"log({len(scope.layout.messages) - 1}, {arguments})"]


def _field_list(node: Json) -> int:
    return hexstr(node["value"]) if node["type"] == "hexstr" else int(node["value"])


def _cell(
    scope: Expressions, section: str, array: Json, index: Json
) -> tuple[str, Callable[[Lines], Lines]]:
    """Returns an array's cell and a bounds check for its use, since BMv2 skips a bad index."""
    size = int(scope.layout.find(section, array["value"])["size"])
    find = f"index = {scope.code(index)}"
    cell = f"{scope.layout.objects[section, array['value']]}[index]"
    return cell, lambda use: [find, *block(f"if index < {size}", use)]


def _copy(target: Any, source: Any) -> Lines:
    """Copies a header to a header, or a union to a union."""
    if isinstance(target, Union):
        members = zip(target.members.values(), source.members.values(), strict=True)
        return [line for pair in members for line in _copy(*pair)]
    pairs = zip(target.fields.values(), source.fields.values(), strict=True)
    copies = block(f"if {source.valid}", [f"{to.variable} = {of.variable}" for to, of in pairs])
    if target.is_metadata:
        return copies
    siblings = block(f"if {target.valid}", target.invalidate_siblings) if target.siblings else []
    return [*copies, f"{target.valid} = {source.valid}", *siblings]


def _shift(elements: Sequence[Header | Union], by: int) -> Lines:
    """Moves each element `by` places towards the first, by swaps as BMv2 does.

    BMv2 then invalidates the headers at the far end, but leaves unions as the swaps left them.
    """
    lines = []
    for near, far in zip(elements, elements[by:], strict=False):
        one, other = near.variables, far.variables
        lines.append(f"{as_tuple(one + other)} = {as_tuple(other + one)}")
    vacated = elements[max(0, len(elements) - by) :]
    return lines + [f"{header.valid} = 0" for header in vacated if isinstance(header, Header)]
