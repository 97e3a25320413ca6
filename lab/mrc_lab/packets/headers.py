"""MRC's headers as tables of fields in wire order, for the scapy layers and the decoder alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

UDP_PORT = 4791
ICRC_SIZE = 4
NACK = 0xDD

OPCODES = {
    0xC6: "Write First",
    0xC7: "Write Middle",
    0xC8: "Write Last",
    0xC9: "Write Last with Immediate",
    0xCA: "Write Only",
    0xCB: "Write Only with Immediate",
    0xD1: "ACK",
    0xD8: "Endpoint Request",
    0xD9: "Endpoint Response",
    0xDC: "SACK",
    0xDD: "NACK",
    0xDE: "Probe Request",
}
WRITES = range(0xC6, 0xCC)
_WRITES_WITH_IMMEDIATE = (0xC9, 0xCB)

# Not MRC, but what the baseline sends to the same port.
ROCE_OPCODES = {
    0x06: "RC Write First",
    0x07: "RC Write Middle",
    0x08: "RC Write Last",
    0x09: "RC Write Last with Immediate",
    0x0A: "RC Write Only",
    0x0B: "RC Write Only with Immediate",
    0x11: "RC ACK",
    0x81: "CNP",
}
ROCE_WRITES = range(0x06, 0x0C)

_NACK_REASONS = {
    0x01: "TRIMMED",
    0x02: "TRIMMED_LASTHOP",
    0x06: "NO_BITMAP",
    0x07: "NO_PKT_BUFFER",
    0x0A: "NO_RESOURCE",
    0x0B: "PSN_OOR_WINDOW",
    0x19: "UNEXP_EVENT",
}
_SYNDROMES = {
    0x1F: "ACK",
    0x60: "NAK sequence error",
    0x61: "NAK invalid request",
    0x62: "NAK remote access error",
    0x63: "NAK remote operational error",
}
_PATH_ADVICE = {1: "skip once", 2: "always skip"}
_ENDPOINT_OPERATIONS = {0: "Port Status Update", 1: "EV Probe"}


class Field(NamedTuple):
    name: str
    bits: int
    signed: bool = False
    hex: bool = False
    names: Mapping[int, str] | None = None

    @property
    def is_reserved(self) -> bool:
        return self.name.startswith("reserved") or self.name.endswith("_res")


@dataclass(frozen=True, eq=False)
class Header:
    name: str
    fields: tuple[Field, ...]

    @cached_property
    def size(self) -> int:
        return sum(field.bits for field in self.fields) // 8

    def unpack(self, data: bytes) -> dict[str, int]:
        """Takes exactly `size` bytes, and leaves out reserved fields that are zero."""
        whole, left = int.from_bytes(data), 8 * self.size
        values = {}
        for field in self.fields:
            left -= field.bits
            value = whole >> left & (1 << field.bits) - 1
            if field.signed and value >> field.bits - 1:
                value -= 1 << field.bits
            if value or not field.is_reserved:
                values[field.name] = value
        return values


def _header(name: str, *fields: Field | int) -> Header:
    """A bare number stands for that many reserved bits."""
    named: list[Field] = []
    for field in fields:
        if isinstance(field, int):
            number = 1 + sum(earlier.name.startswith("reserved") for earlier in named)
            field = Field(f"reserved{number}", field, hex=True)
        named.append(field)
    return Header(name, tuple(named))


_TIMESTAMP = (Field("tx_timestamp", 16), Field("tsr", 1), 11, Field("ftype", 4))
_ENTROPY = Field("entropy", 32, hex=True)
_QUEUE_PAIRS = (Field("spdcid", 16), Field("dpdcid", 16))
_CONGESTION_CONTROL = (Field("cc_type", 4), Field("cc_fl", 4))
_OPERATION = Field("op", 2, names=_ENDPOINT_OPERATIONS)
_VENDOR_INFO = Field("vendor_info", 8)

BTH = _header(
    "BTH",
    Field("opcode", 8, hex=True, names=OPCODES),
    Field("m", 1),
    Field("se", 1),
    Field("pad", 2),
    Field("tver", 4),
    Field("p_key", 16, hex=True),
    Field("var_res", 8, hex=True),
    Field("dqp", 24),
    Field("a", 1),
    1,
    Field("rtx", 1),
    Field("ts", 1),
    Field("inv_res", 4, hex=True),
    Field("psn", 24),
)
METH = _header("METH", Field("rqmsn", 16), Field("msn", 16))
TSETH = _header("TSETH", *_TIMESTAMP)
RETH = _header("RETH", Field("va", 64, hex=True), Field("r_key", 32, hex=True), Field("dmalen", 32))
IMMDT = _header("ImmDt", Field("immdt", 32, hex=True))
AETH = _header("AETH", Field("syndrome", 8, hex=True, names=_SYNDROMES), Field("msn", 24))
SETH = _header(
    "SETH",
    9,
    Field("m", 2, names=_PATH_ADVICE),
    3,
    Field("pr", 1),
    1,
    Field("ack_psn_offset", 16, signed=True),
    _ENTROPY,
    *_QUEUE_PAIRS,
    8,
    Field("cack_psn", 24),
    *_CONGESTION_CONTROL,
    Field("mpr", 8),
    Field("sack_offset", 16, signed=True),
    Field("sack_bitmap", 64, hex=True),
)
CC_STATE = _header(
    "CC_STATE",
    Field("tx_timestamp", 16),
    1,
    Field("ooo_count", 15),
    Field("restore_cwnd", 1),
    Field("rcv_cwnd_pen", 7),
    Field("rcvd_bytes", 24),
)
NETH = _header(
    "NETH",
    16,
    Field("nack_reason", 8, names=_NACK_REASONS),
    _VENDOR_INFO,
    _ENTROPY,
    *_QUEUE_PAIRS,
    8,
    Field("nack_psn", 24),
    *_CONGESTION_CONTROL,
    8,
    Field("tx_timestamp", 16),
)
PETH = _header("PETH", 24, _VENDOR_INFO, Field("probe_id", 16), 16, *_QUEUE_PAIRS, *_TIMESTAMP)
ERTH = _header(
    "ERTH",
    14,
    _OPERATION,
    8,
    _VENDOR_INFO,
    Field("port_status_mask", 32, hex=True),
    32,
    *_TIMESTAMP,
)
EETH = _header("EETH", 12, _OPERATION, 18, 192, Field("tx_timestamp", 16), 48)

_CONTROL_HEADERS = {
    0xD1: (AETH,),
    0xD8: (ERTH,),
    0xD9: (EETH,),
    0xDC: (SETH, CC_STATE),
    0xDD: (NETH,),
    0xDE: (PETH,),
}
ROCE_HEADERS = {0x06: (RETH,), 0x09: (IMMDT,), 0x0A: (RETH,), 0x0B: (RETH, IMMDT), 0x11: (AETH,)}


def headers_after_bth(opcode: int, ts: int) -> tuple[Header, ...]:
    """None follow an opcode that MRC does not define."""
    if opcode not in WRITES:
        return _CONTROL_HEADERS.get(opcode, ())
    timestamp = (TSETH,) if ts else ()
    immediate = (IMMDT,) if opcode in _WRITES_WITH_IMMEDIATE else ()
    return (METH, *timestamp, RETH, *immediate)
