"""The P4Runtime controller. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING

from mrc_controller.counters import read_counters
from mrc_controller.entries import Entry
from mrc_controller.schema import Schema
from mrc_controller.tables import build_entries

if TYPE_CHECKING:
    from mrc_controller.client import SwitchAddress, SwitchClient, SwitchError
    from mrc_controller.reconcile import Applied, apply, apply_all

__all__ = [
    "Applied",
    "Entry",
    "Schema",
    "SwitchAddress",
    "SwitchClient",
    "SwitchError",
    "apply",
    "apply_all",
    "build_entries",
    "read_counters",
]


def __getattr__(name: str) -> object:
    """Imports what needs gRPC on first use, since that loads slowly and `sim` does without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "client" if name.startswith("Switch") else "reconcile"
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
