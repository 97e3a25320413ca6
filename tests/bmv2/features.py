"""The frames and entries for each small program in programs/."""

from pathlib import Path
from random import Random

from mrc_bmv2 import Pipeline
from mrc_controller import Entry
from tests.bmv2.comparison import (
    Case,
    clone_session,
    digest,
    direct_meter,
    group,
    indirect,
    member,
    meter,
    multicast_group,
)

PROGRAMS = Path(__file__).with_name("programs")
FEATURES = sorted(source.stem for source in PROGRAMS.glob("*.p4"))
CPU_PORT = 255

_FRAMES = 400
_EDGES = (0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 8, 16, 64, 127, 128, 255)


def compiled(name):
    return Pipeline.beside(PROGRAMS / "compiled" / f"{name}.json")


def feature_case(name):
    random = Random(name)
    frames = [(random.randrange(4), _frame(random)) for _ in range(_FRAMES)]
    frames = [(port, frame) for port, frame in frames if len(frame) >= _SHORTEST.get(name, 0)]
    frames += [(0, bytes.fromhex(frame)) for frame in _RARE_FRAMES.get(name, ())]
    case = Case(name, compiled(name), frames, _WRITES.get(name, []), _HALFWAY.get(name, []))
    if name == "controller":
        case.cpu_port, case.packet_outs = CPU_PORT, [_packet_out(random) for _ in range(60)]
    return case


def _packet_out(random):
    """Its metadata comes in any order, with some left out, and may send it back to the CPU."""
    values = {1: random.randrange(8), 2: random.choice((1, 2, 300, CPU_PORT))}
    given = random.sample(list(values), random.choice((1, 2, 2)))
    metadata = [{"metadata_id": n, "value": values[n].to_bytes(2)} for n in given]
    return {"payload": _frame(random), "metadata": metadata}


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


_DIGESTS = ("station_t", "reading_t")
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
    # No sample is acknowledged or forgotten, so each is reported once whatever the timing.
    "controller": [
        *(digest(name, max_list_size=1, ack_timeout_ns=10**12) for name in _DIGESTS),
        *(Entry("known", {"source": source}, "NoAction") for source in (0, 2)),
    ],
    "profiles": [
        member("marks", 1, "mark", value=5),
        member("marks", 2, "flip"),
        indirect("by_key", 0, member=1),
        indirect("by_key", 1, member=2),
        indirect("by_port", 1, mask=1, member=1),
        indirect("by_port", 2, mask=3, member=2),
        # The members come in another order than that of their numbers, as do their handles.
        *(member("next_hops", port, "forward", port=port) for port in (7, 3, 9, 5)),
        member("next_hops", 1, "flip"),
        group("next_hops", 1, {9: 2, 3: 3, 7: 1}),
        group("next_hops", 2, {1: 1, 5: 1, 9: 4}),
        indirect("routes", 0, group=1),
        indirect("routes", 1, group=2),
        indirect("routes", 2, member=5),
        indirect("tags", 0, tags={10: 1, 20: 2}),
        indirect("tags", 1, tags={30: 3, 40: 1, 50: 1}),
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

# These free some handles and take them again, which changes the order within groups.
_HALFWAY = {
    "profiles": [
        member("marks", 1, "mark", "MODIFY", value=9),
        group("next_hops", 1, {3: 1, 5: 2}, "MODIFY"),
        member("next_hops", 7, kind="DELETE"),
        member("next_hops", 11, "forward", port=11),
        member("next_hops", 9, "forward", "MODIFY", port=19),
        group("next_hops", 3, {11: 3, 1: 2, 9: 1}),
        indirect("routes", 1, "MODIFY", group=3),
        group("next_hops", 2, {}, "DELETE"),
        group("next_hops", 4, {3: 3, 5: 4, 11: 1}),
        indirect("routes", 3, group=4),
        indirect("tags", 0, "MODIFY", tags={60: 1, 70: 1}),
        indirect("tags", 2, tags={80: 2, 90: 3}),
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
