"""Commands for those who bring their own P4 program or switch."""

import shutil
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mrc_lab.cli.options import P4, AsJson, Engine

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
    from mrc_fabric import InputError
    from mrc_lab import bundled

    copies = {
        item: directory / item.name
        for item in bundled.EXAMPLES.iterdir()
        if item.name != "__pycache__"
    }
    copies[bundled.P4_SOURCE] = directory / "p4src"
    if taken := sorted(str(copy) for copy in copies.values() if copy.exists() or copy.is_symlink()):
        raise InputError(
            f"{taken[0]} exists already, so nothing was written; choose another folder"
        )
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {directory}: {error.strerror}") from None
    for original, copy in copies.items():
        if original.is_dir():
            shutil.copytree(original, copy, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(original, copy)
    print(f"Wrote {directory}:\n{_NEXT_STEPS}")


@commands.command()
def tables(
    fabric_file: Annotated[Path, typer.Argument(metavar="FABRIC")],
    switch_name: Annotated[str, typer.Argument(metavar="SWITCH")],
    install: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Load the program and these entries over P4Runtime."),
    ] = None,
    device_id: Annotated[int, Option(min=0, max=2**63, help="For --install.")] = 1,
    thrift_port: Annotated[
        int | None,
        Option(min=1, max=65535, help="For --install on a local BMv2: also set its queues."),
    ] = None,
    p4: P4 = None,
    as_json: AsJson = False,
) -> None:
    """Show what one switch must hold, or install it on an external one."""
    from mrc_controller import Schema, SwitchAddress, SwitchClient, apply, build_entries
    from mrc_controller.tables import ports_by_rate, queue_rates
    from mrc_fabric import InputError, Timing, load_fabric, topology
    from mrc_lab.cli import output
    from mrc_lab.program import open_pipeline

    fabric = load_fabric(fabric_file)
    switch = topology.find_switch(fabric, switch_name)
    entries = build_entries(fabric, Timing.of(fabric, real_time=True), switch)
    if install is None:
        if thrift_port or p4:
            raise InputError("--thrift-port and --p4 go with --install")
        if as_json:
            output.print_json([vars(entry) for entry in entries])
        else:
            print("\n".join(output.printable(str(entry)) for entry in entries))
        return
    with open_pipeline(p4, "bmv2", fabric) as pipeline:
        if thrift_port:
            from mrc_bmv2.queue_setup import set_queues

            for rate, ports in ports_by_rate(fabric, switch).items():
                set_queues(switch.name, thrift_port, ports, queue_rates(fabric, rate))
        with SwitchClient(
            SwitchAddress(switch.name, install, device_id), Schema(pipeline.p4info)
        ) as client:
            applied = apply(client, pipeline.device_config, entries)
    if as_json:
        output.print_json(applied._asdict())
    else:
        print(
            f"{switch.name}: {'program loaded, ' * applied.pipeline_loaded}{applied.writes} writes"
        )


@commands.command()
def ptf(
    selectors: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CASE|TAG]...", help="Names, tags or globs; ^ leaves out."),
    ] = None,
    list_only: Annotated[bool, Option("--list", help="Show the cases, and run none.")] = False,
    target: Annotated[
        Path | None, Option(metavar="FILE", help="Test the switch that this file describes.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Only verify the cabling.")] = False,
    require: Annotated[
        list[str] | None, Option(metavar="TAG", help="A skipped case with this tag fails.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    captures: Annotated[Path, Option(metavar="DIR", help="For a pcap of each failure.")] = Path(
        "ptf-captures"
    ),
    shuffle: Annotated[
        int | None, Option(metavar="SEED", help="Run the cases in a random order.")
    ] = None,
    test_dir: Annotated[
        bool, Option("--test-dir", help="Print the folder to give to plain ptf.")
    ] = False,
    engine: Engine = "auto",
    p4: P4 = None,
    as_json: AsJson = False,
) -> None:
    """Run the conformance suite."""
    from mrc_lab.cli import suite_view
    from mrc_lab.conformance import catalog, suite

    if test_dir:
        print(catalog.CASES_FOLDER)
        return
    known = catalog.load()
    cases = catalog.select(known, ["Cabling"] if check else selectors or [], require or [])
    if list_only:
        suite_view.print_cases(cases, as_json)
        return
    request = suite.Request(
        known, cases, target, engine, p4, require or [], captures, junit, shuffle
    )
    raise typer.Exit(0 if suite_view.run_and_report(request, as_json) else 1)
