"""What `mrc run --pcap` writes, on every engine."""

from collections import Counter

import pytest
from scapy.utils import RawPcapReader

from mrc_fabric import Fabric, addresses, topology
from mrc_lab.packets.decode import decode
from mrc_lab.packets.headers import NACK, WRITES
from mrc_lab.packets.pcap import read_file
from tests.conftest import REAL_TIME_ENGINES, require_engine

FABRIC = Fabric(planes=2, t0_per_plane=2, t1_per_plane=2, hosts_per_t0=3)
TRIMMED = (FABRIC.dscp.trimmed, FABRIC.dscp.trimmed_lasthop)


@pytest.fixture(scope="module", params=["sim", *REAL_TIME_ENGINES])
def run(request, incast):
    return incast(require_engine(request.param))


@pytest.fixture(scope="module")
def links(run):
    """The packets from each sender to each receiver."""
    assert "capture missed" not in run.notices
    return {
        tuple(file.stem.split("--")): [decode(each, [4791], TRIMMED) for each in read_file(file)]
        for file in run.folder.iterdir()
    }


def writes(links, sender=None, receiver=None):
    return [
        packet
        for ends, packets in links.items()
        if sender == ends[0] or receiver == ends[1]
        for packet in packets
        if packet.bth["opcode"] in WRITES
    ]


def test_one_ethernet_file_for_each_direction_that_carried_frames(run, links):
    cables = {(link.lower.node, link.upper.node) for link in FABRIC.topology.links()}
    assert set(links) <= cables | {cable[::-1] for cable in cables}
    assert {("h0", "p0-t0-0"), ("p1-t0-0", "h0"), ("p0-t0-1", "p0-t1-1")} <= set(links)
    for file in run.folder.iterdir():
        with RawPcapReader(str(file)) as reader:
            count = sum(1 for _ in reader)
            assert (file.suffix, reader.linktype) == (".pcap", 1)
        assert 0 < count == len(links[tuple(file.stem.split("--"))])


def test_a_file_holds_one_direction(links):
    for host in range(FABRIC.host_count):
        name, address = topology.host_name(host), addresses.host_address(host).packed
        for (sender, receiver), packets in links.items():
            if sender == name:
                assert {packet.envelope.ips[-1].src for packet in packets} == {address}
            if receiver == name:
                assert {packet.envelope.ips[-1].dst for packet in packets} == {address}


def test_every_frame_is_sound_mrc_and_in_order(links):
    for packets in links.values():
        assert {(packet.is_mrc, packet.problem) for packet in packets} == {(True, None)}
        assert all(packet.icrc_ok or packet.trimmed for packet in packets)
        times = [packet.frame.time for packet in packets]
        assert times == sorted(times)


def test_the_captures_hold_each_packet_that_the_result_counts(run, links):
    for flow in run.result["flows"]:
        assert len(writes(links, sender=flow["from"])) == flow["packets"]


def test_each_trim_nack_reports_a_trimmed_packet_and_its_length(links):
    trimmed = Counter(
        (packet.envelope.ips[-1].src, packet.bth["psn"], packet.envelope.udp.length)
        for packet in writes(links, receiver="h0")
        if packet.trimmed and packet.frame.length == FABRIC.trimming.size
    )
    nacks = Counter(
        (packet.envelope.ips[-1].dst, packet.bth["psn"], packet.envelope.udp.length)
        for plane in range(FABRIC.planes)
        for packet in links["h0", f"p{plane}-t0-0"]
        if packet.bth["opcode"] == NACK and packet.envelope.udp.length > FABRIC.mtu
    )
    assert nacks
    assert nacks <= trimmed
