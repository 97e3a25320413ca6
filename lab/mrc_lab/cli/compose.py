"""`mrc compose`: writes compose files for a fabric."""

from pathlib import Path
from typing import Annotated

import typer

from mrc_lab.cli import output
from mrc_lab.cli.options import P4, AsJson

commands = typer.Typer()


@commands.command()
def compose(
    fabric_file: Annotated[
        Path | None,
        typer.Argument(metavar="[FABRIC]", help="By default: 2 planes, 8 switches, 4 hosts."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write them.")] = Path(),
    p4: P4 = None,
    as_json: AsJson = False,
) -> None:
    """Write docker compose files for a fabric."""
    from mrc_fabric import load_fabric
    from mrc_lab.engines.choice import notes
    from mrc_lab.engines.compose.project import DEFAULT_FABRIC, write_project

    fabric = load_fabric(fabric_file) if fabric_file else DEFAULT_FABRIC
    files = [str(path) for path in write_project(fabric, out, p4)]
    for note in notes("bmv2", fabric):
        output.notice(f"note: {note}")
    if as_json:
        output.print_json(
            {"files": files, "switches": fabric.switch_count, "hosts": fabric.host_count}
        )
    else:
        print(
            f"wrote {output.printable(' and '.join(files))}: {fabric.switch_count} switches and "
            f"{fabric.host_count} hosts\nstart them from that folder: docker compose up --wait"
        )
