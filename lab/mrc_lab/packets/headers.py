"""MRC's and RoCEv2's headers as tables of fields in wire order, for the layers and the decoder."""

from collections.abc import Collection, Mapping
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

NACK_REASONS = {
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

    @cached_property
    def _layout(self) -> list[tuple[str, int, int, int, bool]]:
        """Each field's name, shift, mask and sign bit, and whether it is shown when zero."""
        layout, left = [], 8 * self.size
        for field in self.fields:
            left -= field.bits
            sign = field.signed << field.bits - 1
            layout.append((field.name, left, (1 << field.bits) - 1, sign, not field.is_reserved))
        return layout

    def unpack(self, data: bytes) -> dict[str, int]:
        """Takes exactly `size` bytes, and leaves out reserved fields that are zero."""
        whole = int.from_bytes(data)
        return {
            name: (value ^ sign) - sign
            for name, shift, mask, sign, is_shown in self._layout
            if (value := whole >> shift & mask) or is_shown
        }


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
    Field("nack_reason", 8, names=NACK_REASONS),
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


def headers_after_bth(opcode: int, ts: int) -> tuple[Header, ...]:
    """None follow an opcode that MRC does not define."""
    if opcode not in WRITES:
        return _CONTROL_HEADERS.get(opcode, ())
    timestamp = (TSETH,) if ts else ()
    immediate = (IMMDT,) if opcode in _WRITES_WITH_IMMEDIATE else ()
    return (METH, *timestamp, RETH, *immediate)


# RoCEv2 shares MRC's port. An opcode's top three bits are the service, the rest the operation.
ROCE_WRITES = range(0x06, 0x0C)
CNP = 0x81

_ROCE_SYNDROMES = {
    **dict.fromkeys(range(0x20), "ACK"),  # The low five bits are credits.
    **dict.fromkeys(range(0x20, 0x40), "RNR NAK"),  # The low five bits are a time to wait.
    **_SYNDROMES,
    0x64: "NAK invalid RD request",
}
_ROCE_AETH = _header(
    "AETH", Field("syndrome", 8, hex=True, names=_ROCE_SYNDROMES), Field("msn", 24)
)
_RDETH = _header("RDETH", 8, Field("ee_context", 24))
_DETH = _header("DETH", Field("q_key", 32, hex=True), 8, Field("src_qp", 24))
_XRCETH = _header("XRCETH", 8, Field("xrc_srq", 24))
_IETH = _header("IETH", Field("invalidate_r_key", 32, hex=True))
_FETH = _header("FETH", 26, Field("selectivity", 2), Field("placement", 4, hex=True))
_ATOMIC_ETH = _header(
    "AtomicETH",
    Field("va", 64, hex=True),
    Field("r_key", 32, hex=True),
    Field("swap_add", 64, hex=True),
    Field("compare", 64, hex=True),
)
_ATOMIC_ACK_ETH = _header("AtomicAckETH", Field("original", 64, hex=True))

_OPERATIONS: dict[int, tuple[str, tuple[Header, ...]]] = {
    0x00: ("Send First", ()),
    0x01: ("Send Middle", ()),
    0x02: ("Send Last", ()),
    0x03: ("Send Last with Immediate", (IMMDT,)),
    0x04: ("Send Only", ()),
    0x05: ("Send Only with Immediate", (IMMDT,)),
    0x06: ("Write First", (RETH,)),
    0x07: ("Write Middle", ()),
    0x08: ("Write Last", ()),
    0x09: ("Write Last with Immediate", (IMMDT,)),
    0x0A: ("Write Only", (RETH,)),
    0x0B: ("Write Only with Immediate", (RETH, IMMDT)),
    0x0C: ("Read Request", (RETH,)),
    0x0D: ("Read Response First", (_ROCE_AETH,)),
    0x0E: ("Read Response Middle", ()),
    0x0F: ("Read Response Last", (_ROCE_AETH,)),
    0x10: ("Read Response Only", (_ROCE_AETH,)),
    0x11: ("ACK", (_ROCE_AETH,)),
    0x12: ("Atomic ACK", (_ROCE_AETH, _ATOMIC_ACK_ETH)),
    0x13: ("Compare and Swap", (_ATOMIC_ETH,)),
    0x14: ("Fetch and Add", (_ATOMIC_ETH,)),
    0x15: ("Resync", ()),
    0x16: ("Send Last with Invalidate", (_IETH,)),
    0x17: ("Send Only with Invalidate", (_IETH,)),
    0x1C: ("Flush", (_FETH, RETH)),
    0x1D: ("Atomic Write", (RETH,)),
}
_RESPONSES = range(0x0D, 0x13)


class _Service(NamedTuple):
    name: str
    first_opcode: int
    operations: Collection[int]
    request_headers: tuple[Header, ...] = ()  # These come before the operation's own.
    response_headers: tuple[Header, ...] = ()

    def headers(self, operation: int) -> tuple[Header, ...]:
        first = self.response_headers if operation in _RESPONSES else self.request_headers
        return (*first, *_OPERATIONS[operation][1])


_SERVICES = (
    _Service("RC", 0x00, _OPERATIONS.keys() - {0x15}),
    _Service("UC", 0x20, range(0x0C)),
    _Service("RD", 0x40, range(0x16), (_RDETH, _DETH), (_RDETH,)),
    _Service("UD", 0x60, (0x04, 0x05), (_DETH,)),
    _Service("XRC", 0xA0, (*range(0x15), 0x16, 0x17), (_XRCETH,)),
)
ROCE_OPCODES = {CNP: "CNP"} | {
    service.first_opcode + operation: f"{service.name} {_OPERATIONS[operation][0]}"
    for service in _SERVICES
    for operation in service.operations
}
ROCE_HEADERS = {
    service.first_opcode + operation: service.headers(operation)
    for service in _SERVICES
    for operation in service.operations
}
ROCE_BTH = _header(
    "BTH",
    Field("opcode", 8, hex=True, names=ROCE_OPCODES),
    Field("se", 1),
    Field("m", 1),
    Field("pad", 2),
    Field("tver", 4),
    Field("p_key", 16, hex=True),
    Field("fecn", 1),
    Field("becn", 1),
    Field("var_res", 6, hex=True),
    Field("dqp", 24),
    Field("a", 1),
    7,
    Field("psn", 24),
)


def has_mrc_bth(opcode: int) -> bool:
    """MRC's opcodes start with the bits 110. Its BTH has `m` before `se`, and two more flags."""
    return opcode >> 5 == 0b110
