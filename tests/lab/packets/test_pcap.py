import gzip
import io
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.l2 import Ether
from scapy.utils import PcapNgWriter, PcapWriter

from mrc_fabric import InputError
from mrc_lab.packets.pcap import Frame, read_file, read_stream
from tests.lab.packets.samples import frame, pcap

FRAMES = [frame("ack"), frame("write"), frame("sack")]


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + size + body + size


def section(order="<", link_type=1, options=b""):
    header = block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)
    return header + block(1, struct.pack(f"{order}HHI", link_type, 0, 0) + options, order)


def packet(data, ticks=0, interface=0, order="<"):
    head = struct.pack(f"{order}5I", interface, *divmod(ticks, 2**32), len(data), len(data))
    return block(6, head + data, order)


PCAPNG = section() + b"".join(map(packet, FRAMES))


def read(content):
    """The frames, and the error that came after them."""
    frames = []
    try:
        for each in read_stream(io.BufferedReader(io.BytesIO(content)), "f"):
            frames.append(each)
    except InputError as error:
        return frames, str(error)
    return frames, None


@pytest.mark.parametrize(
    "writer", [PcapWriter, lambda path: PcapWriter(path, nano=True, endianness=">"), PcapNgWriter]
)
def test_reads_what_scapy_writes(writer, tmp_path):
    with writer(str(tmp_path / "f")) as file:
        for n, data in enumerate(FRAMES):
            written = Ether(data)
            written.time = 1000.5 + n
            file.write(written)
    expected = [Frame(data, len(data), 1000.5 + n) for n, data in enumerate(FRAMES)]
    assert list(read_file(tmp_path / "f")) == expected


def test_reads_gzip():
    assert read(gzip.compress(PCAPNG)) == read(PCAPNG)
    assert read(gzip.compress(PCAPNG)[:-30])[1].startswith("f is cut short")


def test_each_pcapng_section_has_its_own_byte_order_interfaces_and_clock():
    in_1024ths = struct.pack(">HHB3x", 9, 1, 0x80 | 10) + struct.pack(">HHq", 14, 8, 50)
    content = (
        section()
        + packet(b"abc", ticks=2**33)
        + block(5, bytes(12))  # Statistics, which are passed over.
        + section(">", link_type=101, options=in_1024ths)
        + packet(b"de", ticks=512, order=">")
        + block(3, struct.pack(">I", 5) + b"fghij", ">")
        + block(2, struct.pack(">HH4I", 0, 7, 0, 256, 1, 9) + b"k", ">")
    )
    assert read(content) == (
        [
            Frame(b"abc", 3, 2**33 / 1e6),
            Frame(b"de", 2, 50.5, 101),
            Frame(b"fghij", 5, None, 101),
            Frame(b"k", 9, 50.25, 101),
        ],
        None,
    )


@pytest.mark.parametrize("build", [pcap, lambda frames: section() + b"".join(map(packet, frames))])
def test_a_file_cut_anywhere_gives_its_whole_frames_and_says_that_it_is_cut(build):
    ends = [len(build(FRAMES[:count])) for count in range(4)]
    content = build(FRAMES)
    for size in range(ends[0], len(content) + 1):
        frames, error = read(content[:size])
        whole = sum(end <= size for end in ends) - 1
        assert [each.data for each in frames] == FRAMES[:whole]
        after = f", after frame {whole}" if whole else ""
        assert error == (None if size in ends else f"f is cut short{after}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"planes: 4\n", "is not a pcap or pcapng file"),
        (pcap([], link_type=105), "has link type 105"),
        (pcap([]) + struct.pack("<4I", 0, 0, 2**31, 0), "claims to have 2147483648 bytes"),
        (section() + packet(b"a", interface=3), "interface 3"),
        (section() + packet(b"a")[:-4] + bytes(4), "two lengths differ"),
        (section() + block(6, b"abcd"), "too short for its kind"),
        (b"\x1f\x8b but not gzip", "cannot be read"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(content, message):
    frames, error = read(content)
    assert not frames
    assert message in error


@settings(deadline=None, max_examples=300, database=None)
@given(st.dictionaries(st.integers(0, 250), st.integers(0, 255), max_size=4))
def test_damage_to_a_file_never_invents_bytes_or_raises_another_error(changes):
    for original in (PCAPNG, pcap(FRAMES)):
        content = bytes(changes.get(n, byte) for n, byte in enumerate(original))
        assert all(each.data in content for each in read(content)[0])
