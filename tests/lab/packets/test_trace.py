import json
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv6Address

import pytest
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6

from mrc_fabric import addresses
from mrc_host import connect
from mrc_lab import Fault, Lab
from mrc_lab.engines.capture import Capture
from mrc_lab.engines.folder import LabFolder
from mrc_lab.ops.trace import find_journeys
from mrc_lab.packets.layers import BTH, METH, PETH, RETH
from mrc_lab.packets.pcap import read_file
from tests.conftest import SMALL_FABRIC
from tests.lab.packets.samples import ETHERNET


@pytest.fixture
def trace(mrc, lab):
    def run(*arguments, status=0, lab=lab):
        options = ("--name", lab.name, "--timeout", "30s", "--json")
        return json.loads(mrc("trace", *options, *arguments, status=status).stdout)

    return run


def nodes(packet):
    return [packet["hops"][0]["from"], *(hop["to"] for hop in packet["hops"])]


def test_each_switch_shifts_its_own_usid_out_of_the_address(trace, lab):
    found = trace("h0", "h3", "--all", "--size", "100")
    routes = [lab.fabric.topology.path(0, 3, index) for index in range(4)]
    packets = {packet["ev"]: packet for packet in found["packets"]}
    assert found["ok"] and set(packets) == {route.ev for route in routes}
    for route in routes:
        packet = packets[route.ev]
        assert nodes(packet) == ["h0", *(switch.name for switch in route.switches), "h3"]
        usids = [*(switch.usid for switch in route.switches), 0xC001 | route.plane << 10]
        assert [(h["destination"], h["hop_limit"], h["length"]) for h in packet["hops"]] == [
            (str(IPv6Address(addresses.container(usids[n:]))), 64 - n, 238) for n in range(4)
        ]


def test_the_text_shows_one_path_and_nothing_is_left_behind(mrc, lab):
    lines = mrc("trace", "h0", "h1", "--plane", 1, "--name", lab.name).stdout.splitlines()
    assert lines[0].startswith("h0 to h1 on plane 1")
    assert lines[3].split()[:5] == ["h0", "p1-t0-0", "fcbb:bbbb:4400:c401::", "26", "trimmable"]
    assert lines[4].split()[:3] == ["p1-t0-0", "h1", "fcbb:bbbb:c401::"]
    assert lines[5:] == ["Arrived."]
    assert not list(LabFolder.named(lab.name).path.rglob("*.pcap"))


def test_a_capture_that_is_running_goes_on(trace, lab, tmp_path):
    lab.start_capture(tmp_path)
    trace("h0", "h1", "--size", 100)
    lab.stop_capture()
    assert 238 in {each.length for file in tmp_path.glob("h0--*") for each in read_file(file)}


def test_two_traces_at_once_amid_other_traffic_between_the_same_hosts(trace, lab):
    with lab.device("h1") as sender, lab.device("h2") as receiver, ThreadPoolExecutor() as pool:
        qp, _ = connect(sender, receiver)
        qp.write(sender.register(2**30), receiver.register(2**30).remote)
        traces = [pool.submit(trace, "h1", "h2", "--paths", 2, "--size", n) for n in (4, 8)]
        for size, future in zip((4, 8), traces, strict=True):
            packets = future.result()["packets"]
            assert len({packet["ev"] for packet in packets}) == 2
            for packet in packets:
                assert [hop["length"] for hop in packet["hops"]] == [138 + size] * 4
        assert 0 < qp.stats().bytes_delivered < 2**30


def test_a_lost_packet_is_last_seen_before_the_fault(trace, mrc, engine):
    def break_links(*ends):
        lab.add_faults([Fault.from_values({"action": "blackhole", "link": ends})])

    # Its own lab, since hosts remember bad paths. Every path is broken, so none can be avoided.
    with Lab.start(SMALL_FABRIC, engine=engine) as lab:
        break_links("*-t1-*", "*-t0-1")
        [packet] = trace("h0", "h2", "--timeout", "0.5s", status=1, lab=lab)["packets"]
        assert not packet["arrived"]
        assert nodes(packet) == ["h0", f"p{packet['plane']}-t0-0", packet["last_seen"]]
        assert "-t1-" in packet["last_seen"]

        lab.add_faults([Fault.from_values({"action": "down", "link": ["h3", "p1-t0-1"]})])
        options = ("--plane", 1, "--timeout", "0.5s", "--name", lab.name)
        assert "No packet was seen on 1 path" in mrc("trace", "h3", "h2", *options, status=1).stdout

        break_links("h1", "*")
        options = ("--timeout", "0.5s", "--name", lab.name)
        assert "LOST: last seen entering p" in mrc("trace", "h0", "h1", *options, status=1).stdout
        assert "LOST: h1 sent it" in mrc("trace", "h1", "h0", *options, status=1).stdout


@pytest.mark.parametrize("engine", ["embedded"], indirect=True)
def test_bad_input_is_named(mrc, lab):
    for arguments, message in [
        (("h0", "h9"), "no host 'h9'"),
        (("h0", "H0"), "h0 is both ends"),
        (("h0", "h1", "--plane", 2), "no plane 2"),
        (("h0", "h1", "--size", "1MiB"), "0 to 4096 bytes"),
        (("h0", "h1", "--timeout", "soon"), "--timeout: "),
        (("h0", "h1", "--name", "absent"), "no lab named absent"),
    ]:
        assert message in mrc("trace", "--name", lab.name, *arguments, status=2).stderr


def test_journeys_come_from_the_capture_alone(tmp_path):
    """Two copies alike, of which one is lost and one misrouted and trimmed, among other packets."""
    write = BTH(dqp=77, psn=5, rtx=1) / METH() / RETH()
    target = addresses.host_address(1)

    def sent(outer, body=write, to=target, dscp=28):
        inner = IPv6(src="fd00::1", dst=str(to))
        return bytes(ETHERNET / IPv6(src="fd00::1", dst=outer, tc=dscp << 2) / inner / UDP() / body)

    capture = Capture(tmp_path)
    capture.add("h0", "p1-t0-0", 1.0, sent("fc00::1"))
    capture.add("h0", "p1-t0-0", 1.1, sent("fc00::1", BTH(dqp=77) / PETH()))
    capture.add("h0", "p1-t0-0", 1.2, sent("fc00::1", to=addresses.host_address(2)))
    capture.add("h0", "p1-t0-0", 1.3, sent("fc00::1", BTH(dqp=78, psn=77) / METH() / RETH()))
    capture.add("h0", "p1-t0-0", 2.0, sent("fc00::1"))
    capture.add("p1-t0-0", "p1-t1-1", 2.1, sent("fc00::bad", dscp=32))
    capture.flush()

    journeys = find_journeys(tmp_path, SMALL_FABRIC, "h0", target.packed, 77)
    assert [[(h.receiver, h.destination, h.trimmed) for h in j.hops] for j in journeys] == [
        [("p1-t0-0", "fc00::1", False)],
        [("p1-t0-0", "fc00::1", False), ("p1-t1-1", "fc00::bad", True)],
    ]
    assert {(j.plane, j.psn, j.retransmission) for j in journeys} == {(1, 5, True)}
