"""What all QPs to one destination share, and what the two hosts say to each other outside QPs."""

import math
from random import Random

from mrc_fabric import Fabric, Timing
from mrc_fabric.paths import path_number, split_path_number
from mrc_host.congestion import CongestionControl
from mrc_host.headers import (
    ENDPOINT_QPN,
    EndpointOp,
    EndpointRequest,
    EndpointResponse,
    Opcode,
)
from mrc_host.path import Path
from mrc_host.paths import PathSet
from mrc_host.ports import Ports
from mrc_host.reverse import ReverseSet
from mrc_host.round_trip import RoundTrip
from mrc_host.wire import Packet

_ANNOUNCEMENTS = 12  # If all are lost, the peer finds out as it would of any other fault.
_EV_PROBE = EndpointRequest(EndpointOp.EV_PROBE).pack()


class Peer:
    def __init__(
        self,
        fabric: Fabric,
        timing: Timing,
        ends: tuple[int, int],
        ports: Ports,
        congestion: CongestionControl,
        random: Random,
    ) -> None:
        self.round_trip = RoundTrip(timing)
        self.paths = PathSet(fabric, self.round_trip, *ends, random)
        self.reverse = ReverseSet(self.paths, fabric.planes, timing.base_rtt)
        self.congestion = congestion
        self.in_flight = 0
        self.their_ports = self._every_port = (1 << fabric.planes) - 1
        self._fabric = fabric
        self._ports = ports
        self._announcement = 0
        self._announced = 0
        self._announce_at = math.inf

    @property
    def deadline(self) -> float:
        probe_at = self.paths.probe_at
        return probe_at if probe_at < self._announce_at else self._announce_at

    def on_timer(self, now: float) -> None:
        if self._announce_at <= now:
            self._announce(now)
        if self.paths.probe_at <= now:  # No QP is at work, or it would have taken this round.
            for path in self.paths.start_probe_round(now):
                self.probe(path, now)

    def on_own_ports(self, now: float) -> int:
        """A port here has changed. Returns the planes that this closes."""
        self._announcement = (self._announcement + 1) % 2**16
        self._announced, self._announce_at = 0, now
        return self._update_open_planes(now)

    def probe(self, path: Path, now: float) -> None:
        """A response reflects no entropy, so the identifier names the path."""
        self._send(path, Opcode.ENDPOINT_REQUEST, path_number(path.route.ev), _EV_PROBE, now)

    def on_endpoint_request(self, packet: Packet, plane: int, now: float) -> int:
        """Returns the planes that it closes."""
        request, closed = EndpointRequest.unpack(packet.body), 0
        if request.op == EndpointOp.PORT_STATUS:
            self.their_ports = request.port_status_mask & self._every_port
            closed = self._update_open_planes(now)
        response = EndpointResponse(request.op, request.tx_timestamp)
        path = self.reverse.choose(plane, packet.entropy, now)
        self._send(path, Opcode.ENDPOINT_RESPONSE, packet.psn & 0xFFFF, response.pack(), now)
        return closed

    def on_endpoint_response(self, packet: Packet, now: float) -> None:
        identifier = packet.psn & 0xFFFF
        if EndpointResponse.unpack(packet.body).op == EndpointOp.PORT_STATUS:
            if identifier == self._announcement:
                self._announce_at = math.inf
        elif path := self.on_probe_reply(identifier, now):
            self.reverse.on_probe_reply(path, now)

    def on_probe_reply(self, entropy: int, now: float) -> Path | None:
        plane, uplink = split_path_number(path_number(entropy))
        if plane >= self._fabric.planes:
            return None
        path = self.paths.find(plane, uplink)
        if path.retired and not self.their_ports >> plane & 1:
            # No host answers on a port that it has given up, so the news of its return was lost.
            self.their_ports |= 1 << plane
            self._update_open_planes(now)
        self.paths.on_probe_reply(path, now)
        return path

    def _update_open_planes(self, now: float) -> int:
        return self.paths.set_open(self._ports.offered & self.their_ports, now)

    def _announce(self, now: float) -> None:
        if planes := self.paths.usable_planes:
            update = EndpointRequest(EndpointOp.PORT_STATUS, self._ports.offered).pack()
            path = self.paths.pick(planes)
            self._send(path, Opcode.ENDPOINT_REQUEST, self._announcement, update, now)
        self._announced += 1
        wait = 2 * self._announced * self.round_trip.base
        self._announce_at = now + wait if self._announced < _ANNOUNCEMENTS else math.inf

    def _send(self, path: Path, opcode: Opcode, identifier: int, body: bytes, now: float) -> None:
        frame = path.framer.frame(self._fabric.dscp.control, opcode, ENDPOINT_QPN, identifier, body)
        self._ports.send(path.plane, frame, now)
