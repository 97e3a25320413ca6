"""`mrc apply`: restores the switches' tables."""

import typer

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson, LabName, attach

commands = typer.Typer()


@commands.command()
def apply(name: LabName = "default", as_json: AsJson = False) -> None:
    """Put every switch's tables back as the controller wants them."""

    writes = attach(name).apply()
    if as_json:
        output.print_json({"writes": writes})
    else:
        changed = sum(map(bool, writes.values()))
        print(f"{sum(writes.values())} writes, to {changed} of {len(writes)} switches")
