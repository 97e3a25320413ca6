"""`mrc paper`: the MRC paper's experiments."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson
from mrc_lab.cli.sweep import sweep_progress

commands = typer.Typer()


@commands.command()
def paper(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Such as all-reduce. By default, all.")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, max=100, help="For each run.")] = 3,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write index.html here, and each chart as SVG.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the MRC paper's experiments on sim, beside what it published."""
    from mrc_fabric import InputError
    from mrc_lab import pages
    from mrc_lab.studies.paper import Outcome, chart_of, choose_experiments, render_paper, sweep_of

    experiments = choose_experiments(names or ())
    if out:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from None
        pages.check_writable(out / "index.html")
    sweep = sweep_of(experiments, seeds)
    with sweep_progress(sweep) as on_run:
        sweep.run(on_run=on_run)

    outcomes = [Outcome(experiment, sweep) for experiment in experiments]
    if as_json:
        output.print_json({"ok": sweep.ok, "experiments": [one.to_json() for one in outcomes]})
    for one in () if as_json else outcomes:
        print(f"{one.experiment.title}\npublished: {one.experiment.published}")
        output.print_table(*one.table())
        print(*(f"note: {note}\n" for note in one.notes), sep="")
    if out:
        pages.write_page(out / "index.html", render_paper(outcomes, seeds))
        for one in outcomes:
            if chart := chart_of(one):
                pages.write_page(out / f"{one.experiment.name}.svg", chart.standalone())
        output.notice(f"wrote {out / 'index.html'}")
    raise typer.Exit(0 if sweep.ok else 1)
