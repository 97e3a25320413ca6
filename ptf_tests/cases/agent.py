"""The lab's host agent, with PTF playing the fabric."""

from collections import Counter
from random import Random

from scapy.layers.inet6 import IPv6
from scapy.packet import Raw

from mrc_lab.packets.layers import BTH, NETH, PETH, RETH, SETH, CCState, icrc_ok
from ptf_tests import frames, host_case, sources
from ptf_tests.host_agent import FABRIC
from ptf_tests.host_case import (
    ACK,
    FIRST,
    LAST,
    MIDDLE,
    NACK,
    PROBE,
    PSN_MODULUS,
    REMOTE,
    SACK,
    WRITES,
    data_for,
)


class SpraysOverEveryPath(host_case.HostCase):
    """A write's packets take every path in turn, evenly over the planes. Each has its own address,
    the key, a good ICRC, and an EV that names its path."""

    source = sources.mrc("sections 6.2.2 and 9.3")

    def runTest(self) -> None:
        data = data_for(8)
        sent = self.post(data)
        for number, one in enumerate(sent):
            self.expect_fields(
                one,
                BTH_opcode=FIRST if number == 0 else LAST if one is sent[-1] else MIDDLE,
                BTH_psn=(self.qp.info.first_psn + number) % PSN_MODULUS,
                RETH_va=REMOTE.address + number * FABRIC.mtu,
                RETH_r_key=REMOTE.key,
                RETH_dmalen=len(data),
                IPv6_tc=FABRIC.dscp.trimmable << 2 | frames.ECT0,
            )
            self.check(icrc_ok(one.frame), f"packet {number} has a bad ICRC")
        self.check(
            b"".join(bytes(one.packet[RETH][Raw]) for one in sent) == data,
            "the payloads differ from the memory",
        )
        paths = Counter((one.plane, one.packet[IPv6].dst, one.entropy) for one in sent)
        planes = Counter(one.plane for one in sent)
        self.check(
            len(paths) == len({path[1] for path in paths}) == len({path[2] for path in paths}) == 4,
            f"expected four paths, each with its own EV: {paths}",
        )
        self.check(min(planes[0], planes[1]) >= 3, f"the planes' shares are uneven: {planes}")
        self.acknowledge(sent[-1])


class ResendsOnlyTheTrimmedPacket(host_case.HostCase):
    """A trim NACK brings that one packet again, flagged, with the retransmission DSCP, and by
    another EV."""

    source = sources.mrc("sections 7.4.4 and 7.5.3")

    def runTest(self) -> None:
        sent = self.post(data_for(4))
        victim, before = sent[1], sent[0].bth.psn
        sack = SETH(cack_psn=before, ack_psn_offset=3, sack_bitmap=0b1101, entropy=sent[3].entropy)
        self.deliver(self.to_agent(BTH(opcode=SACK, psn=before) / sack / CCState()))
        nack = NETH(nack_reason=1, nack_psn=victim.bth.psn, entropy=victim.entropy)
        self.deliver(self.to_agent(BTH(opcode=NACK, psn=victim.bth.psn) / nack))

        again = self.next_sent("retransmission", lambda bth: bth.opcode in WRITES)
        self.expect_fields(
            again,
            BTH_psn=victim.bth.psn,
            BTH_rtx=1,
            IPv6_tc=FABRIC.dscp.trimmable_retx << 2 | frames.ECT0,
        )
        self.check(bytes(again.packet[RETH]) == bytes(victim.packet[RETH]), "the packet changed")
        self.check(again.entropy != victim.entropy, "it took the congested path again")
        self.acknowledge(sent[-1])
        stats = self.qp.stats()
        self.check(
            (stats.retransmits, stats.trims) == (1, 1),
            f"expected one resend, for the trim: {stats}",
        )


class ReassemblesShuffledPackets(host_case.HostCase):
    """Packets are placed in whatever order they come, with or without the outer header. The
    immediate and the ACK come once all are in."""

    source = sources.mrc("sections 6.3 and 9.3.5.1")

    def runTest(self) -> None:
        data = data_for(12)
        region = self.device.register(len(data) + 200)
        address, key = region.remote.address + 100, region.remote.key
        forms = [
            self.message(data, address, key, immediate=0xFEEDBEEF, outer=outer)
            for outer in (True, False)
        ]
        order = Random(1).sample(range(12), 12)
        for number in [*order[:5], *order]:
            self.deliver(forms[number % 2][number], plane=number % 3 % 2)

        done = self.device.wait(self.target.tolerances.wait)
        self.check(
            (done.immediate, done.length) == (0xFEEDBEEF, len(data)), f"a wrong completion: {done}"
        )
        self.check(
            region.memory == bytes(100) + data + bytes(100), "the memory differs from the message"
        )
        ack = self.next_sent(
            "ACK of the whole message",
            lambda bth: bth.opcode == ACK and bth.psn == self.peer_psn(11),
        )
        self.expect_fields(ack, AETH_syndrome=0x1F, AETH_msn=1, IPv6_tc=FABRIC.dscp.control << 2)


class NacksATrimmedPacket(host_case.HostCase):
    """A trimmed packet is never placed. It draws a NACK that echoes its PSN, EV and UDP length and
    tells a last-hop trim from another, whether or not the switch rewrote the IP length."""

    source = sources.mrc("sections 7.5.3 and 7.5.5.6")

    def runTest(self) -> None:
        data = data_for(4)
        region = self.device.register(len(data))
        whole = self.message(data, region.remote.address, region.remote.key, entropy=0x0402C401)
        trims = (
            (FABRIC.dscp.trimmed, 1, True),
            (FABRIC.dscp.trimmed_lasthop, 2, True),
            (FABRIC.dscp.trimmed, 1, False),
        )
        for number, (dscp, reason, rewrite_length) in enumerate(trims):
            self.deliver(
                frames.trimmed(whole[number], 256, dscp, rewrite_length=rewrite_length), plane=1
            )
            nack = self.next_sent("NACK", lambda bth: bth.opcode == NACK)
            self.expect_fields(
                nack,
                NETH_nack_reason=reason,
                NETH_nack_psn=self.peer_psn(number),
                NETH_entropy=0x0402C401,
                UDP_len=44 + FABRIC.mtu,
                IPv6_tc=FABRIC.dscp.control << 2,
            )
            self.check(icrc_ok(nack.frame), "the NACK has a bad ICRC")
        self.check(not any(region.memory), "a trimmed packet's bytes were placed")


class SackShowsTheHole(host_case.HostCase):
    """A SACK gives the last PSN in order, and its bitmap the packets beyond a hole."""

    source = sources.mrc("section 7.5.2")

    def runTest(self) -> None:
        data = data_for(4)
        region = self.device.register(len(data))
        packets = self.message(data, region.remote.address, region.remote.key)
        for number in (0, 2, 3):
            self.deliver(packets[number])
        sack = self.next_sent(
            "SACK of the last packet",
            lambda bth: bth.opcode == SACK and bth[SETH].ack_psn_offset == 3,
        )
        self.expect_fields(sack, SETH_cack_psn=self.peer_psn(0), CCState_ooo_count=2)
        seth = sack.packet[SETH]
        arrived = {seth.sack_offset + bit for bit in range(64) if seth.sack_bitmap >> bit & 1}
        self.check(
            {offset for offset in arrived if offset > 0} == {2, 3},
            f"the bitmap shows offsets {arrived}",
        )


class RefusesWrongKeyBoundsAndIcrc(host_case.HostCase):
    """A write with a wrong key or beyond its region draws a NAK, and one with a bad ICRC nothing.
    None of them changes memory."""

    source = sources.mrc("section 6.2.2 and table 6-14")

    def runTest(self) -> None:
        region = self.device.register(600)
        address, key, data = region.remote.address, region.remote.key, b"\xff" * 500
        for place in ((address, key ^ 1), (address + 101, key), (address - 1, key)):
            self.connect()  # A NAK ends its QP.
            [good] = self.message(data, address, key)
            self.deliver(good[:-1] + bytes([good[-1] ^ 1]))
            self.deliver(self.message(data, *place)[0])
            self.expect_fields(self.next_of(ACK), AETH_syndrome=0x62)
        self.check(not any(region.memory), "a refused write changed memory")


class AnswersAProbe(host_case.HostCase):
    """A reliability probe draws a SACK that is flagged as its reply, and echoes its id and EV."""

    source = sources.mrc("section 7.4.6")

    def runTest(self) -> None:
        self.deliver(
            self.to_agent(
                BTH(opcode=PROBE) / PETH(probe_id=0x1234),
                dscp=FABRIC.dscp.trimmable,
                entropy=0x0002C001,
            )
        )
        reply = self.next_sent("SACK", lambda bth: bth.opcode == SACK)
        self.expect_fields(reply, SETH_pr=1, SETH_ack_psn_offset=0x1234, SETH_entropy=0x0002C001)
