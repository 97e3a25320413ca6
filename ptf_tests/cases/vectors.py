"""SRv6 vectors. S: from SONiC's tests. L: from Linux's. D: derived from the RFCs' rules."""

from ipaddress import IPv6Network

from ptf_tests import frames, sources, switch_case, vector_case
from ptf_tests.vector_case import DECAPSULATED, Outer, sid


class VectorS1(vector_case.VectorCase):
    """uN shifts the container."""

    source = sources.SONIC_SRV6
    pairs = ((Outer("fcbb:bbbb:1:2::"), Outer("fcbb:bbbb:2::")),)


class VectorS1WithSrh(vector_case.VectorCase):
    """While the container lasts, uN leaves the SRH alone."""

    source = sources.SONIC_SRV6
    needs = ("srh",)
    pairs = (
        (
            Outer("fcbb:bbbb:1:2::", 1, ("fcbb:bbbb:7::",)),
            Outer("fcbb:bbbb:2::", 1, ("fcbb:bbbb:7::",)),
        ),
    )


class VectorS2(vector_case.VectorCase):
    """uN works in any block."""

    source = sources.SONIC_TRIMMING
    local = (sid("2001:1000:100::/48"),)
    pairs = ((Outer("2001:1000:100:200::"), Outer("2001:1000:200::")),)


class VectorS3(vector_case.VectorCase):
    """The next container comes from the SRH. It is not processed again if it names this switch."""

    source = sources.SONIC_TRIMMING
    needs = ("srh",)
    local = (sid("2001:3000:500::/48"),)
    _list = "2001:3000:500:600::", "2001:3000:600:700:800:900:a00::"
    pairs = ((Outer("2001:3000:500::", 1, _list), Outer("2001:3000:500:600::", 0, _list)),)


class VectorS4(switch_case.SwitchCase):
    """A hundred packets to an unknown SID in the block are all dropped, and all counted."""

    source = sources.SONIC_SRV6
    tags = ("srv6",)
    needs = ("any_sid",)

    def runTest(self) -> None:
        self.switch.add_sid(sid("fcbb:bbbb:1::/48"))
        self.switch.add_route(IPv6Network("fcbb:bbbb:2::/48"), self.far)
        self.expect_discarded([frames.frame(frames.ipv6("fcbb:bbbb:3:2::") / frames.inner())] * 100)


class VectorS5(vector_case.VectorCase):
    """At the end of the path, USD forwards the inner packet alone."""

    source = sources.SONIC_SRV6
    needs = ("decapsulation",)
    local = (sid("2001:1001:1::/48", usd=True),)
    pairs = ((Outer("2001:1001:1::"), DECAPSULATED),)


class VectorS5WithSrh(vector_case.VectorCase):
    """USD also removes an SRH that has no segments left."""

    source = sources.SONIC_SRV6
    needs = ("decapsulation", "srh")
    local = (sid("2001:1001:1::/48", usd=True),)
    pairs = (
        (Outer("2001:1001:1::", 0, ("2001:1001:1::",)), DECAPSULATED),
        (Outer("2001:1001:1::", 0, ("2001:1001:1::", "2001:1001:2::")), DECAPSULATED),
    )


class VectorL1(vector_case.VectorCase):
    """uN shifts a container of four."""

    source = sources.LINUX
    local = (sid("fcbb:0:400::/48"),)
    pairs = ((Outer("fcbb:0:400:300:200:d46::"), Outer("fcbb:0:300:200:d46::")),)


class VectorL2(vector_case.VectorCase):
    """uN shifts a container of three."""

    source = sources.LINUX
    local = (sid("fcbb:0:300::/48"),)
    pairs = ((Outer("fcbb:0:300:200:d46::"), Outer("fcbb:0:200:d46::")),)


class VectorL3(vector_case.VectorCase):
    """A decapsulating /64 wins over the node's own /48."""

    source = sources.LINUX
    needs = ("decapsulation",)
    local = (sid("fcbb:0:200::/48"), sid("fcbb:0:200:d46::/64", "uDT6"))
    pairs = ((Outer("fcbb:0:200:d46::"), DECAPSULATED),)


class VectorL4(vector_case.VectorCase):
    """A reduced SRH, which leaves out the first segment, supplies the next."""

    source = sources.LINUX
    needs = ("srh",)
    local = (sid("fcbb:0:300::/48"),)
    pairs = (
        (Outer("fcbb:0:300::", 1, ("fcff:2::d46",)), Outer("fcff:2::d46", 0, ("fcff:2::d46",))),
    )


class VectorD1(vector_case.VectorCase):
    """A full container is shifted, and zeros fill its tail."""

    source = sources.derived(sources.RFC_9800)
    pairs = ((Outer("fcbb:bbbb:1:2:3:4:5:6"), Outer("fcbb:bbbb:2:3:4:5:6:0")),)


class VectorD2(vector_case.VectorCase):
    """A gap in the container is not its end."""

    source = sources.derived(sources.RFC_9800)
    pairs = ((Outer("fcbb:bbbb:1:0:3::"), Outer("fcbb:bbbb:0:3::")),)


class VectorD3(vector_case.VectorCase):
    """A hop limit of 2 leaves as 1."""

    source = sources.derived(sources.RFC_9800)
    hop_limit = 2
    pairs = ((Outer("fcbb:bbbb:1:2::"), Outer("fcbb:bbbb:2::")),)


class VectorD4(switch_case.SwitchCase):
    """A hop limit of 1 or 0 is discarded, and does not wrap to 255."""

    source = sources.derived(sources.RFC_9800)
    tags = ("srv6",)
    needs = ("any_sid",)

    def runTest(self) -> None:
        self.switch.add_sid(sid("fcbb:bbbb:1::/48"))
        self.switch.add_route(IPv6Network("fcbb:bbbb:2::/48"), self.far)
        self.expect_discarded(
            [frames.frame(Outer("fcbb:bbbb:1:2::").packet(n) / frames.inner()) for n in (1, 0)]
        )


class VectorD5(vector_case.VectorCase):
    """With two segments left, entry 1 is the next container."""

    source = sources.derived(sources.RFC_9800)
    needs = ("srh",)
    _list = "fcbb:bbbb:d:e::", "fcbb:bbbb:7:8:9:a:b:c"
    pairs = ((Outer("fcbb:bbbb:1::", 2, _list), Outer("fcbb:bbbb:7:8:9:a:b:c", 1, _list)),)


class VectorD6(vector_case.VectorCase):
    """PSP removes the SRH as the last container is loaded, and not before."""

    source = sources.derived(sources.RFC_9800, sources.RFC_8986)
    needs = ("srh", "psp")
    local = (sid("fcbb:bbbb:1::/48", psp=True),)
    _list = "fcbb:bbbb:7:8::", "fcbb:bbbb:9::"
    pairs = (
        (Outer("fcbb:bbbb:1::", 1, _list[:1]), Outer("fcbb:bbbb:7:8::")),
        (Outer("fcbb:bbbb:1::", 2, _list), Outer("fcbb:bbbb:9::", 1, _list)),
    )


class VectorD7(switch_case.SwitchCase):
    """An SRH whose Segments Left or Last Entry points beyond its list is discarded."""

    source = sources.derived(sources.RFC_9800)
    tags = ("srv6",)
    needs = ("any_sid", "srh")

    def runTest(self) -> None:
        self.switch.add_sid(sid("fcbb:bbbb:1::/48"))
        self.switch.add_route(IPv6Network("::/0"), self.far)
        one, two = ["fcbb:bbbb:7::"], ["fcbb:bbbb:7::", "fcbb:bbbb:8::"]
        bad = frames.srh(3, one), frames.srh(1, one, lastentry=1), frames.srh(2, two, lastentry=0)
        self.expect_discarded(
            [frames.frame(frames.ipv6("fcbb:bbbb:1::") / srh / frames.inner()) for srh in bad]
        )


class VectorD8(vector_case.VectorCase):
    """uA shifts, and sends by its own port whatever the routes say."""

    source = sources.derived(sources.RFC_9800)
    needs = ("ua",)
    local = (sid("fcbb:bbbb:e001::/48", "uA"),)
    pairs = ((Outer("fcbb:bbbb:e001:2:3::"), Outer("fcbb:bbbb:2:3::")),)


class VectorD9(vector_case.VectorCase):
    """A uA made of a node and a function shifts by both."""

    source = sources.derived(sources.RFC_9800)
    needs = ("ua",)
    local = (sid("fcbb:bbbb:1:e001::/64", "uA"),)
    pairs = ((Outer("fcbb:bbbb:1:e001:2:3::"), Outer("fcbb:bbbb:2:3::")),)


class VectorD10(vector_case.VectorCase):
    """F1616 has a block of 16 bits, and room for seven SIDs."""

    source = sources.derived(sources.RFC_9800, sources.mrc("section 11.4"))
    needs = ("f1616",)
    local = (sid("fcbb:1::/32", block_bits=16),)
    pairs = ((Outer("fcbb:1:2:3:4:5:6:7"), Outer("fcbb:2:3:4:5:6:7:0")),)


class VectorD11(vector_case.VectorCase):
    """The test for an empty container covers every bit, not only the next SID's."""

    source = sources.derived(sources.RFC_9800)
    pairs = ((Outer("fcbb:bbbb:1::1"), Outer("fcbb:bbbb::1:0")),)
