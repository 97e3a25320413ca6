"""One lab, from when the console finds it until it goes away."""

import threading
import time
from dataclasses import dataclass

from mrc_fabric import Fabric, MrcError
from mrc_fabric.units import format_size
from mrc_lab.console.history import History
from mrc_lab.console.hosts import HostNews, ask_hosts
from mrc_lab.console.pace import Pace
from mrc_lab.console.traffic import WINDOW_SECONDS, Traffic
from mrc_lab.console.transfers import Transfer, Transfers
from mrc_lab.faults import Fault
from mrc_lab.pages import Mark
from mrc_lab.pages.planes import Direction
from mrc_lab.pages.summary import trim_threshold
from mrc_lab.realtime.folder import LabFolder
from mrc_lab.realtime.lab import Lab
from mrc_lab.realtime.load import CpuWatch
from mrc_lab.timeline import Timeline
from mrc_lab.timeline.gauges import Ends, ask_quickly


@dataclass(frozen=True)
class Snapshot:
    """All that the page shows at one moment."""

    engine: str
    fabric: Fabric
    timeline: Timeline
    marks: list[Mark]
    directions: dict[Ends, Direction]
    period: float  # Seconds until the next.
    queue_age: float  # Seconds since the queues were read.
    starved: str | None  # The process that is short of CPU, if that is what limits the traffic.
    faults: dict[int, Fault]  # In force.
    problems: dict[str, str]  # By switch, or "controller".
    hosts: HostNews
    transfers: list[Transfer]


class Watch:
    def __init__(self, folder: LabFolder) -> None:
        """Raises MrcError or OSError while the lab is still starting."""
        self._folder = folder
        self._born = self._birth()
        self.lab = Lab(folder)
        self.transfers = Transfers(self.lab)
        self._traffic = Traffic(self.lab)
        self._pace = Pace()
        self._cpu = CpuWatch(folder)
        self._history = History(WINDOW_SECONDS)
        self._trimming = describe_trimming(self.lab.fabric)
        self._recording = threading.Lock()  # Actions add to the history from other threads.

    def is_current(self) -> bool:
        """False for a lab that has ended, even if another has taken its name."""
        try:
            return self._folder.is_running() and self._birth() == self._born
        except OSError:
            return False

    def fabric(self) -> Fabric:
        """As it is now, since any `mrc trim` may have changed it."""
        self.lab.fabric = self._folder.spec.fabric
        return self.lab.fabric

    def add_fault(self, fault: Fault) -> None:
        """Marks it at once, so that even one that is over before the next reading shows."""
        with self._recording:
            [number] = self.lab.add_faults([fault])
            self._history.add(time.monotonic(), number, fault)

    def read(self, *, watched: bool) -> Snapshot:
        fabric = self.fabric()
        try:
            self._traffic.read()
            states = ask_quickly(self.lab, "status")
            problems = {name: s["problem"] for name, s in states.items() if s["problem"]}
        except MrcError as error:
            problems = {"controller": f"{error}, so links and queues cannot be read"}
        with self._recording:
            faults, now = self.lab.faults(), time.monotonic()
            self._history.see(now, faults)
            if (trimming := describe_trimming(fabric)) != self._trimming:
                self._history.note(now, trimming)
                self._trimming = trimming
            marks = self._history.marks(now)
            in_force = {n: fault for n, fault in faults.items() if self._history.has_begun(now, n)}
        directions = self._traffic.directions()
        busiest = max((way.load for way in directions.values()), default=0)
        return Snapshot(
            engine=self.lab.engine,
            fabric=fabric,
            timeline=self._traffic.timeline(now),
            marks=marks,
            directions=directions,
            period=self._pace.period(busiest),
            queue_age=now - self._traffic.queues_read_at,
            starved=self._cpu.starved(busiest) if watched else None,
            faults=in_force,
            problems=problems,
            hosts=ask_hosts(self.lab) if watched else HostNews([], None, "Asking the hosts…"),
            transfers=self.transfers.latest(),
        )

    def _birth(self) -> int:
        return self._folder.socket("wires").stat().st_ctime_ns


def describe_trimming(fabric: Fabric) -> str:
    if fabric.transport == "roce":
        return "RoCE is never trimmed"
    if not fabric.trimming.enabled:
        return "trimming off"
    return f"trim at {format_size(trim_threshold(fabric, real_time=True))}"
