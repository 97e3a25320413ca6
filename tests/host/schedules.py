"""Random schedules of misfortune, and what must hold under any of them."""

from collections import Counter
from dataclasses import replace
from random import Random

from tests.host.harness import FABRIC, MTU, Bench, marked, trimmed

MISFORTUNES = "loss", "duplicate", "delay", "corrupt", "trim", "mark"
SIZES = 0, 1, MTU - 1, MTU, MTU + 1, 5 * MTU, 17 * MTU + 3, 70 * MTU


def check_schedule(seed):
    """Returns how many writes completed, and how many failed."""
    random = Random(seed)
    shape = {"planes": random.randint(1, 4), "t1_per_plane": random.randint(1, 4)}
    bench = Bench(FABRIC.model_copy(update=shape), seed)
    _add_misfortune(bench, random)

    def limits(info):
        return replace(info, mpr=random.choice([1, 32]), max_immediates=random.choice([1, 32]))

    ends = [(0, 1), *random.choices([(0, 1), (1, 0)], k=random.randrange(3))]
    writes = {bench.connect(*pair, limits): [] for pair in ends}
    for number in range(random.randint(1, 6)):
        link = random.choice(list(writes))
        immediate = random.choice([None, number])
        offset = random.choice([-1, 1]) if random.random() < 0.03 else 0
        transfer = link.write(random.choice(SIZES), immediate=immediate, offset=offset)
        writes[link].append((transfer, immediate))
        _check_on_completion(bench, link, transfer, immediate)
        bench.run_for(random.choice([0, 0, 3]))

    transfers = [transfer for posted in writes.values() for transfer, _ in posted]
    outcomes = Counter("failed" if t.finish().error else "completed" for t in transfers)
    bench.run_for(50)  # Stragglers must change nothing.
    for link, posted in writes.items():
        _check_qp(bench, link, posted)
    assert all(transfer.guards_hold for transfer in transfers)
    assert all(peer.gate.in_flight == 0 for host in bench.hosts for peer in host.peers.values())
    return outcomes


def _check_on_completion(bench, link, transfer, immediate):
    """The bytes must be there at the very moment that either end is told so."""

    def check(host, completion):
        told = (host, completion.work_id) == (link.source, transfer.work_id) or (
            immediate is not None
            and (completion.qpn, completion.immediate) == (link.far.qpn, immediate)
        )
        if told and completion.error is None:
            assert transfer.received == transfer.data

    bench.observers.append(check)


def _check_qp(bench, link, posted):
    done = [c for c in bench.completions[link.source] if c.qpn == link.near.qpn]
    assert [c.work_id for c in done] == [transfer.work_id for transfer, _ in posted]
    failed = [c.error is not None for c in done]
    assert failed == sorted(failed), "a write succeeded after one had failed"
    assert all(t.received == t.data for t, _ in posted if t.completion.error is None)

    heard = [c.immediate for c in bench.completions[link.target] if c.qpn == link.far.qpn]
    immediates = [immediate for _, immediate in posted if immediate is not None]
    assert heard == immediates[: len(heard)]
    assert len(heard) >= sum(i is not None and t.completion.error is None for t, i in posted)
    for transfer, _ in posted:
        if "retries ran out" in (transfer.completion.error or ""):
            assert bench.may_fail, "a QP gave up on a fabric that works"


def _add_misfortune(bench, random):
    rates = {name: random.choice([0, 0, 0.01, 0.1, 0.3]) for name in MISFORTUNES}
    outages = []
    for _ in range(random.randrange(4)):
        start = random.uniform(0, 10) * bench.rtt
        end = start + random.choices([5, 50, 5000, 1e12], [4, 4, 1, 1])[0] * bench.rtt
        plane, host = random.randrange(bench.fabric.planes), random.randrange(2)
        if random.random() < 0.3:
            bench.clock.call_at(start, bench.set_carrier, host, plane, False)
            bench.clock.call_at(end, bench.set_carrier, host, plane, True)
            outages.append((start, end, 2, None, None))  # Matches no frame.
        else:
            parts = (random.choice([None, part]) for part in (host, plane, random.randrange(4)))
            outages.append((start, end, *parts))
    harsh = rates["loss"] + rates["corrupt"] > 0.2
    bench.may_fail = harsh or any(end > 10 for _, end, *_ in outages)

    def happens(name):
        return random.random() < rates[name]

    def fate(hop):
        for start, end, *parts in outages:
            where = zip(parts, (hop.source, *hop.way), strict=True)
            if start <= hop.time < end and all(part in (None, actual) for part, actual in where):
                return []
        copies = []
        for _ in range(1 + happens("duplicate") - happens("loss")):
            frame = marked(hop.frame) if hop.is_data and happens("mark") else hop.frame
            if hop.is_data and happens("trim"):
                frame = trimmed(frame, random.choice([32, 34]))
            if happens("corrupt"):
                damaged = bytearray(frame)
                damaged[random.randrange(len(frame))] ^= random.randrange(1, 256)
                frame = bytes(damaged[: random.choice([None, random.randrange(len(frame))])])
            copies.append((happens("delay") * random.expovariate(0.3) * bench.rtt, frame))
        return copies

    bench.fate = fate
