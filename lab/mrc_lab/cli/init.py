"""`mrc init`: copies out the P4 source and the examples."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()

_NEXT_STEPS = """\
  p4src/          the switch program; trimming is decided in stages/admission.p4
  fabric.yaml     a fabric, and scenarios/ to run on it
  target.yaml     a PTF target to fill in, with adapter.py, for a switch of your own
  naive_switch/   a second switch with its own adapter, as a worked example
  ci/             a GitHub Actions workflow

From that folder:
  mrc ptf --p4 p4src/mrc.p4
  mrc run scenarios/incast.yaml --p4 p4src/mrc.p4"""


@commands.command()
def init(directory: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Copy out the P4 source, scenarios and a PTF target, to edit."""
    from mrc_lab import bundled

    bundled.copy_out(directory)
    print(f"Wrote {directory}:\n{_NEXT_STEPS}")
