"""Two hosts write to each other while their frames are altered, with the ICRC made right again.

Random bytes would never pass for a connected QP's packet, so the input is a list of edits to
live traffic. Whatever arrives, no host may raise, hang, or write outside a region.
"""

import struct
from collections import defaultdict
from functools import partial

from mrc_host import wire
from tests.host.harness import MTU, Bench, marked, trimmed

# Which frame, what befalls it, where in it, and a value.
_EDIT = struct.Struct(">BBBH")
_BYTE, _WORD, _ADD, _RESIZE, _TRIM, _MARK, _LOSE, _DELAY, _REPEAT, _CORRUPT = _KINDS = range(10)
_INNER, _BODY, _ICRC_BYTES = 54, 114, 4
_MOST_FRAMES = 64


def seeds():
    return [
        _EDIT.pack(frame, kind, _BODY, 1) + _EDIT.pack(frame + 7, _BYTE, _BODY + 9, 255)
        for frame in (0, 5, 12, 20)
        for kind in _KINDS
    ]


def check(data):
    edits = defaultdict(list)
    for frame, *edit in _EDIT.iter_unpack(data[: len(data) - len(data) % _EDIT.size]):
        edits[frame % _MOST_FRAMES].append(edit)
    bench = Bench()
    bench.fate = lambda hop: _alter(hop.frame, edits.get(len(bench.hops) - 1, ()), bench.rtt)
    there, back = bench.connect(0, 1), bench.connect(1, 0)
    transfers = [there.write(5 * MTU + 3, immediate=7), there.write(0), back.write(3 * MTU)]
    bench.hosts[0].prober.start(bench.now)
    # A change of carrier brings out the port status messages.
    bench.clock.call_after(bench.rtt / 2, partial(bench.set_carrier, 1, 1, False))
    bench.clock.call_after(bench.rtt, partial(bench.set_carrier, 1, 1, True))
    for transfer in transfers:
        transfer.finish()
    bench.run_for(5)
    assert all(transfer.guards_hold for transfer in transfers)


def _alter(original, edits, rtt):
    frame, delay, copies, reseal = bytearray(original), 0, [], True
    for kind, at, value in edits:
        kind, at = kind % len(_KINDS), at % max(len(frame), 1)
        if kind in (_BYTE, _CORRUPT):
            frame[at : at + 1] = [value & 0xFF]
            reseal &= kind == _BYTE
        elif kind == _WORD:
            frame[at : at + 2] = value.to_bytes(2)
        elif kind == _ADD:
            word = int.from_bytes(frame[at : at + 4]) + value - 2**15
            frame[at : at + 4] = (word % 2**32).to_bytes(4)
        elif kind == _RESIZE:
            frame = frame[: value % 1024].ljust(value % 1024, b"\0")
        elif kind in (_TRIM, _MARK):
            frame = bytearray((trimmed if kind == _TRIM else marked)(bytes(frame)))
        elif kind == _LOSE:
            return copies
        elif kind == _DELAY:
            delay = value / 2**12 * rtt
        else:
            copies.append((value / 2**12 * rtt, original))
    return [(delay, _sealed(frame) if edits and reseal else bytes(frame)), *copies]


def _sealed(frame):
    if len(frame) >= _BODY + _ICRC_BYTES:
        frame[_INNER + 4 : _INNER + 6] = (len(frame) - _INNER - wire.IPV6_BYTES).to_bytes(2)
        frame[-_ICRC_BYTES:] = wire.icrc(frame[_INNER:_BODY], frame[_BODY:-_ICRC_BYTES])
    return bytes(frame)
