"""Commands that bring a fabric up, use it, and take it down again."""

from pathlib import Path
from typing import Annotated

import typer

from mrc_lab.cli.options import P4, AsJson, Engine

commands = typer.Typer()


@commands.command()
def demo(
    file: Annotated[
        Path | None, typer.Option(help="The file to carry. By default, 4 MiB of random bytes.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(envvar="MRC_LAB", help="Use this running lab, and start none.")
    ] = None,
    engine: Engine = "auto",
    p4: P4 = None,
    as_json: AsJson = False,
) -> None:
    """Carry a file through an incast and a cut link."""
    from mrc_lab.cli.story import tell_story

    raise typer.Exit(0 if tell_story(file, name, engine, p4, as_json) else 1)


@commands.command()
def run(
    scenario_file: Annotated[Path, typer.Argument(metavar="SCENARIO")],
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Replaces a setting, such as traffic.0.size=1MiB."
        ),
    ] = None,
    pcap: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Capture every link into this folder.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page of charts to share.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Replaces the scenario's seed.")] = None,
    engine: Engine = "auto",
    p4: P4 = None,
    as_json: AsJson = False,
) -> None:
    """Run one experiment, start to finish."""
    from mrc_lab import load_with, run_scenario
    from mrc_lab.cli import output, result_view
    from mrc_lab.engines import choose_engine
    from mrc_lab.settings import parse_settings

    changes = [*(settings or ()), *([] if seed is None else [f"seed={seed}"])]
    scenario = load_with(scenario_file, parse_settings(changes))
    if report:
        from mrc_lab.pages import check_writable

        check_writable(report)
    choice = choose_engine(engine, scenario.fabric)
    output.announce(choice)
    with output.progress("delivered", scenario.total_bytes) as show:
        result = run_scenario(
            scenario,
            engine=choice.engine,
            p4=p4,
            pcap=pcap,
            on_progress=show,
            timeline=bool(report),
        )
    for note in result.notes[len(choice.notes) :]:
        output.notice(f"note: {note}")
    if as_json:
        output.print_json(result.to_json())
    else:
        result_view.print_result(result)
    if report:
        from mrc_lab.pages import write_page
        from mrc_lab.report import render_report

        write_page(report, render_report(scenario, result, title=scenario_file.stem, p4=p4))
        output.notice(f"report: {output.printable(str(report))}")
    raise typer.Exit(0 if result.ok else 1)
