"""Assembles the generated functions. A packet's state passes between them as one tuple."""

from mrc_bmv2.embedded.codegen.control import Control
from mrc_bmv2.embedded.codegen.layout import Layout
from mrc_bmv2.embedded.codegen.parser import Parser, deparser, verify_checksums
from mrc_bmv2.embedded.codegen.source import Json, Lines, Unsupported, as_tuple, block, mask

NOT_CUT = 2**62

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
    standard, state = layout.standard, as_tuple(layout.state)
    parse = _start(layout) + Parser(layout).lines()
    ingress = [
        *parse,
        f"{standard('parser_error')} = error",
        f"{standard('checksum_error')} = 0",
        *verify_checksums(layout),
        *Control(layout, "ingress").lines(),
        f"return {state}",
    ]
    egress = [
        f"{state} = state",
        "clone = again = None",
        f"{standard('egress_port')} = port",
        f"{standard('egress_spec')} = (drop_port + 1) & 511",
        f"{standard('packet_length')} = length & {mask(32)}",
        f"{standard('enq_timestamp')} = int(enqueued_at * 1e6) & {mask(32)}",
        f"{standard('enq_qdepth')} = depth_in & {mask(19)}",
        f"{standard('deq_timedelta')} = int((now - enqueued_at) * 1e6) & {mask(32)}",
        f"{standard('deq_qdepth')} = depth_out & {mask(19)}",
        f"{standard('egress_global_timestamp')} = int(now * 1e6) & {mask(48)}",
        *Control(layout, "egress").lines(),
        f"cloned = clone and {state}",
        *block(f"if {standard('egress_spec')} == drop_port", ["return None, cloned, None"]),
        *deparser(layout),
        *block("if again", [f"return output, cloned, {state}"]),
        "return output[:cut], cloned, None",
    ]
    objects = [*layout.objects.values(), *layout.tables.values()]
    body = [
        *(f"{table}_lookup = {table}.lookup" for table in layout.tables.values()),
        *block("def parse(frame, port, now, metadata=None)", [*parse, f"return {state}"]),
        *block("def ingress(frame, port, now, metadata=None)", ingress),
        *block("def egress(state, port, enqueued_at, depth_in, depth_out, now)", egress),
        "return parse, ingress, egress",
    ]
    return "\n".join(block(f"def build(random, drop_port, {', '.join(objects)})", body))


def _start(layout: Layout) -> Lines:
    """A resubmitted or recirculated packet brings its own metadata."""
    standard = layout.standard
    varbits = [header.varbit.variable for header in layout.headers.values() if header.varbit]
    arrival = [
        f"{standard('ingress_port')} = port",
        f"{standard('ingress_global_timestamp')} = int(now * 1e6) & {mask(48)}",
    ]
    return [
        " = ".join([*layout.metadata, *layout.parsed, "offset", "0"]),
        *(f"{variable} = b''" for variable in varbits),
        "arrival = port",
        "clone = again = None",
        f"cut = {NOT_CUT}",
        *block("if metadata", [f"{as_tuple(layout.metadata)} = metadata"]),
        *block("else", arrival),
        f"received = length = {standard('packet_length')} = len(frame)",
    ]
