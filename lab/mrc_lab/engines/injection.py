"""Applies faults to an engine's links and switches over time, and delays ECMP's response."""

import itertools
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, Protocol

from mrc_fabric import Fabric, InputError, Switch
from mrc_fabric.topology import Link, link_names
from mrc_fabric.units import format_duration
from mrc_lab.scenario.faults import Fault, links_of

_SHORTEST_REAL_PERIOD = 0.02  # Changing a link takes the kernel a few milliseconds.


class FaultBackend(Protocol):
    """What an engine must be able to do to its fabric."""

    def set_link(self, link: Link, loss: float, carrier: bool) -> None: ...

    def set_power(self, switch: Switch, on: bool) -> None: ...


class _Injected(NamedTuple):
    fault: Fault
    links: list[Link]
    rebooted: list[Switch]


class FaultInjector:
    """Starts and ends faults. Where they overlap, a link or switch recovers when the last ends."""

    def __init__(
        self,
        fabric: Fabric,
        backend: FaultBackend,
        call_after: Callable[[float, Callable[[], None]], object],
        shortest_period: float = _SHORTEST_REAL_PERIOD,
    ) -> None:
        self._shortest_period = shortest_period
        self._fabric = fabric
        self._backend = backend
        self._call_after = call_after
        self._numbers = itertools.count(1)
        self._injected: dict[int, _Injected] = {}
        self._on_link: dict[Link, dict[int, Fault]] = {}
        self._on_switch: dict[Switch, set[int]] = {}

    @property
    def faults(self) -> dict[int, Fault]:
        """The faults that are in force or still to come, by number."""
        return {number: injected.fault for number, injected in self._injected.items()}

    def add_all(self, faults: Iterable[Fault]) -> list[int]:
        """Schedules all of them or none, and returns their numbers. `at` counts from now."""
        numbers = []
        for injected in list(map(self._resolve, faults)):
            numbers.append(number := next(self._numbers))
            self._injected[number] = injected
            if injected.fault.at:
                self._call_after(injected.fault.at, partial(self._begin, number))
            else:
                self._begin(number)
        return numbers

    def clear_all(self, numbers: list[int]) -> list[int]:
        """Ends these faults, or every one if none is named, and returns their numbers."""
        if unknown := set(numbers) - set(self._injected):
            raise InputError(f"no fault {min(unknown)}; `mrc fault list` shows those in force")
        numbers = numbers or list(self._injected)
        for number in numbers:
            self.clear(number)
        return numbers

    def clear(self, number: int) -> None:
        if injected := self._injected.pop(number, None):
            self._apply(number, injected, active=False)

    def _resolve(self, fault: Fault) -> _Injected:
        links = links_of(fault, self._fabric)
        if fault.period is not None and fault.period < self._shortest_period:
            shortest = format_duration(self._shortest_period)
            raise InputError(f"period: expected {shortest} or more on this fabric and engine")
        if fault.action != "reboot":
            return _Injected(fault, links, [])
        switches = fault.switches(self._fabric)
        if external := {switch.name for switch in switches} & set(self._fabric.external):
            raise InputError(f"{min(external)} is external, so the lab cannot reboot it")
        return _Injected(fault, [], switches)

    def _begin(self, number: int) -> None:
        if injected := self._injected.get(number):
            self._toggle(number, active=True)
            if injected.fault.duration is not None or injected.rebooted:
                self._call_after(injected.fault.duration or 0, lambda: self.clear(number))

    def _toggle(self, number: int, *, active: bool) -> None:
        if injected := self._injected.get(number):
            self._apply(number, injected, active=active)
            if injected.fault.period:
                self._call_after(
                    injected.fault.period / 2, lambda: self._toggle(number, active=not active)
                )

    def _apply(self, number: int, injected: _Injected, *, active: bool) -> None:
        for link in injected.links:
            faults = self._on_link.setdefault(link, {})
            if active:
                faults[number] = injected.fault
            elif faults.pop(number, None) is None:
                continue
            survival = math.prod(0 if f.rate is None else 1 - f.rate for f in faults.values())
            self._backend.set_link(
                link, 1 - survival, all(f.action not in ("down", "flap") for f in faults.values())
            )
        for switch in injected.rebooted:
            reboots = self._on_switch.setdefault(switch, set())
            was_on = not reboots
            (reboots.add if active else reboots.discard)(number)
            if was_on != (not reboots):
                self._backend.set_power(switch, not reboots)


class Convergence:
    """Stands in for the routing protocol that an ECMP fabric needs, and adds only its delay.

    It passes faults on to the engine, and tells `reroute` of each change a convergence time later.
    Keepalives reveal a link that loses everything, with or without carrier, but not a lossy one.
    """

    def __init__(
        self,
        fabric: Fabric,
        backend: FaultBackend,
        call_after: Callable[[float, Callable[[], None]], object],
        reroute: Callable[[frozenset[str]], None],
    ) -> None:
        self._fabric = fabric
        self._backend = backend
        self._call_after = call_after
        self._reroute = reroute
        self._cut: set[str] = set()
        self._off: set[Switch] = set()
        self._announced: frozenset[str] = frozenset()
        self._gathering = False

    def set_link(self, link: Link, loss: float, carrier: bool) -> None:
        self._backend.set_link(link, loss, carrier)
        if not link.has_host:
            (self._cut.add if loss >= 1 else self._cut.discard)(link.name)
            self._on_change()

    def set_power(self, switch: Switch, on: bool) -> None:
        self._backend.set_power(switch, on)
        (self._off.discard if on else self._off.add)(switch)
        self._on_change()

    def _on_change(self) -> None:
        if self._fabric.uses_ecmp and not self._gathering:
            self._gathering = True  # The links of one fault make one announcement.
            self._call_after(0, self._announce)

    def _announce(self) -> None:
        self._gathering = False
        failed = frozenset(self._cut).union(
            *(
                link_names((switch.name, port.neighbor.node))
                for switch in self._off
                for port in self._fabric.topology.ports(switch)
                if not port.faces_host
            )
        )
        if failed != self._announced:
            self._announced = failed
            self._call_after(self._fabric.convergence_time, lambda: self._reroute(failed))
