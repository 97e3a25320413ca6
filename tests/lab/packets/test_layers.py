import subprocess
import sys
from pathlib import Path

import pytest
from scapy.layers.inet import UDP
from scapy.layers.l2 import Ether
from scapy.packet import Raw

from mrc_lab.packets.layers import BTH, METH, NETH, RETH, bind_port, icrc_ok
from tests.lab.packets.samples import BODIES, ENCAPSULATIONS, PAYLOAD, flip, frame, trim


@pytest.mark.parametrize("encapsulation", ENCAPSULATIONS)
@pytest.mark.parametrize("body", BODIES)
def test_what_is_built_is_valid_and_dissects_to_the_same_fields(body, encapsulation):
    built = frame(body, encapsulation)
    seen = Ether(built)

    assert icrc_ok(built)
    assert bytes(seen) == built
    assert seen[BTH].layers() == BODIES[body].layers()
    for layer in BODIES[body].iterpayloads():
        assert {name: seen[type(layer)].getfieldval(name) for name in layer.fields} == layer.fields


@pytest.mark.parametrize(
    ("body", "length"),
    [
        ("empty-write", 44),
        ("write", 44 + 301 + 3),
        ("write-with-everything", 44 + 4 + 4 + 2 + 2),
        ("ack", 28),
        ("endpoint-request", 40),
        ("endpoint-response", 60),
        ("sack", 60),
        ("nack", 44),
        ("probe", 40),
    ],
)
def test_udp_lengths_are_the_specifications(body, length):
    udp = Ether(frame(body))[UDP]
    assert (udp.dport, udp.len, udp.chksum) == (4791, length, 0)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("endpoint-request", "0001 0006 0000000b 00000000 beef 8001"),
        ("endpoint-response", "0004 0000" + "00" * 24 + "cafe 0000 00000000"),
    ],
)
def test_op_has_a_different_place_in_a_request_and_its_response(body, expected):
    assert bytes(BODIES[body].payload) == bytes.fromhex(expected)


def test_the_icrc_ignores_exactly_what_a_switch_may_change():
    whole = frame("ack", "ipv6")
    ignored = [n for n in range(14, len(whole)) if icrc_ok(flip(whole, n))]
    class_and_label, hop_limit, udp_checksum, var_res = [14, 15, 16, 17], 21, [60, 61], 66
    assert ignored == [*class_and_label, hop_limit, *udp_checksum, var_res]


@pytest.mark.parametrize("encapsulation", ["ipv4", "ipv6"])
def test_the_icrc_is_that_of_scapys_own_roce_layer(encapsulation):
    script = (
        "import sys; from scapy.contrib.roce import BTH; from scapy.layers.l2 import Ether;"
        "packet = Ether(sys.stdin.buffer.read()); del packet[BTH].icrc;"
        "sys.stdout.buffer.write(bytes(packet))"
    )
    ours = frame("write", encapsulation)
    theirs = subprocess.run(
        [sys.executable, "-c", script], input=flip(ours, -1), capture_output=True, check=True
    )
    if theirs.stdout.endswith(bytes(4)):
        pytest.skip(f"this release of scapy has no ICRC for {encapsulation}")
    assert theirs.stdout == ours


def test_a_changed_packet_keeps_its_icrc_until_that_is_deleted():
    packet = Ether(frame())
    packet[BTH].psn = 1
    assert not icrc_ok(bytes(packet))
    del packet[BTH].icrc
    assert icrc_ok(bytes(packet))


def test_a_trim_nack_borrows_its_udp_length():
    built = frame("nack", len=4140)
    seen = Ether(built)
    assert icrc_ok(built)
    assert (seen[UDP].len, seen[NETH].nack_psn, seen[BTH].cut) == (4140, 12, False)
    assert not seen[NETH].payload


@pytest.mark.parametrize("rewrite_length", [True, False])
def test_a_trimmed_frame_keeps_its_last_bytes_as_payload(rewrite_length):
    trimmed = trim(frame(), 200, dscp=4, rewrite_length=rewrite_length)
    seen = Ether(trimmed)
    assert (seen[BTH].cut, seen[BTH].icrc, seen[RETH].dmalen) == (True, None, 70000)
    assert seen[Raw].load == PAYLOAD[: 200 - 134]
    assert not icrc_ok(trimmed)


def test_half_a_header_stays_raw_and_no_byte_is_lost():
    whole = frame("write-with-everything")
    for size in range(102, len(whole)):
        seen = Ether(whole[:size])
        assert bytes(seen) == whole[:size]
        assert (BTH in seen, METH in seen, RETH in seen) == (size >= 114, size >= 118, size >= 138)


def test_another_port_can_be_bound_whatever_the_source_port():
    built = frame(sport=500, dport=14971)
    assert BTH not in Ether(built)
    bind_port(14971)
    assert Ether(built)[BTH].psn == 0xFEDCBA
    assert Ether(frame())[UDP].dport == 4791


def test_the_import_is_light_and_quiet():
    script = "import sys, mrc_lab.packets.layers; print('scapy.all' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_the_example_in_the_docs():
    page = (Path(__file__).parents[3] / "docs" / "packets.md").read_text()
    names = {}
    exec(page.split("```python\n")[1].split("```")[0], names)
    assert names["seen"][RETH].r_key == 7
