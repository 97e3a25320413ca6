"""What surrounds the transport headers: the link layer, IP headers, an SRH, UDP and the ICRC."""

import struct
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from mrc_lab.packets.headers import BTH, ICRC_SIZE

ETHERNET = 1
UDP_SIZE = 8

_RAW_IP = (101, 228, 229)
# For each link type of pcap: its header's name, its size, and where its EtherType is.
_LINK_HEADERS = {
    ETHERNET: ("Ethernet", 14, 12),
    113: ("Linux cooked", 16, 14),
    276: ("Linux cooked", 20, 0),
}
LINK_TYPES = frozenset((*_LINK_HEADERS, *_RAW_IP))

_VLAN_TAGS = (0x8100, 0x88A8)
_IPV4, _UDP, _IPV6, _ROUTING, _FRAGMENT = 4, 17, 41, 43, 44
_EXTENSIONS = (0, _ROUTING, 60)
_PROTOCOL_OF_ETHERTYPE = {0x0800: _IPV4, 0x86DD: _IPV6}
_SEGMENT_ROUTING = 4

_ABSENT_LOCAL_ROUTE_HEADER = b"\xff" * 8
# The bits that count as ones, by offset.
_VARIANT_IN_IP = {
    4: {1: 0xFF, 8: 0xFF, 10: 0xFF, 11: 0xFF},  # Type of service, TTL, checksum.
    6: {0: 0x0F, 1: 0xFF, 2: 0xFF, 3: 0xFF, 7: 0xFF},  # Traffic class, flow label, hop limit.
}
_VARIANT_FROM_UDP = (6, 7, UDP_SIZE + 4)  # The checksum, and the BTH's var_res.


class Srh(NamedTuple):
    segments_left: int
    last_entry: int
    segments: tuple[bytes, ...]


@dataclass(slots=True)
class Ip:
    version: int
    start: int
    end: int  # By its length field, which a trim or damage may have left beyond the frame.
    length: int
    src: bytes
    dst: bytes
    dscp: int
    ecn: int
    hop_limit: int
    protocol: int  # Of what follows any extension headers.
    flow_label: int | None = None
    srh: Srh | None = None


class Udp(NamedTuple):
    start: int
    sport: int
    dport: int
    length: int
    checksum: int


@dataclass(slots=True)
class Envelope:
    ethertype: int | None = None
    vlans: list[int] = field(default_factory=list)
    ips: list[Ip] = field(default_factory=list)  # The outermost first.
    udp: Udp | None = None
    ends_in: str | None = None  # The header inside which the frame ran out.
    problem: str | None = None


class _Unreadable(Exception):
    """The envelope has been told why."""


def open_envelope(frame: bytes, link_type: int = ETHERNET) -> Envelope:
    """Reads as far as it can. No frame makes it raise."""
    reader = _Reader(frame)
    try:
        protocol = reader.link(link_type)
        while protocol in (_IPV4, _IPV6):
            protocol = reader.ipv4() if protocol == _IPV4 else reader.ipv6()
        if protocol == _UDP:
            reader.udp()
    except _Unreadable:
        pass
    return reader.envelope


class _Reader:
    """Each method reads one header, and returns the IP protocol number of the next."""

    def __init__(self, frame: bytes) -> None:
        self.envelope = Envelope()
        self._frame = frame
        self._at = 0

    def link(self, link_type: int) -> int | None:
        if link_type in _RAW_IP:
            return _IPV4 if self._frame and self._frame[0] >> 4 == 4 else _IPV6
        name, size, position = _LINK_HEADERS[link_type]
        ethertype = int.from_bytes(self._take(name, size)[position : position + 2])
        while ethertype in _VLAN_TAGS:
            tag, ethertype = struct.unpack("!HH", self._take("VLAN", 4))
            self.envelope.vlans.append(tag & 0xFFF)
        self.envelope.ethertype = ethertype
        return _PROTOCOL_OF_ETHERTYPE.get(ethertype)

    def ipv4(self) -> int:
        start = self._at
        first, tos, length, fragment, ttl, protocol, src, dst = struct.unpack(
            "!BBH2xHBB2x4s4s", self._take("IPv4", 20)
        )
        self._require(first >> 4 == 4, f"the IPv4 header says version {first >> 4}")
        size = 4 * (first & 0xF)
        self._require(size >= 20, f"the IPv4 header says that it is {size} bytes long")
        self.envelope.ips.append(
            Ip(4, start, start + length, length, src, dst, tos >> 2, tos & 3, ttl, protocol)
        )
        self._take("IPv4", size - 20)
        return _FRAGMENT if fragment & 0x1FFF else int(protocol)

    def ipv6(self) -> int:
        start = self._at
        first, length, protocol, hop_limit, src, dst = struct.unpack(
            "!IHBB16s16s", self._take("IPv6", 40)
        )
        self._require(first >> 28 == 6, f"the IPv6 header says version {first >> 28}")
        dscp, ecn, label = first >> 22 & 0x3F, first >> 20 & 3, first & 0xFFFFF
        ip = Ip(
            6, start, self._at + length, length, src, dst, dscp, ecn, hop_limit, protocol, label
        )
        self.envelope.ips.append(ip)
        while protocol in _EXTENSIONS:
            name = "routing" if protocol == _ROUTING else "IPv6 options"
            following, words, kind, left, last = self._take(name, 8)[:5]
            body = self._take(name, 8 * words)
            if protocol == _ROUTING and kind == _SEGMENT_ROUTING:
                ip.srh = self._srh(left, last, body)
            protocol = ip.protocol = following
        return int(protocol)

    def udp(self) -> None:
        start = self._at
        self.envelope.udp = Udp(start, *struct.unpack("!4H", self._take("UDP", UDP_SIZE)))

    def _srh(self, left: int, last: int, body: bytes) -> Srh:
        """RFC 8754, section 4.3.1.1, has both checks."""
        count = min(last + 1, len(body) // 16)
        if count <= last:
            self.envelope.problem = f"the SRH's last entry is {last}, but it has room for {count}"
        elif left > count:
            self.envelope.problem = f"the SRH has {left} segments left of {count}"
        return Srh(left, last, tuple(body[16 * n : 16 * n + 16] for n in range(count)))

    def _take(self, header: str, size: int) -> bytes:
        data = self._frame[self._at : self._at + size]
        if len(data) < size:
            self.envelope.ends_in = header
            raise _Unreadable
        self._at += size
        return data

    def _require(self, condition: bool, problem: str) -> None:
        if not condition:
            self.envelope.problem = problem
            raise _Unreadable


def compute_icrc(packet: bytes, udp_start: int) -> bytes:
    """The invariant CRC that follows `packet`, which runs from its IP header to the end of its pad.

    It covers the innermost IP packet, but for the fields that a switch may change.
    """
    masked = bytearray(packet)
    for offset, bits in _VARIANT_IN_IP[4 if packet[0] >> 4 == 4 else 6].items():
        masked[offset] |= bits
    for offset in _VARIANT_FROM_UDP:
        masked[udp_start + offset] = 0xFF
    return zlib.crc32(_ABSENT_LOCAL_ROUTE_HEADER + masked).to_bytes(ICRC_SIZE, "little")


def icrc_ok(frame: bytes) -> bool:
    """Whether an Ethernet frame ends in the right ICRC. One that was trimmed does not.

    The end is found from the IP length, since a trim NACK's UDP length is another packet's.
    """
    envelope = open_envelope(frame)
    if envelope.udp is None:
        return False
    ip, udp = envelope.ips[-1], envelope.udp
    if not udp.start + UDP_SIZE + BTH.size + ICRC_SIZE <= ip.end <= len(frame):
        return False
    covered = ip.end - ICRC_SIZE
    return frame[covered : ip.end] == compute_icrc(frame[ip.start : covered], udp.start - ip.start)
