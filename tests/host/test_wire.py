"""Frames and headers, against a second encoding made field by field from the specification."""

import zlib
from ipaddress import IPv6Address

import pytest

from mrc_host.core import wire
from mrc_host.core.infiniband import Ack
from mrc_host.core.wire import Malformed
from mrc_host.mrc.headers import (
    EndpointRequest,
    EndpointResponse,
    Nack,
    Probe,
    Sack,
    Write,
)
from tests.host.harness import FABRIC, marked, trimmed

SOURCE, TARGET = IPv6Address("fd00:4d52:4300::1:0"), IPv6Address("fd00:4d52:4300::1:1")
PATH = IPv6Address("fcbb:bbbb:4400:8402:4401:c400::")  # p1-t0-0, p1-t1-2, p1-t0-1, downlink 0.
FRAMER = wire.Framer(0, 1, FABRIC.topology.path(0, 1, FABRIC.topology.paths_in(1, 0, 1)[2]), 4791)


def bits(*fields):
    """Fields of (width, value), most significant first."""
    text = "".join(format(value % 2**width, f"0{width}b") for width, value in fields)
    return int(text, 2).to_bytes(len(text) // 8)


def ipv6(traffic_class, label, length, protocol, hops, target):
    first = bits((4, 6), (8, traffic_class), (20, label), (16, length), (8, protocol), (8, hops))
    return first + SOURCE.packed + target.packed


def inner_packet(traffic_class, label, hops, checksum, reserved):
    udp = bits((16, 0xC402), (16, 4791), (16, 52), (16, checksum))
    bth = bits(
        (8, 0xCA), (2, 0), (2, 3), (4, 0), (16, 0xFFFF), (8, reserved), (24, 0x123456),
        (1, 1), (1, 0), (1, 1), (1, 0), (4, 0), (24, 0xABCDEF),
    )  # fmt: skip
    body = bits((16, 1), (16, 2), (64, 3), (32, 4), (32, 5)) + b"hello\0\0\0"
    return ipv6(traffic_class, label, 52, 17, hops, TARGET) + udp + bth + body


ICRC = zlib.crc32(b"\xff" * 8 + inner_packet(-1, -1, -1, -1, -1)).to_bytes(4, "little")
INNER = inner_packet(26 << 2 | 2, 0x403, 64, 0, 0) + ICRC
ETHERNET = bytes.fromhex("020101000000 020301000000 86dd")
FRAME = ETHERNET + ipv6(26 << 2 | 2, 0x403, 92, 41, 64, PATH) + INNER


def parse(frame):
    return wire.parse(frame, 4791, {32, 34})


def test_a_write_is_built_byte_for_byte():
    body = Write(1, 2, 3, 4, 5).pack()
    assert FRAMER.frame(26, 0xCA, 0x123456, 0xABCDEF, body, b"hello", flags=0xA0, ecn=2) == FRAME


SRH = bits((8, 41), (8, 2), (8, 4), (8, 0), (32, 0)) + PATH.packed


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME + bytes(9),
        ETHERNET + INNER,
        ETHERNET + ipv6(26 << 2, 0, 116, 43, 64, PATH) + SRH + INNER,
    ],
    ids=["plain", "padded", "decapsulated", "with an SRH"],
)
def test_a_write_is_read(frame):
    packet = parse(frame)
    assert (packet.source, packet.destination) == (SOURCE.packed, TARGET.packed)
    assert (packet.opcode, packet.qpn, packet.psn) == (0xCA, 0x123456, 0xABCDEF)
    assert (packet.flags, packet.entropy, packet.dscp) == (0xA0, 0x0403C402, 26)
    assert Write.unpack(packet.body, packet.opcode, False) == (Write(1, 2, 3, 4, 5), b"hello")


LAYOUTS = [
    (Ack(0x62, 0x010203), [(8, 0x62), (24, 0x010203)]),
    (
        Sack(2, True, -3, 0xA1A2A3A4, 5, 6, 0x70809, -10, 2**63 + 1, 11, 12, 13, 99, True, 14),
        [
            (9, 0), (2, 2), (3, 0), (1, 1), (1, 0), (16, -3), (32, 0xA1A2A3A4), (16, 5), (16, 6),
            (8, 0), (24, 0x70809), (8, 0), (8, 14), (16, -10), (64, 2**63 + 1),
            (16, 11), (1, 0), (15, 12), (1, 1), (7, 99), (24, 13),
        ],
    ),
    (
        Nack(2, 0xA1A2A3A4, 5, 6, 0x70809, 11),
        [
            (16, 0), (8, 2), (8, 0), (32, 0xA1A2A3A4), (16, 5), (16, 6), (8, 0), (24, 0x70809),
            (4, 2), (12, 0), (16, 11),
        ],
    ),
    (Probe(7, 5, 6), [(32, 0), (16, 7), (16, 0), (16, 5), (16, 6), (32, 0)]),
    (EndpointRequest(1, 0xF0F1), [(14, 0), (2, 1), (16, 0), (32, 0xF0F1), (64, 0)]),
    (EndpointResponse(1, 11), [(12, 0), (2, 1), (18, 0), (192, 0), (16, 11), (48, 0)]),
]  # fmt: skip


@pytest.mark.parametrize(("header", "fields"), LAYOUTS, ids=[type(h).__name__ for h, _ in LAYOUTS])
def test_header_layout(header, fields):
    assert header.pack() == bits(*fields)
    assert type(header).unpack(bits(*fields)) == header
    with pytest.raises(Malformed, match="short"):
        type(header).unpack(bits(*fields)[:-1])


def test_a_timestamp_and_an_immediate_are_read():
    body = bits((16, 1), (16, 2), (16, 77), (16, 1), (64, 3), (32, 4), (32, 2), (32, 9)) + b"hi"
    assert Write.unpack(body, 0xCB, True) == (Write(1, 2, 3, 4, 2, 9, 77), b"hi")


def test_the_icrc_covers_all_that_a_switch_may_not_change():
    free = {0, 1, 2, 3, 7, 46, 47, 52}  # Class and label, hop limit, checksum, a BTH byte.
    for position in range(len(INNER)):
        frame = bytearray(FRAME)
        frame[54 + position] ^= 1
        if position in free:
            assert parse(bytes(frame)).body == parse(FRAME).body
        else:
            with pytest.raises(Malformed):
                parse(bytes(frame))


def test_every_truncation_is_refused():
    for length in range(len(FRAME)):
        with pytest.raises(Malformed):
            parse(FRAME[:length])


def test_the_outer_header_tells_of_trims_and_marks():
    packet = parse(trimmed(FRAME))
    assert (packet.trimmed, packet.psn, packet.udp_length) == (True, 0xABCDEF, 52)
    assert parse(marked(FRAME)).congested
    assert not parse(FRAME).congested


def test_another_udp_port_is_not_mrc():
    with pytest.raises(Malformed, match="not_mrc"):
        wire.parse(FRAME, 4971, ())
