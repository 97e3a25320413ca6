"""Makes a congestion control, and guards a user's against settings that would stall in silence."""

import functools
import inspect
from numbers import Real
from random import Random
from typing import Any

from mrc_fabric import Fabric, Timing
from mrc_fabric.errors import excerpt
from mrc_fabric.plugins import Plugin, PluginError, place_of
from mrc_host.congestion.interface import CongestionControl

_LIMITS = ("cwnd", "rate", "resume_at")


def open_congestion(
    plugin: Plugin, fabric: Fabric, timing: Timing, random: Random
) -> CongestionControl:
    cls: type[CongestionControl] = _checked(plugin.cls) if plugin.sha256 else plugin.cls
    congestion = cls(fabric, timing, plugin.settings)
    congestion.random = random
    return congestion


@functools.cache
def _checked(cls: type[CongestionControl]) -> type[CongestionControl]:
    """A window of zero would stall in silence, so it raises at the user's line that sets it."""

    def set_checked(self: CongestionControl, name: str, value: Any) -> None:
        if problem := _fault(name, value):
            raise ValueError(problem)
        cls.__setattr__(self, name, value)

    def start(self: CongestionControl, *arguments: Any) -> None:
        for name, value in starts.items():
            setattr(self, name, value)
        cls.__init__(self, *arguments)

    # Compiled code reads the base's own fields, which a value in the user's class would hide.
    own = {name: vars(CongestionControl)[name] for name in _LIMITS}
    given = {name: inspect.getattr_static(cls, name) for name in _LIMITS}
    starts = {name: value for name, value in given.items() if value is not own[name]}
    for name, value in starts.items():  # This refuses a property too, which would go unchecked.
        if problem := _fault(name, value):
            raise PluginError(f"{place_of(cls)}: {problem}")
    methods = {"__module__": cls.__module__, "__setattr__": set_checked, "__init__": start}
    return type(cls.__name__, (cls,), own | methods)


def _fault(name: str, value: Any) -> str | None:
    if name == "resume_at" and not isinstance(value, Real):
        return f"{name} must be a time, not {excerpt(repr(value))}"
    if name in ("cwnd", "rate") and not (isinstance(value, Real) and float(value) > 0):
        return f"{name} must be a number above 0, not {excerpt(repr(value))}"
    return None
