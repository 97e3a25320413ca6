"""A faster form, for programs that send each packet once or not at all.

The parser and the start of ingress depend only on a frame's headers, its length, its port and the
tables. They become `decide`, whose answer is remembered (see decisions.py). What touches
registers, counters, meters, the clock or randomness, and all that follows it, runs for each packet:

    decide: parser, tables, deparser --> ingress: the rest --> queue --> egress
            once for such frames                       for every frame

The headers are deparsed by `decide`, and again only for a packet whose later stages change them.
"""

import ast
import functools
import re
from collections.abc import Set

from mrc_bmv2.embedded.codegen import dataflow, metadata
from mrc_bmv2.embedded.codegen.control import Control
from mrc_bmv2.embedded.codegen.layout import NOT_CUT, Layout
from mrc_bmv2.embedded.codegen.parser import Parser, deparser, verify_checksums
from mrc_bmv2.embedded.codegen.simplify import Simplifier
from mrc_bmv2.embedded.codegen.source import Lines, as_tuple, block, names_in
from mrc_bmv2.embedded.undefined import EGRESS, INGRESS

# What the stages pass on besides a packet's own variables.
#   at, exited  where ingress goes on
#   head        the headers as bytes, or None once they have changed
#   others      what the deparser needs, and nothing after `decide` changes
_HANDED_ON = {"at", "exited", "head", "others"}


def staged_functions(layout: Layout) -> Lines | None:
    """Defines and returns `ingress` and `egress` as Datapath has them, if the program allows."""
    standard = layout.standard
    clock = standard("ingress_global_timestamp")
    changing = {"now", "random", "log", clock, *layout.objects.values()}
    parse, verify, deparse = Parser(layout).lines(), verify_checksums(layout), deparser(layout)
    early, late = Control(layout, "ingress").split(changing | {"frame"})
    egress = Control(layout, "egress").lines()
    if (
        names_in(parse + early + late + egress) & {"clone", "again"}
        or _may_multicast(layout, _text(parse + early + late))
        or names_in(parse) & changing
        or names_in(verify + deparse) & (changing | {"frame"})
    ):
        return None

    headers = {*dataflow.reads(_tree(deparse)), "cut"} & {*layout.state}
    egress = metadata.for_egress(layout) + egress
    others = as_tuple(sorted(headers - dataflow.writes(_tree(late + egress))))
    egress, state = _egress(layout, egress, headers, [f"{others} = others", *deparse])
    late, needed = _rest_of_ingress(layout, late, headers, state)
    decision = as_tuple(["counted", *(name for name in needed if name not in ("frame", "head"))])
    decide = [
        *metadata.clear(layout),
        f"{standard('ingress_port')} = port",
        *metadata.measure(layout),
        *parse,
        *verify,
        "counted = ()",
        *early,
        f"others = {others}",
        f"decision = {decision}",
        *deparse,
        f"return max(offset, peeked), (*decision, head if cut == {NOT_CUT} else None)",
    ]
    ingress = [
        "decision = decisions.known.get((frame[:decisions.reach], len(frame), port))",
        f"({decision[1:-1]}head) = decision or decisions.make(decide, frame, port)",
        *block("for row in counted", ["row.packets += 1", "row.bytes += received"]),
        *late,
    ]
    return [
        *block("def decide(frame, port)", decide),
        *block("def ingress(frame, port, now)", _guarded(ingress, INGRESS, "()")),
        *block(
            "def egress(state, port, enqueued_at, depth_in, depth_out, now)",
            _guarded([f"{as_tuple(state)} = state", *egress], EGRESS, "None, ()"),
        ),
        "return None, ingress, egress",
    ]


def _may_multicast(layout: Layout, text: str) -> bool:
    """Unless mcast_grp is only given 0, or what it has itself lent to a copy of the metadata."""
    group = layout.standard("mcast_grp")
    sources, unread = {"0", group}, [group]
    start_as_zero = {*layout.metadata} - {*layout.headers["standard_metadata"].variables}
    while unread:
        found = set(re.findall(rf"\b{unread.pop()} = (.*)", text)) - sources
        if not found <= start_as_zero:
            return True
        sources |= found
        unread += found
    return False


def _egress(
    layout: Layout, control: Lines, headers: Set[str], deparse: Lines
) -> tuple[Lines, list[str]]:
    """Its code, and the variables that a queued packet must hold for it."""
    spec = layout.standard("egress_spec")
    may_drop = sum(spec in names_in([line]) for line in control) > 1  # One line only starts it.
    ending = [
        *(block(f"if {spec} == drop_port", ["return None, ()"]) if may_drop else []),
        *block("if head is None", [*deparse, "return (head + frame[offset:])[:cut], ()"]),
        "return head + frame[offset:], ()",
    ]
    return _optimise(layout, control, ending, headers)


def _rest_of_ingress(
    layout: Layout, control: Lines, headers: Set[str], state: list[str]
) -> tuple[Lines, list[str]]:
    """Its code, and the variables that it needs from `decide`."""
    standard = layout.standard
    queued = as_tuple([standard("egress_spec"), standard("priority"), as_tuple(state)])
    lines = [
        *control,
        *block(f"if {standard('egress_spec')} == drop_port", ["return ()"]),
        f"{standard('instance_type')} = 0",
        f"return {as_tuple([queued])}",
    ]
    clock = standard("ingress_global_timestamp")
    if clock in dataflow.writes(_tree(lines)):
        lines.insert(0, f"{clock} = {metadata.TIMESTAMP}")
    else:  # Worked out where it is read, which few packets may come to.
        lines = [re.sub(rf"\b{clock}\b", f"({metadata.TIMESTAMP})", line) for line in lines]
    lines, needed = _optimise(layout, lines, [], headers)
    return lines, sorted({*needed, "received"})


def _optimise(
    layout: Layout, control: Lines, ending: Lines, headers: Set[str]
) -> tuple[Lines, list[str]]:
    fields = (field for header in layout.headers.values() for field in header.fields.values())
    widths = tuple((f.variable, f.width) for f in fields if f.width and not f.signed)
    text, needed = _optimise_text(_text(control), _text(ending), frozenset(headers), widths)
    return text.splitlines(), sorted(needed & {*layout.state, *_HANDED_ON})


@functools.lru_cache(4)  # A lab loads one program many times.
def _optimise_text(
    control: str, ending: str, headers: frozenset[str], widths: tuple[tuple[str, int], ...]
) -> tuple[str, set[str]]:
    body = dataflow.follow_writes(ast.parse(control).body, headers, "head = None")
    body += ast.parse(ending).body
    body, needed = dataflow.prune(Simplifier(dict(widths)).body(body, {}))
    return ast.unparse(ast.Module(body, [])), needed


def _guarded(lines: Lines, stage: int, dropped: str) -> Lines:
    handler = [f"report({stage}, error)", f"return {dropped}"]
    return [*block("try", lines), *block("except undefined as error", handler)]


def _text(lines: Lines) -> str:
    return "".join(f"{line}\n" for line in lines)


def _tree(lines: Lines) -> dataflow.Body:
    return ast.parse(_text(lines)).body
