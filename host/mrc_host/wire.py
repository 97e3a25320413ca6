"""Frames: Ethernet, an outer IPv6 header for SRv6, IPv6, UDP, BTH, a body, and the ICRC."""

import struct
from collections.abc import Container
from typing import NamedTuple
from zlib import crc32

from mrc_fabric import addresses
from mrc_fabric.addresses import Role
from mrc_fabric.paths import Route
from mrc_host.headers import Malformed

# The BTH's flags, which share a word with the PSN.
ACK_REQUEST = 0x80
RETRANSMISSION = 0x20
TIMESTAMPED = 0x10

NOT_ECT, ECT0, CONGESTED = 0, 2, 3
IPV6_BYTES = 40

_ETHERNET_BYTES = 14
_ETHERTYPE_IPV6 = b"\x86\xdd"
_UDP, _IPV6_IN_IPV6, _ROUTING_HEADER = 17, 41, 43
_HOP_LIMIT = 64
_DEFAULT_PARTITION = 0xFFFF
_ICRC_BYTES = 4

_IPV6 = struct.Struct(">IHBB16s16s")
_UDP_BTH = struct.Struct(">HHHHBBHII")
_TRANSPORT_HEADERS = struct.Struct(_IPV6.format + _UDP_BTH.format[1:])
# The ICRC reads as all ones whatever a switch may change: traffic class, flow label, hop limit,
# UDP checksum and the BTH's fifth byte. Eight more such bytes stand for InfiniBand's LRH.
_VARIANT_BITS = int.from_bytes(
    _TRANSPORT_HEADERS.pack(
        0x0FFFFFFF, 0, 0, 0xFF, b"", b"", 0, 0, 0, 0xFFFF, 0, 0, 0, 0xFF000000, 0
    )
)
_ICRC_START = crc32(b"\xff" * 8)


class Packet(NamedTuple):
    source: bytes
    destination: bytes
    dscp: int
    congested: bool
    trimmed: bool
    entropy: int
    udp_length: int
    opcode: int
    qpn: int
    flags: int
    psn: int
    body: memoryview  # After the BTH, without pad and ICRC. Whatever is left, if trimmed.


def icrc(headers: bytes | memoryview, *rest: bytes | memoryview) -> bytes:
    """`headers` runs from the inner IPv6 header to the end of the BTH."""
    masked = (int.from_bytes(headers) | _VARIANT_BITS).to_bytes(_TRANSPORT_HEADERS.size)
    crc = crc32(masked, _ICRC_START)
    for part in rest:
        crc = crc32(part, crc)
    return crc.to_bytes(_ICRC_BYTES, "little")


def parse(frame: bytes, udp_port: int, trimmed_dscps: Container[int]) -> Packet:
    """Takes a packet with or without its outer header. Raises Malformed."""
    if frame[12:_ETHERNET_BYTES] != _ETHERTYPE_IPV6:
        raise Malformed("not_mrc")
    start = _inner_offset(frame)
    body_start = start + _TRANSPORT_HEADERS.size
    if len(frame) < body_start:
        raise Malformed("short")
    (first_word, length, protocol, _, source, destination, source_port, port, udp_length, _,
     opcode, options, _, qpn, psn) = _TRANSPORT_HEADERS.unpack_from(frame, start)  # fmt: skip
    if first_word >> 28 != 6 or protocol != _UDP or port != udp_port:
        raise Malformed("not_mrc")

    # Switches mark and trim only the outermost header.
    traffic_class = (frame[_ETHERNET_BYTES] << 4 | frame[_ETHERNET_BYTES + 1] >> 4) & 0xFF
    trimmed = traffic_class >> 2 in trimmed_dscps
    view = memoryview(frame)
    body = view[body_start:]
    if not trimmed:
        # By the IP length: a trim NACK's UDP length is that of the packet it reports.
        end = start + IPV6_BYTES + length - _ICRC_BYTES
        pad = options >> 4 & 3
        if not body_start + pad <= end <= len(frame) - _ICRC_BYTES:
            raise Malformed("short")
        if icrc(view[start:body_start], view[body_start:end]) != frame[end : end + _ICRC_BYTES]:
            raise Malformed("bad_icrc")
        body = view[body_start : end - pad]
    return Packet(
        source,
        destination,
        traffic_class >> 2,
        CONGESTED in (traffic_class & 3, first_word >> 20 & 3),
        trimmed,
        (first_word & 0xFFFF) << 16 | source_port,
        udp_length,
        opcode,
        qpn & 0xFFFFFF,
        psn >> 24,
        psn & 0xFFFFFF,
        body,
    )


def _inner_offset(frame: bytes) -> int:
    offset = _ETHERNET_BYTES + IPV6_BYTES
    if len(frame) < offset + 2:
        raise Malformed("short")
    next_header = frame[_ETHERNET_BYTES + 6]
    if next_header == _ROUTING_HEADER:
        next_header, offset = frame[offset], offset + 8 * (frame[offset + 1] + 1)
        if next_header != _IPV6_IN_IPV6:
            raise Malformed("not_mrc")
    return offset if next_header == _IPV6_IN_IPV6 else _ETHERNET_BYTES


class Framer:
    """Builds the frames that go from one host to another by one route."""

    def __init__(self, source: int, target: int, route: Route, udp_port: int) -> None:
        self.plane = route.plane
        own_mac = addresses.mac(Role.DOWNLINK, route.plane, source)
        self._ethernet = route.switches[0].mac.to_bytes(6) + own_mac.to_bytes(6) + _ETHERTYPE_IPV6
        self._source = addresses.host_address(source).packed
        self._target = addresses.host_address(target).packed
        self._path = None if route.destination is None else route.destination.to_bytes(16)
        self._flow_label, self._source_port = divmod(route.ev, 1 << 16)
        self._udp_port = udp_port

    def frame(
        self,
        dscp: int,
        opcode: int,
        qpn: int,
        psn: int,
        headers: bytes,
        payload: bytes | memoryview = b"",
        *,
        flags: int = 0,
        ecn: int = NOT_ECT,
        udp_length: int | None = None,
    ) -> bytes:
        pad = bytes(-len(payload) % 4)
        length = _UDP_BTH.size + len(headers) + len(payload) + len(pad) + _ICRC_BYTES
        first_word = 6 << 28 | dscp << 22 | ecn << 20 | self._flow_label
        outer = b""
        if self._path:
            outer = _IPV6.pack(
                first_word, IPV6_BYTES + length, _IPV6_IN_IPV6, _HOP_LIMIT, self._source, self._path
            )
        inner = _TRANSPORT_HEADERS.pack(
            first_word, length, _UDP, _HOP_LIMIT, self._source, self._target,
            self._source_port, self._udp_port, length if udp_length is None else udp_length, 0,
            opcode, len(pad) << 4, _DEFAULT_PARTITION, qpn, flags << 24 | psn & 0xFFFFFF,
        )  # fmt: skip
        body = b"".join((headers, payload, pad))
        return b"".join((self._ethernet, outer, inner, body, icrc(inner, body)))
