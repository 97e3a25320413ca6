"""Pieces together where each packet of one connection went, from a capture of every link."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mrc_fabric import Fabric, topology
from mrc_lab.packets import pcap
from mrc_lab.packets.decode import Decoded, decode
from mrc_lab.packets.headers import ROCE_WRITES, WRITES
from mrc_lab.packets.views import address_text


class Hop(NamedTuple):
    """A packet as it arrived at `receiver`. The fields are those of its outermost IP header."""

    sender: str
    receiver: str
    time: float
    destination: str
    hop_limit: int
    dscp: int
    ecn: int
    length: int
    trimmed: bool


@dataclass
class Journey:
    psn: int
    plane: int
    retransmission: bool
    ev: int | None = None
    hops: list[Hop] = field(default_factory=list)

    @property
    def last_seen(self) -> str | None:
        return self.hops[-1].receiver if self.hops else None


@dataclass(frozen=True)
class Trace:
    source: str
    target: str
    journeys: list[Journey]
    paths_wanted: int
    frames_missed: int  # By the capture, which may then show a loss that did not happen.

    @property
    def ok(self) -> bool:
        return sum(map(self.arrived, self.journeys)) == self.paths_wanted

    def arrived(self, journey: Journey) -> bool:
        return journey.last_seen == self.target

    def to_json(self) -> dict[str, Any]:
        return {
            "from": self.source,
            "to": self.target,
            "ok": self.ok,
            "paths_wanted": self.paths_wanted,
            "frames_missed": self.frames_missed,
            "packets": [
                {
                    "plane": journey.plane,
                    "ev": journey.ev,
                    "psn": journey.psn,
                    "retransmission": journey.retransmission,
                    "arrived": self.arrived(journey),
                    "last_seen": journey.last_seen,
                    "hops": [_hop_json(hop) for hop in journey.hops],
                }
                for journey in self.journeys
            ],
        }


def _hop_json(hop: Hop) -> dict[str, Any]:
    fields = hop._asdict()
    return {"from": fields.pop("sender"), "to": fields.pop("receiver"), **fields}


def find_journeys(
    folder: Path, fabric: Fabric, source: str, address: bytes, qpn: int
) -> list[Journey]:
    """Of each write packet for this QP at this address, in the order of sending."""
    journeys: list[Journey] = []
    copies: dict[tuple[int, int, int], list[Journey]] = {}
    sightings = sorted(_sightings(folder, fabric, address, qpn), key=lambda seen: seen[0].time)
    for hop, plane, packet in sightings:
        psn, rtx, ev = packet.bth["psn"], packet.bth["rtx"], _entropy(packet)
        # Retransmissions on one path are alike, so a hop goes to the latest that it can continue.
        alike = copies.setdefault((psn, rtx, ev), [])
        if hop.sender == source or not alike:
            alike.append(Journey(psn, plane, bool(rtx), ev))
            journeys.append(journey := alike[-1])
        else:
            journey = next((j for j in reversed(alike) if j.last_seen == hop.sender), alike[-1])
        journey.hops.append(hop)
    return journeys


def first_on_each_path(journeys: Iterable[Journey]) -> list[Journey]:
    firsts: dict[tuple[int, int | None], Journey] = {}
    for journey in journeys:
        firsts.setdefault((journey.plane, journey.ev), journey)
    return list(firsts.values())


def _sightings(
    folder: Path, fabric: Fabric, address: bytes, qpn: int
) -> Iterator[tuple[Hop, int, Decoded]]:
    trimmed_dscps = fabric.trim_marks
    for link in topology.links(fabric):
        ends = link.lower.node, link.upper.node
        for sender, receiver in (ends, ends[::-1]):
            file = folder / f"{sender}--{receiver}.pcap"
            for frame in pcap.read_file(file) if file.exists() else ():
                if qpn.to_bytes(3) not in frame.data:  # Spares decoding most other traffic.
                    continue
                packet = decode(frame, (fabric.udp_port,), trimmed_dscps)
                is_write = packet.bth.get("opcode") in (*WRITES, *ROCE_WRITES)
                if is_write and (packet.bth["dqp"], packet.envelope.ips[-1].dst) == (qpn, address):
                    yield _hop(sender, receiver, packet), link.plane, packet


def _hop(sender: str, receiver: str, packet: Decoded) -> Hop:
    outer, frame = packet.envelope.ips[0], packet.frame
    is_cut = packet.envelope.ips[-1].end > frame.length  # The marks may have changed since `up`.
    return Hop(
        sender,
        receiver,
        frame.time or 0.0,
        address_text(outer.dst),
        outer.hop_limit,
        outer.dscp,
        outer.ecn,
        frame.length,
        packet.trimmed or is_cut,
    )


def _entropy(packet: Decoded) -> int:
    assert packet.envelope.udp
    return ((packet.envelope.ips[-1].flow_label or 0) & 0xFFFF) << 16 | packet.envelope.udp.sport
