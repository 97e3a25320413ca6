"""Scapy layers for MRC. Importing them binds UDP port 4791.

Ether() / IPv6() / IPv6() / UDP() / BTH(opcode=0xC6) / METH() / RETH(dmalen=3) / Raw(b"abc")
"""

# Scapy's classes have no types here, and neither do the values that they hand back.
# mypy: disable-error-code="misc, no-any-return"

from typing import Any, ClassVar

from scapy import fields
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.packet import Packet, Raw, bind_top_down

from mrc_lab.packets import headers
from mrc_lab.packets.envelope import UDP_SIZE
from mrc_lab.packets.headers import ICRC_SIZE
from mrc_lab.packets.icrc import compute_icrc, icrc_ok

__all__ = [
    "AETH",
    "BTH",
    "EETH",
    "ERTH",
    "METH",
    "NETH",
    "PETH",
    "RETH",
    "SETH",
    "TSETH",
    "CCState",
    "ImmDt",
    "bind_port",
    "icrc_ok",
]

_FIRST_DYNAMIC_PORT = 49152
_NACK_SIZE = headers.BTH.size + headers.NETH.size + ICRC_SIZE


def _fields(header: headers.Header, **defaults: int | None) -> list[Any]:
    def convert(field: headers.Field) -> Any:
        default = defaults.get(field.name, 0)
        if field.signed:
            return fields.SignedShortField(field.name, default)
        if field.names:
            return fields.BitEnumField(field.name, default, field.bits, dict(field.names))
        kind = fields.XBitField if field.hex else fields.BitField
        return kind(field.name, default, field.bits)

    return [convert(field) for field in header.fields]


class _Trailing(fields.Field):
    """A value that belongs to the BTH but is not in it. The BTH reads and writes these itself."""

    def addfield(self, pkt: Packet, s: bytes, val: Any) -> bytes:
        return s

    def getfield(self, pkt: Packet, s: bytes) -> tuple[bytes, Any]:
        return s, self.default

    def i2repr(self, pkt: Packet, x: Any) -> str:
        return f"{x:#010x}" if type(x) is int else repr(x)


class _Layer(Packet):
    header: ClassVar[headers.Header]

    def guess_payload_class(self, payload: bytes) -> type:
        """Part of a header stays raw: scapy would show defaults for the fields that are missing."""
        bth = self
        while bth is not None and not isinstance(bth, BTH):
            bth = bth.underlayer
        if bth is None:
            return Raw
        order = (headers.BTH, *headers.headers_after_bth(bth.opcode, bth.ts))
        following = order[order.index(self.header) + 1 :] if self.header in order else ()
        return _LAYERS[following[0]] if following and len(payload) >= following[0].size else Raw


class BTH(_Layer):
    """The base transport header, which also looks after the pad and the ICRC at the packet's end.

    `pad`, `ts`, `pad_bytes` and `icrc` are worked out when they are None. `icrc` reads in wire
    order, as in Wireshark. `cut` says that the frame ends early, with neither pad nor ICRC.
    With a RoCEv2 opcode, `se` comes before `m` on the wire.
    """

    header = headers.BTH
    fields_desc = (
        *_fields(header, opcode=0xCA, pad=None, p_key=0xFFFF, ts=None),
        _Trailing("pad_bytes", None),
        _Trailing("icrc", None),
        _Trailing("cut", False),
    )

    @classmethod
    def dispatch_hook(cls, _pkt: bytes | None = None, *args: Any, **kwargs: Any) -> type:
        return Raw if _pkt and len(_pkt) < cls.header.size else cls

    def post_build(self, pkt: bytes, pay: bytes) -> bytes:
        head = bytearray(pkt)
        if not headers.has_mrc_bth(self.opcode):
            head[1] = self.se << 7 | self.m << 6 | head[1] & 0x3F
        if self.pad is None and self.opcode in headers.WRITES:
            head[1] |= -len(pay) % 4 << 4
        if self.ts is None and self.haslayer(TSETH):
            head[8] |= 0x10
        if self.cut:
            return bytes(head) + pay
        pad = bytes(head[1] >> 4 & 3) if self.pad_bytes is None else self.pad_bytes
        body = bytes(head) + pay + pad
        return body + (self._icrc_of(body) if self.icrc is None else self.icrc.to_bytes(ICRC_SIZE))

    def post_dissect(self, s: bytes) -> bytes:
        self.raw_packet_cache = None  # Or building would skip post_build, and lose the trailer.
        if not headers.has_mrc_bth(self.opcode):
            self.fields["m"], self.fields["se"] = self.se, self.m
        trailer = self.pad + ICRC_SIZE
        if len(s) < trailer or self._ends_early():
            self.cut = True
            return s
        self.pad_bytes = s[-trailer:-ICRC_SIZE] if any(s[-trailer:-ICRC_SIZE]) else None
        self.icrc = int.from_bytes(s[-ICRC_SIZE:])
        return s[:-trailer]

    def mysummary(self) -> str:
        roce = headers.ROCE_OPCODES.get(self.opcode)
        name = f"RoCEv2 {roce}" if roce else "MRC %BTH.opcode%"
        return self.sprintf(f"{name} dqp=%BTH.dqp% psn=%BTH.psn%")

    def _ends_early(self) -> bool:
        if self.opcode == headers.NACK:  # Its UDP length may be the trimmed packet's.
            return len(self.original) < _NACK_SIZE
        udp = self.underlayer
        return isinstance(udp, UDP) and UDP_SIZE + len(self.original) < udp.len

    def _icrc_of(self, body: bytes) -> bytes:
        """The layers below have no lengths yet, so a copy of them is built around `body`."""
        ip = udp = self.underlayer
        while ip is not None and not isinstance(ip, IP | IPv6):
            ip = ip.underlayer
        if ip is None or not isinstance(udp, UDP):
            return bytes(ICRC_SIZE)
        copy = ip.copy()
        copy[UDP].remove_payload()
        copy[UDP].sport, copy[UDP].dport, copy[UDP].chksum = udp.sport, udp.dport, 0
        packet = bytes(copy / Raw(body + bytes(ICRC_SIZE)))[:-ICRC_SIZE]
        return compute_icrc(packet, len(packet) - len(body) - UDP_SIZE)


class METH(_Layer):
    header = headers.METH
    fields_desc = _fields(header)


class TSETH(_Layer):
    header = headers.TSETH
    fields_desc = _fields(header, ftype=1)


class RETH(_Layer):
    header = headers.RETH
    fields_desc = _fields(header)


class ImmDt(_Layer):
    header = headers.IMMDT
    fields_desc = _fields(header)


class AETH(_Layer):
    header = headers.AETH
    fields_desc = _fields(header, syndrome=0x1F)


class SETH(_Layer):
    header = headers.SETH
    fields_desc = _fields(header)


class CCState(_Layer):
    header = headers.CC_STATE
    fields_desc = _fields(header)


class NETH(_Layer):
    header = headers.NETH
    fields_desc = _fields(header, nack_reason=1, cc_type=2)


class PETH(_Layer):
    header = headers.PETH
    fields_desc = _fields(header)


class ERTH(_Layer):
    header = headers.ERTH
    fields_desc = _fields(header)


class EETH(_Layer):
    header = headers.EETH
    fields_desc = _fields(header)


_LAYERS = {layer.header: layer for layer in _Layer.__subclasses__()}


def bind_port(port: int) -> None:
    """Dissects UDP to `port` as MRC too."""
    # Ahead of scapy's own bindings, since the source port is entropy and may be any protocol's.
    UDP.payload_guess = [({"dport": port}, BTH), *UDP.payload_guess]


bind_port(headers.UDP_PORT)
bind_top_down(UDP, BTH, sport=_FIRST_DYNAMIC_PORT, dport=headers.UDP_PORT, chksum=0)
for _opcode in headers.OPCODES.keys() - set(headers.WRITES):
    bind_top_down(BTH, _LAYERS[headers.headers_after_bth(_opcode, 0)[0]], opcode=_opcode)
