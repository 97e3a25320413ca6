"""`mrc deny`: keeps traffic off a part of the fabric."""

from typing import TYPE_CHECKING

import typer

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson, LabName, LinkEnds, PlaneNumber, SwitchName, attach

if TYPE_CHECKING:
    from mrc_lab.scenario.faults import Target


commands = typer.Typer()
group = typer.Typer(help="Keep traffic off a link, a switch or a plane.", no_args_is_help=True)
commands.add_typer(group, name="deny")


@group.command()
def add(
    link: LinkEnds = None,
    switch: SwitchName = None,
    plane: PlaneNumber = None,
    name: LabName = "default",
) -> None:
    """Deny it at every host, and wait until it has drained."""
    target, lab = _target(link, switch, plane), attach(name)
    from mrc_lab.ops.deny import deny

    deny(lab, target)
    print(f"{output.printable(str(target))} is denied, and has drained")


@group.command("list")
def list_entries(name: LabName = "default", as_json: AsJson = False) -> None:
    """Show what is denied, by hand or by policy."""
    lab = attach(name)
    from mrc_lab.ops.deny import denied

    entries = denied(lab)
    if as_json:
        output.print_json([entry._asdict() for entry in entries])
        return
    for entry in entries:
        gaps = f" (not at {', '.join(entry.missing_at)}: add it again)" if entry.missing_at else ""
        print(f"{output.printable(entry.name)}: denied by {entry.by}{gaps}")
    if not entries:
        print("nothing is denied")


@group.command()
def clear(
    link: LinkEnds = None,
    switch: SwitchName = None,
    plane: PlaneNumber = None,
    name: LabName = "default",
) -> None:
    """Allow it again. By default, all that was denied by hand."""
    target = None if (link, switch, plane) == (None, None, None) else _target(link, switch, plane)
    lab = attach(name)
    from mrc_lab.ops.deny import allow

    allowed = allow(lab, target)
    print(
        f"allowed again: {output.printable(', '.join(allowed))}"
        if allowed
        else "nothing was denied"
    )


def _target(link: LinkEnds, switch: SwitchName, plane: PlaneNumber) -> "Target":
    from mrc_lab.scenario.faults import Target

    return Target.from_values({"link": link, "switch": switch, "plane": plane})
