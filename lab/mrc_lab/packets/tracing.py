"""Sends real writes across a running lab, and finds their packets in a capture of every link."""

import fcntl
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mrc_fabric import InputError, addresses, paths, topology
from mrc_host import Device, QpStats, connect
from mrc_lab.packets.journeys import Journey, Trace, find_journeys, first_on_each_path
from mrc_lab.realtime.folder import LabFolder
from mrc_lab.realtime.lab import Lab

# A host picks each packet's path, and other traffic moves its rotation on. If the picks were
# random, this many rounds with no new path would overlook a path in use once in 3,000 times.
_ROUNDS_WITHOUT_NEWS = 8
_PAUSE = 0.02
_STRAGGLER_SECONDS = 0.5


def trace(
    lab: Lab,
    source: str,
    target: str,
    *,
    wanted: int | None = 1,
    plane: int | None = None,
    size: int | None = None,
    timeout: float = 3.0,
) -> Trace:
    """Follows one packet on each of `wanted` paths, or with None on all of them."""
    fabric = lab.fabric
    ends = topology.find_host(fabric, source), topology.find_host(fabric, target)
    source, target = map(topology.host_name, ends)
    size = fabric.mtu if size is None else size
    if source == target:
        raise InputError(f"{source} is both ends; name two hosts")
    if plane is not None and not 0 <= plane < fabric.planes:
        raise InputError(f"no plane {plane}; this fabric has 0 to {fabric.planes - 1}")
    if not 0 <= size <= fabric.mtu:
        raise InputError(f"one packet carries 0 to {fabric.mtu} bytes, not {size}")
    if fabric.transport == "roce" and (wanted, plane) != (1, None):
        raise InputError("a RoCE QP has one path, on a plane of its own choosing; trace just that")
    if fabric.uses_ecmp and wanted is None:
        raise InputError("over ECMP no host knows all its paths; ask for a number of them")
    per_plane = paths.routes_per_plane(fabric, *ends)
    total = fabric.planes * per_plane
    available = total if plane is None else per_plane
    wanted = min(wanted or available, available)

    def is_enough(stats: QpStats) -> bool:
        if plane is None:
            return stats.paths_used >= wanted
        if wanted == 1 or fabric.uses_ecmp:  # There EVs are many, and each packet takes another.
            return stats.packets_by_plane[plane] >= wanted or stats.paths_used == total
        return stats.paths_used == total

    with lab.device(source) as sender, lab.device(target) as receiver, _workspace(lab) as folder:
        writer = _Writer(sender, receiver, size)
        try:
            lab.request("wires", "start_capture", directory=str(folder), purpose="trace")
            round_length = fabric.planes * min(per_plane, fabric.t1_per_plane)
            writer.write_until(is_enough, _ROUNDS_WITHOUT_NEWS * round_length, timeout)
        finally:
            missed = lab.request("wires", "stop_capture", purpose="trace")
        seen = find_journeys(
            folder, fabric, source, addresses.host_address(ends[1]).packed, writer.qpn
        )
    journeys = [j for j in writer.account_for(seen) if plane in (None, j.plane)]
    return Trace(source, target, first_on_each_path(journeys)[:wanted], wanted, missed)


class _Writer:
    """Writes of one packet each, one at a time, on a connection that nothing else uses."""

    def __init__(self, sender: Device, receiver: Device, size: int) -> None:
        self._sender = sender
        self._qp, far = connect(sender, receiver)
        self._regions = sender.register(size), receiver.register(size).remote
        self._sent: list[Counter[int]] = []  # For each write, its packets by plane.
        self.qpn = far.info.qpn

    def write_until(
        self, is_enough: Callable[[QpStats], bool], patience: int, timeout: float
    ) -> None:
        """Gives up if a write fails, or `patience` writes and `timeout` bring no new path."""
        stats = self._qp.stats()
        fruitless, news_at, slowest, completed = 0, time.monotonic(), 0.0, True
        while completed and not is_enough(stats):
            if fruitless >= patience:
                if time.monotonic() > news_at + timeout:
                    break
                time.sleep(_PAUSE)  # The host may yet take a path back into use.
            before, started = stats, time.monotonic()
            completed = self._write(timeout)
            slowest = max(slowest, time.monotonic() - started)
            stats = self._qp.stats()
            self._sent.append(_by_plane(stats) - _by_plane(before))
            fruitless += 1
            if stats.paths_used > before.paths_used:
                fruitless, news_at = 0, time.monotonic()
        self._qp.close()
        if stats.retransmits or not completed:  # A copy that still waits in a queue is not lost.
            time.sleep(min(timeout, _STRAGGLER_SECONDS + slowest))

    def _write(self, timeout: float) -> bool:
        self._qp.write(*self._regions)
        try:
            return self._sender.wait(timeout).error is None
        except TimeoutError:
            return False

    def account_for(self, seen: list[Journey]) -> Iterator[Journey]:
        """Every packet, by write. One that the host counted and no link carried has no hops."""
        for number, sent in enumerate(self._sent):
            psn = (self._qp.info.first_psn + number) % 2**24
            carried = [journey for journey in seen if journey.psn == psn]
            unseen = sent - Counter(journey.plane for journey in carried)
            original = [journey for journey in carried if not journey.retransmission]
            yield from original
            for position, plane in enumerate(unseen):
                yield Journey(psn, plane, retransmission=bool(original or position))
            yield from (journey for journey in carried if journey.retransmission)


def _by_plane(stats: QpStats) -> Counter[int]:
    return Counter(dict(enumerate(stats.packets_by_plane)))


@contextmanager
def _workspace(lab: Lab) -> Iterator[Path]:
    """A folder that the links' owner can reach too. Traces take turns with it."""
    home = LabFolder.named(lab.name).path
    folder = home / "trace"
    with (home / "trace.lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():  # A trace was killed, and its capture is still running.
            lab.request("wires", "stop_capture", purpose="trace")
            shutil.rmtree(folder)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
