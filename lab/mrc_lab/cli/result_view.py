"""A run's result, laid out for reading."""

from statistics import median

from mrc_fabric.units import format_duration, format_rate, format_size
from mrc_lab.cli.output import print_table, printable
from mrc_lab.result import Result


def print_result(result: Result) -> None:
    if result.flows:
        _print_flows(result)
    if result.collectives:
        print(end="\n" if result.flows else "")
        _print_collectives(result)
    _print_summary(result)


def _print_collectives(result: Result) -> None:
    rows = (
        (
            one.name,
            one.ranks,
            format_size(one.bytes),
            format_duration(one.seconds),
            f"{one.algbw:.4g}",
            f"{one.busbw:.4g}",
            f"{one.share_of_ideal:.1%}",
            one.packets,
            one.retransmits,
            one.timeouts,
            one.wrong,
        )
        for one in result.collectives
    )
    speeds = "time", "algbw GB/s", "busbw GB/s", "of ideal"
    print_table(
        ("workload", "ranks", "size", *speeds, "packets", "resent", "timeouts", "wrong"), rows
    )
    for one in result.collectives:
        if len(steps := one.step_seconds) > 1:
            low, middle, high = map(format_duration, (min(steps), median(steps), max(steps)))
            print(f"{printable(one.name)}: {len(steps)} steps of {low} to {high}, median {middle}")
        if not one.correct:
            print(f"{printable(one.name)} failed: {one.error or 'the result is wrong'}")


def _print_flows(result: Result) -> None:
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


def _print_summary(result: Result) -> None:
    counts = result.switches
    print(
        f"\nswitches: {counts['trimmed']} trimmed ({counts['trimmed_dropped']} of them lost), "
        f"{counts['dropped']} dropped, {counts['ecn_marked']} ECN-marked"
    )
    for fault in result.faults:
        seconds = fault.failover_seconds
        outcome = "no failover seen" if seconds is None else f"failover {format_duration(seconds)}"
        print(f"fault at {format_duration(fault.at)}: {printable(fault.fault)}: {outcome}")
    for switch, writes in result.table_writes.items():
        print(f"controller: {writes} entries written to {switch}")
    for flow in result.flows:
        if not flow.intact:
            reason = flow.error or "the bytes differ"
            print(f"{printable(flow.name)} from {flow.source} failed: {reason}")
    delivered = result.bytes_delivered
    print(
        f"{'ok' if result.ok else 'FAILED'}: {format_size(delivered)} in "
        f"{format_duration(result.seconds)} ({format_rate(8 * delivered / result.seconds)}) "
        f"on {result.engine}"
    )
