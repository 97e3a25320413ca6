"""Runs scenarios on whichever engine was chosen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from mrc_fabric import Fabric
from mrc_fabric.plugins import blaming_plugins
from mrc_lab.engines.choice import choose_engine
from mrc_lab.engines.program import open_pipeline
from mrc_lab.scenario.model import Scenario
from mrc_lab.scenario.results import Result, caveats
from mrc_lab.workloads import payloads
from mrc_lab.workloads.experiment import RunOptions

Runner = Callable[[Scenario, RunOptions], Result]


@contextmanager
def open_runner(fabric: Fabric, engine: str, p4: Path | None = None) -> Iterator[Runner]:
    """Brings a fabric up for the length of the block, for one scenario or several."""
    if engine == "sim":
        from mrc_lab.engines.sim.simulation import simulate

        with open_pipeline(p4, engine, fabric) as pipeline:
            yield partial(simulate, pipeline)
    else:
        from mrc_lab.engines.realtime.lab import Lab
        from mrc_lab.engines.realtime.runner import run_on_lab

        with Lab.start(fabric, engine=engine, p4=p4) as lab:
            yield partial(run_on_lab, lab)


def run_scenario(
    scenario: Scenario,
    *,
    engine: str = "auto",
    p4: Path | None = None,
    pcap: Path | None = None,
    on_progress: Callable[[int], None] = lambda delivered: None,
    timeline: bool = False,
) -> Result:
    """Runs one experiment, start to finish. `on_progress` is told the bytes delivered so far.

    With `timeline`, the result also holds what happened over time, for a report to draw.
    """
    options = RunOptions(payloads.seeded(scenario.seed), on_progress, pcap, timeline)
    choice = choose_engine(engine, scenario.fabric)
    with open_runner(scenario.fabric, choice.engine, p4) as run, blaming_plugins():
        result = run(scenario, options)
    notes = choice.notes + caveats(scenario, result.seconds) + result.notes
    return replace(result, notes=notes, transport=scenario.transport)
