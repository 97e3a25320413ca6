"""Fits a switch of any radix onto v1model, which has too few ports for one of 512.

Routes name logical ports, so they stay whole. Only the entries that name a physical port are
left out or renumbered.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from mrc_bmv2.launch import DROP_PORT
from mrc_controller.entries import Entry
from mrc_controller.tables import build_entries
from mrc_fabric import Fabric, InputError, Switch, Timing

PHYSICAL_PORTS = range(1, DROP_PORT)

_BY_PHYSICAL_PORT = ("queues", "trimming", "trim_caps", "ecn_ramps")


def planned_entries(fabric: Fabric, switch: Switch) -> list[Entry]:
    """With thresholds for real wires, and not for a lab that shares a CPU."""
    return build_entries(fabric, Timing.of(fabric, real_time=False), switch)


def assign_ports(logical_ports: Collection[int]) -> dict[int, int]:
    """A port keeps its number if it can, and otherwise takes the lowest that is free."""
    if len(logical_ports) > len(PHYSICAL_PORTS):
        raise InputError(
            f"v1model can attach {len(PHYSICAL_PORTS)} ports, not {len(logical_ports)}"
        )
    free = itertools.filterfalse(logical_ports.__contains__, PHYSICAL_PORTS)
    return {port: port if port in PHYSICAL_PORTS else next(free) for port in sorted(logical_ports)}


def attach(entries: Iterable[Entry], physical: Mapping[int, int]) -> Iterator[Entry]:
    """The entries of a switch that has only these logical ports, on these physical ones."""
    for entry in entries:
        key = "logical_port" if entry.table == "ports" else "port"
        logical = entry.match.get(key) if entry.table in ("ports", *_BY_PHYSICAL_PORT) else None
        if not isinstance(logical, int) or physical.get(logical) == logical:
            yield entry
        elif logical in physical and entry.table == "ports":
            yield replace(entry, params={**entry.params, "port": physical[logical]})
        elif logical in physical:
            yield replace(entry, match={**entry.match, "port": physical[logical]})


def parse_port_list(text: str, port_count: int) -> set[int]:
    """From `1,5,300-512`."""
    ports: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part.strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= port_count:
            raise InputError(
                f"--attach: expected ports from 1 to {port_count}, such as 1,3-4, not {part!r}"
            )
        ports.update(range(first, last + 1))
    return ports
