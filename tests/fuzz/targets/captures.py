"""Any file gives frames that can be shown, and then ends or is refused in one line."""

import gzip
import io
import struct

from mrc_fabric import InputError
from mrc_lab.packets.pcap import read_stream
from tests.fuzz.targets.decoder import show


def seeds():
    from tests.lab.packets import samples

    frame = samples.frame("ack")
    padded = frame + bytes(-len(frame) % 4)
    pcapng = b"".join(
        _block(kind, body)
        for kind, body in [
            (0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)),
            (1, struct.pack("<H2xI HHB3x HHq", 1, 0, 9, 1, 9, 14, 8, 100)),
            (6, struct.pack("<5I", 0, 1, 2, len(frame), len(frame)) + padded),
            (3, struct.pack("<I", len(frame)) + padded),
            (2, struct.pack("<HH4I", 0, 0, 1, 2, len(frame), len(frame)) + padded),
        ]
    )
    pcaps = [samples.pcap([frame] * 2), samples.pcap([frame], snap=60, order=">")]
    return [*pcaps, pcapng, gzip.compress(pcapng, mtime=0)]


def check(data):
    try:
        for frame in read_stream(io.BufferedReader(io.BytesIO(data)), "the file"):
            assert len(frame.data) <= frame.length
            show(frame)
    except InputError as error:
        assert str(error).startswith("the file ")
        assert str(error).isprintable()


def _block(kind, body):
    size = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + size + body + size
