"""How a packet's variables start, and what the switch tells the program of each packet."""

from mrc_bmv2.embedded.codegen.layout import NOT_CUT, Layout
from mrc_bmv2.embedded.codegen.source import Lines, mask

TIMESTAMP = f"int(now * 1e6) & {mask(48)}"


def clear(layout: Layout) -> Lines:
    varbits = [header.varbit.variable for header in layout.headers.values() if header.varbit]
    return [
        " = ".join([*layout.metadata, *layout.parsed, "offset", "peeked", "0"]),
        *(f"{variable} = b''" for variable in varbits),
        "arrival = port",
        "clone = again = None",
        f"cut = {NOT_CUT}",
    ]


def measure(layout: Layout) -> Lines:
    return [f"received = length = {layout.standard('packet_length')} = len(frame)"]


def for_egress(layout: Layout) -> Lines:
    standard = layout.standard
    return [
        f"{standard('egress_port')} = port",
        f"{standard('egress_spec')} = (drop_port + 1) & 511",
        f"{standard('packet_length')} = length & {mask(32)}",
        f"{standard('enq_timestamp')} = int(enqueued_at * 1e6) & {mask(32)}",
        f"{standard('enq_qdepth')} = depth_in & {mask(19)}",
        f"{standard('deq_timedelta')} = int((now - enqueued_at) * 1e6) & {mask(32)}",
        f"{standard('deq_qdepth')} = depth_out & {mask(19)}",
        f"{standard('egress_global_timestamp')} = {TIMESTAMP}",
    ]
