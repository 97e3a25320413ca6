"""Applies faults to an engine's links and switches over time, and delays ECMP's response."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from mrc_fabric import Fabric, InputError, Switch, topology
from mrc_fabric.paths import link_names
from mrc_fabric.topology import Link
from mrc_fabric.units import format_duration
from mrc_lab.scenario.faults import Fault, links_of

_SHORTEST_REAL_PERIOD = 0.02  # Changing a link takes the kernel a few milliseconds.


class Plant(Protocol):
    """What an engine must be able to do to its fabric."""

    def set_link(self, link: Link, loss: float, carrier: bool) -> None: ...

    def set_power(self, switch: Switch, on: bool) -> None: ...


class _Placed(NamedTuple):
    fault: Fault
    links: list[Link]
    rebooted: list[Switch]


class FaultBoard:
    """Faults may overlap, so a link or switch is well again only when the last of its own ends."""

    def __init__(
        self,
        fabric: Fabric,
        plant: Plant,
        call_after: Callable[[float, Callable[[], None]], object],
        shortest_period: float = _SHORTEST_REAL_PERIOD,
    ) -> None:
        self._shortest_period = shortest_period
        self._fabric = fabric
        self._plant = plant
        self._call_after = call_after
        self._numbers = itertools.count(1)
        self._placed: dict[int, _Placed] = {}
        self._on_link: dict[Link, dict[int, Fault]] = {}
        self._on_switch: dict[Switch, set[int]] = {}

    @property
    def faults(self) -> dict[int, Fault]:
        """Those in force or still to come."""
        return {number: placed.fault for number, placed in self._placed.items()}

    def add(self, fault: Fault) -> int:
        """Its `at` counts from now."""
        links = links_of(fault, self._fabric)
        if fault.period is not None and fault.period < self._shortest_period:
            shortest = format_duration(self._shortest_period)
            raise InputError(f"period: expected {shortest} or more on this fabric and engine")
        number = next(self._numbers)
        if fault.action == "reboot":
            self._placed[number] = _Placed(fault, [], fault.switches(self._fabric))
        else:
            self._placed[number] = _Placed(fault, links, [])
        if fault.at:
            self._call_after(fault.at, lambda: self._begin(number))
        else:
            self._begin(number)
        return number

    def clear(self, number: int) -> None:
        if placed := self._placed.pop(number, None):
            self._apply(number, placed, active=False)

    def _begin(self, number: int) -> None:
        if placed := self._placed.get(number):
            self._turn(number, active=True)
            if placed.fault.duration is not None or placed.rebooted:
                self._call_after(placed.fault.duration or 0, lambda: self.clear(number))

    def _turn(self, number: int, *, active: bool) -> None:
        if placed := self._placed.get(number):
            self._apply(number, placed, active=active)
            if placed.fault.period:
                self._call_after(
                    placed.fault.period / 2, lambda: self._turn(number, active=not active)
                )

    def _apply(self, number: int, placed: _Placed, *, active: bool) -> None:
        for link in placed.links:
            faults = self._on_link.setdefault(link, {})
            if active:
                faults[number] = placed.fault
            elif faults.pop(number, None) is None:
                continue
            survival = math.prod(0 if f.rate is None else 1 - f.rate for f in faults.values())
            self._plant.set_link(
                link, 1 - survival, all(f.action not in ("down", "flap") for f in faults.values())
            )
        for switch in placed.rebooted:
            reboots = self._on_switch.setdefault(switch, set())
            was_on = not reboots
            (reboots.add if active else reboots.discard)(number)
            if was_on != (not reboots):
                self._plant.set_power(switch, not reboots)


class Convergence:
    """Stands in for the routing protocol that an ECMP fabric needs, and adds only its delay.

    It passes faults on to the engine, and tells `reroute` of each change a convergence time later.
    Keepalives reveal a link that loses everything, with or without carrier, but not a lossy one.
    """

    def __init__(
        self,
        fabric: Fabric,
        plant: Plant,
        call_after: Callable[[float, Callable[[], None]], object],
        reroute: Callable[[frozenset[str]], None],
    ) -> None:
        self._fabric = fabric
        self._plant = plant
        self._call_after = call_after
        self._reroute = reroute
        self._cut: set[str] = set()
        self._off: set[Switch] = set()
        self._announced: frozenset[str] = frozenset()
        self._gathering = False

    def set_link(self, link: Link, loss: float, carrier: bool) -> None:
        self._plant.set_link(link, loss, carrier)
        if not link.has_host:
            [name] = link_names((link.lower.node, link.upper.node))
            (self._cut.add if loss >= 1 else self._cut.discard)(name)
            self._on_change()

    def set_power(self, switch: Switch, on: bool) -> None:
        self._plant.set_power(switch, on)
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
                for port in topology.ports(self._fabric, switch)
                if not port.faces_host
            )
        )
        if failed != self._announced:
            self._announced = failed
            self._call_after(self._fabric.convergence_time, lambda: self._reroute(failed))
