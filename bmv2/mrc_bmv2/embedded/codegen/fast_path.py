"""The fast path and its flow cache, for programs that never copy or reinject a packet.

The parser and the start of ingress depend only on a frame's headers, its length, its port and the
tables. They become the function `classify`, whose result is cached. Code that touches registers,
counters, meters, the clock or randomness, and all code after it, runs for every packet:

    classify: parser, tables, deparser --> ingress: the rest --> queue --> egress
              on a cache miss                          for every packet

`classify` also deparses the headers, so that is repeated only if a later stage changes them.
"""

import ast
import functools
import re
from collections.abc import Callable, Set
from typing import Any

from mrc_bmv2.embedded.codegen import optimiser
from mrc_bmv2.embedded.codegen.control import Control
from mrc_bmv2.embedded.codegen.externs import EGRESS, INGRESS
from mrc_bmv2.embedded.codegen.layout import (
    NOT_TRUNCATED,
    TIMESTAMP,
    Layout,
    egress_metadata,
    frame_lengths,
    initial_values,
    report_digest,
)
from mrc_bmv2.embedded.codegen.parser import Parser, deparser, verify_checksums
from mrc_bmv2.embedded.codegen.source import Lines, as_tuple, block, names_in

# The stages pass these on besides a packet's own variables.
#   at, exited  where ingress resumes after `classify`
#   digest      the id of the digest that ingress has asked for, or 0
#   head        the deparsed headers, or None once a field has changed
#   others      the deparser's inputs that no stage after `classify` writes
_CARRIED_VARIABLES = {"at", "exited", "digest", "head", "others"}

FLOW_CACHE_SIZE = 4096

FlowEntry = tuple[Any, ...]


class FlowCache:
    """Keeps one switch's results of `classify` until a table changes or the cache is full."""

    __slots__ = ("entries", "key_bytes")

    def __init__(self) -> None:
        # A key is the bytes that the parser read, the frame's length, and its ingress port.
        self.entries: dict[tuple[bytes, int, int], FlowEntry] = {}
        # The parser read this many bytes at the last miss. Lookups guess that it would again.
        self.key_bytes = 0

    def fill(
        self, classify: Callable[[bytes, int], tuple[int, FlowEntry]], frame: bytes, port: int
    ) -> FlowEntry:
        """Handles a miss: classifies the frame, and caches the result."""
        # If another thread writes a table meanwhile, the stale result lands in a discarded dict.
        entries = self.entries
        self.key_bytes, flow = classify(frame, port)
        if len(entries) >= FLOW_CACHE_SIZE:
            entries.clear()
        entries[frame[: self.key_bytes], len(frame), port] = flow
        return flow

    def invalidate(self) -> None:
        """Empties the cache. Every write to a table must call this."""
        self.entries = {}


def fast_path_functions(layout: Layout) -> Lines | None:
    """Emits Datapath's `ingress` and `egress`, or None if the program needs the general path."""
    standard = layout.standard
    clock = standard("ingress_global_timestamp")
    stateful = {"now", "random", "log", clock, *layout.objects.values()}
    parse, verify, deparse = Parser(layout).lines(), verify_checksums(layout), deparser(layout)
    early, late = Control(layout, "ingress").split(stateful | {"frame"})
    late += report_digest(layout)
    egress = Control(layout, "egress").lines()
    if (
        names_in(parse + early + late + egress) & {"clone", "reinject"}
        or _may_multicast(layout, _text(parse + early + late))
        or names_in(parse) & stateful
        or names_in(verify + deparse) & (stateful | {"frame"})
    ):
        return None

    headers = {*optimiser.reads(_tree(deparse)), "truncate_to"} & {*layout.state}
    egress = egress_metadata(layout) + egress
    others = as_tuple(sorted(headers - optimiser.writes(_tree(late + egress))))
    egress, state = _egress(layout, egress, headers, [f"{others} = others", *deparse])
    late, needed = _per_packet_ingress(layout, late, headers, state)
    flow = as_tuple(["counted", *(name for name in needed if name not in ("frame", "head"))])
    classify = [
        *initial_values(layout),
        f"{standard('ingress_port')} = port",
        *frame_lengths(layout),
        *parse,
        *verify,
        "counted = ()",
        *early,
        f"others = {others}",
        f"flow = {flow}",
        *deparse,
        f"return max(offset, peeked), (*flow, head if truncate_to == {NOT_TRUNCATED} else None)",
    ]
    ingress = [
        "flow = cache.entries.get((frame[:cache.key_bytes], len(frame), port))",
        f"({flow[1:-1]}head) = flow or cache.fill(classify, frame, port)",
        *block("for row in counted", ["row.packets += 1", "row.bytes += received"]),
        *late,
    ]
    return [
        *block("def classify(frame, port)", classify),
        *block("def ingress(frame, port, now)", _guarded(ingress, INGRESS, "()")),
        *block(
            "def egress(state, port, enqueued_at, depth_in, depth_out, now)",
            _guarded([f"{as_tuple(state)} = state", *egress], EGRESS, "None, ()"),
        ),
        "return None, ingress, egress",
    ]


def _may_multicast(layout: Layout, text: str) -> bool:
    """Tells whether the code could set mcast_grp to anything but 0.

    p4c copies standard_metadata into temporaries and back, so assignments are traced through them.
    """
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
    """Returns the code of egress, and the variables that a queued packet must hold for it."""
    spec = layout.standard("egress_spec")
    # One line always initialises egress_spec, so only a second mention can be a drop.
    may_drop = sum(spec in names_in([line]) for line in control) > 1
    ending = [
        *(block(f"if {spec} == drop_port", ["return None, ()"]) if may_drop else []),
        *block("if head is None", [*deparse, "return (head + frame[offset:])[:truncate_to], ()"]),
        "return head + frame[offset:], ()",
    ]
    return _optimise(layout, control, ending, headers)


def _per_packet_ingress(
    layout: Layout, control: Lines, headers: Set[str], state: list[str]
) -> tuple[Lines, list[str]]:
    """Returns the ingress code that follows `classify`, and the variables that it needs from it."""
    standard = layout.standard
    queued = as_tuple([standard("egress_spec"), standard("priority"), as_tuple(state)])
    lines = [
        *control,
        *block(f"if {standard('egress_spec')} == drop_port", ["return ()"]),
        f"{standard('instance_type')} = 0",
        f"return {as_tuple([queued])}",
    ]
    clock = standard("ingress_global_timestamp")
    if clock in optimiser.writes(_tree(lines)):
        lines.insert(0, f"{clock} = {TIMESTAMP}")
    else:  # The timestamp is computed where it is read, since few packets may get there.
        lines = [re.sub(rf"\b{clock}\b", f"({TIMESTAMP})", line) for line in lines]
    lines, needed = _optimise(layout, lines, [], headers)
    return lines, sorted({*needed, "received"})


def _optimise(
    layout: Layout, control: Lines, ending: Lines, headers: Set[str]
) -> tuple[Lines, list[str]]:
    fields = (field for header in layout.headers.values() for field in header.fields.values())
    widths = tuple((f.variable, f.width) for f in fields if f.width and not f.signed)
    text, needed = _optimise_text(_text(control), _text(ending), frozenset(headers), widths)
    return text.splitlines(), sorted(needed & {*layout.state, *_CARRIED_VARIABLES})


@functools.lru_cache(4)  # A lab loads one program many times.
def _optimise_text(
    control: str, ending: str, headers: frozenset[str], widths: tuple[tuple[str, int], ...]
) -> tuple[str, set[str]]:
    body = optimiser.insert_after_writes(ast.parse(control).body, headers, "head = None")
    body += ast.parse(ending).body
    body, needed = optimiser.remove_dead_stores(optimiser.Simplifier(dict(widths)).body(body, {}))
    return ast.unparse(ast.Module(body, [])), needed


def _guarded(lines: Lines, stage: int, dropped: str) -> Lines:
    handler = [f"log_drop({stage}, error)", f"return {dropped}"]
    return [*block("try", lines), *block("except undefined as error", handler)]


def _text(lines: Lines) -> str:
    return "".join(f"{line}\n" for line in lines)


def _tree(lines: Lines) -> optimiser.Body:
    return ast.parse(_text(lines)).body
