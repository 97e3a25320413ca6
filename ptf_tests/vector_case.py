"""The base class of the SRv6 test vectors, each of which is a few lines of data."""

from dataclasses import replace
from ipaddress import IPv6Network
from typing import Any, ClassVar, NamedTuple

from ptf_tests import frames
from ptf_tests.adapter import Sid
from ptf_tests.switch_case import SwitchCase


class Outer(NamedTuple):
    """An outer header, and its SRH if `segments` is not empty."""

    destination: str
    segments_left: int = 0
    segments: tuple[str, ...] = ()

    def packet(self, hop_limit: int = frames.HOP_LIMIT, **fields: Any) -> Any:
        header = frames.ipv6(self.destination, hop_limit=hop_limit, **fields)
        return header / frames.srh(self.segments_left, self.segments) if self.segments else header


DECAPSULATED = Outer(frames.INNER_DESTINATION)


def sid(prefix: str, *behavior: Any, **flavors: Any) -> Sid:
    return Sid(IPv6Network(prefix), *behavior, **flavors)


class VectorCase(SwitchCase):
    """Each of `pairs` is an outer header as it is sent, and as it must leave one hop later."""

    tags: ClassVar[tuple[str, ...]] = ("srv6",)
    needs: ClassVar[tuple[str, ...]] = ("any_sid",)
    local: ClassVar[tuple[Sid, ...]] = (sid("fcbb:bbbb:1::/48"),)
    pairs: ClassVar[tuple[tuple[Outer, Outer], ...]] = ()
    hop_limit: ClassVar[int] = frames.HOP_LIMIT

    def runTest(self) -> None:
        adjacent = any(local.behavior == "uA" for local in self.local)
        for local in self.local:
            self.switch.add_sid(replace(local, port=self.far) if local.behavior == "uA" else local)
        # A uA must ignore the route, so the route then points elsewhere.
        for destination in {leaves.destination for _, leaves in self.pairs}:
            self.switch.add_route(
                IPv6Network(f"{destination}/128"), self.side if adjacent else self.far
            )
        for enters, leaves in self.pairs:
            if leaves is DECAPSULATED:
                expected = frames.inner(hop_limit=frames.HOP_LIMIT - 1)
            else:
                expected = leaves.packet(self.hop_limit - 1) / frames.inner()
            self.expect(
                frames.frame(enters.packet(self.hop_limit) / frames.inner()), frames.frame(expected)
            )
