"""A sweep: its runs, and what they add up to."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from mrc_fabric import InputError
from mrc_fabric.errors import excerpt
from mrc_lab.engines import ENGINES, choose_engine, misfit, obstacle
from mrc_lab.program import open_pipeline
from mrc_lab.result import Result
from mrc_lab.scenario import Scenario
from mrc_lab.sweep.cluster import run_on_cluster
from mrc_lab.sweep.local import run_here, usable_cores
from mrc_lab.sweep.variants import MAX_RUNS, Variant
from mrc_lab.sweep.worker import Job, Outcome

SWEEP_FORMAT = 1


@dataclass
class Run:
    """One variant with one seed. Until it has ended, it has neither a result nor an error."""

    variant: Variant
    seed: int
    result: Result | None = None
    error: str | None = None  # Why it gave no result.

    @property
    def scenario(self) -> Scenario:
        return self.variant.scenario.model_copy(update={"seed": self.seed})

    @property
    def ok(self) -> bool:
        return self.result is not None and self.result.ok

    @property
    def ended(self) -> bool:
        return self.result is not None or self.error is not None

    @property
    def figures(self) -> dict[str, float]:
        return dict(self.result.figures) if self.result else {}

    @property
    def problem(self) -> str | None:
        """Why it is not ok, if it is not."""
        if self.result is None:
            return self.error or "not run"
        if self.result.ok:
            return None
        errors = [part.error for part in self.result.flows]
        errors += [part.error for part in self.result.collectives]
        reasons = filter(None, errors)
        return f"not all data arrived intact: {next(reasons, 'the bytes differ')}"


class Spread(NamedTuple):
    """One figure of one variant, over its seeds."""

    mean: float
    low: float
    high: float
    runs: int


class Sweep:
    """Every variant with every seed. Making one checks it all, and `run` carries it out.

    `seeds` is a list of them, or how many to count from each scenario's own.
    """

    def __init__(
        self,
        variants: Iterable[Variant],
        *,
        seeds: int | Sequence[int] = 1,
        engine: str = "sim",
        p4: Path | None = None,
    ) -> None:
        self.variants = list(variants)
        _check_size(self.variants, seeds)
        self.engine = _one_engine(self.variants, engine)
        self._program = _checked_program(self.variants, self.engine, p4)
        self._runs_by_label = {
            variant.label: [Run(variant, seed) for seed in _seeds_of(variant, seeds)]
            for variant in self.variants
        }
        self.runs = [run for runs in self._runs_by_label.values() for run in runs]

    def run(
        self,
        *,
        jobs: int | None = None,
        dask: str | None = None,
        timeout: float | None = None,
        on_run: Callable[[Run], None] = lambda run: None,
    ) -> Self:
        """Carries out the runs that have not ended. After an interrupt, the others are kept."""
        if self.engine != "sim" and (dask is not None or jobs not in (None, 1)):
            raise InputError(
                f"{self.engine} runs in real time, where runs that share a CPU would slow each "
                "other; they go one at a time on this machine, so leave out --jobs and --dask"
            )
        if jobs is not None and (jobs < 1 or dask is not None):
            raise InputError("--jobs takes 1 or more, and does not go with --dask")
        waiting = [run for run in self.runs if not run.ended]
        work = [
            Job(run.scenario, self.engine, self._program, timeout, run.variant.timeline)
            for run in waiting
        ]

        def record(position: int, outcome: Outcome) -> None:
            run = waiting[position]
            run.result, run.error = (None, outcome) if isinstance(outcome, str) else (outcome, None)
            on_run(run)

        if work and dask is not None:
            run_on_cluster(work, dask, record)
        elif work:
            run_here(work, jobs or (usable_cores() if self.engine == "sim" else 1), record)
        return self

    @property
    def ok(self) -> bool:
        return all(run.ok for run in self.runs)

    @property
    def keys(self) -> list[str]:
        """The settings that differ between variants."""
        return _distinct(key for variant in self.variants for key in variant.settings)

    @property
    def figure_names(self) -> list[str]:
        return _distinct(name for run in self.runs for name in run.figures)

    @property
    def notes(self) -> list[str]:
        """What a reader must know before comparing the runs."""
        return _distinct(note for run in self.runs if run.result for note in run.result.notes)

    def runs_of(self, label: str) -> list[Run]:
        return self._runs_by_label[label]

    def summary(self, label: str) -> dict[str, Spread]:
        """By figure, over the runs that gave a result. Leaving out the failed would flatter."""
        samples: dict[str, list[float]] = {}
        for run in self.runs_of(label):
            for name, value in run.figures.items():
                samples.setdefault(name, []).append(value)
        return {
            name: Spread(statistics.fmean(values), min(values), max(values), len(values))
            for name, values in samples.items()
        }

    def to_csv(self) -> str:
        """A row for each run."""
        from mrc_lab.sweep.spreadsheet import render_csv  # It needs this module.

        return render_csv(self)

    def to_html(self, title: str = "sweep", command: str | None = None) -> str:
        """A page that needs no other file. It shows `command` as the way to repeat the sweep."""
        from mrc_lab.sweep.page import render_sweep

        return render_sweep(self, title, command)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": SWEEP_FORMAT,
            "engine": self.engine,
            "ok": self.ok,
            "complete": all(run.ended for run in self.runs),
            "notes": self.notes,
            "variants": [
                {
                    "label": variant.label,
                    "settings": dict(variant.settings),
                    "figures": {
                        name: spread._asdict()
                        for name, spread in self.summary(variant.label).items()
                    },
                }
                for variant in self.variants
            ],
            "runs": [
                {
                    "label": run.variant.label,
                    "settings": dict(run.variant.settings),
                    "seed": run.seed,
                    "ok": run.ok,
                    "error": run.problem,
                    "figures": run.figures,
                    "result": run.result and run.result.to_json(),
                }
                for run in self.runs
            ],
        }


def _check_size(variants: Sequence[Variant], seeds: int | Sequence[int]) -> None:
    count = len(variants) * (seeds if isinstance(seeds, int) else len(seeds))
    if not 1 <= count <= MAX_RUNS:
        raise InputError(f"a sweep takes 1 to {MAX_RUNS:,} runs, and this has {count:,}")
    if not isinstance(seeds, int) and len(set(seeds)) < len(seeds):
        raise InputError("a seed is given twice")
    [(label, uses)] = Counter(variant.label for variant in variants).most_common(1)
    if uses > 1:
        raise InputError(f"{uses} variants have the label {excerpt(label)}")


def _seeds_of(variant: Variant, seeds: int | Sequence[int]) -> Sequence[int]:
    first = variant.scenario.seed
    return range(first, first + seeds) if isinstance(seeds, int) else seeds


def _one_engine(variants: Sequence[Variant], requested: str) -> str:
    """The same for all, or their figures could not be compared."""
    fabrics = [variant.scenario.fabric for variant in variants]
    if requested == "auto":
        fitting = (e for e in ENGINES if not any(misfit(e, fabric) for fabric in fabrics))
        requested = next((engine for engine in fitting if not obstacle(engine)), "sim")
    choose_engine(requested)
    for variant, fabric in zip(variants, fabrics, strict=True):
        try:
            choose_engine(requested, fabric)
        except InputError as error:
            raise InputError(f"{excerpt(variant.label, 200)}: {error}") from None
    return requested


def _checked_program(variants: Sequence[Variant], engine: str, p4: Path | None) -> dict[str, bytes]:
    """Compiled once, and as bytes, since a cluster's workers cannot see this machine's files."""
    first, *others = dict.fromkeys(variant.scenario.fabric for variant in variants)
    with open_pipeline(p4, engine, first) as pipeline:
        for fabric in others:
            with open_pipeline(p4 and pipeline.json_path, engine, fabric):
                pass
        files = (pipeline.json_path, pipeline.p4info_path) if p4 else ()
        return {file.name: file.read_bytes() for file in files}


def _distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
