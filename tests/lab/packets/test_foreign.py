"""Captures from real switches are mirrored, tunnelled and tagged, and hold more than MRC."""

import json
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import UDP, fragment
from scapy.layers.inet6 import IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import Ether
from scapy.packet import Raw

from mrc_lab.packets import views
from mrc_lab.packets.decode import decode
from mrc_lab.packets.headers import ROCE_OPCODES
from mrc_lab.packets.layers import BTH, NETH
from mrc_lab.packets.pcap import Frame
from tests.lab.packets import foreign
from tests.lab.packets.foreign import MIRRORS, TUNNELS, WRAPPINGS, erspan_ii, erspan_iii, roce
from tests.lab.packets.samples import BODIES, ETHERNET, INNER, flip, frame, pcap, trim
from tests.lab.packets.test_decode import decoded, fields, verdict

OF_THE_WRAPPING = ("length", "captured", "tunnels", "vlans")


def carried(data):
    return {key: value for key, value in fields(data).items() if key not in OF_THE_WRAPPING}


def text(data):
    return views.as_text(1, decoded(data), {32: "trimmed"})


@pytest.mark.parametrize("name", [name for name in WRAPPINGS if name != "ip-in-ip"])
def test_a_wrapped_packet_reads_as_it_does_bare(name):
    sound = frame(), frame("nack", len=4140), roce(0x0C, bytes(16), version=6)
    for bare in (*sound, trim(frame(), 256, 32), flip(frame(), 200)):
        assert carried(WRAPPINGS[name](bare)) == carried(bare)


def test_the_wrapping_is_shown_too():
    data = WRAPPINGS["mirrored-tunnel"](foreign.tagged(0x9100)(frame()))
    mirror, vxlan = fields(data)["tunnels"]
    assert (mirror["kind"], mirror["mirror"], mirror["session"]) == ("ERSPAN II", True, 7)
    assert (vxlan["vni"], vxlan["udp"]["dport"], vxlan["ip"]["dst"]) == (5000, 4789, "192.0.2.2")
    assert fields(data)["vlans"] == [{"tpid": 0x9100, "priority": 3, "id": 10}]
    assert "[in ERSPAN II, VXLAN]" in views.as_line(1, decoded(data))
    assert "VXLAN      vni=5000" in text(data)


@pytest.mark.parametrize("name", MIRRORS | TUNNELS)
def test_the_dscp_of_a_wrapping_does_not_make_a_whole_packet_trimmed(name):
    assert verdict(WRAPPINGS[name](frame(), dscp=32)) == (False, True, None)


@pytest.mark.parametrize("name", TUNNELS)
def test_a_switch_trims_a_tunnels_packet_and_marks_the_tunnels_header(name):
    assert verdict(TUNNELS[name](frame(), dscp=32)[:256]) == (True, None, None)
    assert "shorter than" in fields(TUNNELS[name](frame())[:256])["problem"]


def test_ip_in_ip_may_be_trimmed_before_or_after_it_is_wrapped():
    wrap = WRAPPINGS["ip-in-ip"]
    assert verdict(wrap(frame())) == (False, True, None)
    assert verdict(wrap(trim(frame(), 256, 32))) == (True, None, None)
    assert verdict(wrap(frame(), dscp=32)[:256]) == (True, None, None)


def test_only_the_packets_own_ce_is_shown():
    assert "[CE]" in text(flip(TUNNELS["vxlan"](frame()), 15, 3))
    assert "[CE]" not in text(flip(erspan_ii(frame()), 15, 3))


@pytest.mark.parametrize(
    "mirror",
    [
        lambda data: erspan_ii(data, dscp=32, truncated=1),
        lambda data: erspan_iii(data, truncated=1),
        MIRRORS["erspan-i"],
        MIRRORS["gre-ethernet"],
    ],
)
def test_what_a_mirror_left_out_is_not_damage(mirror):
    for whole in (frame(), frame("nack", len=4140), roce(0x0A, bytes(200), dscp=32)):
        for size in range(1, len(whole), 3):
            found = fields(mirror(whole[:size]))
            assert (found["trimmed"], found["icrc_ok"], found["problem"]) == (False, None, None)
            assert found["cut_by"] == "mirror"


def test_a_mirror_that_says_it_kept_everything_is_believed():
    assert "shorter than" in fields(erspan_ii(frame()[:200]))["problem"]
    assert "shorter than" in fields(MIRRORS["erspan-i"](trim(frame(), 256, 4)))["problem"]


@pytest.mark.parametrize(
    "pieces",
    [
        fragment(Ether(erspan_ii(frame())), 256),
        fragment6(ETHERNET / INNER / IPv6ExtHdrFragment() / UDP() / BODIES["write"], 256),
    ],
    ids=["ipv4", "ipv6"],
)
def test_a_fragment_is_not_damage(pieces):
    first, later = (fields(bytes(piece)) for piece in pieces)
    assert (first["psn"], first["cut_by"], first["problem"]) == (0xFEDCBA, "fragment", None)
    assert (later["type"], later["problem"]) == ("IP fragment", None)


def test_mrc_on_a_tunnels_port_is_mrc_if_the_user_says_so():
    data = frame(dport=6635)
    assert decode(Frame(data, len(data)), [6635], []).icrc_ok


@pytest.mark.parametrize(("flags", "se", "m"), [(0x40, 0, 1), (0x80, 1, 0)])
def test_rocev2_has_se_before_m(flags, se, m):
    data = roce(0x0A, bytes(24), flags)
    assert (fields(data)["se"], fields(data)["bth_m"]) == (se, m)
    layers = Ether(data)
    assert (layers[BTH].se, layers[BTH].m, bytes(layers)) == (se, m, data)
    assert bytes(BTH(opcode=0x0A, se=se, m=m))[1] == flags


def test_rocev2_is_trimmed_only_if_it_is_cut():
    whole = roce(0x0A, bytes(300), version=6, dscp=32)
    assert verdict(whole) == (False, True, None)
    assert "trimmed" not in text(whole)
    assert verdict(trim(whole, 128, 32)) == (True, None, None)
    for size in range(len(whole)):
        found = fields(whole[:size], length=len(whole))
        assert (found["mrc"], found["trimmed"], found["problem"]) == (False, False, None)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (roce(0x0C, bytes(15) + b"\x08"), ("RoCEv2 RC Read Request", "dmalen=8")),
        (roce(0x11, b"\x05\0\0\1"), ("RC ACK", "syndrome=0x05 (ACK) msn=1")),
        (roce(0x11, b"\x2e\0\0\1"), ("(RNR NAK)",)),
        (roce(0x1C, b"\0\0\0\x12" + bytes(16)), ("RC Flush", "selectivity=1 placement=0x2")),
        (roce(0xAA, b"\0\0\0\x09" + bytes(15) + b"\x08"), ("xrc_srq=9", "dmalen=8")),
        (roce(0x81, bytes(16), congestion=0x40), ("RoCEv2 CNP", "fecn=0 becn=1")),
        (roce(0x1F), ("not MRC: opcode 0x1f",)),
        (foreign.PFC, ("not MRC: PFC", "priorities=3,4 quanta=65535,0")),
        (foreign.PAUSE, ("not MRC: Pause", "quanta=512")),
        (erspan_ii(foreign.PFC), ("not MRC: PFC",)),
        (foreign.STP, ("not MRC: 802.3, length 46", "dsap=66")),
        (foreign.tagged(0x8100)(foreign.STP), ("802.3, length 46",)),
        (foreign.lldp(), ("LLDP", "chassis=02:00:00:00:00:01 port=Ethernet8", "name=leaf1")),
        (foreign.lldp(b"\x1b[2J\n"), (r"system_name=\x1b[2J\n",)),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_other_traffic_is_named(data, words):
    assert all(word in text(data) for word in words), text(data)
    assert (fields(data)["mrc"], fields(data)["problem"]) == (False, None)
    assert fields(data)["type"] in text(data)


@pytest.mark.parametrize("length", [44, 4140])
def test_a_nack_with_an_unknown_reason_says_so(length):
    data = bytes(ETHERNET / INNER / UDP(len=length) / BTH() / NETH(nack_reason=85))
    assert verdict(data) == (False, True, "it gives an unknown reason, 85")
    assert "nack_reason=85 (unknown)" in text(data)


def test_a_nack_that_may_not_borrow_a_length_is_not_called_short():
    data = bytes(ETHERNET / INNER / UDP(len=4140) / BTH() / NETH(nack_reason=6))
    assert verdict(data) == (False, True, "its UDP length is 4140, but IP has 44 bytes")


@settings(deadline=None, max_examples=400, database=None)
@given(
    st.sampled_from([wrap(frame("sack")) for wrap in WRAPPINGS.values()] + [foreign.lldp()]),
    st.dictionaries(st.integers(12, 130), st.integers(0, 255), max_size=3),
    st.integers(0, 400),
)
def test_any_wrapping_can_be_shown(whole, changes, size):
    packet = decoded(bytes(changes.get(n, byte) for n, byte in enumerate(whole))[:size])
    json.dumps(views.as_json(1, packet))
    assert (views.as_line(1, packet) + views.as_text(1, packet, {})).replace("\n", "").isprintable()
    assert packet.icrc_ok is not False or packet.problem


def test_the_summary_says_what_was_not_checked_and_suggests_no_strangers_port(mrc, tmp_path):
    dns = bytes(foreign.carrier() / UDP(dport=53) / Raw(bytes(12)))
    (tmp_path / "f.pcap").write_bytes(pcap([roce(0x04, bytes(200)), roce(0x04), dns], snap=96))
    assert mrc("decode", tmp_path / "f.pcap").stderr.splitlines() == [
        "3 frames: 0 MRC, 0 trimmed, 0 damaged; 2 RoCEv2",
        "note: the file holds only the start of 1, so damage there goes unseen",
    ]


WIRESHARKS_NAMES = {
    "bth.se": "se",
    "bth.m": "bth_m",
    "bth.destqp": "dqp",
    "bth.psn": "psn",
    "deth.q_key": "q_key",
    "deth.srcqp": "src_qp",
    "reth.va": "va",
    "reth.r_key": "r_key",
    "reth.dmalen": "dmalen",
    "atomiceth.swapdt": "swap_add",
    "atomiceth.cmpdt": "compare",
    "atomicacketh.origremdt": "original",
    "aeth.syndrome": "syndrome",
    "aeth.msn": "msn",
    "immdt": "immdt",
    "ieth": "invalidate_r_key",
}


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_rocev2_reads_as_in_wireshark(tmp_path):
    # Wireshark 4.0 reads no header after the BTH of XRC, Flush or Atomic Write, and it reads
    # RD's 8 bytes too late.
    opcodes = [o for o in ROCE_OPCODES if o >> 5 in (0, 1, 3) and o not in (0x1C, 0x1D)]
    body = bytes(range(1, 65))
    frames = [roce(opcode, body, 0x40, 4) for opcode in opcodes]
    frames += [roce(opcode, body, 0x80, 6) for opcode in opcodes]
    write = roce(0x0B, body, version=6)
    frames += [wrap(write) for wrap in foreign.KNOWN_TO_WIRESHARK.values()]
    (tmp_path / "f.pcap").write_bytes(pcap(frames))
    columns = [f"-einfiniband.{name}" for name in WIRESHARKS_NAMES]
    command = ["tshark", "-nr", tmp_path / "f.pcap", "-Tfields", "-Eoccurrence=l", *columns]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    def number(name, shown):
        is_bytes = name in ("immdt", "invalidate_r_key")
        return int(shown, 16) if is_bytes or "x" in shown else int(json.loads(shown.lower()))

    for data, line in zip(frames, lines, strict=True):
        shown = zip(WIRESHARKS_NAMES.values(), line.split("\t"), strict=True)
        found = fields(data)
        ours = {name: found[name] for name in WIRESHARKS_NAMES.values() if name in found}
        assert ours == {name: number(name, value) for name, value in shown if value}, text(data)
