"""Commands that read and tune the switches of a running lab."""

from typing import Annotated

import typer

from mrc_lab.cli.lifecycle import attach
from mrc_lab.cli.options import AsJson, LabName

commands = typer.Typer()


@commands.command()
def counters(
    switches: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SWITCH]...", help="Show each queue of these switches."),
    ] = None,
    name: LabName = "default",
    as_json: AsJson = False,
) -> None:
    """Show the switches' P4 counters."""
    from mrc_lab.cli import counter_view, output

    lab = attach(name)
    read = lab.counters(switches or None)
    if as_json:
        output.print_json(read._asdict())
    else:
        counter_view.print_counters(lab.fabric, read.switches, by_queue=bool(switches))
    for problem in read.problems.values():
        output.notice(f"mrc: {problem}")
    raise typer.Exit(1 if read.problems else 0)
