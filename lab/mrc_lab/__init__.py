"""Labs, scenarios and the `mrc` command. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mrc_lab.engines.realtime.lab import Lab
    from mrc_lab.engines.run import run_scenario
    from mrc_lab.scenario.faults import Fault
    from mrc_lab.scenario.model import Scenario, load_scenario
    from mrc_lab.scenario.overrides import load_with
    from mrc_lab.scenario.results import CollectiveResult, FlowResult, Result
    from mrc_lab.studies.sweep import Sweep, vary
    from mrc_lab.studies.sweep_results import Run, Spread, Variant

__all__ = [
    "CollectiveResult",
    "Fault",
    "FlowResult",
    "Lab",
    "Result",
    "Run",
    "Scenario",
    "Spread",
    "Sweep",
    "Variant",
    "load_scenario",
    "load_with",
    "run_scenario",
    "vary",
]

_HOMES = {
    "CollectiveResult": "scenario.results",
    "Fault": "scenario.faults",
    "FlowResult": "scenario.results",
    "Lab": "engines.realtime.lab",
    "Result": "scenario.results",
    "Run": "studies.sweep_results",
    "Scenario": "scenario.model",
    "Spread": "studies.sweep_results",
    "Sweep": "studies.sweep",
    "Variant": "studies.sweep_results",
    "load_scenario": "scenario.model",
    "load_with": "scenario.overrides",
    "run_scenario": "engines.run",
    "vary": "studies.sweep",
}


def __getattr__(name: str) -> object:
    """Imports on first use, which keeps `mrc --help` quick and Linux-only modules out of `sim`."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
