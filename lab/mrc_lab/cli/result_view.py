"""A run's result, laid out for reading."""

from mrc_fabric.units import format_duration, format_rate, format_size
from mrc_lab.cli.output import print_table, printable
from mrc_lab.result import Result


def print_result(result: Result) -> None:
    rows = (
        (
            flow.name,
            flow.source,
            flow.target,
            format_size(flow.bytes),
            format_duration(flow.seconds),
            format_rate(flow.goodput_bps),
            flow.packets,
            flow.retransmits,
            flow.timeouts,
            flow.paths_used,
            "yes" if flow.intact else "NO",
        )
        for flow in result.flows
    )
    figures = "size", "time", "goodput", "packets", "resent", "timeouts", "paths", "intact"
    print_table(("flow", "from", "to", *figures), rows, labels=3)
    counts = result.switches
    print(
        f"\nswitches: {counts['trimmed']} trimmed ({counts['trimmed_dropped']} of them lost), "
        f"{counts['dropped']} dropped, {counts['ecn_marked']} ECN-marked"
    )
    for fault in result.faults:
        seconds = fault.failover_seconds
        outcome = "met no traffic" if seconds is None else f"failover {format_duration(seconds)}"
        print(f"fault at {format_duration(fault.at)}: {printable(fault.fault)}: {outcome}")
    for switch, writes in result.table_writes.items():
        print(f"controller: {writes} entries written to {switch}")
    for flow in result.flows:
        if not flow.intact:
            reason = flow.error or "the bytes differ"
            print(f"{printable(flow.name)} from {flow.source} failed: {reason}")
    delivered = sum(flow.bytes for flow in result.flows if flow.intact)
    print(
        f"{'ok' if result.ok else 'FAILED'}: {format_size(delivered)} in "
        f"{format_duration(result.seconds)} ({format_rate(8 * delivered / result.seconds)}) "
        f"on {result.engine}"
    )
