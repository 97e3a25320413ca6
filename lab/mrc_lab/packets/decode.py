"""Reads one frame field by field, and judges whether it is whole, trimmed or damaged."""

from collections.abc import Collection
from dataclasses import dataclass, field

from mrc_lab.packets.envelope import (
    LINK_TYPES,
    UDP_SIZE,
    Envelope,
    Udp,
    compute_icrc,
    open_envelope,
)
from mrc_lab.packets.headers import (
    BTH,
    ICRC_SIZE,
    NACK,
    OPCODES,
    ROCE_HEADERS,
    WRITES,
    Header,
    headers_after_bth,
)
from mrc_lab.packets.pcap import Frame

_TRIM_REASONS = (1, 2)


@dataclass(slots=True)
class Decoded:
    frame: Frame
    envelope: Envelope
    is_on_port: bool = False
    headers: list[tuple[Header, dict[str, int]]] = field(default_factory=list)
    payload_length: int | None = None  # What is left of it, if the packet was trimmed.
    trimmed: bool = False
    icrc: int | None = None
    icrc_ok: bool | None = None  # None if a trim or the capture cut it off.
    problem: str | None = None

    @property
    def bth(self) -> dict[str, int]:
        return self.headers[0][1] if self.headers else {}

    @property
    def is_mrc(self) -> bool:
        """RoCEv2 shares the port, and has other opcodes."""
        return self.bth["opcode"] in OPCODES if self.headers else self.is_on_port

    def note_problem(self, problem: str) -> None:
        self.problem = self.problem or problem  # The first is the cause of the rest.


def decode(frame: Frame, ports: Collection[int], trimmed_dscps: Collection[int]) -> Decoded:
    """No frame makes this raise."""
    if frame.link_type not in LINK_TYPES:
        return Decoded(frame, Envelope())
    envelope = open_envelope(frame.data, frame.link_type)
    packet = Decoded(frame, envelope, problem=envelope.problem)
    packet.is_on_port = envelope.udp is not None and envelope.udp.dport in ports
    # Switches mark only the outermost header. Other traffic may use the same DSCP for other ends.
    if envelope.ips and (packet.is_on_port or envelope.ends_in):
        packet.trimmed = envelope.ips[0].dscp in trimmed_dscps
    if envelope.ends_in and len(frame.data) == frame.length:
        packet.note_problem(f"the frame ends inside its {envelope.ends_in} header")
    if envelope.udp and packet.is_on_port:
        _decode_transport(packet, envelope.udp)
    return packet


def _decode_transport(packet: Decoded, udp: Udp) -> None:
    data, ips = packet.frame.data, packet.envelope.ips
    start, inner = udp.start + UDP_SIZE, ips[-1]
    borrows_length = _may_be_trim_nack(data[start:])
    whole_end = inner.end if borrows_length else max(inner.end, udp.start + udp.length)
    wire_end = min(packet.frame.length, *(ip.end for ip in ips))
    captured_end = min(wire_end, len(data))

    if wire_end < whole_end and not packet.trimmed:
        packet.icrc_ok = False
        packet.note_problem(
            f"it is {whole_end - wire_end} bytes shorter than its headers say, "
            f"and DSCP {ips[0].dscp} does not mean trimmed"
        )
    elif udp.start + udp.length < inner.end and not borrows_length:
        packet.note_problem(
            f"its UDP length is {udp.length}, but IP has {inner.end - udp.start} bytes"
        )

    # The pad and the ICRC are no part of any header, however much of them was cut off.
    pad = data[start + 1] >> 4 & 3 if len(data) > start + 1 else 0
    body_end = whole_end - ICRC_SIZE - pad
    lacking = _read_headers(packet, data[start : max(start, min(body_end, captured_end))])
    if lacking and body_end <= captured_end:
        packet.note_problem(f"it is too short for its {lacking.name}")
    elif lacking is BTH and captured_end == wire_end:
        packet.note_problem("it was trimmed inside its BTH, so its PSN is lost")
    elif packet.payload_length and packet.is_mrc and packet.bth["opcode"] not in WRITES:
        packet.note_problem(f"{packet.payload_length} bytes follow its last header")

    if captured_end == whole_end:
        packet.icrc_ok = False
        if packet.headers:
            _check_icrc(packet, data[inner.start : whole_end], udp.start - inner.start)


def _may_be_trim_nack(transport: bytes) -> bool:
    """Such a NACK has the UDP length of the packet that it reports."""
    opcode, reason = transport[:1], transport[BTH.size + 2 : BTH.size + 3]
    return (not opcode or opcode[0] == NACK) and (not reason or reason[0] in _TRIM_REASONS)


def _read_headers(packet: Decoded, body: bytes) -> Header | None:
    """Returns the header for which the bytes ran out, if they did."""
    if len(body) < BTH.size:
        return BTH
    bth = BTH.unpack(body[: BTH.size])
    packet.headers.append((BTH, bth))
    at = BTH.size
    for header in ROCE_HEADERS.get(bth["opcode"]) or headers_after_bth(bth["opcode"], bth["ts"]):
        if len(body) < at + header.size:
            return header
        packet.headers.append((header, header.unpack(body[at : at + header.size])))
        at += header.size
    packet.payload_length = len(body) - at
    return None


def _check_icrc(packet: Decoded, ip_packet: bytes, udp_start: int) -> None:
    found, right = ip_packet[-ICRC_SIZE:], compute_icrc(ip_packet[:-ICRC_SIZE], udp_start)
    packet.icrc, packet.icrc_ok = int.from_bytes(found), found == right
    if not packet.icrc_ok:
        packet.note_problem(f"its ICRC should be 0x{right.hex()}")
