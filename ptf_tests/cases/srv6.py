"""SRv6 beyond the vectors: the end of a path, decapsulation, and SID counters."""

from ipaddress import IPv6Network
from typing import ClassVar

from ptf_tests import Sid, frames, sources, switch_case
from ptf_tests.frames import CE, ECT0, ECT1, HOP_LIMIT, NOT_ECT, frame, inner, ipv6, path


class _Decapsulating(switch_case.SwitchCase):
    needs: ClassVar[tuple[str, ...]] = ("decapsulation",)

    def install(self, *, uniform_dscp: bool = False) -> str:
        """Returns the address at which this switch decapsulates."""
        self.switch.add_sid(Sid(self.sids.local, "uDT6", uniform_dscp=uniform_dscp))
        self.switch.add_route(IPv6Network("::/0"), self.far)
        return path(self.sids.local)


class DropsAtEndOfPath(switch_case.SwitchCase):
    """A uN without USD drops and counts a packet whose path ends with it."""

    source = sources.derived(sources.RFC_8986)
    needs = ("decapsulation",)

    def runTest(self) -> None:
        self.install_transit()
        self.switch.add_route(IPv6Network("::/0"), self.far)
        self.expect_discarded([frame(ipv6(path(self.sids.local)) / inner())])


class ReadsLongSrh(switch_case.SwitchCase):
    """Each entry of an SRH with five containers is loaded in its turn."""

    source = sources.derived(sources.RFC_9800)
    needs = ("srh",)

    def runTest(self) -> None:
        self.install_transit()
        segments = [path(self.sids.next, *[self.sids.other] * count) for count in range(5)]
        for left in range(1, 6):
            sent = ipv6(path(self.sids.local)) / frames.srh(left, segments) / inner()
            leaves = ipv6(segments[left - 1], hop_limit=HOP_LIMIT - 1) / frames.srh(
                left - 1, segments
            )
            self.expect(frame(sent), frame(leaves / inner()))


class CountsEachSid(switch_case.SwitchCase):
    """A SID's counter holds exactly the packets and bytes that matched it."""

    source = sources.SONIC_SRV6

    def runTest(self) -> None:
        self.install_transit()
        packets, octets = self.switch.sid_counter(self.sids.local)
        matching = [
            frame(ipv6(path(self.sids.local, self.sids.next)) / inner(), n)
            for n in (150, 400, 1000)
        ]
        self.send(self.near, [*matching, frame(ipv6(path(self.sids.next)) / inner())])
        self.check(len(self.collect()) == 4, "four packets should have been forwarded")
        extra = len(matching) * self.target.tolerances.counted_bytes
        expected = packets + len(matching), octets + sum(map(len, matching)) + extra
        self.await_value(
            "the SID's packets and bytes",
            lambda: self.switch.sid_counter(self.sids.local),
            expected,
        )


class DecapsulationCombinesEcn(_Decapsulating):
    """The inner header leaves with the ECN value of RFC 6040's table, for all 16 combinations."""

    source = sources.RFC_6040

    def runTest(self) -> None:
        end = self.install()
        outer_values = NOT_ECT, ECT0, ECT1, CE
        table = {
            NOT_ECT: (NOT_ECT, NOT_ECT, NOT_ECT, None),
            ECT0: (ECT0, ECT0, ECT1, CE),
            ECT1: (ECT1, ECT1, ECT1, CE),
            CE: (CE, CE, CE, CE),
        }
        for inside, row in table.items():
            for outside, result in zip(outer_values, row, strict=True):
                sent = frame(ipv6(end, ecn=outside) / inner(ecn=inside))
                if result is None:
                    self.expect_discarded([sent])
                else:
                    self.expect(sent, frame(inner(ecn=result, hop_limit=HOP_LIMIT - 1)))


class PipeModeKeepsInnerDscp(_Decapsulating):
    """In pipe mode the inner DSCP leaves as it was."""

    source = sources.SONIC_SRV6

    def runTest(self) -> None:
        own = self.target.spare_dscps[0]
        sent = ipv6(self.install(), dscp=self.dscp.trimmable) / inner(dscp=own)
        self.expect(frame(sent), frame(inner(dscp=own, hop_limit=HOP_LIMIT - 1)))


class UniformModeCopiesOuterDscp(_Decapsulating):
    """In uniform mode the outer DSCP replaces the inner one."""

    source = sources.SONIC_SRV6

    def runTest(self) -> None:
        end = self.install(uniform_dscp=True)
        sent = ipv6(end, dscp=self.dscp.trimmable) / inner(dscp=self.target.spare_dscps[0])
        self.expect(frame(sent), frame(inner(dscp=self.dscp.trimmable, hop_limit=HOP_LIMIT - 1)))


class TrimMarkSurvivesDecapsulation(_Decapsulating):
    """Even in pipe mode, a packet trimmed upstream leaves with the mark and a true length."""

    source = sources.derived(sources.mrc("section 7.5.3"))
    needs = ("trimming",)

    def runTest(self) -> None:
        end, mark = self.install(), self.dscp.trimmed
        sent = frame(
            ipv6(end, dscp=self.dscp.trimmable) / inner(dscp=self.dscp.trimmable), payload=900
        )
        leaves = frame(inner(dscp=self.dscp.trimmable, hop_limit=HOP_LIMIT - 1), payload=900)
        self.expect(frames.trimmed(sent, 256, mark), frames.trimmed(leaves, 256 - 40, mark))


class DecapsulationRefusesUnfinishedPath(_Decapsulating):
    """uDT6 discards a packet with segments left, with no inner IPv6, or whose inner one expires."""

    source = sources.RFC_8986
    needs = ("srh",)

    def runTest(self) -> None:
        outer = ipv6(self.install())
        bodies = frames.srh(1, [path(self.sids.next)]) / inner(), frames.udp(), inner(hop_limit=1)
        self.expect_discarded([frame(outer / body) for body in bodies])
