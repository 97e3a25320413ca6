"""Assembles the generated functions."""

from mrc_bmv2.embedded.codegen import metadata
from mrc_bmv2.embedded.codegen.control import Control
from mrc_bmv2.embedded.codegen.layout import Layout
from mrc_bmv2.embedded.codegen.parser import Parser, deparser, verify_checksums
from mrc_bmv2.embedded.codegen.source import Json, Lines, Unsupported, as_tuple, block
from mrc_bmv2.embedded.codegen.staged import staged_functions

_UNSUPPORTED_SECTIONS = {
    "header_unions": "header unions",
    "header_union_stacks": "stacks of header unions",
    "parse_vsets": "parser value sets",
    "learn_lists": "digests",
    "extern_instances": "extern objects",
}
_NEWER_STANDARD_FIELDS = ("ingress_global_timestamp", "parser_error", "priority")


def refuse_unsupported(program: Json) -> None:
    if [pipeline["name"] for pipeline in program["pipelines"]] != ["ingress", "egress"] or not any(
        header["name"] == "standard_metadata" for header in program["headers"]
    ):
        raise Unsupported("architectures other than v1model")
    for section, feature in _UNSUPPORTED_SECTIONS.items():
        for item in program.get(section, []):
            raise Unsupported(f"{feature} ({item['name']})")
    for pipeline in program["pipelines"]:
        for table in pipeline["tables"]:
            if table["type"] != "simple":
                raise Unsupported(f"action profiles and selectors (table {table['name']})")
            if table.get("support_timeout"):
                raise Unsupported(f"idle timeouts (table {table['name']})")
    [kind] = (h["header_type"] for h in program["headers"] if h["name"] == "standard_metadata")
    fields = {f[0] for t in program["header_types"] if t["name"] == kind for f in t["fields"]}
    for name in _NEWER_STANDARD_FIELDS:
        if name not in fields:
            raise Unsupported(
                f"the output of old compilers, with no standard_metadata.{name}; "
                "compile the program again with p4c-bm2-ss"
            )


def generate(layout: Layout) -> str:
    """Defines `build`, which binds one switch's tables and arrays and returns its functions."""
    try:
        functions = staged_functions(layout)
    except (RecursionError, ValueError):  # Too deep, or with too long a number, to optimise.
        functions = None
    lookups = (f"{table}_lookup = {table}.lookup" for table in layout.tables.values())
    objects = ", ".join([*layout.objects.values(), *layout.tables.values()])
    heading = f"def build(random, drop_port, decisions, undefined, report, {objects})"
    return "\n".join(block(heading, [*lookups, *(functions or _general_functions(layout))]))


def _general_functions(layout: Layout) -> Lines:
    """For any program. All of a packet's state passes between them, as one tuple."""
    standard, state = layout.standard, as_tuple(layout.state)
    arrival = [
        f"{standard('ingress_port')} = port",
        f"{standard('ingress_global_timestamp')} = {metadata.TIMESTAMP}",
    ]
    parse = [
        *metadata.clear(layout),
        # A resubmitted or recirculated packet brings its own metadata.
        *block("if metadata", [f"{as_tuple(layout.metadata)} = metadata"]),
        *block("else", arrival),
        *metadata.measure(layout),
        *Parser(layout).lines(),
    ]
    ingress = [
        *parse,
        *verify_checksums(layout),
        *Control(layout, "ingress").lines(),
        f"return {state}",
    ]
    egress = [
        f"{state} = state",
        "clone = again = None",
        *metadata.for_egress(layout),
        *Control(layout, "egress").lines(),
        f"cloned = clone and {state}",
        *block(f"if {standard('egress_spec')} == drop_port", ["return None, cloned, None"]),
        *deparser(layout),
        "output = head + frame[offset:]",
        *block("if again", [f"return output, cloned, {state}"]),
        "return output[:cut], cloned, None",
    ]
    return [
        *block("def parse(frame, port, now, metadata=None)", [*parse, f"return {state}"]),
        *block("def ingress(frame, port, now, metadata=None)", ingress),
        *block("def egress(state, port, enqueued_at, depth_in, depth_out, now)", egress),
        "return parse, ingress, egress",
    ]
