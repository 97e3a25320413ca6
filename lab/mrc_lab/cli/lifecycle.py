"""Commands that start, use and end a lab that stays up."""

import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from mrc_lab.cli.options import P4, AsJson, Engine, LabName

if TYPE_CHECKING:
    from mrc_lab import Lab

commands = typer.Typer()


def attach(name: str) -> "Lab":
    _require_linux()
    from mrc_lab import Lab

    return Lab.attach(name)


@commands.command()
def up(
    fabric_file: Annotated[
        Path | None,
        typer.Argument(metavar="[FABRIC]", help="By default: 4 planes, 24 switches, 8 hosts."),
    ] = None,
    name: LabName = "default",
    engine: Engine = "auto",
    p4: P4 = None,
    as_json: AsJson = False,
) -> None:
    """Start a lab and leave it running."""
    from mrc_fabric import load_fabric
    from mrc_lab.cli import output
    from mrc_lab.demo import DEFAULT_FABRIC
    from mrc_lab.engines import choose_engine

    fabric = load_fabric(fabric_file) if fabric_file else DEFAULT_FABRIC
    if sys.platform == "linux":
        from mrc_lab.realtime.folder import LabFolder

        LabFolder.named(name).refuse_if_composed("up")
    choice = choose_engine(engine, fabric, real_time=True)
    from mrc_lab import Lab

    output.announce(choice)
    started = time.monotonic()
    Lab.start(fabric, engine=choice.engine, p4=p4, name=name).detach()
    seconds = time.monotonic() - started
    switches, hosts = fabric.switch_count, fabric.host_count
    if as_json:
        output.print_json(
            {
                "name": name,
                "engine": choice.engine,
                "switches": switches,
                "hosts": hosts,
                "seconds": seconds,
            }
        )
    else:
        print(f"lab {name} is up: {switches} switches and {hosts} hosts in {seconds:.1f} s")


@commands.command()
def down(name: LabName = "default") -> None:
    """End a lab and remove everything of it."""
    _require_linux()
    from mrc_lab.realtime.folder import LabFolder
    from mrc_lab.realtime.lifetime import stop_lab

    print(
        f"lab {name} is down" if stop_lab(LabFolder.named(name)) else f"no lab named {name} was up"
    )


@commands.command()
def apply(name: LabName = "default", as_json: AsJson = False) -> None:
    """Put every switch's tables back as the controller wants them."""
    from mrc_lab.cli import output

    writes = attach(name).apply()
    if as_json:
        output.print_json({"writes": writes})
    else:
        changed = sum(map(bool, writes.values()))
        print(f"{sum(writes.values())} writes, to {changed} of {len(writes)} switches")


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
    from mrc_lab.cli import output
    from mrc_lab.realtime.send import send_file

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


@commands.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    name: LabName = "default",
) -> None:
    """Run a command inside the lab's network namespace."""
    attach(name)
    _exec_inside(name, command)


@commands.command()
def shell(
    switch: Annotated[str, typer.Argument(metavar="SWITCH")], name: LabName = "default"
) -> None:
    """Open p4runtime-shell on a switch."""
    fabric = attach(name).fabric
    from mrc_fabric import InputError
    from mrc_fabric.topology import find_switch
    from mrc_lab.realtime.naming import switch_options

    found = find_switch(fabric, switch)
    if found.name in fabric.external:
        raise InputError(f"{found.name} is external, so the lab has no P4Runtime address for it")
    options = switch_options(fabric, found)
    address = ["--grpc-addr", options.grpc_address, "--device-id", str(options.device_id)]
    _exec_inside(name, [sys.executable, "-Pm", "p4runtime_sh", *address])


def _exec_inside(name: str, command: list[str]) -> NoReturn:
    from mrc_fabric import InputError
    from mrc_lab.realtime import namespace
    from mrc_lab.realtime.folder import LabFolder

    folder = LabFolder.named(name)
    if not folder.spec.composed:  # Whatever can see a compose lab's folder is inside it already.
        namespace.join(int(folder.pid_file.read_text()))
    # Inside a user namespace the user's id is 0, which would name another state folder.
    os.environ.update(
        MRC_STATE_DIR=str(folder.path.parent), MRC_LAB=name, no_grpc_proxy="127.0.0.1"
    )
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None


def _require_linux() -> None:
    from mrc_fabric import InputError

    if sys.platform != "linux":
        raise InputError("a lab that stays up needs Linux; `mrc run` and `mrc demo` work anywhere")
