"""Time and memory of `mrc plan` for 131,072 hosts: python benchmarks/plan.py [WALKS]"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MRC = [sys.executable, "-m", "mrc_lab"]
FABRIC = str(Path(__file__).parents[1] / "examples" / "plan" / "fabric-131072.yaml")
REPEATS = 5


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    last_line: str


def measure(arguments: list[str]) -> Cost:
    """Of the whole process, from the interpreter's start."""
    with tempfile.TemporaryFile("w+") as printed:
        started = time.perf_counter()
        process = subprocess.Popen([*MRC, *arguments], stdout=printed, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        if status:
            sys.exit(f"mrc {' '.join(arguments)} failed")
        printed.seek(0)
        last_line = printed.readlines()[-1].strip()
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, last_line)


def report(name: str, arguments: list[str], repeats: int = REPEATS) -> Cost:
    costs = [measure(arguments) for _ in range(repeats)]
    print(
        f"{name:24} {statistics.median(cost.wall for cost in costs):6.2f} s, "
        f"{statistics.median(cost.cpu for cost in costs):6.2f} s of CPU, "
        f"{max(cost.megabytes for cost in costs):4.0f} MB, at load {os.getloadavg()[0]:.1f}",
        flush=True,
    )
    return costs[-1]


def main() -> None:
    report("a plan, from options", ["plan", "--radix", "512", "--planes", "8", "--json"])
    report("a plan, from the fabric", ["plan", FABRIC, "--json"])
    report("a T0's tables", ["plan", FABRIC, "--tables", "p7-t0-511"])
    report("a T1's tables", ["plan", FABRIC, "--tables", "p7-t1-255"])
    report("the same by mrc tables", ["tables", FABRIC, "p7-t1-255"])
    with tempfile.TemporaryDirectory() as folder:
        report("the cabling", ["plan", FABRIC, "--cabling", f"{folder}/cables.csv"], repeats=1)
    if walks := int(sys.argv[1]) if sys.argv[1:] else 1000:
        print(report(f"{walks} walks", ["plan", FABRIC, "--walk", str(walks)], repeats=1).last_line)


if __name__ == "__main__":
    main()
