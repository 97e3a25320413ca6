"""`mrc send`: carries a file between two hosts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson, LabName, attach

if TYPE_CHECKING:
    pass


commands = typer.Typer()


@commands.command()
def send(
    source: Annotated[str, typer.Argument(metavar="SRC")],
    target: Annotated[str, typer.Argument(metavar="DST")],
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    out: Annotated[Path, typer.Option(metavar="PATH", help="Where to put what arrives.")],
    name: LabName = "default",
    as_json: AsJson = False,
) -> None:
    """Carry a file from one host to another."""
    lab = attach(name)
    from mrc_fabric.units import format_duration, format_rate, format_size
    from mrc_lab.ops.send import send_file

    size = file.stat().st_size if file.is_file() else None
    with (
        lab.device(source) as sender,
        lab.device(target) as receiver,
        output.progress("delivered", size) as report,
    ):
        sent = send_file(sender, receiver, file, out, report)
    goodput = 8 * sent.bytes / sent.seconds
    if as_json:
        about = {
            "from": source,
            "to": target,
            "out": str(sent.out),
            "bytes": sent.bytes,
            "sha256": sent.sha256,
        }
        output.print_json(
            about | {"seconds": sent.seconds, "goodput_bps": goodput} | vars(sent.stats)
        )
    else:
        print(
            f"{format_size(sent.bytes)} from {source} to {target} in "
            f"{format_duration(sent.seconds)} ({format_rate(goodput)}); paths used: "
            f"{sent.stats.paths_used}, packets resent: {sent.stats.retransmits}\n"
            f"sha256 {sent.sha256}  {output.printable(str(sent.out))}"
        )
