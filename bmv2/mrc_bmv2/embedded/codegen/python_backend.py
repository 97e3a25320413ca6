"""Writes a program as Python, for machines with no C compiler and programs too wide for C."""

from collections.abc import Iterable

from mrc_bmv2.embedded.codegen import ir
from mrc_bmv2.embedded.codegen.ir import Body, Expr
from mrc_bmv2.embedded.codegen.layout import RECEIVED, REINJECTED
from mrc_bmv2.embedded.codegen.stages import Stages

_Lines = list[str]

_ARGUMENTS = {"port", "drop_port", "depth_in", "depth_out", RECEIVED.name, REINJECTED.name}
_TIMES = {"now_us": "now", "enqueued_us": "enqueued_at", "waited_us": "(now - enqueued_at)"}


def generate(stages: Stages) -> str:
    """Returns the source of `build`, which binds a switch's state and returns its functions."""
    state = f"[{''.join(f'{one.name}, ' for one in stages.state)}data]"
    slots = {one: slot for slot, one in enumerate(stages.state)}

    def opening(body: Body) -> _Lines:
        brought = [f"{one.name} = brought[{slots[one]}]" for one in stages.metadata]
        return [
            "data = frame if type(frame) is bytes else frame.head",
            "received, reinjected = len(frame), brought is not None",
            *_first_values([*ir.inputs_of(body), *stages.state]),
            *(_block("if reinjected", brought) if brought else []),
            *_statements(body),
        ]

    queued = f"() if dropped else ((out_port, priority, {state}),)"
    ingress = [
        *opening(stages.parser + stages.ingress),
        f"return {state if stages.replicates else queued}",
    ]
    inputs = ir.inputs_of(stages.egress + stages.deparser)
    egress = [
        f"{state} = state",
        *_first_values(one for one in inputs if one not in slots),
        *_statements(stages.egress),
        f"after = {state if stages.replicates else ()}",
        *_block("if dropped", ["return None, after"]),
        *_statements(stages.deparser),
        "return rebuilt(word.to_bytes(bits >> 3), data, offset, received, limit), after",
    ]
    parse = [*opening(stages.parser), f"return {state}"] if stages.replicates else []
    functions = [
        *(f"t{number} = tables[{number}]" for number in range(stages.table_count)),
        *_function("parse(frame, port, now, brought=None)", parse, 0, "()"),
        *_function("ingress(frame, port, now, brought=None)", ingress, 0, "()"),
        *_function(
            "egress(state, port, enqueued_at, depth_in, depth_out, now)", egress, 1, "None, ()"
        ),
        "return parse, ingress, egress",
    ]
    parameters = "cells, changed, tables, services, hashes, random, log_drop, hollow, drop_port"
    return "\n".join(_block(f"def build({parameters})", functions))


def _function(signature: str, lines: _Lines, stage: int, dropped: str) -> _Lines:
    handler = _block("except Undefined", [f"log_drop({stage})", f"return {dropped}"])
    return _block(f"def {signature}", [*_block("try", lines), *handler])


def _first_values(variables: Iterable[Expr]) -> _Lines:
    names = [name for name in {one.name: None for one in variables} if name not in _ARGUMENTS]
    times = [f"{name} = int({_TIMES[name]} * 1e6)" for name in names if name in _TIMES]
    return [" = ".join([*(name for name in names if name not in _TIMES), "0"]), *times]


def _block(heading: str, body: Iterable[str]) -> _Lines:
    return [f"{heading}:", *([f"    {line}" for line in body] or ["    pass"])]


def _statements(body: Body) -> _Lines:
    return [line for statement in body for line in _statement(statement)]


def _statement(statement: ir.Statement) -> _Lines:
    match statement:
        case ir.Assign(target, value):
            return [f"{target.name} = {_value(value)}"]
        case ir.Store(cell, value):
            return [f"cells[{_value(cell)}] = {_value(value)}"]
        case ir.Loop(times, body):
            return _block(f"for _ in range({times})", _statements(body))
        case ir.If(cases, otherwise):
            lines: _Lines = []
            for test, body in cases:
                lines += _block(f"{'elif' if lines else 'if'} {_value(test)}", _statements(body))
            return lines + _block("else", _statements(otherwise)) if otherwise else lines
        case ir.Lookup(table, parts, _):
            key = " | ".join(_value(part << shift) for part, shift in parts) or "0"
            return [
                f"entry = t{table}.lookup({key})",
                "hit = entry is not None",
                f"row = entry if hit else t{table}.default",
                "chosen = row.action",
            ]
    return _effect(statement)


def _effect(effect: ir.Effect) -> _Lines:
    """The buffer is one number, `word`, of so many `bits`."""
    subject, operands = effect.subject, ", ".join(map(_value, effect.operands))
    result = effect.result.name if effect.result else "_"
    return {
        "break": ["break"],
        "clear": ["word = bits = 0"],
        "put": [f"word = word << {subject} | {operands}", f"bits += {subject}"],
        "copy": [
            f"start, count = {operands}",
            "word = word << 8 * count | bytes_at(data, start, count)",
            "bits += 8 * count",
        ],
        "pad": ["word, bits = word << -bits % 8, bits + -bits % 8"],
        "hash": [f"{result} = hashes[{subject}](word.to_bytes(bits >> 3))"],
        "count_hit": [f"entry.count({operands})"],
        "time_hit": [f"{result} = entry.time(now, {operands})"],
        "choose_member": [
            f"row = entry.choose(t{subject}, {operands})",
            f"{result} = row.action",
        ],
        "draw": [f"{result} = int(random() * {operands})"],
        "call": [f"{result} = services[{subject}](now, {operands})"],
    }[effect.name]


def _value(expression: Expr) -> str:
    operands = [_value(operand) for operand in expression.operands]
    match expression.op:
        case "constant":
            return f"({expression.low:#x})"
        case "variable":
            return expression.name
        case "undefined":
            return "undefined()"
        case "?":
            return "({1} if {0} else {2})".format(*operands)
        case "pick":
            return f"({', '.join(operands[1:])},)[{operands[0]}]"
        case "load":
            return f"cells[{operands[0]}]"
        case "argument":
            return f"row.arguments[{operands[0]}]"
        case "bytes_at":
            return f"bytes_at(data, {', '.join(operands)})"
        case "min" | "max":
            return f"{expression.op}({', '.join(operands)})"
    return f"({f' {expression.op} '.replace('/', '//').join(operands)})"
