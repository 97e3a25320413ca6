"""How often to read the lab. With no core to spare, the console's CPU is the lab's loss."""

from pathlib import Path

USUAL_SECONDS = 1.0
SPARING_SECONDS = 4.0

_FULL_LINK = 0.95
_LEAST_IDLE = 0.1


class Pace:
    def __init__(self) -> None:
        self._idle, self._total = _machine_times()

    def period(self, busiest_link: float) -> float:
        """Slow while there is traffic that fills no link, and the machine is never idle."""
        idle, total = _machine_times()
        is_busy = idle - self._idle < _LEAST_IDLE * (total - self._total)
        self._idle, self._total = idle, total
        return SPARING_SECONDS if is_busy and 0 < busiest_link < _FULL_LINK else USUAL_SECONDS


def _machine_times() -> tuple[int, int]:
    with Path("/proc/stat").open() as stat:
        user, nice, system, idle, waiting, *rest = map(int, stat.readline().split()[1:9])
    return idle + waiting, user + nice + system + idle + waiting + sum(rest)
