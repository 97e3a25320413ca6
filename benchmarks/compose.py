"""How long the compose lab takes to become healthy, and what it uses while idle.

Usage: python benchmarks/compose.py

Run it on the Linux machine that runs Docker, in a folder with the compose files, with the images
present and the lab down. COMPOSE_FILE chooses the embedded switch, as it does for compose itself.
"""

import os
import statistics
import subprocess
import time
from pathlib import Path

import psutil

STARTS = 3
IDLE_SECONDS = 30
ENGINE_PROCESSES = ("dockerd", "containerd", "containerd-shim")
CGROUPS = Path("/sys/fs/cgroup")


def docker(*arguments: str) -> str:
    return subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True).stdout


def start_seconds() -> float:
    docker("compose", "down")
    started = time.monotonic()
    docker("compose", "up", "--wait")
    return time.monotonic() - started


def usage(pid: str) -> tuple[float, int]:
    """CPU seconds so far and bytes of memory, page cache included, of a process's cgroup."""
    lines = (line.split(":", 2) for line in Path("/proc", pid, "cgroup").read_text().splitlines())
    groups = {name: path.lstrip("/") for _, names, path in lines for name in names.split(",")}
    if "cpuacct" in groups:
        nanoseconds = (CGROUPS / "cpuacct" / groups["cpuacct"] / "cpuacct.usage").read_text()
        memory = (CGROUPS / "memory" / groups["memory"] / "memory.usage_in_bytes").read_text()
        return int(nanoseconds) / 1e9, int(memory)
    group = CGROUPS / groups[""]
    microseconds = (group / "cpu.stat").read_text().split()[1]
    return int(microseconds) / 1e6, int((group / "memory.current").read_text())


def engine_seconds() -> float:
    """Docker's own CPU time, with the runc that it starts for each health check."""
    ours = (p for p in psutil.process_iter() if p.name().startswith(ENGINE_PROCESSES))
    return float(sum(sum(process.cpu_times()[:4]) for process in ours))


def main() -> None:
    try:
        starts = [start_seconds() for _ in range(STARTS)]
        containers = docker("compose", "ps", "--quiet").split()
        pids = docker("inspect", "--format", "{{.State.Pid}}", *containers).split()
        lab_before, engine_before = sum(usage(pid)[0] for pid in pids), engine_seconds()
        time.sleep(IDLE_SECONDS)
        lab_after, memory = map(sum, zip(*map(usage, pids), strict=True))
        engine = engine_seconds() - engine_before
    finally:
        docker("compose", "down")
    print(f"healthy in  {statistics.median(starts):.1f} s (median; slowest {max(starts):.1f} s)")
    print(f"idle CPU    {(lab_after - lab_before) / IDLE_SECONDS:.1%} of a core in the containers")
    print(f"            {engine / IDLE_SECONDS:.1%} in Docker itself")
    print(f"memory      {memory / 1e6:.0f} MB in {len(pids)} containers")
    print(f"load        {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
