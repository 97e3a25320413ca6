"""`mrc trace`: a real packet's address at each hop."""

from typing import TYPE_CHECKING, Annotated

import typer

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson, LabName, as_options, attach

if TYPE_CHECKING:
    from mrc_fabric import Fabric
    from mrc_lab.ops.trace import Journey, Trace


commands = typer.Typer()


@commands.command()
def trace(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A host, such as h0.")],
    target: Annotated[str, typer.Argument(metavar="DST")],
    paths: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Show this many paths. By default, 1.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Show every path.")] = False,
    plane: Annotated[int | None, typer.Option(metavar="N", help="Only this plane's paths.")] = None,
    size: Annotated[
        str | None,
        typer.Option("--size", metavar="SIZE", help="The payload. By default, the fabric's mtu."),
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="TIME", help="How long to wait for a write, or a new path.")
    ] = "3s",
    name: LabName = "default",
    as_json: AsJson = False,
) -> None:
    """Send a packet, and show its address at each hop, as captured on the links."""
    from mrc_fabric import InputError

    if every and paths:
        raise InputError("choose one of --paths and --all")
    lab, wanted = attach(name), None if every else paths or 1
    with as_options("size", "timeout"):
        found = lab.trace(source, target, paths=wanted, plane=plane, size=size, timeout=timeout)
    if as_json:
        output.print_json(found.to_json())
    else:
        _print_trace(found, lab.fabric)
    if found.frames_missed:
        output.notice(
            f"note: the capture missed {found.frames_missed} frames, so a hop may be absent"
        )
    raise typer.Exit(0 if found.ok else 1)


def _print_trace(found: "Trace", fabric: "Fabric") -> None:
    blocks = sorted(found.journeys, key=lambda journey: (journey.plane, journey.ev or 0))
    for position, journey in enumerate(blocks):
        ev = "" if journey.ev is None else f", EV {journey.ev:#010x}"
        again = ", a retransmission" if journey.retransmission else ""
        print("\n" if position else "", end="")
        print(f"{found.source} to {found.target} on plane {journey.plane}{ev}{again}")
        if journey.hops:
            _print_hops(journey, fabric)
        print(_outcome(found, journey))
    if found.paths_wanted > 1:
        arrived = sum(map(found.arrived, found.journeys))
        print(f"\nPackets arrived by {arrived} of {found.paths_wanted} paths.")
    if unused := found.paths_wanted - len(found.journeys):
        print(
            f"No packet was seen on {unused} path{'s' * (unused > 1)}. "
            "A host avoids paths that it takes for bad, and ports with no carrier."
        )


def _print_hops(journey: "Journey", fabric: "Fabric") -> None:
    from mrc_lab.packets.views import ECN_NAMES

    dscp_names = {number: name for name, number in fabric.dscp}
    output.print_table(
        ("from", "to", "outer destination", "DSCP", "ECN", "hop limit", "bytes", "ms"),
        [
            (
                hop.sender,
                hop.receiver,
                hop.destination,
                f"{hop.dscp} {dscp_names.get(hop.dscp, '')}",
                ECN_NAMES[hop.ecn],
                hop.hop_limit,
                hop.length,
                f"{(hop.time - journey.hops[0].time) * 1000:.2f}",
            )
            for hop in journey.hops
        ],
        labels=5,
    )


def _outcome(found: "Trace", journey: "Journey") -> str:
    from mrc_fabric.topology import is_host

    if not journey.hops:
        return f"LOST: {found.source} sent it, and its link to this plane did not carry it."
    if not found.arrived(journey):
        if is_host(last := journey.hops[-1].receiver):
            wrong = journey.hops[-1].sender
            return f"LOST: {wrong} delivered it to the host {last}, and not to {found.target}."
        return (
            f"LOST: last seen entering {journey.last_seen}. "
            "That switch dropped it, or the next link did."
        )
    trimmer = next((hop.sender for hop in journey.hops if hop.trimmed), None)
    return f"Arrived, trimmed by {trimmer}." if trimmer else "Arrived."
