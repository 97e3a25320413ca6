"""Static forwarding, and what must be dropped."""

from ipaddress import IPv6Network
from typing import Any

from scapy.layers.inet import IP
from scapy.layers.l2 import ARP

from ptf_tests import Sid, frames, sources, switch_case
from ptf_tests.frames import HOP_LIMIT, frame, inner, ipv6, path


class Cabling(switch_case.SwitchCase):
    """A packet routed to each port of the target, from each other, arrives on that port's cable."""

    source = sources.THIS_SUITE

    def runTest(self) -> None:
        for out in self.target.ports:
            for into in self.target.ports:
                if into != out:
                    self.pass_marker(into, out)


class ShiftsAndForwards(switch_case.SwitchCase):
    """A uN SID is shifted out, the hop limit falls by one, and the next SID chooses the port."""

    source = sources.RFC_9800

    def runTest(self) -> None:
        self.install_transit()
        local, one, other = self.sids.local, self.sids.next, self.sids.other
        for first, second, port in ((one, other, self.far), (other, one, self.side)):
            fields: dict[str, Any] = {
                "dscp": self.dscp.trimmable,
                "ecn": frames.ECT0,
                "fl": 0xABCDE,
            }
            sent = ipv6(path(local, first, second), **fields) / inner()
            expected = ipv6(path(first, second), hop_limit=HOP_LIMIT - 1, **fields) / inner()
            self.expect(frame(sent), frame(expected), port)


class RoutesWithoutShifting(switch_case.SwitchCase):
    """A destination that is not a local SID is routed as it stands, by the longest prefix."""

    source = sources.RFC_8986

    def runTest(self) -> None:
        self.install_transit()
        longer = path(self.sids.next, self.sids.local)
        self.switch.add_route(IPv6Network(f"{longer}/64"), self.side)
        for destination, port in ((path(self.sids.next), self.far), (longer, self.side)):
            expected = ipv6(destination, hop_limit=HOP_LIMIT - 1) / inner()
            self.expect(frame(ipv6(destination) / inner()), frame(expected), port)


class LeavesByItsOwnPort(switch_case.SwitchCase):
    """A packet may leave by the port it came in on, as a probe that returns to its sender does."""

    source = sources.derived(
        "the path probing in 'Resilient AI Supercomputer Networking using MRC and SRv6'"
    )

    def runTest(self) -> None:
        self.install_transit()
        sent = ipv6(path(self.sids.local, self.sids.next)) / inner()
        expected = ipv6(path(self.sids.next), hop_limit=HOP_LIMIT - 1) / inner()
        self.expect(frame(sent), frame(expected), into=self.far)


class ForwardsJumboFrames(switch_case.SwitchCase):
    """Frames of up to 9,000 bytes pass unharmed: a 4,096-byte payload alone makes one of 4,234."""

    source = sources.derived(sources.mrc("section 6.2.2"))
    needs = ("jumbo",)

    def runTest(self) -> None:
        self.install_transit()
        sent = ipv6(path(self.sids.local, self.sids.next)) / inner()
        expected = ipv6(path(self.sids.next), hop_limit=HOP_LIMIT - 1) / inner()
        for length in (1514, 4234, 9000):
            self.expect(frame(sent, length), frame(expected, length))


class DropsAtHopLimit(switch_case.SwitchCase):
    """A packet that arrives with a hop limit of 1 or 0 is dropped and counted; 2 still passes."""

    source = sources.RFC_8200

    def runTest(self) -> None:
        self.install_transit()
        shifted, routed = path(self.sids.local, self.sids.next), path(self.sids.next)
        self.expect(
            frame(ipv6(shifted, hop_limit=2) / inner()), frame(ipv6(routed, hop_limit=1) / inner())
        )
        self.expect_discarded(
            [frame(ipv6(to, hop_limit=n) / inner()) for to in (shifted, routed) for n in (1, 0)]
        )


class DropsUnknownSid(switch_case.SwitchCase):
    """A SID without a route is dropped and counted, whether it comes first or after a shift."""

    source = sources.SONIC_SRV6

    def runTest(self) -> None:
        self.switch.add_sid(Sid(self.sids.local))
        paths = path(self.sids.next), path(self.sids.local, self.sids.next)
        self.expect_discarded([frame(ipv6(destination) / inner()) for destination in paths])


class DropsWhatIsNotIpv6(switch_case.SwitchCase):
    """A switch with only IPv6 routes drops and counts ARP, IPv4, and a wrong version number."""

    source = sources.THIS_SUITE

    def runTest(self) -> None:
        self.install_transit()
        arp = ARP(hwsrc="02:00:00:00:00:fe", psrc="192.0.2.1", pdst="192.0.2.2")
        wrong_version = ipv6(path(self.sids.next), version=4) / inner()
        packets = arp, IP(src="192.0.2.1", dst="192.0.2.2") / frames.udp(), wrong_version
        self.expect_discarded([frame(packet) for packet in packets])


class DropsCutOffHeader(switch_case.SwitchCase):
    """A frame that ends inside its IPv6 header is dropped and counted."""

    source = sources.RFC_8200
    needs = ("short_frames",)

    def runTest(self) -> None:
        self.install_transit()
        whole = frame(ipv6(path(self.sids.next)) / inner())
        self.expect_discarded([whole[:length] for length in (15, 34, frames.ETHERNET_AND_IPV6 - 1)])
