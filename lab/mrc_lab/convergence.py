"""A stand-in for the routing protocol that an ECMP fabric needs: all it adds is its delay."""

from collections.abc import Callable

from mrc_fabric import Fabric, Switch, topology
from mrc_fabric.paths import link_names
from mrc_fabric.topology import Link
from mrc_lab.faults import Plant


class Convergence:
    """Passes faults on to a plant, and tells `reroute` of each change a convergence time later.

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
