"""ECN marking."""

import re
from typing import ClassVar

from ptf_tests import frames, sources, trim_case
from ptf_tests.trim_case import Burst, Kind

_RAMP_TRIES = 60


def _marks(burst: Burst, kind: Kind) -> str:
    """Returns a character for each whole packet, in order: M if it is marked, or else a dot."""
    return "".join(
        "M" if frames.ecn_of(packet.frame) == frames.CE else "." for packet in burst.whole(kind)
    )


class _Marking(trim_case.TrimCase):
    needs: ClassVar[tuple[str, ...]] = ("ecn",)

    def setUp(self) -> None:
        super().setUp()
        self.configure(ecn=True)


class MarksUnderPressure(_Marking):
    """A long queue marks ECN-capable packets, and an idle one does not. Packets that are not
    ECN-capable, and trimmed ones, are never marked."""

    source = f"{sources.mrc('section 9.3.1')}; {sources.ULTRA_ETHERNET}"

    def runTest(self) -> None:
        *capable, other = (
            self.kind(ecn=value) for value in (frames.ECT0, frames.ECT1, frames.NOT_ECT)
        )
        self.overload(
            [*capable, other],
            lambda burst: burst.trimmed() and all("M" in _marks(burst, kind) for kind in capable),
            "a full queue to mark both ECT(0) and ECT(1)",
            tries=10,
        )
        self.check(
            not any("M" in _marks(burst, other) for burst in self.bursts),
            "a Not-ECT packet was marked",
        )
        self.expect(capable[0].sent, capable[0].whole)


class MarksOnARamp(_Marking):
    """Between the ramp's ends marking is random, so marked and unmarked packets mix."""

    source = "Ultra Ethernet 1.0, recommended thresholds, by second-hand accounts"

    def runTest(self) -> None:
        data, seen = self.kind(), []
        for _ in range(_RAMP_TRIES):
            burst = self.expect_trimming(data)
            last = burst.trimmed()[-1]
            # What leaves after the burst's last packet sees the depth move one way only, so a
            # fixed threshold would change the mark once at most.
            if last.serial == len(burst.sent) - 1:
                seen.append(
                    _marks(Burst(burst.sent, burst.arrived[burst.arrived.index(last) :]), data)
                )
                if re.search(r"M\.+M|\.M+\.", seen[-1]):
                    return
        self.reject(f"marked (M) and unmarked packets never mixed as the queue drained: {seen[:8]}")


class DoesNotMarkOnTheLastHop(_Marking):
    """A port that faces a host never marks, since no other path would avoid it."""

    source = "'Resilient AI Supercomputer Networking using MRC and SRv6', section 2"
    needs = ("last_hop_dscp",)

    def runTest(self) -> None:
        self.configure(host_ports=(self.far,))
        data = self.kind()
        for _ in range(3):
            marks = _marks(self.expect_trimming(data), data)
            self.check("M" not in marks, f"the last hop marked packets (M): {marks}")
