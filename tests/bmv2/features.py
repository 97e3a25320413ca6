"""The frames and entries for each small program in programs/."""

from pathlib import Path
from random import Random

from mrc_bmv2 import Pipeline
from mrc_controller import Entry
from tests.bmv2.comparison import Case, clone_session, direct_meter, meter, multicast_group

PROGRAMS = Path(__file__).with_name("programs")
FEATURES = sorted(source.stem for source in PROGRAMS.glob("*.p4"))

_FRAMES = 400
_EDGES = (0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 8, 16, 64, 127, 128, 255)


def compiled(name):
    return Pipeline.beside(PROGRAMS / "compiled" / f"{name}.json")


def feature_case(name):
    random = Random(name)
    frames = [(random.randrange(4), _frame(random)) for _ in range(_FRAMES)]
    frames = [(port, frame) for port, frame in frames if len(frame) >= _SHORTEST.get(name, 0)]
    frames += [(0, bytes.fromhex(frame)) for frame in _RARE_FRAMES.get(name, ())]
    return Case(name, compiled(name), frames, _WRITES.get(name, []))


def _frame(random):
    """Draws mostly edge values, so that the programs' conditions often hold."""
    length = random.randint(1, 14) if random.random() < 0.15 else random.randint(48, 70)
    return bytes(
        random.choice(_EDGES) if random.random() < 0.75 else random.randrange(256)
        for _ in range(length)
    )


def _marks(table, *matches, ranked=True):
    """The later entries have the higher priority."""
    return [
        Entry(table, match, "mark", {"value": number}, number if ranked else 0)
        for number, match in enumerate(matches, 1)
    ]


_METERED = [Entry("metered", {"index": index}, "measure") for index in (0, 1)]

# With a rate of 0 a meter only spends its bursts, so no colour depends on time.
_WRITES = {
    "meters": [
        meter("packet_meter", 0, cburst=20, pburst=50),
        meter("packet_meter", 1, cburst=30, pburst=10),
        meter("byte_meter", 0, cburst=1000, pburst=3000),
        *_METERED,
        direct_meter(_METERED[0], cburst=500, pburst=2000),
    ],
    "clones": [clone_session(1, [(5, 0)]), clone_session(2, [(6, 1), (6, 2), (7, 9)])],
    "multicast": [
        multicast_group(1, [(0, 1), (1, 1), (2, 1)]),
        multicast_group(2, [(3, 7), (3, 8)]),
        multicast_group(3, []),
    ],
    "control_flow": [
        Entry("steps", {"key": 0}, "leave"),
        Entry("steps", {"key": 1}, "choose", {"limit": 2}),
        Entry("steps", {"key": 2}, "discard"),
    ],
    "match_kinds": [
        *_marks(
            "by_exact",
            {"a": 0, "slice": 0, "valid": 1},
            {"a": 15, "slice": 3, "valid": 1},
            {"a": 0, "slice": 2, "valid": 1},
            ranked=False,
        ),
        *_marks(
            "by_lpm",
            {"a": 0, "b": (0x100, 10)},
            {"a": 0},
            {"a": 0, "b": (0x000, 3)},
            {"a": 0, "b": (0x000, 12)},
            ranked=False,
        ),
        *_marks("by_ternary", {}, {"b": (1, 1)}, {"c": (0x80, 0x80)}, {"b": (0, 3), "c": (1, 1)}),
        *_marks("by_range", {"b": (2, 0x200)}, {"a": 0, "b": (3, 0x100)}, {"a": 1}),
        *_marks("by_all", {"c": (1, 0x80)}, {"a": (0, 8), "b": (0x100, 8), "c": (0, 2)}),
    ],
}

# These compute with a header without asking whether it is valid. What an invalid one holds is
# undefined, and in BMv2 is left over from an earlier packet.
_SHORTEST = dict.fromkeys(("registers", "meters", "clones", "multicast", "stacks"), 48)

# Random bytes would hardly hit these cases: both checksums right, and two labels alike.
_RARE_FRAMES = {
    "checksums": ("0100 0001 000200 fffc 0000", "0200 0001 000000 0000 fdfc 0202"),
    "stacks": ("0400000000 0202 01",),
}
