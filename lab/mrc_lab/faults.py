"""Faults: what the user writes, and what each does to links and switches over time."""

import itertools
import math
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, Protocol, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mrc_fabric import Fabric, InputError, Switch, selection, topology
from mrc_fabric.errors import excerpt, quoted
from mrc_fabric.link_rules import Ends
from mrc_fabric.paths import link_names
from mrc_fabric.schema import Duration, KeyProblem, Name, Section, Share, lower_case
from mrc_fabric.selection import Nodes
from mrc_fabric.topology import Link
from mrc_fabric.units import format_duration

Action = Annotated[
    Literal["down", "blackhole", "loss", "reboot", "flap"], BeforeValidator(lower_case)
]

_SHORTEST_REAL_PERIOD = 0.02  # Changing a link takes the kernel a few milliseconds.


class Target(Section):
    """A link, a switch or a plane. Names may be globs."""

    link: Ends | None = None
    switch: Name | None = None
    plane: int | None = None

    def __str__(self) -> str:
        if self.link:
            return "link " + "--".join(self.link)
        return f"switch {self.switch}" if self.switch else f"plane {self.plane}"

    def switches(self, fabric: Fabric) -> list[Switch]:
        return [] if self.link else list(self._ends(fabric)[0].switches)

    def links(self, fabric: Fabric) -> list[Link]:
        """Raises KeyProblem if it names nothing in this fabric."""
        self.check(fabric)
        return list(selection.links(fabric, *self._ends(fabric)))

    def check(self, fabric: Fabric) -> None:
        """Raises as `links` does, and stays quick however many links it names."""
        if any(selection.links(fabric, *self._ends(fabric))):
            return
        if self.link:
            raise KeyProblem(topology.no_link(fabric, *map(excerpt, self.link)), "link")
        if self.switch is not None:
            last_t0 = Switch(fabric.planes - 1, 0, fabric.t0_per_plane - 1).name
            last_t1 = Switch(fabric.planes - 1, 1, fabric.t1_per_plane - 1).name
            known = f"p0-t0-0 to {last_t0} and p0-t1-0 to {last_t1}"
            problem = f"no switch matches {quoted(self.switch)}; there are {known}"
            raise KeyProblem(problem, "switch")
        raise KeyProblem(f"expected 0 to {fabric.planes - 1}, found {self.plane}", "plane")

    def link_names(self, fabric: Fabric) -> list[str]:
        """Raises InputError if it names nothing in this fabric."""
        return [link_names((x.lower.node, x.upper.node))[0] for x in _links_of(self, fabric)]

    def _ends(self, fabric: Fabric) -> tuple[Nodes, Nodes]:
        if self.link:
            return selection.nodes(fabric, self.link[0]), selection.nodes(fabric, self.link[1])
        glob = f"p{self.plane}-*" if self.switch is None else self.switch
        return selection.nodes(fabric, glob, hosts=False), selection.nodes(fabric, "*")

    @field_validator("link", mode="before")
    @classmethod
    def _allow_printed_form(cls, ends: object) -> object:
        """`h0--p0-t0-0`, as `mrc health` names a link."""
        return ends.split("--") if isinstance(ends, str) else ends

    @model_validator(mode="after")
    def _check_one_target(self) -> Self:
        if sum(target is not None for target in (self.link, self.switch, self.plane)) != 1:
            raise ValueError("expected exactly one of the keys link, switch and plane")
        return self


class Fault(Target):
    at: Duration = 0.0
    action: Action
    rate: Share | None = None
    period: Duration | None = None  # Of a flap, which is down for the first half of each.
    duration: Duration | None = Field(None, alias="for")

    def __str__(self) -> str:
        rate = "" if self.rate is None else f" {self.rate * 100:g}%"
        period = "" if self.period is None else f" every {format_duration(self.period)}"
        return f"{super().__str__()} {self.action}{rate}{period}"

    @property
    def first_outage(self) -> float:
        """How long it lasts before its first break."""
        lasts = 0 if self.action == "reboot" else math.inf
        lasts = lasts if self.duration is None else self.duration
        return lasts if self.period is None else min(lasts, self.period / 2)

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if (self.action == "flap") != (self.period is not None):
            raise KeyProblem(
                "a period, such as 200ms, goes with the action flap and no other", "period"
            )
        if (self.action == "loss") != (self.rate is not None):
            raise KeyProblem("a rate, such as 1%, goes with the action loss and no other", "rate")
        if self.action == "reboot" and self.link:
            raise KeyProblem("a link takes down, blackhole, loss or flap, but not reboot", "action")
        return self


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
        links = _links_of(fault, self._fabric)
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


def _links_of(target: Target, fabric: Fabric) -> list[Link]:
    try:
        return target.links(fabric)
    except KeyProblem as problem:
        raise InputError(f"{problem.location[0]}: {problem}") from None
