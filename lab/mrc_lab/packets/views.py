"""A decoded frame as a JSON object, as one line, and field by field."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from mrc_lab.packets.decode import Decoded
from mrc_lab.packets.envelope import Ip
from mrc_lab.packets.headers import BTH, OPCODES, ROCE_OPCODES, WRITES, Field, Header

ECN_NAMES = ("Not-ECT", "ECT(1)", "ECT(0)", "CE")

_WIDTH = 100
_LABEL_WIDTH = 12
_SUMMARY_FIELDS = ("dqp", "psn", "nack_reason", "syndrome", "sack_bitmap", "op", "probe_id")
_SUMMARY_FLAGS = ("a", "rtx")


@lru_cache(maxsize=4096)
def address_text(packed: bytes) -> str:
    return str(ip_address(packed))


def as_json(number: int, packet: Decoded) -> dict[str, Any]:
    frame, ips, udp = packet.frame, packet.envelope.ips, packet.envelope.udp
    result = {
        "number": number,
        "time": frame.time,
        "length": frame.length,
        "captured": len(frame.data),
        "mrc": packet.is_mrc,
        "type": _kind(packet),
        "outer": _ip_json(ips[0]) if len(ips) > 1 else None,
        "ip": _ip_json(ips[-1]) if ips else None,
        "udp": udp and {"sport": udp.sport, "dport": udp.dport, "length": udp.length},
    }
    for header, values in packet.headers:
        for field in header.fields:
            if field.name in values:
                result[_flat_name(header, field)] = values[field.name]
    return result | {
        "payload_length": packet.payload_length,
        "trimmed": packet.trimmed,
        "icrc": packet.icrc,
        "icrc_ok": packet.icrc_ok,
        "problem": packet.problem,
    }


def as_line(number: int, packet: Decoded) -> str:
    ips = packet.envelope.ips
    parts = [f"{number:>5}", _time(packet.frame.time), f"{packet.frame.length:>5}"]
    if ips:
        via = f" via {address_text(ips[0].dst)}" if len(ips) > 1 else ""
        parts.append(f"{address_text(ips[-1].src)} > {address_text(ips[-1].dst)}{via}")
    words = [_name(packet)]
    for header, values in packet.headers:
        words += [_pair(f, values[f.name]) for f in header.fields if f.name in _SUMMARY_FIELDS]
    words += [flag for flag in _SUMMARY_FLAGS if packet.bth.get(flag)]
    return "  ".join((*parts, " ".join(words), *_remarks(packet)))


def as_text(number: int, packet: Decoded, dscp_names: Mapping[int, str]) -> str:
    frame = packet.frame
    title = (f"Frame {number}", _time(frame.time), f"{frame.length} bytes", _name(packet))
    lines = ["  ".join((*title, *_remarks(packet)))]
    for label, words in _rows(packet, dscp_names):
        line = f"  {label}".ljust(_LABEL_WIDTH)
        for position, word in enumerate(words):
            if position and len(line) + 1 + len(word) > _WIDTH:
                lines.append(line)
                line = " " * _LABEL_WIDTH
            line += f" {word}"
        lines.append(line)
    return "\n".join(lines)


def _rows(packet: Decoded, dscp_names: Mapping[int, str]) -> Iterator[tuple[str, list[str]]]:
    envelope = packet.envelope
    for vlan in envelope.vlans:
        yield "VLAN", [f"id={vlan}"]
    for ip in envelope.ips:
        words = [
            f"{address_text(ip.src)} > {address_text(ip.dst)}",
            _named("dscp", ip.dscp, dscp_names),
            f"ecn={ECN_NAMES[ip.ecn]}",
            f"{'ttl' if ip.version == 4 else 'hop_limit'}={ip.hop_limit}",
            *([] if ip.flow_label is None else [f"flow_label={ip.flow_label:#x}"]),
            f"length={ip.length}",
        ]
        yield f"IPv{ip.version}" if ip is envelope.ips[-1] else f"Outer IPv{ip.version}", words
        if ip.srh:
            segments = [f"[{n}]={address_text(sid)}" for n, sid in enumerate(ip.srh.segments)]
            yield "SRH", [f"segments_left={ip.srh.segments_left}", *segments]
    if udp := envelope.udp:
        yield "UDP", [f"{udp.sport} > {udp.dport}", f"length={udp.length}"]
    for header, values in packet.headers:
        yield header.name, [_pair(f, values[f.name]) for f in header.fields if f.name in values]
    if packet.payload_length or (packet.payload_length == 0 and packet.bth["opcode"] in WRITES):
        is_part = packet.icrc is None
        yield "Payload", [f"{packet.payload_length} bytes{' are left' if is_part else ''}"]
    if packet.icrc is not None:
        yield "ICRC", [f"{packet.icrc:#010x}", "correct" if packet.icrc_ok else "WRONG"]


def _name(packet: Decoded) -> str:
    roce = ROCE_OPCODES.get(packet.bth.get("opcode", -1))
    return f"not MRC: RoCEv2 {roce}" if roce else _kind(packet)


def _kind(packet: Decoded) -> str:
    envelope = packet.envelope
    if packet.headers:
        opcode = packet.bth["opcode"]
        return OPCODES.get(opcode, f"not MRC: opcode {opcode:#04x}")
    if packet.is_on_port or envelope.ends_in or envelope.problem:
        return "unreadable"
    if envelope.udp:
        return f"not MRC: UDP port {envelope.udp.dport}"
    if envelope.ips:
        return f"not MRC: IP protocol {envelope.ips[-1].protocol}"
    if envelope.ethertype is not None:
        return f"not MRC: EtherType {envelope.ethertype:#06x}"
    return f"not MRC: link type {packet.frame.link_type}"


def _remarks(packet: Decoded) -> Iterator[str]:
    ips = packet.envelope.ips
    if ips and ECN_NAMES[ips[0].ecn] == "CE":
        yield "[CE]"
    if packet.trimmed:
        yield "[trimmed]"
    if len(packet.frame.data) < packet.frame.length:
        yield f"[the capture kept {len(packet.frame.data)} bytes]"
    if packet.problem:
        yield f"[DAMAGED: {packet.problem}]"


def _ip_json(ip: Ip) -> dict[str, Any]:
    return {
        "version": ip.version,
        "src": address_text(ip.src),
        "dst": address_text(ip.dst),
        "dscp": ip.dscp,
        "ecn": ip.ecn,
        "hop_limit": ip.hop_limit,
        "flow_label": ip.flow_label,
        "length": ip.length,
        "srh": ip.srh and ip.srh._asdict() | {"segments": list(map(address_text, ip.srh.segments))},
    }


def _flat_name(header: Header, field: Field) -> str:
    """Where two headers of a packet share a name. Plain `m` is the SETH's, which hosts act on."""
    is_shared = field.name.startswith("reserved") or (header is BTH and field.name == "m")
    return f"{header.name.lower()}_{field.name}" if is_shared else field.name


def _pair(field: Field, value: int) -> str:
    shown = f"{value:#0{2 + (field.bits + 3) // 4}x}" if field.hex else None
    return _named(field.name, value, field.names or {}, shown)


def _named(name: str, value: int, names: Mapping[int, str], shown: str | None = None) -> str:
    return f"{name}={shown or value}" + (f" ({names[value]})" if value in names else "")


def _time(seconds: float | None) -> str:
    """Simulated time starts at 0 and needs nanoseconds; a float cannot hold those of a date."""
    return "-" if seconds is None else f"{seconds:.{9 if seconds < 1e6 else 6}f}"
