"""When a switch trims, and what gets through a full queue."""

from dataclasses import replace
from itertools import zip_longest

from ptf_tests import frames, sources, trim_case
from ptf_tests.trim_case import Burst, Kind


def _overtakes(burst: Burst, kind: Kind, *, trimmed: bool) -> bool:
    """Tells whether a packet of this kind left before whole data that was sent earlier."""
    latest = -1
    for packet in burst.arrived:
        if (packet.kind, packet.is_trimmed) == (kind, trimmed):
            latest = max(latest, packet.serial)
        elif packet.kind.may_be_trimmed and not packet.is_trimmed and packet.serial < latest:
            return True
    return False


class TrimmedPacketOvertakes(trim_case.TrimCase):
    """A trimmed packet goes by a higher queue, ahead of the data that was queued before it."""

    source = f"{sources.SAI}; {sources.mrc('table 7-8')}"

    def runTest(self) -> None:
        data = self.kind()
        self.overload(
            [data],
            lambda burst: _overtakes(burst, data, trimmed=True),
            "a trimmed packet to overtake queued data",
            tries=1,
        )


class IsNotCutAgain(trim_case.TrimCase):
    """A packet that was trimmed upstream passes a congested port as it is, by the trim queue, even
    if it is longer than this switch's trim size."""

    source = sources.derived(sources.ULTRA_ETHERNET)

    def runTest(self) -> None:
        marks = [self.dscp.trimmed]
        if self.target.capabilities.last_hop_dscp:
            marks.append(self.dscp.trimmed_lasthop)
        data = self.kind()
        pretrimmed = [self.kind(dscp=mark, may_be_trimmed=False) for mark in marks]
        burst = self.overload(
            [data, data, *pretrimmed],
            lambda b: (
                b.trimmed() and all(_overtakes(b, kind, trimmed=False) for kind in pretrimmed)
            ),
            "packets that were trimmed already to overtake a full data queue",
            tries=1,
        )
        self.check(not any(map(burst.lost, pretrimmed)), f"some of them were lost: {burst}")


class TrimsInsteadOfDropping(trim_case.TrimCase):
    """However far a burst exceeds the data queue, each packet leaves whole or trimmed, or is
    counted as lost after trimming. None is dropped without being trimmed."""

    source = sources.SAI

    def runTest(self) -> None:
        counted = self.counted(lambda: self.switch.counters(self.far))
        largest = self.target.tolerances.max_burst
        self.overload(
            [self.kind()],
            lambda b: len(b.sent) == largest and b.trimmed(),
            "a full queue to trim",
            tries=1,
        )
        lost = sum(burst.lost() for burst in self.bursts)
        self.await_value(
            "packets counted as lost after trimming", lambda: counted().trimmed_dropped, lost
        )


class StopsTrimmingWhenDrained(trim_case.TrimCase):
    """Once the queue has drained, packets leave whole again, however often it has overflowed."""

    source = sources.derived(sources.SAI)

    def runTest(self) -> None:
        data = self.kind()
        for _ in range(8):
            self.expect_trimming(data)
            self.expect(data.sent, data.whole)


class LeavesBystandersAlone(trim_case.TrimCase):
    """While one port trims, a packet to another leaves whole, with the DSCP that it came with."""

    source = f"{sources.SONIC_TRIMMING} (bystander)"

    def runTest(self) -> None:
        bystanders = [
            self.kind(port=self.side, dscp=dscp)
            for dscp in (self.dscp.trimmable, self.dscp.no_trim)
        ]
        filler, size = self.kind(), len(self.expect_trimming().sent)
        self.congest(self.far)
        self.send(self.near, [filler.sent] * size + [kind.sent for kind in bystanders])
        received = [arrival.frame for arrival in self.collect() if arrival.port == self.side]
        for kind, content in zip_longest(bystanders, received):
            if kind is None or content is None or not frames.same(kind.whole, content):
                self.reject("a bystander was harmed:", kind.whole if kind else None, content)


class DropsWhatMayNotBeTrimmed(trim_case.TrimCase):
    """A packet with the NO_TRIM codepoint is dropped by a full queue, and never trimmed."""

    source = sources.mrc("section 7.5.3 and table 7-7")

    def runTest(self) -> None:
        self.expect_dropping(self.kind(dscp=self.dscp.no_trim))


class ControlOvertakesAndIsNeverTrimmed(trim_case.TrimCase):
    """Control packets pass a full data queue whole, none lost, and ahead of the queued data."""

    source = sources.mrc("section 7.5.5.1")

    def runTest(self) -> None:
        data, control = self.kind(), self.kind(dscp=self.dscp.control, may_be_trimmed=False)
        burst = self.overload(
            [data, data, data, control],
            lambda b: b.trimmed() and _overtakes(b, control, trimmed=False),
            "control to overtake a full data queue",
            tries=1,
        )
        self.check(not burst.lost(control), f"control packets were lost: {burst}")


class ControlQueueIsBounded(trim_case.TrimCase):
    """When the control queue itself is full, it drops and counts. It does not trim even then."""

    source = sources.derived(sources.mrc("section 7.5.5.1"))

    def runTest(self) -> None:
        counted = self.counted(lambda: self.switch.counters(self.far))
        control = self.kind(dscp=self.dscp.control, may_be_trimmed=False)
        self.overload(
            [control], Burst.lost, "a full control queue to drop", queues=["control"], tries=1
        )
        self.await_value(
            "drops counted", lambda: counted().dropped, sum(burst.lost() for burst in self.bursts)
        )


class RetransmissionsHaveMoreRoom(trim_case.TrimCase):
    """Retransmissions are still admitted whole at a depth where first transmissions are trimmed."""

    source = "Ultra Ethernet 1.0, recommended thresholds, by second-hand accounts"
    needs = ("retransmit_threshold",)

    def runTest(self) -> None:
        first, again = self.kind(), self.kind(dscp=self.dscp.trimmable_retx)

        def has_more_room(burst: Burst) -> bool:
            """Looks for two in a row, since one could have taken a slot that had just come free."""
            trimmed, whole = (
                {packet.serial for packet in packets}
                for packets in (burst.trimmed(first), burst.whole(again))
            )
            return any({n, n + 2} <= trimmed and {n + 1, n + 3} <= whole for n in trimmed)

        self.overload(
            [first, again],
            has_more_room,
            "retransmissions to pass where first transmissions are trimmed",
        )


class IncastIsTrimmed(trim_case.TrimCase):
    """When two ports overload a third, packets from both are trimmed."""

    source = "sonic-mgmt, tests/snappi_tests/packet_trimming"

    def runTest(self) -> None:
        self.expect_trimming(self.kind(), replace(self.kind(), into=self.side))


class FloodOfHeadersIsCapped(trim_case.TrimCase):
    """The trimmed class is held to its share of a port, and data still passes."""

    source = sources.ULTRA_ETHERNET
    needs = ("trim_cap",)

    def runTest(self) -> None:
        self.configure(max_share=0.01)
        flood, data = self.kind(1000, dscp=self.dscp.trimmed, may_be_trimmed=False), self.kind()
        burst = self.overload(
            [*[flood] * 15, data],
            lambda b: b.lost(flood) > len(b.sent) // 2,
            "the cap to drop most of a flood",
            queues=[],
            tries=1,
        )
        self.check(
            len(burst.whole(data)) == burst.sent.count(data),
            f"the flood cost data packets: {burst}",
        )
