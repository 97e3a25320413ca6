"""The MRC 1.0 headers that follow the BTH. Each class is one kind of packet's body."""

import struct
from enum import IntEnum
from typing import NamedTuple, Self

from mrc_host.core.wire import Malformed, unpack_header


class Opcode(IntEnum):
    WRITE_FIRST = 0xC6
    WRITE_MIDDLE = 0xC7
    WRITE_LAST = 0xC8
    WRITE_LAST_IMMEDIATE = 0xC9
    WRITE_ONLY = 0xCA
    WRITE_ONLY_IMMEDIATE = 0xCB
    ACK = 0xD1
    ENDPOINT_REQUEST = 0xD8
    ENDPOINT_RESPONSE = 0xD9
    SACK = 0xDC
    NACK = 0xDD
    PROBE = 0xDE


WRITES = frozenset(range(Opcode.WRITE_FIRST, Opcode.WRITE_ONLY_IMMEDIATE + 1))
# What else has MRC's prefix and is no response, such as a Send or a Read, is refused with a NAK.
REQUESTS = WRITES | frozenset(range(0xC0, 0xE0)).difference(Opcode, range(0xCD, 0xD3))
WITH_IMMEDIATE = frozenset({Opcode.WRITE_LAST_IMMEDIATE, Opcode.WRITE_ONLY_IMMEDIATE})
WHOLE_MESSAGE = frozenset({Opcode.WRITE_ONLY, Opcode.WRITE_ONLY_IMMEDIATE})
ENDS_MESSAGE = WHOLE_MESSAGE | {Opcode.WRITE_LAST, Opcode.WRITE_LAST_IMMEDIATE}


class NackReason(IntEnum):
    TRIMMED = 0x01
    TRIMMED_LASTHOP = 0x02
    NO_BITMAP = 0x06
    NO_PKT_BUFFER = 0x07
    NO_RESOURCE = 0x0A
    PSN_OOR_WINDOW = 0x0B
    UNEXP_EVENT = 0x19


class Mark(IntEnum):
    """A SACK's `m` field: advice about the path that its trigger took."""

    NONE = 0
    SKIP_ONCE = 1
    ALWAYS_SKIP = 2


class EndpointOp(IntEnum):
    PORT_STATUS = 0
    EV_PROBE = 1


SACK_BITS = 64
ENDPOINT_QPN = 2
SERVICE_TIME_UNIT = 128e-9
LONGEST_SERVICE_TIME = 0xFFFF  # It also stands for any time that is longer.

METH_RETH = struct.Struct(">HHQII")

_METH_BYTES, _TSETH_BYTES, _RETH_BYTES = 4, 4, 16
_METH_TIMESTAMP = struct.Struct(">HHH")
_RETH = struct.Struct(">QII")
_WORD = struct.Struct(">I")
_SETH_CC_STATE = struct.Struct(">HhIHHIBBhQHHI")
_NETH = struct.Struct(">2xBxIHHIBxH")
_PETH = struct.Struct(">4xH2xHHH2x")
_ERTH = struct.Struct(">xB2xI4xH2x")
_EETH = struct.Struct(">xB26xH6x")
_PROBE_REPLY = 0x02
_TIMESTAMP_CC_TYPE = 0x20


class Write(NamedTuple):
    """METH, RETH and perhaps ImmDt. TSETH is read and never sent."""

    rqmsn: int
    msn: int
    va: int
    r_key: int
    dmalen: int
    immediate: int | None = None
    tx_timestamp: int = 0

    def pack(self) -> bytes:
        headers = METH_RETH.pack(self.rqmsn, self.msn, self.va, self.r_key, self.dmalen)
        return headers if self.immediate is None else headers + _WORD.pack(self.immediate)

    @classmethod
    def unpack(cls, body: memoryview, opcode: int, timestamped: bool) -> tuple[Self, memoryview]:
        """Also returns the payload."""
        va, r_key, dmalen, immediate, payload = read_write(body, opcode, timestamped)
        rqmsn, msn, timestamp = _METH_TIMESTAMP.unpack_from(body)
        return cls(rqmsn, msn, va, r_key, dmalen, immediate, timestamp * timestamped), payload


def read_write(
    body: memoryview, opcode: int, timestamped: int
) -> tuple[int, int, int, int | None, memoryview]:
    """All that placing a write needs: `va`, `r_key`, `dmalen`, the immediate and the payload."""
    start = _METH_BYTES + _TSETH_BYTES if timestamped else _METH_BYTES
    try:
        va, r_key, dmalen = _RETH.unpack_from(body, start)
        start += _RETH_BYTES
        if opcode in WITH_IMMEDIATE:
            return va, r_key, dmalen, _WORD.unpack_from(body, start)[0], body[start + 4 :]
    except struct.error:
        raise Malformed("short") from None
    return va, r_key, dmalen, None, body[start:]


def read_timestamp(body: memoryview) -> tuple[int, bool]:
    """TSETH's `tx_timestamp` and `tsr`. A trimmed packet may hold no more than these."""
    return int.from_bytes(body[4:6]), int.from_bytes(body[6:7]) >= 0x80


class Sack(NamedTuple):
    """SETH and CC_STATE."""

    m: int
    pr: bool
    ack_psn_offset: int  # The probe's id when pr is set.
    entropy: int
    spdcid: int
    dpdcid: int
    cack_psn: int
    sack_offset: int
    sack_bitmap: int
    tx_timestamp: int = 0
    ooo_count: int = 0
    rcvd_bytes: int = 0
    rcv_cwnd_pen: int = 0
    restore_cwnd: bool = False
    mpr: int = 0

    @property
    def service_time(self) -> float | None:
        """How long the responder held it, if the request had no timestamp to reflect."""
        known = self.tx_timestamp < LONGEST_SERVICE_TIME
        return self.tx_timestamp * SERVICE_TIME_UNIT if known else None

    def pack(self) -> bytes:
        (m, pr, trigger, entropy, spdcid, dpdcid, cack, offset, bitmap, time, ooo, received,
         penalty, restore, mpr) = self  # fmt: skip
        flags, flow = m << 5 | pr * _PROBE_REPLY, restore << 31 | penalty << 24 | received
        return _SETH_CC_STATE.pack(
            flags, trigger, entropy, spdcid, dpdcid, cack, 0, mpr, offset, bitmap, time, ooo, flow
        )

    @classmethod
    def unpack(cls, body: memoryview) -> Self:
        flags, trigger, entropy, spdcid, dpdcid, cack, _, mpr, offset, bitmap, time, ooo, flow = (
            unpack_header(_SETH_CC_STATE, body)
        )
        return tuple.__new__(  # In half the time that calling the class takes.
            cls,
            (flags >> 5 & 3, flags & _PROBE_REPLY != 0, trigger, entropy, spdcid, dpdcid,
             cack & 0xFFFFFF, offset, bitmap, time, ooo & 0x7FFF, flow & 0xFFFFFF,
             flow >> 24 & 0x7F, flow >> 31 != 0, mpr),
        )  # fmt: skip


class Nack(NamedTuple):
    """NETH."""

    nack_reason: int
    entropy: int
    spdcid: int
    dpdcid: int
    nack_psn: int
    tx_timestamp: int = 0

    def pack(self) -> bytes:
        return _NETH.pack(*self[:5], _TIMESTAMP_CC_TYPE, self.tx_timestamp)

    @classmethod
    def unpack(cls, body: memoryview) -> Self:
        reason, entropy, spdcid, dpdcid, psn, _, timestamp = unpack_header(_NETH, body)
        return cls(reason, entropy, spdcid, dpdcid, psn & 0xFFFFFF, timestamp)


class Probe(NamedTuple):
    """PETH: a reliability probe."""

    probe_id: int
    spdcid: int
    dpdcid: int
    tx_timestamp: int = 0

    def pack(self) -> bytes:
        return _PETH.pack(*self)

    @classmethod
    def unpack(cls, body: memoryview) -> Self:
        return cls(*unpack_header(_PETH, body))


class EndpointRequest(NamedTuple):
    """ERTH: an EV probe, or a port status update."""

    op: int
    port_status_mask: int = 0
    tx_timestamp: int = 0

    def pack(self) -> bytes:
        return _ERTH.pack(*self)

    @classmethod
    def unpack(cls, body: memoryview) -> Self:
        op, mask, timestamp = unpack_header(_ERTH, body)
        return cls(_endpoint_op(op), mask, timestamp)


class EndpointResponse(NamedTuple):
    """EETH."""

    op: int
    tx_timestamp: int = 0

    def pack(self) -> bytes:
        return _EETH.pack(self.op << 2, self.tx_timestamp)

    @classmethod
    def unpack(cls, body: memoryview) -> Self:
        op, timestamp = unpack_header(_EETH, body)
        return cls(_endpoint_op(op >> 2), timestamp)


def _endpoint_op(bits: int) -> int:
    if bits & 3 > EndpointOp.EV_PROBE:
        raise Malformed("unknown_opcode")
    return bits & 3
