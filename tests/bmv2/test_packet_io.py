"""The CPU port of a program that has no controller header, on both servers."""

from mrc_controller import Entry, Schema
from tests.bmv2.comparison import table_entry
from tests.bmv2.features import CPU_PORT, compiled

PIPELINE = compiled("control_plane")
TO_PORT_7 = bytes.fromhex("0000 0001 00")  # The program's constant entry sends this to port 7.
TO_CPU = bytes.fromhex("0001 0000 00")


def test_a_frame_for_the_cpu_port_reaches_the_primary_alone(switch):
    punt = table_entry("INSERT", Entry("small", {"a": 1}, "forward", {"port": CPU_PORT}))
    with switch.client() as backup, switch.client(election_id=100) as primary:
        next(backup.replies)
        primary.load(PIPELINE)
        assert primary.write([punt(Schema(PIPELINE.p4info))]) == ["OK"]
        assert switch.exchange([(2, TO_CPU)]) == []
        assert backup.catch_up() == []
        assert [reply.packet.payload for reply in primary.catch_up()] == [TO_CPU]


def test_packet_outs_pass_through_the_program(switch):
    frames = [TO_PORT_7 + bytes([number]) for number in range(100)]
    with switch.client() as client:
        client.load(PIPELINE)
        for frame in frames:
            client.tell(packet={"payload": frame})
        assert client.catch_up() == []
        assert switch.exchange([]) == [(7, frame) for frame in frames]
