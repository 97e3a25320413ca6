"""What all QPs to one destination share, and what the two hosts say to each other outside QPs."""

import math
from random import Random
from typing import Any, final

from mrc_fabric import Fabric, Timing, addresses
from mrc_fabric.plugins import Plugin
from mrc_fabric.topology import Topology
from mrc_host.congestion.interface import CongestionControl
from mrc_host.core.ports import Ports
from mrc_host.core.scheduler import Gate
from mrc_host.core.wire import Packet
from mrc_host.mrc.balancers import LoadBalancer
from mrc_host.mrc.ev import Ev, State
from mrc_host.mrc.ev_set import EvSet
from mrc_host.mrc.headers import (
    ENDPOINT_QPN,
    EndpointOp,
    EndpointRequest,
    EndpointResponse,
    Opcode,
)
from mrc_host.mrc.plane_shares import PlaneShares
from mrc_host.mrc.recovery import RttEstimator
from mrc_host.mrc.reverse import ReverseSet

_ANNOUNCEMENTS = 12  # If all are lost, the peer finds out as it would of any other fault.
_IDENTIFIER_MASK = 0x3FFF  # These bits of an EV are enough to find its path.
_EV_PROBE = EndpointRequest(EndpointOp.EV_PROBE).pack()
_EV_PROBE_REPLY = EndpointResponse(EndpointOp.EV_PROBE).pack()


@final
class Peer:
    def __init__(
        self,
        fabric: Fabric,
        timing: Timing,
        ends: tuple[int, int],
        ports: Ports,
        congestion: CongestionControl,
        balancer: Plugin,
        random: Random,
    ) -> None:
        self.address: bytes = addresses.packed_address(ends[1])
        self.timing = timing
        self.rtt = RttEstimator(timing)
        self.congestion = congestion
        self.gate = Gate(congestion, timing.pacing_slack)
        self.evs = EvSet(fabric, ends, self.gate, self.rtt, random)
        self.balancer: LoadBalancer = balancer.cls(self.evs, random, balancer.settings)
        weights = self.balancer.plane_weights()
        self.shares = PlaneShares(self.gate, self.evs, weights, self.evs.data_frame)
        self.reverse = ReverseSet(self.evs, self.balancer, timing.base_rtt)
        self._every_port: int = (1 << fabric.planes) - 1
        self.their_ports: int = self._every_port
        self._dscp: int = fabric.dscp.control
        self._ports = ports
        self._announcement = 0
        self._announced = 0
        self._announce_at = math.inf

    def deadline(self) -> float:
        return min(self.evs.probe_at, self._announce_at)

    def on_timer(self, now: float) -> None:
        if self._announce_at <= now:
            self._announce(now)
        if self.evs.probe_at <= now:  # No QP is at work, or it would have taken this round.
            for ev in self.evs.start_probe_round(now):
                self.probe(ev, now)

    def on_own_ports(self, now: float) -> int:
        """A port here has changed. Returns the planes that this closes."""
        self._announcement = (self._announcement + 1) % 2**16
        self._announced, self._announce_at = 0, now
        return self._update_open_planes(now)

    def probe(self, ev: Ev, now: float) -> None:
        """A response reflects no entropy, so the identifier names the path."""
        self._send(ev, Opcode.ENDPOINT_REQUEST.value, ev.entropy & _IDENTIFIER_MASK, _EV_PROBE, now)

    def on_endpoint_request(self, packet: Packet, plane: int, now: float) -> int:
        """Returns the planes that it closes."""
        body, response, closed = packet.body, _EV_PROBE_REPLY, 0
        if body != _EV_PROBE:  # Nearly all are, and need no reading.
            request = EndpointRequest.unpack(body)
            response = EndpointResponse(request.op, request.tx_timestamp).pack()
            if request.op == EndpointOp.PORT_STATUS:
                self.their_ports = request.port_status_mask & self._every_port
                closed = self._update_open_planes(now)
        ev = self.reverse.choose(plane, packet.entropy, now)
        self._send(ev, Opcode.ENDPOINT_RESPONSE.value, packet.psn & 0xFFFF, response, now)
        return closed

    def on_endpoint_response(self, packet: Packet, now: float) -> None:
        body, identifier = packet.body, packet.psn & 0xFFFF
        if body != _EV_PROBE_REPLY and EndpointResponse.unpack(body).op == EndpointOp.PORT_STATUS:
            if identifier == self._announcement:
                self._announce_at = math.inf
        elif ev := self.on_probe_reply(identifier, now):
            self.reverse.on_probe_reply(ev, now)

    def on_probe_reply(self, entropy: int, now: float) -> Ev | None:
        if (plane := Topology.plane_of(entropy)) >= self.evs.planes:
            return None
        ev = self.evs.find(plane, entropy)
        if ev.retired and not self.their_ports >> plane & 1:
            # No host answers on a port that it has given up, so the news of its return was lost.
            self.their_ports |= 1 << plane
            self._update_open_planes(now)
        self.evs.on_probe_reply(ev, now)
        return ev

    def describe(self) -> dict[str, Any]:
        """The window and the EVs, as `mrc paths` shows them."""
        withdrawn = self._ports.up & ~self._ports.offered
        evs = [
            {
                "ev": ev.route.ev,
                "plane": ev.plane,
                "route": ev.route.nodes[1:-1],
                "state": (State.DENIED if withdrawn >> ev.plane & 1 else ev.state).value,
                "spare": ev.usable and not self.evs.is_active(ev),
                "reverse": ev.usable and ev in self.reverse,
                "sent": ev.sent,
                "marked": ev.marked,
                "trimmed": ev.trimmed,
                "lost": ev.lost,
            }
            for ev in self.evs
        ]
        cwnd = self.congestion.cwnd
        return {"window": round(cwnd) if cwnd < math.inf else None, "paths": evs}

    def _update_open_planes(self, now: float) -> int:
        return self.evs.set_open(self._ports.offered & self.their_ports, now)

    def _announce(self, now: float) -> None:
        if planes := self.evs.usable_planes:
            update = EndpointRequest(EndpointOp.PORT_STATUS, self._ports.offered).pack()
            ev = self.balancer.pick(planes, now)
            self._send(ev, Opcode.ENDPOINT_REQUEST, self._announcement, update, now)
        self._announced += 1
        wait = 2 * self._announced * self.rtt.base
        self._announce_at = now + wait if self._announced < _ANNOUNCEMENTS else math.inf

    def _send(self, ev: Ev, opcode: int, identifier: int, body: bytes, now: float) -> None:
        frame = ev.framer.frame(self._dscp, opcode, ENDPOINT_QPN, identifier, body)
        self._ports.send(ev.plane, frame, now)
