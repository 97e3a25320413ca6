"""Assembles a program's generated functions, on the fast path if it can, or the general path."""

from mrc_bmv2.embedded.codegen.control import Control
from mrc_bmv2.embedded.codegen.fast_path import fast_path_functions
from mrc_bmv2.embedded.codegen.layout import (
    TIMESTAMP,
    Layout,
    egress_metadata,
    frame_lengths,
    initial_values,
    report_digest,
)
from mrc_bmv2.embedded.codegen.parser import Parser, deparser, verify_checksums
from mrc_bmv2.embedded.codegen.source import Lines, as_tuple, block


def generate(layout: Layout) -> str:
    """Returns the source of `build`, which binds a switch's state and returns its functions."""
    try:
        functions = fast_path_functions(layout)
    except (RecursionError, ValueError):  # The code is too deep, or a number too long, for `ast`.
        functions = None
    lookups = (f"{table}_lookup = {table}.lookup" for table in layout.tables.values())
    objects = ", ".join([*layout.objects.values(), *layout.tables.values()])
    heading = f"def build(random, drop_port, cache, undefined, log_drop, learn, {objects})"
    return "\n".join(block(heading, [*lookups, *(functions or _general_functions(layout))]))


def _general_functions(layout: Layout) -> Lines:
    """Emits the general path, which runs any program. Its stages share all state as one tuple."""
    standard, state = layout.standard, as_tuple(layout.state)
    arrival = [
        f"{standard('ingress_port')} = port",
        f"{standard('ingress_global_timestamp')} = {TIMESTAMP}",
    ]
    parse = [
        *initial_values(layout),
        # A resubmitted or recirculated packet brings its own metadata.
        *block("if metadata", [f"{as_tuple(layout.metadata)} = metadata"]),
        *block("else", arrival),
        *frame_lengths(layout),
        *Parser(layout).lines(),
    ]
    ingress = [
        *parse,
        *verify_checksums(layout),
        *Control(layout, "ingress").lines(),
        *report_digest(layout),
        f"return {state}",
    ]
    egress = [
        f"{state} = state",
        "clone = reinject = None",
        *egress_metadata(layout),
        *Control(layout, "egress").lines(),
        f"cloned = clone and {state}",
        *block(f"if {standard('egress_spec')} == drop_port", ["return None, cloned, None"]),
        *deparser(layout),
        "output = head + frame[offset:]",
        *block("if reinject", [f"return output, cloned, {state}"]),
        "return output[:truncate_to], cloned, None",
    ]
    return [
        *block("def parse(frame, port, now, metadata=None)", [*parse, f"return {state}"]),
        *block("def ingress(frame, port, now, metadata=None)", ingress),
        *block("def egress(state, port, enqueued_at, depth_in, depth_out, now)", egress),
        "return parse, ingress, egress",
    ]
