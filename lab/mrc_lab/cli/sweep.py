"""Runs one scenario under many settings."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mrc_lab.cli.options import P4, AsJson, Engine

commands = typer.Typer()


@commands.command()
def sweep(
    scenario_file: Annotated[Path, typer.Argument(metavar="SCENARIO")],
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=A,B,...",
            help="Values to try, such as fabric.planes=2,4,8. Repeat it for every combination.",
        ),
    ] = None,
    seeds: Annotated[
        str | None,
        Option(metavar="N", help="How many for each combination; or which, as 7,8 or 1-5."),
    ] = None,
    csv: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write a row for each run.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page with the runs side by side.")
    ] = None,
    jobs: Annotated[
        int | None,
        Option(metavar="N", min=1, max=1024, help="Runs at once. By default, one a core."),
    ] = None,
    dask: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the cluster of this Dask scheduler.")
    ] = None,
    timeout: Annotated[
        str | None, Option(metavar="TIME", help="Stop a run that takes longer, such as 5min.")
    ] = None,
    engine: Engine = "sim",
    p4: P4 = None,
    as_json: AsJson = False,
) -> None:
    """Run a scenario under many settings and seeds, and compare the runs."""
    import shlex

    from mrc_lab import Sweep, vary
    from mrc_lab.cli import sweep_options, sweep_view
    from mrc_lab.settings import parse_settings

    values = parse_settings(settings or (), several=True)
    chosen_seeds = sweep_options.choose_seeds(seeds, values.pop("seed", None))
    seconds = sweep_options.parse_timeout(timeout)
    sweep_options.check_outputs(csv, report)
    planned = Sweep(vary(scenario_file, values), seeds=chosen_seeds, engine=engine, p4=p4)

    command = ["mrc", "sweep", str(scenario_file), "--engine", planned.engine]
    for flag, value in (*(("--set", s) for s in settings or ()), ("--seeds", seeds), ("--p4", p4)):
        command += [flag, str(value)] if value else []
    outputs = sweep_view.Outputs(as_json, csv, report, scenario_file.stem, shlex.join(command))
    try:
        with sweep_view.watching(planned) as on_run:
            planned.run(jobs=jobs, dask=dask, timeout=seconds, on_run=on_run)
    finally:
        if any(run.ended for run in planned.runs):  # Even after Ctrl-C.
            sweep_view.deliver(planned, outputs)
    raise typer.Exit(0 if planned.ok else 1)
