"""Wireshark's dissector, run by tshark, must read each packet as `mrc decode` does."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from scapy.layers.inet import UDP
from scapy.packet import Raw

from mrc_lab.packets import views
from mrc_lab.packets.decode import decode
from mrc_lab.packets.layers import BTH, METH, NETH
from mrc_lab.packets.pcap import read_file
from tests.lab.packets.foreign import KNOWN_TO_WIRESHARK, MIRRORS, TUNNELS, erspan_ii, erspan_iii
from tests.lab.packets.samples import BODIES, ENCAPSULATIONS, flip, frame, pcap, trim

pytestmark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")

NOT_FIELDS = {"number", "time", "length", "captured", "mrc", "type", "outer", "ip", "udp"}
NOT_FIELDS |= {"roce", "tunnels", "vlans", "cut_by"}


@pytest.fixture(scope="module")
def tshark(mrc, tmp_path_factory):
    script = Path(mrc("decode", "--dissector").stdout.strip())
    assert script.is_file()
    home = tmp_path_factory.mktemp("wireshark")  # Away from the user's own plugins and settings.
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}

    def run(*arguments, script=script):
        command = ["tshark", "-n", "-X", f"lua_script:{script}", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
        assert done.returncode == 0 and "Lua" not in done.stderr, done.stderr
        assert "Lua Error" not in done.stdout
        return done.stdout

    (home / "check.lua").write_text('print("scripts run")')
    (home / "empty.pcap").write_bytes(pcap([]))
    if "scripts run" not in run("-r", home / "empty.pcap", script=home / "check.lua"):
        pytest.skip("this tshark runs no Lua: it was built without, or refuses it to root")
    return run


def dissect(tshark, file, *options):
    """Each packet's MRC fields, by name."""
    pdml = tshark("-r", file, "-T", "pdml", *options)
    return [
        dict(re.findall(r'<field name="mrc\.(\w+)"[^>]*? show="([^"]*)"', packet))
        | ({"damaged": ""} if '"mrc.damaged"' in packet else {})
        for packet in pdml.split("<packet>")[1:]
    ]


def assert_agrees_with_the_decoder(tshark, file):
    ours = [views.as_json(1, decode(each, [4791], [32, 34])) for each in read_file(file)]
    for number, (shown, found) in enumerate(zip(dissect(tshark, file), ours, strict=True), 1):
        assert ("damaged" in shown) == bool(found.pop("problem")), number
        if found.get("opcode", 0xFF) > 0xCB:
            del found["payload_length"]
        expected = {k: int(v) for k, v in found.items() if k not in NOT_FIELDS and v is not None}
        for name in ("damaged", "borrowed_length", "payload", "pad_bytes"):
            shown.pop(name, None)
        assert {k: number_of(v) for k, v in shown.items()} == expected, number


def number_of(shown):
    return int(shown, 16) if shown.startswith("0x") else int(json.loads(shown.lower()))


def test_whole_trimmed_and_damaged_packets(tshark, tmp_path):
    frames = [frame(body, encapsulation) for body in BODIES for encapsulation in ENCAPSULATIONS]
    frames += [
        trim(frame(encapsulation=encapsulation), size, 34, rewrite_length)
        for encapsulation in ("ipv6", "srv6")
        for size in (122, 128, 134, 256, 440)
        for rewrite_length in (True, False)
    ]
    frames += [
        trim(frame(encapsulation="srh"), 256, 32),
        trim(frame("probe"), 256, 32),
        trim(frame(), 256, 4),
        frame("nack", len=4140),
        frame("nack", "ipv4", len=4140),
        frame("nack", len=40),
        frame("nack") + b"more",
        flip(frame(), 200),
        flip(frame("sack", "ipv4"), -1),
        frame()[:-10],
    ]
    (tmp_path / "f.pcap").write_bytes(pcap(frames))
    assert_agrees_with_the_decoder(tshark, tmp_path / "f.pcap")


def test_mirrored_tunnelled_and_tagged_packets(tshark, tmp_path):
    wraps = KNOWN_TO_WIRESHARK
    bare = frame(), frame("nack", len=4140), trim(frame(), 256, 32), trim(frame(), 256, 4)
    frames = [wrap(each) for wrap in wraps.values() for each in (*bare, frame()[:200])]
    frames += [wraps[name](frame(), dscp=32) for name in wraps.keys() & (MIRRORS | TUNNELS)]
    frames += [wraps[name](frame(), dscp=32)[:256] for name in wraps.keys() & TUNNELS]
    frames += [mirror(frame()[:200], dscp=32, truncated=1) for mirror in (erspan_ii, erspan_iii)]
    frames += [
        bytes(ENCAPSULATIONS["ipv6"] / UDP(len=length) / BTH() / NETH(nack_reason=reason))
        for length in (44, 4140)
        for reason in (6, 85)
    ]
    (tmp_path / "f.pcap").write_bytes(pcap(frames))
    assert_agrees_with_the_decoder(tshark, tmp_path / "f.pcap")


def test_packets_that_the_capture_cut_off(tshark, tmp_path):
    (tmp_path / "f.pcap").write_bytes(pcap([frame(body) for body in BODIES], snap=130))
    assert_agrees_with_the_decoder(tshark, tmp_path / "f.pcap")


def test_no_cut_makes_the_script_fail(tshark, tmp_path):
    wholes = (frame("write-with-everything"), frame("nack", len=4140), frame("sack"))
    frames = [whole[:size] for whole in wholes for size in range(103, len(whole))]
    frames.append(bytes(ENCAPSULATIONS["ipv6"] / UDP() / BTH() / METH()))
    (tmp_path / "f.pcap").write_bytes(pcap(frames))
    damaged = sum("damaged" in shown for shown in dissect(tshark, tmp_path / "f.pcap"))
    assert damaged == len(frames)


def test_a_real_incast_and_wiresharks_own_pcapng(tshark, incast, tmp_path):
    for name in ("p0-t0-0--h0", "h0--p0-t0-0"):
        original, converted = incast("sim").folder / f"{name}.pcap", tmp_path / f"{name}.pcapng"
        tshark("-r", original, "-F", "pcapng", "-w", converted)
        assert list(read_file(converted)) == list(read_file(original))
        assert_agrees_with_the_decoder(tshark, converted)


def test_the_summary_line_and_rocev2_on_the_same_port(tshark, tmp_path):
    roce = bytes(ENCAPSULATIONS["ipv4"] / UDP() / BTH(opcode=0x0A, dqp=77) / Raw(bytes(20)))
    (tmp_path / "f.pcap").write_bytes(pcap([frame("nack"), trim(frame(), 256, 32), roce]))
    nack, trimmed, other = tshark("-r", tmp_path / "f.pcap").splitlines()
    assert nack.endswith("MRC 138 NACK dqp=0 psn=12 TRIMMED_LASTHOP")
    assert trimmed.endswith("Write Last dqp=11259375 psn=16702650 [trimmed]")
    assert "RDMA Write Only" in other


def test_preferences_set_the_port_and_the_dscps(tshark, tmp_path):
    file = tmp_path / "f.pcap"
    file.write_bytes(pcap([trim(frame(dport=4971), 256, 13)]))
    assert dissect(tshark, file) == [{}]
    [shown] = dissect(tshark, file, "-o", "mrc.ports:4791,4971", "-o", "mrc.trimmed_dscps:4,12-14")
    assert (number_of(shown["psn"]), number_of(shown["trimmed"])) == (0xFEDCBA, 1)
