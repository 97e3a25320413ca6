"""The P4Runtime controller. Only the names in `__all__` are public."""

from mrc_controller.client import SwitchAddress, SwitchClient, SwitchError
from mrc_controller.counters import read_counters
from mrc_controller.entries import Entry
from mrc_controller.reconcile import Applied, apply, apply_all
from mrc_controller.schema import Schema
from mrc_controller.tables import build_entries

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
