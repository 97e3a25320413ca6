"""What the commands that need no lab print for other programs, and their exit statuses."""

import csv
import json
import re

from scapy.layers.inet6 import UDP, IPv6, IPv6ExtHdrSegmentRouting
from scapy.layers.l2 import Ether
from scapy.packet import Raw
from scapy.utils import wrpcap

from mrc_lab.packets import layers
from tests.release.facts import FILES, check, json_keys

FABRIC = FILES / "examples/fabric.yaml"
SCENARIO = FILES / "mixed.yaml"


def keys(call, name, *arguments):
    """`name` is the start of the command, and also the heading of its facts."""
    return json_keys(f"mrc {name}", json.loads(call(*name.split(), *arguments, "--json")))


def columns(name, file):
    """Scripts cut columns by number, so each keeps its place."""
    heading = next(csv.reader(file.read_text(encoding="utf-8").splitlines()))
    return {f"{name}: column {column}": str(place) for place, column in enumerate(heading, 1)}


def test_run_and_demo(call, tmp_path):
    facts = keys(call, "run", SCENARIO, "--engine", "sim", "--pcap", tmp_path)
    assert (tmp_path / "h0--p0-t0-0.pcap").exists()
    check("json-run", facts | keys(call, "demo", "--engine", "sim", "--file", FABRIC))


def test_sweep_and_paper(call, mrc, tmp_path):
    table = tmp_path / "runs.csv"
    facts = keys(
        call, "sweep", SCENARIO, "--set", "transport=mrc,roce", "--jobs", 1, "--csv", table
    )
    # These columns depend on the scenario, so scripts must find them by name.
    facts |= dict.fromkeys(columns("mrc sweep --csv", table), "present")
    facts |= keys(call, "paper", "latency", "--seeds", 1)
    offered = mrc("paper", "no-such-experiment", status=2).stderr.partition("choose from")[2]
    facts |= {f"mrc paper {name}": "experiment" for name in re.findall(r"[\w-]+", offered)}
    check("json-sweep", facts)


def test_plan_and_tables(call, tmp_path):
    prices = [f"--{part}-price=1" for part in ("switch", "link", "optic", "nic")]
    facts = keys(call, "plan", "--radix", 512, "--planes", 8, *prices)
    facts |= keys(call, "plan --walk 2", FABRIC, "--cabling", tmp_path / "cables.csv")
    facts |= columns("mrc plan --cabling", tmp_path / "cables.csv")
    check("json-plan", facts | keys(call, "tables", FABRIC, "p0-t0-0"))


def test_doctor_and_compose(call, tmp_path):
    check("json-machine", keys(call, "doctor") | keys(call, "compose", "--out", tmp_path))


def test_ptf(call, tmp_path):
    cases = json.loads(call("ptf", "--list", "--json"))
    facts = json_keys("mrc ptf --list", cases)
    facts |= keys(call, "ptf --check", "--engine", "embedded", "--captures", tmp_path)
    # Target files and CI jobs choose cases by name and by tag.
    facts |= {f"case {c['name']} has tag {tag}": "yes" for c in cases for tag in sorted(c["tags"])}
    check("json-ptf", facts)


def test_decode(call, tmp_path):
    ethernet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    ip = IPv6(src="fd00::1", dst="fd00::2")
    start = ethernet / ip / IPv6ExtHdrSegmentRouting(addresses=["fd00::2"]) / ip / UDP()
    write = layers.METH() / layers.TSETH() / layers.RETH(dmalen=4) / layers.ImmDt() / Raw(b"data")
    controls = layers.AETH, layers.ERTH, layers.EETH, layers.NETH, layers.PETH
    bodies = [layers.SETH() / layers.CCState(), *(layer() for layer in controls)]
    frames = [start / layers.BTH(opcode=0xCB) / write]
    frames += [start / layers.BTH() / body for body in bodies]
    wrpcap(str(tmp_path / "frames.pcap"), frames)
    lines = call("decode", tmp_path / "frames.pcap", "--json").splitlines()
    facts = {}
    for frame in map(json.loads, lines):
        facts |= json_keys(f"mrc decode, {frame['type']}", frame)
    check("json-decode", facts)


def test_bad_input_exits_with_2_and_prints_no_json(mrc, tmp_path):
    assert mrc("run", tmp_path / "missing.yaml", "--json", status=2).stdout == ""
    assert mrc("status", "--name", "never-started", "--json", status=2).stdout == ""
