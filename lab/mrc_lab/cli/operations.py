"""`mrc health`, `mrc paths` and `mrc deny`: what the hosts know of the fabric, and keep off."""

import time
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from mrc_lab.cli.faults import LinkEnds, PlaneNumber, SwitchName
from mrc_lab.cli.lifecycle import attach
from mrc_lab.cli.options import AsJson, LabName

if TYPE_CHECKING:
    from mrc_lab.faults import Target
    from mrc_lab.health import Health

commands = typer.Typer()
deny = typer.Typer(help="Keep traffic off a link, a switch or a plane.", no_args_is_help=True)
commands.add_typer(deny, name="deny")

_POLL_SECONDS = 0.2


@commands.command()
def health(
    probes: Annotated[
        int, typer.Option(metavar="N", help="For each link. More find rarer loss.")
    ] = 100,
    recent: Annotated[
        bool, typer.Option("--recent", help="Send none: go by the latest background probes.")
    ] = False,
    name: LabName = "default",
    as_json: AsJson = False,
) -> None:
    """Probe every link, and name what has failed or is lossy."""
    lab = attach(name)
    from mrc_lab.cli import output
    from mrc_lab.health import check_health

    if not (recent or as_json):
        output.notice("probing every link...")
    pause = partial(time.sleep, _POLL_SECONDS)
    found = check_health(lab.fabric, lab.request, pause, None if recent else probes)
    if as_json:
        output.print_json(found.to_json())
    else:
        _print_health(found)
    raise typer.Exit(0 if found.ok else 1)


@commands.command()
def paths(
    source: Annotated[str | None, typer.Argument(metavar="[SRC]", help="By default, all.")] = None,
    target: Annotated[
        str | None, typer.Argument(metavar="[DST]", help="By default, all that SRC has sent to.")
    ] = None,
    name: LabName = "default",
    as_json: AsJson = False,
) -> None:
    """Show each EV's route, state and counts."""
    lab = attach(name)
    from mrc_fabric.topology import find_host, host_name
    from mrc_lab.cli import output

    hosts = range(lab.fabric.host_count) if source is None else [find_host(lab.fabric, source)]
    pairs = [
        {"from": host, "to": peer} | state
        for host in map(host_name, hosts)
        for peer, state in lab.request(host, "paths", target=target).items()
        if target or any(path["sent"] for path in state["paths"])
    ]
    if as_json:
        output.print_json(pairs)
    elif not pairs:
        print("nothing has been sent yet; `mrc paths SRC DST` shows any pair's paths")
    else:
        counts = "sent", "marked", "trimmed", "lost"
        rows = (
            (
                pair["from"],
                pair["to"],
                f"{path['ev']:#010x}",
                " > ".join(path["route"]),
                path["state"] + "".join(f", {role}" for role in ("spare", "reverse") if path[role]),
                *(path[count] for count in counts),
            )
            for pair in pairs
            for path in pair["paths"]
        )
        output.print_table(("from", "to", "EV", "route", "state", *counts), rows, labels=5)


@deny.command()
def add(
    link: LinkEnds = None,
    switch: SwitchName = None,
    plane: PlaneNumber = None,
    name: LabName = "default",
) -> None:
    """Deny it at every host, and wait until it has drained."""
    target, lab = _target(link, switch, plane), attach(name)
    from mrc_lab.cli.output import printable
    from mrc_lab.realtime import denylist

    denylist.deny(lab, target)
    print(f"{printable(str(target))} is denied, and has drained")


@deny.command("list")
def list_entries(name: LabName = "default", as_json: AsJson = False) -> None:
    """Show what is denied, by hand or by policy."""
    lab = attach(name)
    from mrc_lab.cli import output
    from mrc_lab.realtime import denylist

    entries = denylist.entries(lab)
    if as_json:
        output.print_json([entry._asdict() for entry in entries])
        return
    for entry in entries:
        gaps = f" (not at {', '.join(entry.missing_at)}: add it again)" if entry.missing_at else ""
        print(f"{output.printable(entry.name)}: denied by {entry.by}{gaps}")
    if not entries:
        print("nothing is denied")


@deny.command()
def clear(
    link: LinkEnds = None,
    switch: SwitchName = None,
    plane: PlaneNumber = None,
    name: LabName = "default",
) -> None:
    """Allow it again. By default, all that was denied by hand."""
    target = None if (link, switch, plane) == (None, None, None) else _target(link, switch, plane)
    lab = attach(name)
    from mrc_lab.cli.output import printable
    from mrc_lab.realtime import denylist

    allowed = denylist.allow(lab, target)
    print(f"allowed again: {printable(', '.join(allowed))}" if allowed else "nothing was denied")


def _target(link: LinkEnds, switch: SwitchName, plane: PlaneNumber) -> "Target":
    from mrc_lab.faults import Target

    return Target.from_values({"link": link, "switch": switch, "plane": plane})


def _print_health(found: "Health") -> None:
    for finding in found.findings:
        doubt = f" (or switch {finding.could_be})" if finding.could_be else ""
        rate = f", about {finding.loss:.1%} each way" if finding.state == "lossy" else ""
        print(
            f"{finding.kind} {finding.name}{doubt}: {finding.state}{rate} "
            f"({finding.lost} of {finding.sent} probes lost)"
        )
    for host in found.silent_hosts:
        print(f"host {host}: its agent does not answer")
    verdict = "healthy" if found.ok else "NOT HEALTHY"
    checked = found.links - len(found.unchecked)
    rest = "; no probe could reach the rest by a sound way" if found.unchecked else ""
    print(f"{verdict}: {checked} of {found.links} links checked with {found.probes} probes{rest}")
