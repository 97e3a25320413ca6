"""What other people's captures hold, built with scapy's layers or by hand, and not with ours."""

import struct

from scapy.contrib.geneve import GENEVE, GeneveOptions
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import GRE
from scapy.layers.vxlan import VXLAN
from scapy.packet import Raw

from mrc_lab.packets.icrc import compute_icrc
from tests.lab.packets.samples import ETHERNET

MACS = bytes(ETHERNET)[:12]


def carrier(dscp=0, version=4, **fields):
    if version == 6:
        return ETHERNET / IPv6(src="2001:db8::1", dst="2001:db8::2", tc=dscp << 2, **fields)
    return ETHERNET / IP(src="192.0.2.1", dst="192.0.2.2", tos=dscp << 2, **fields)


def erspan_ii(frame, dscp=0, truncated=0):
    header = struct.pack("!HHI", 1 << 12 | 100, truncated << 10 | 7, 9)
    gre = GRE(proto=0x88BE, seqnum_present=1, sequence_number=3)
    return bytes(carrier(dscp) / gre / Raw(header + frame))


def erspan_iii(frame, dscp=0, truncated=0, subheader=b"", kind=0):
    last = kind << 10 | 1 << 3 | bool(subheader)
    header = struct.pack("!HHII", 2 << 12 | 100, truncated << 10 | 7, 123456, last) + subheader
    gre = GRE(proto=0x22EB, seqnum_present=1)
    return bytes(carrier(dscp, version=6) / gre / Raw(header + frame))


def gre(protocol, skip=0, before=b"", **flags):
    return lambda frame, dscp=0: bytes(
        carrier(dscp) / GRE(proto=protocol, **flags) / Raw(before + frame[skip:])
    )


def over_udp(port, header, skip=0):
    return lambda frame, dscp=0: bytes(
        carrier(dscp) / UDP(sport=50000, dport=port) / Raw(bytes(header) + frame[skip:])
    )


def over_ip(protocol, header=b"", skip=0):
    return lambda frame, dscp=0: bytes(
        carrier(dscp, proto=protocol) / Raw(bytes(header) + frame[skip:])
    )


def tagged(*tpids):
    tags = b"".join(struct.pack("!HH", tpid, 3 << 13 | 10 + n) for n, tpid in enumerate(tpids))
    return lambda frame: frame[:12] + tags + frame[12:]


LABELS = bytes(MPLS(label=16, s=0)) + bytes(MPLS(label=17, s=1))
_OPTION = GeneveOptions(classid=0x0102, type=1, length=1, data=b"abcd")

# Each takes an Ethernet frame that holds IPv6, and perhaps the DSCP of its own IP header.
MIRRORS = {
    "erspan-i": gre(0x88BE),
    "erspan-ii": erspan_ii,
    "erspan-iii": erspan_iii,
    "erspan-iii-subheader": lambda frame, dscp=0: erspan_iii(frame, dscp, subheader=b"\x0c" * 8),
    "erspan-iii-ip": lambda frame, dscp=0: erspan_iii(frame[14:], dscp, kind=2),
    "gre-ethernet": gre(0x6558),
    "spectrum": gre(0x8949, before=bytes(22)),
}
TUNNELS = {
    "gre-ip": gre(0x86DD, skip=14, chksum_present=1, key_present=1, seqnum_present=1),
    "nvgre": gre(0x6558, key_present=1, key=5),
    "gre-in-udp": over_udp(4754, GRE(proto=0x86DD), skip=14),
    "vxlan": over_udp(4789, VXLAN(flags=8, vni=5000)),
    "vxlan-linux": over_udp(8472, VXLAN(flags=8, vni=5000)),
    "vxlan-gpe": over_udp(4790, VXLAN(flags=0x0C, NextProtocol=2, vni=5000), skip=14),
    "geneve": over_udp(6081, GENEVE(proto=0x6558, vni=5000, options=[_OPTION])),
    "mpls-in-udp": over_udp(6635, LABELS, skip=14),
    "mpls-in-gre": gre(0x8847, skip=14, before=LABELS),
    "mpls-in-ip": over_ip(137, LABELS, skip=14),
    "ethernet-in-ip": over_ip(143),
}
# These take only the frame.
OTHERS = {
    "ip-in-ip": over_ip(41, skip=14),
    "mpls": lambda frame: MACS + b"\x88\x47" + LABELS + frame[14:],
    "pseudowire": lambda frame: MACS + b"\x88\x47" + LABELS + bytes(4) + frame,
    "bare-pseudowire": lambda frame: MACS + b"\x88\x47" + LABELS + frame,
    "tag-9100": tagged(0x9100),
    "stacked-tags": tagged(0x88A8, 0x9100, 0x8100),
    "odd-tpids": tagged(0x9200, 0x1234, 0xABCD),
    "vn-tag": lambda frame: MACS + b"\x89\x26" + bytes(4) + frame[12:],
    "e-tag": lambda frame: MACS + b"\x89\x3f" + bytes(6) + frame[12:],
    "r-tag": lambda frame: MACS + b"\xf1\xc1" + bytes(4) + frame[12:],
    "snap": lambda frame: (
        MACS + (len(frame) - 6).to_bytes(2) + b"\xaa\xaa\x03\x00\x00\x00" + frame[12:]
    ),
    "mirrored-tunnel": lambda frame: erspan_ii(tagged(0x8100)(TUNNELS["vxlan"](frame)) + b"FCS!"),
}
WRAPPINGS = MIRRORS | TUNNELS | OTHERS
KNOWN_TO_WIRESHARK = {
    name: wrap
    for name, wrap in WRAPPINGS.items()
    if name not in ("spectrum", "odd-tpids", "erspan-iii-ip", "vxlan-linux")
    and "pseudowire" not in name  # It guesses these from the makers of their MAC addresses.
}


def roce(opcode, body=b"", flags=0, version=4, dscp=26, congestion=0):
    """`flags` is the BTH's second byte, and `congestion` its fifth."""
    transport = struct.pack("!BBHII", opcode, flags, 0xFFFF, congestion << 24 | 17, 5) + body
    udp = UDP(sport=50000, dport=4791, chksum=0)
    frame = bytes(carrier(dscp, version) / udp / Raw(transport + bytes(4)))[:-4]
    return frame + compute_icrc(frame[14:], 20 if version == 4 else 40)


def _tlv(kind, value):
    return (kind << 9 | len(value)).to_bytes(2) + value


def lldp(name=b"leaf1"):
    tlvs = (1, b"\x04" + MACS[6:]), (2, b"\x05Ethernet8"), (3, b"\x00\x78"), (5, name), (0, b"")
    return MACS + b"\x88\xcc" + b"".join(_tlv(*tlv) for tlv in tlvs)


PFC = (MACS + struct.pack("!11H", 0x8808, 0x0101, 0b11000, 1, 2, 3, 65535, 0, 6, 7, 8)).ljust(
    60, b"\0"
)
PAUSE = (MACS + struct.pack("!3H", 0x8808, 1, 512)).ljust(60, b"\0")
STP = (MACS + b"\x00\x2e\x42\x42\x03").ljust(60, b"\0")
