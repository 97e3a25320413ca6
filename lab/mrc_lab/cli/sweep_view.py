"""A sweep's progress and results, laid out for reading."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from mrc_fabric.errors import printable
from mrc_lab.cli import output
from mrc_lab.cli.counting import counting
from mrc_lab.replacing import replacing
from mrc_lab.sweep.summary import Cell, summary_table
from mrc_lab.sweep.sweep import Run, Sweep


class Outputs(NamedTuple):
    as_json: bool
    csv: Path | None
    report: Path | None
    title: str
    command: str


@contextmanager
def watching(sweep: Sweep) -> Iterator[Callable[[Run], None]]:
    """Tells of a failure at once, so that nobody waits an hour to learn of it."""
    pace = "" if sweep.engine == "sim" else ", one at a time, since it runs in real time"
    output.notice(f"{len(sweep.runs):,} run{'s' * (len(sweep.runs) > 1)} on {sweep.engine}{pace}")
    with counting("runs", len(sweep.runs)) as advance:

        def on_run(run: Run) -> None:
            if not run.ok:
                output.notice(
                    printable(f"failed: {run.variant.label}, seed {run.seed}: {run.problem}")
                )
            advance(1)

        yield on_run


def deliver(sweep: Sweep, outputs: Outputs) -> None:
    """Each output is tried, whatever became of the others: a full disk, or a closed pipe."""
    with ExitStack() as steps:
        steps.callback(_print, sweep, outputs.as_json)
        if outputs.report:
            steps.callback(_save, outputs.report, sweep.to_html, outputs.title, outputs.command)
        if outputs.csv:
            steps.callback(_save, outputs.csv, sweep.to_csv)


def _save(path: Path, render: Callable[..., str], *arguments: str) -> None:
    with replacing(path) as file:
        file.write(render(*arguments))
    output.notice(printable(f"wrote {path}"))


def _print(sweep: Sweep, as_json: bool) -> None:
    if as_json:
        output.print_json(sweep.to_json())
        return
    table = summary_table(sweep)
    headings = [Cell(printable(heading)) for heading in table.headings]
    widths = [1 + has_margins for has_margins in table.has_margins]
    head, *rows = (
        [part for cell, width in zip(row, widths, strict=True) for part in cell[:width]]
        for row in (headings, *table.rows)
    )
    output.print_table(head, rows, labels=table.labels)
    print()
    if table.caption:
        print(table.caption)
    for note in sweep.notes:
        print(printable(f"note: {note}"))
    good, left = sum(run.ok for run in sweep.runs), sum(not run.ended for run in sweep.runs)
    verdict = "STOPPED" if left else "ok" if sweep.ok else "FAILED"
    unfinished = f", {left:,} not run" if left else ""
    print(f"{verdict}: {good:,} of {len(sweep.runs):,} runs ok on {sweep.engine}{unfinished}")
