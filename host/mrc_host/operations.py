"""What an operator can ask of a host: its paths, its probes and its denylist. All in JSON."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mrc_fabric.topology import find_host, host_name
from mrc_host.channel import Json
from mrc_host.path import Path, State
from mrc_host.peer import Peer
from mrc_host.prober import Tally

if TYPE_CHECKING:
    from mrc_host.endpoint import Endpoint

_Ticket = list[tuple[int, int, int]]


class Operator:
    def __init__(self, endpoint: "Endpoint", clock: Callable[[], float]) -> None:
        self._endpoint = endpoint
        self._clock = clock

    @property
    def operations(self) -> dict[str, Callable[..., Any]]:
        return {
            "paths": self._paths,
            "deny": self._deny,
            "denylist": self._denylist,
            "survey": self._survey,
            "latest_probes": self._latest_probes,
            "tallies": self._tallies,
            "add_trim_marks": self._add_trim_marks,
        }

    def _add_trim_marks(self, marks: list[int]) -> None:
        self._endpoint.trim_marks.update(marks)

    def _paths(self, target: str | None = None) -> Json:
        peers = self._endpoint.peers
        if target is not None:
            host = find_host(self._endpoint.fabric, target)
            peers = {host: self._endpoint.peer(host, self._clock())}
        return {
            host_name(host): {
                "window": round(peer.congestion.window),
                "paths": [self._describe(peer, path) for path in peer.paths],
            }
            for host, peer in sorted(peers.items())
        }

    def _describe(self, peer: Peer, path: Path) -> Json:
        ports = self._endpoint.ports
        by_policy = (ports.up & ~ports.offered) >> path.plane & 1
        return {
            "ev": path.route.ev,
            "plane": path.plane,
            "route": path.nodes[1:-1],
            "state": (State.DENIED if by_policy else path.state).value,
            "spare": path.usable and not peer.paths.is_active(path),
            "reverse": path.usable and path in peer.reverse,
            "sent": path.sent,
            "marked": path.marked,
            "trimmed": path.trimmed,
            "lost": path.lost,
        }

    def _deny(self, entry: str, links: list[str]) -> None:
        self._endpoint.deny(str(entry), map(str, links), self._clock())

    def _denylist(self) -> Json:
        ports = self._endpoint.ports
        withdrawn = ports.up & ~ports.offered
        return {
            "entries": {entry: sorted(links) for entry, links in self._endpoint.denylist.items()},
            "lossy_planes": [n for n in range(withdrawn.bit_length()) if withdrawn >> n & 1],
            "draining": self._endpoint.packets_on_denied_paths(),
        }

    def _survey(self, probes: int, planes: list[int]) -> _Ticket:
        return self._endpoint.prober.survey(int(probes), planes, self._clock())

    def _latest_probes(self, probes: int) -> _Ticket:
        return self._endpoint.prober.latest(probes, self._clock())

    def _tallies(self, ticket: _Ticket) -> list[Tally] | None:
        return self._endpoint.prober.tallies(ticket, self._clock())
