"""Counters, laid out for reading."""

from collections.abc import Mapping

from mrc_controller.counters import QUEUE_COUNTERS, SwitchCounters
from mrc_fabric import Fabric, topology
from mrc_lab.cli.output import print_table


def print_counters(
    fabric: Fabric, switches: Mapping[str, SwitchCounters], *, by_queue: bool
) -> None:
    if by_queue:
        print_table(
            ("switch", "port", "to", "queue", *QUEUE_COUNTERS),
            _queue_rows(fabric, switches),
            labels=4,
        )
    else:
        rows = [(name, *counters["totals"].values()) for name, counters in switches.items()]
        total = (
            "all",
            *(sum(c["totals"][name] for c in switches.values()) for name in QUEUE_COUNTERS),
        )
        print_table(("switch", *QUEUE_COUNTERS), [*rows, total])
    for name, counters in switches.items():
        if drops := [f"{count} {reason}" for reason, count in counters["drops"].items() if count]:
            print(f"{name} discarded before any queue: {', '.join(drops)}")


def _queue_rows(fabric: Fabric, switches: Mapping[str, SwitchCounters]) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for name, counters in switches.items():
        ports = topology.ports(fabric, topology.find_switch(fabric, name))
        neighbors = {port.number: port.neighbor.node for port in ports}
        rows += [
            (
                name,
                queue["port"],
                neighbors[queue["port"]],
                queue["queue"],
                *queue["packets"].values(),
            )
            for queue in counters["queues"]
        ]
    return rows
