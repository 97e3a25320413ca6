"""Trimming's counters, also across toggles, flaps and restarts."""

from functools import partial

from ptf_tests import TrimCounters, sources, trim_case
from ptf_tests.trim_case import Burst


class _Counting(trim_case.TrimCase):
    def expect_counted_trimming(self) -> None:
        """Each trimmed packet that arrived is counted as sent, and no other."""
        counted, already = self.counted(partial(self.switch.counters, self.far)), len(self.bursts)
        self.expect_trimming()
        arrived = sum(len(burst.trimmed()) for burst in self.bursts[already:])
        self.await_value("trimmed packets counted as sent", lambda: counted().trimmed_sent, arrived)
        self.await_value(
            "trimmed, less those sent and those dropped",
            lambda: (c := counted()).trimmed - c.trimmed_sent - c.trimmed_dropped,
            0,
        )


class EveryPacketIsAccountedFor(trim_case.TrimCase):
    """Whole + trimmed + counted drops = sent, for trimmable packets and others together."""

    source = sources.derived(sources.SAI)

    def runTest(self) -> None:
        counted = self.counted(partial(self.switch.counters, self.far))
        data, other = self.kind(), self.kind(dscp=self.dscp.no_trim, may_be_trimmed=False)
        self.overload(
            [data, other],
            lambda burst: burst.trimmed(data) and burst.lost(other),
            "both trims and drops",
            tries=1,
        )
        trimmed = sum(len(burst.trimmed()) for burst in self.bursts)
        lost, dropped = (sum(burst.lost(kind) for burst in self.bursts) for kind in (data, other))
        self.await_value(
            "the port's counters", counted, TrimCounters(trimmed + lost, trimmed, lost, dropped)
        )


class CountsLossAfterTrimming(trim_case.TrimCase):
    """When the trim queue is full too, trimmed = sent + dropped, all charged to the data queue."""

    source = f"{sources.SAI}; {sources.SONIC_TRIMMING} (counters)"

    def runTest(self) -> None:
        by_queue = self.counted(partial(self.switch.queue_counters, self.far, "data"))
        self.overload(
            [self.kind()],
            Burst.lost,
            "a full trim queue to drop",
            queues=["data", "trimmed"],
            tries=1,
        )
        sent, lost = (
            sum(len(burst.trimmed()) for burst in self.bursts),
            sum(burst.lost() for burst in self.bursts),
        )
        self.await_value(
            "the data queue's counters", by_queue, TrimCounters(sent + lost, sent, lost, 0)
        )


class CountersAddUp(trim_case.TrimCase):
    """A port's counts are those of its data queue, and the ports' add up to the switch's."""

    source = f"{sources.SONIC_TRIMMING} (counters)"

    def runTest(self) -> None:
        ports = self.far, self.side
        whole_switch = self.counted(partial(self.switch.counters, None))
        for port in ports:
            by_port = self.counted(partial(self.switch.counters, port))
            by_queue = self.counted(partial(self.switch.queue_counters, port, "data"))
            already = len(self.bursts)
            self.expect_trimming(port=port)
            arrived = sum(len(burst.trimmed()) for burst in self.bursts[already:])
            self.await_value(f"sent by port {port}", lambda: by_port().trimmed_sent, arrived)  # noqa: B023
            self.await_value(f"the data queue of port {port}", by_queue, by_port())
        total = sum(len(burst.trimmed()) for burst in self.bursts)
        self.await_value("sent by the switch", lambda: whole_switch().trimmed_sent, total)


class CountersOutlastAToggle(_Counting):
    """Turning trimming off and on leaves the counts as they were."""

    source = f"{sources.SONIC_TRIMMING} (counters across a toggle)"

    def runTest(self) -> None:
        self.expect_counted_trimming()
        before = self.switch.counters(self.far)
        for enabled in (False, True):
            self.configure(enabled=enabled)
            self.await_value("the port's counters", partial(self.switch.counters, self.far), before)


class HighWaterMarksTheDeepestQueue(trim_case.TrimCase):
    """After an overflow, the high-water mark is above one, stays when the queue drains, and is no
    more than the most packets that were ever sent at once."""

    source = sources.THIS_SUITE

    def runTest(self) -> None:
        before, data = self.switch.high_water(self.far), self.kind()
        burst = self.expect_trimming(data)
        mark = self.switch.high_water(self.far)
        most = max(before, *(len(earlier.whole()) for earlier in self.bursts))
        self.check(
            max(2, before) <= mark <= most, f"the mark went from {before} to {mark}; {burst}"
        )
        self.expect(data.sent, data.whole)
        self.await_value(
            "the mark after the drain", partial(self.switch.high_water, self.far), mark
        )


class TrimsAfterPortFlaps(_Counting):
    """After ten rounds of down and up, a port still trims, and its counters agree."""

    source = f"{sources.SONIC_TRIMMING} (port flap)"

    def runTest(self) -> None:
        for _ in range(10):
            self.switch.set_port(self.far, up=False)
            self.switch.set_port(self.far, up=True)
        self.expect_counted_trimming()


class TrimsAfterRestart(_Counting):
    """After a reload, the switch still trims, and its counters agree."""

    source = f"{sources.SONIC_TRIMMING} (config reload)"

    def runTest(self) -> None:
        self.expect_trimming()
        self.switch.restart()
        self.expect_counted_trimming()
