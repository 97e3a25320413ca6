"""What a sweep costs beyond its runs: python benchmarks/sweep.py"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

MRC = [sys.executable, "-m", "mrc_lab"]
SCENARIO = Path(__file__).parents[1] / "examples" / "scenarios" / "incast.yaml"


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def report(size: str, seeds: int, jobs: int) -> None:
    options = ["--set", f"traffic.0.size={size}", "--seeds", str(seeds), "--jobs", str(jobs)]
    cpu, wall = children_cpu(), time.perf_counter()
    subprocess.run([*MRC, "sweep", str(SCENARIO), *options], check=True, capture_output=True)
    cpu, wall = children_cpu() - cpu, time.perf_counter() - wall
    print(
        f"{seeds:3} runs of {size:5} with --jobs {jobs}: {wall:5.1f} s, {cpu:5.1f} s of CPU, "
        f"at load {os.getloadavg()[0]:.1f}"
    )


if __name__ == "__main__":
    report("1B", 1, 1)
    report("1B", 21, 1)
    report("1MiB", 8, 1)
    report("1MiB", 8, os.cpu_count() or 1)
