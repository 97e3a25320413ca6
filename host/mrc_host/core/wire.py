"""Frames: Ethernet, an outer IPv6 header for SRv6, IPv6, UDP, BTH, a body, and the ICRC.

On one path, all that comes before the PSN is the same from packet to packet. Both directions
remember that part, here called the envelope, along with the CRC so far.
"""

import functools
import struct
from collections.abc import Container
from dataclasses import dataclass
from zlib import crc32

from mrc_fabric import addresses
from mrc_fabric.addresses import Role
from mrc_fabric.topology import Route

# The BTH's flags, which share a word with the PSN.
ACK_REQUEST = 0x80
RETRANSMISSION = 0x20
TIMESTAMPED = 0x10

NOT_ECT, ECT0, CONGESTED = 0, 2, 3
IPV6_BYTES = 40

_ETHERNET_BYTES = 14
_NEXT_HEADER_AT = _ETHERNET_BYTES + 6
_ETHERTYPE_IPV6 = b"\x86\xdd"
_UDP, _IPV6_IN_IPV6, _ROUTING_HEADER = 17, 41, 43
_HOP_LIMIT = 64
_DEFAULT_PARTITION = 0xFFFF
_ICRC_BYTES = 4

_IPV6 = struct.Struct(">IHBB16s16s")
_UDP_BTH = struct.Struct(">HHHHBBHI")  # Without the BTH's last word: the flags and the PSN.
_INNER = struct.Struct(_IPV6.format + _UDP_BTH.format[1:])
_PSN = struct.Struct(">I")
_ICRC = struct.Struct("<I")
# The ICRC reads as all ones whatever a switch may change: traffic class, flow label, hop limit,
# UDP checksum and the BTH's fifth byte. Eight more such bytes stand for InfiniBand's LRH.
_VARIANT_BITS = int.from_bytes(
    _INNER.pack(0x0FFFFFFF, 0, 0, 0xFF, b"", b"", 0, 0, 0, 0xFFFF, 0, 0, 0, 0xFF000000)
)
_ICRC_START = crc32(b"\xff" * 8)
_ICRC_RESIDUE = 0x2144DF1C  # The CRC of anything that ends in its own CRC.
_USUAL_PSN_AT = _ETHERNET_BYTES + IPV6_BYTES + _INNER.size

_ENVELOPES_READ = 2**15  # So many are cached for the whole process.
_ENVELOPES_BUILT = 32  # So many are cached for each path.

# What decides an envelope: DSCP, ECN, opcode, QPN, and the lengths of headers, payload and UDP.
_Shape = tuple[int, int, int, int, int, int, int | None]


class Malformed(Exception):
    """A frame that a transport must discard. The argument is a one-word reason."""


@dataclass(slots=True)
class Packet:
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


def parse(frame: bytes, udp_port: int, trimmed_dscps: Container[int]) -> Packet:
    """Takes a packet with or without its outer header. Raises Malformed."""
    size = len(frame)
    if size >= _USUAL_PSN_AT + 4 and frame[_NEXT_HEADER_AT] == _IPV6_IN_IPV6:
        psn_at = _USUAL_PSN_AT
    else:
        psn_at = _find_psn(frame)
    (source, destination, dscp, congested, entropy, udp_length, opcode, qpn,
     end, pad, crc) = _read_envelope(frame[:psn_at], udp_port)  # fmt: skip
    view, body_at = memoryview(frame), psn_at + 4
    if trimmed := dscp in trimmed_dscps:
        body = view[body_at:]
    elif not body_at + pad <= end <= size - _ICRC_BYTES:
        raise Malformed("short")
    elif crc32(view[psn_at : end + _ICRC_BYTES], crc) != _ICRC_RESIDUE:
        raise Malformed("bad_icrc")
    else:
        body = view[body_at : end - pad]
    [word] = _PSN.unpack_from(frame, psn_at)
    return Packet(
        source, destination, dscp, congested, trimmed, entropy, udp_length, opcode, qpn,
        word >> 24, word & 0xFFFFFF, body,
    )  # fmt: skip


def unpack_header(layout: struct.Struct, body: memoryview) -> tuple[int, ...]:
    if len(body) < layout.size:
        raise Malformed("short")
    return layout.unpack_from(body)


@functools.lru_cache(_ENVELOPES_READ)
def _read_envelope(
    envelope: bytes, udp_port: int
) -> tuple[bytes, bytes, int, bool, int, int, int, int, int, int, int]:
    """Returns a Packet's fields up to `qpn`, the ICRC's offset, the pad and the CRC so far."""
    start = len(envelope) - _INNER.size
    (first_word, length, protocol, _, source, destination, source_port, port, udp_length, _,
     opcode, options, _, qpn) = _INNER.unpack_from(envelope, start)  # fmt: skip
    is_ipv6 = envelope[12:_ETHERNET_BYTES] == _ETHERTYPE_IPV6 and first_word >> 28 == 6
    if not is_ipv6 or protocol != _UDP or port != udp_port:
        raise Malformed("not_mrc")
    if options & 0xF:
        raise Malformed("bad_version")
    # Switches mark and trim only the outermost header.
    traffic_class = (envelope[_ETHERNET_BYTES] << 4 | envelope[_ETHERNET_BYTES + 1] >> 4) & 0xFF
    return (
        source,
        destination,
        traffic_class >> 2,
        CONGESTED in (traffic_class & 3, first_word >> 20 & 3),
        (first_word & 0xFFFF) << 16 | source_port,
        udp_length,
        opcode,
        qpn & 0xFFFFFF,
        # By the IP length: a trim NACK's UDP length is that of the packet it reports.
        start + IPV6_BYTES + length - _ICRC_BYTES,
        options >> 4 & 3,
        _start_icrc(envelope[start:]),
    )


def _start_icrc(inner: bytes) -> int:
    return crc32((int.from_bytes(inner) | _VARIANT_BITS).to_bytes(_INNER.size), _ICRC_START)


def _find_psn(frame: bytes) -> int:
    if frame[12:_ETHERNET_BYTES] != _ETHERTYPE_IPV6:
        raise Malformed("not_mrc")
    psn_at = _inner_offset(frame) + _INNER.size
    if len(frame) < psn_at + _PSN.size:
        raise Malformed("short")
    return psn_at


def _inner_offset(frame: bytes) -> int:
    offset = _ETHERNET_BYTES + IPV6_BYTES
    if len(frame) < offset + 2:
        raise Malformed("short")
    next_header = frame[_NEXT_HEADER_AT]
    if next_header == _ROUTING_HEADER:
        next_header, offset = frame[offset], offset + 8 * (frame[offset + 1] + 1)
        if next_header != _IPV6_IN_IPV6:
            raise Malformed("not_mrc")
    return offset if next_header == _IPV6_IN_IPV6 else _ETHERNET_BYTES


class Framer:
    """Builds the frames that go from one host to another by one route."""

    __slots__ = ("_ends", "_envelopes", "_route", "_udp_port", "plane")

    def __init__(self, source: int, target: int, route: Route, udp_port: int) -> None:
        self.plane = route.plane
        self._ends = source, target
        self._route = route
        self._udp_port = udp_port
        self._envelopes: dict[_Shape, tuple[bytes, int, bytes]] = {}

    def frame(
        self,
        dscp: int,
        opcode: int,
        qpn: int,
        psn: int,
        headers: bytes,
        payload: bytes | memoryview = b"",
        flags: int = 0,
        ecn: int = NOT_ECT,
        udp_length: int | None = None,
    ) -> bytes:
        shape = dscp, ecn, opcode, qpn, len(headers), len(payload), udp_length
        envelope, crc, pad = self._envelopes.get(shape) or self._build_envelope(shape)
        headers = _PSN.pack(flags << 24 | psn & 0xFFFFFF) + headers
        crc = crc32(payload, crc32(headers, crc))
        icrc = pad + _ICRC.pack(crc32(pad, crc)) if pad else _ICRC.pack(crc)
        return b"".join((envelope, headers, payload, icrc))

    def _build_envelope(self, shape: _Shape) -> tuple[bytes, int, bytes]:
        """Returns the envelope, the CRC so far, and the pad."""
        dscp, ecn, opcode, qpn, header_bytes, payload_bytes, udp_length = shape
        route, (source, target) = self._route, map(_packed_address, self._ends)
        pad = -payload_bytes % 4
        length = _UDP_BTH.size + _PSN.size + header_bytes + payload_bytes + pad + _ICRC_BYTES
        flow_label, source_port = divmod(route.ev, 1 << 16)
        first_word = 6 << 28 | dscp << 22 | ecn << 20 | flow_label
        own_mac = addresses.mac(Role.DOWNLINK, route.plane, self._ends[0])
        outer = route.switches[0].mac.to_bytes(6) + own_mac.to_bytes(6) + _ETHERTYPE_IPV6
        if route.destination is not None:
            path = route.destination.to_bytes(16)
            outer += _IPV6.pack(
                first_word, IPV6_BYTES + length, _IPV6_IN_IPV6, _HOP_LIMIT, source, path
            )
        inner = _INNER.pack(
            first_word, length, _UDP, _HOP_LIMIT, source, target,
            source_port, self._udp_port, length if udp_length is None else udp_length, 0,
            opcode, pad << 4, _DEFAULT_PARTITION, qpn,
        )  # fmt: skip
        if len(self._envelopes) >= _ENVELOPES_BUILT:
            self._envelopes.clear()
        self._envelopes[shape] = outer + inner, _start_icrc(inner), bytes(pad)
        return self._envelopes[shape]


@functools.cache
def _packed_address(host: int) -> bytes:
    return addresses.host_address(host).packed
