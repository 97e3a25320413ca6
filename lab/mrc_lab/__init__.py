"""Labs, scenarios and the `mrc` command. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mrc_lab.faults import Fault
    from mrc_lab.realtime.lab import Lab
    from mrc_lab.result import CollectiveResult, FlowResult, Result
    from mrc_lab.run import run_scenario
    from mrc_lab.scenario import Scenario, load_scenario
    from mrc_lab.settings import load_with
    from mrc_lab.sweep.sweep import Run, Spread, Sweep
    from mrc_lab.sweep.variants import Variant, vary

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
    "CollectiveResult": "result",
    "Fault": "faults",
    "FlowResult": "result",
    "Lab": "realtime.lab",
    "Result": "result",
    "Run": "sweep.sweep",
    "Scenario": "scenario",
    "Spread": "sweep.sweep",
    "Sweep": "sweep.sweep",
    "Variant": "sweep.variants",
    "load_scenario": "scenario",
    "load_with": "settings",
    "run_scenario": "run",
    "vary": "sweep.variants",
}


def __getattr__(name: str) -> object:
    """Imports on first use, which keeps `mrc --help` quick and Linux-only modules out of `sim`."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
