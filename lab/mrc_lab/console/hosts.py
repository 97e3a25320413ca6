"""What the hosts know: the state of their paths, and what their probes have found."""

import time
from functools import partial
from typing import Any, NamedTuple

from mrc_fabric import MrcError, topology
from mrc_host.channel import Unreachable
from mrc_lab.health import Health, check_health
from mrc_lab.realtime.lab import Lab

_TIMEOUT = 2


class Pair(NamedTuple):
    source: str
    target: str
    paths: list[dict[str, Any]]  # As `mrc paths --json` gives them.


class HostNews(NamedTuple):
    pairs: list[Pair]  # Those that have carried data.
    health: Health | None
    refusal: str = ""  # Why there is none, such as a transport without paths or probes.


def ask_hosts(lab: Lab) -> HostNews:
    """It goes by the background probes, so nothing is sent for it."""
    ask = partial(lab.request, timeout=_TIMEOUT)
    try:
        health = check_health(lab.fabric, ask, partial(time.sleep, 0.1), probes=None)
        pairs = []
        for host in map(topology.host_name, range(lab.fabric.host_count)):
            try:
                peers = {} if host in health.silent_hosts else ask(host, "paths")
            except Unreachable:
                continue  # The next reading names it as silent.
            pairs += [Pair(host, peer, state["paths"]) for peer, state in peers.items()]
    except MrcError as error:
        return HostNews([], None, str(error))
    return HostNews([pair for pair in pairs if any(p["sent"] for p in pair.paths)], health)
