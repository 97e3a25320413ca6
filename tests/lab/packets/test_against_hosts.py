"""The scapy layers and the hosts' wire format share no code, and must agree byte for byte."""

from dataclasses import asdict

import pytest
from scapy.layers.inet import UDP
from scapy.layers.l2 import Ether

from mrc_fabric import Fabric
from mrc_host.core import infiniband, wire
from mrc_host.mrc import headers
from mrc_lab.packets.layers import BTH, icrc_ok
from tests.lab.packets.samples import BODIES, PAYLOAD, flip, frame, trim

FABRIC = Fabric(planes=1, t0_per_plane=2, t1_per_plane=1, hosts_per_t0=1)
ROUTE = FABRIC.topology.path(0, 1, 0)
TRIMMED = 4
PAIR = {"spdcid": 0x1234, "dpdcid": 0x5678}
WRITE = headers.Write(0x0102, 0x0304, 0xF122334455667788, 0x99AABBCC, 70000)
HOST_BODIES = {
    "write": WRITE,
    "ack": infiniband.Ack(0x62, 0x010203),
    "sack": headers.Sack(
        m=2,
        pr=True,
        ack_psn_offset=-3,
        entropy=0x8001C002,
        cack_psn=405,
        sack_offset=-268,
        sack_bitmap=0x8000000000000005,
        tx_timestamp=77,
        ooo_count=0x4001,
        rcvd_bytes=99999,
        rcv_cwnd_pen=65,
        restore_cwnd=True,
        mpr=8,
        **PAIR,
    ),
    "nack": headers.Nack(nack_reason=2, entropy=0xA0B0C0D, nack_psn=12, tx_timestamp=5, **PAIR),
    "probe": headers.Probe(probe_id=0x4321, tx_timestamp=0xBEEF, **PAIR),
    "endpoint-request": headers.EndpointRequest(op=1, port_status_mask=0xB, tx_timestamp=0xBEEF),
    "endpoint-response": headers.EndpointResponse(op=1, tx_timestamp=0xCAFE),
}


@pytest.mark.parametrize("body", HOST_BODIES)
def test_the_layers_read_what_a_host_sends(body):
    opcode, fields = BODIES[body].opcode, HOST_BODIES[body]
    payload = PAYLOAD if body == "write" else b""
    framer = wire.Framer(0, 1, ROUTE, 4791)
    sent = framer.frame(0, opcode, 77, 88, fields.pack(), payload, flags=wire.RETRANSMISSION)

    seen = Ether(sent)
    assert icrc_ok(sent)
    assert (seen.opcode, seen.dqp, seen.psn, seen.rtx, seen.a) == (opcode, 77, 88, 1, 0)
    assert getattr(seen, "load", b"") == payload
    expected = asdict(fields) if body == "sack" else fields._asdict()
    if body == "write":
        del expected["immediate"], expected["tx_timestamp"]
    assert {name: getattr(seen[BTH].payload, name) for name in expected} == expected
    del seen[BTH].icrc, seen[BTH].pad, seen[UDP].len
    assert bytes(seen) == sent


@pytest.mark.parametrize("encapsulation", ["ipv6", "srv6", "srh"])
@pytest.mark.parametrize("body", [body for body in HOST_BODIES if body != "write"])
def test_a_host_reads_control_packets_that_the_layers_build(body, encapsulation):
    packet = wire.parse(frame(body, encapsulation), 4791, ())
    assert (packet.opcode, packet.psn) == (BODIES[body].opcode, BODIES[body].psn)
    assert type(HOST_BODIES[body]).unpack(packet.body) == HOST_BODIES[body]


def test_a_host_reads_a_write_with_every_option():
    packet = wire.parse(frame("write-with-everything"), 4791, ())
    assert packet.flags == wire.RETRANSMISSION | wire.TIMESTAMPED
    write, payload = headers.Write.unpack(packet.body, packet.opcode, timestamped=True)
    assert write == WRITE._replace(immediate=0xDEADBEEF, tx_timestamp=0xBEEF)
    assert payload == b"ab"


def test_a_host_takes_a_trimmed_write_and_a_trim_nack_but_not_a_damaged_write():
    packet = wire.parse(trim(frame(), 128, TRIMMED), 4791, {TRIMMED})
    assert (packet.trimmed, packet.psn, packet.udp_length) == (True, 0xFEDCBA, 348)
    assert wire.parse(frame("nack", len=348), 4791, ()).udp_length == 348
    with pytest.raises(wire.Malformed, match="bad_icrc"):
        wire.parse(flip(frame(), 200), 4791, ())
