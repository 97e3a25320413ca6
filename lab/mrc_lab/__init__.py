"""Labs, scenarios and the `mrc` command. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mrc_lab.faults import Fault
    from mrc_lab.realtime.lab import Lab
    from mrc_lab.result import FlowResult, Result
    from mrc_lab.run import run_scenario
    from mrc_lab.scenario import Scenario, load_scenario

__all__ = ["Fault", "FlowResult", "Lab", "Result", "Scenario", "load_scenario", "run_scenario"]

_HOMES = {
    "Fault": "faults",
    "FlowResult": "result",
    "Lab": "realtime.lab",
    "Result": "result",
    "Scenario": "scenario",
    "load_scenario": "scenario",
    "run_scenario": "run",
}


def __getattr__(name: str) -> object:
    """Imports on first use, which keeps `mrc --help` quick and Linux-only modules out of `sim`."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
