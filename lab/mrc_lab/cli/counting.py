"""Progress through a number of things, where `output.progress` counts bytes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mrc_lab.cli.output import notice

_LOG_SECONDS = 5


@contextmanager
def counting(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and elsewhere a line every few seconds. Call it with each advance."""
    console = Console(stderr=True)
    if console.is_terminal:
        columns = TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
            task = bar.add_task(label, total=total)
            yield lambda count: bar.advance(task, count)
        return
    done, last_line = 0, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        if time.monotonic() - last_line > _LOG_SECONDS:
            last_line = time.monotonic()
            notice(f"{label}: {done:,} of {total:,}")

    yield advance
