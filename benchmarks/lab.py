"""How quickly `mrc` answers and 24 switches come up, what they take, and `mrc send` on them.

Usage: python benchmarks/lab.py [--start-only] [ENGINE...]
"""

import argparse
import filecmp
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil  # type: ignore[import-untyped, unused-ignore]

MTU = 4096
SIZES = (0, 1, MTU - 1, MTU, MTU + 1, 10**7, 10**8)
STARTS = 5


def mrc(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "mrc_lab", *map(str, arguments)]


def seconds_of(command: list[str]) -> float:
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - started


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


def time_help() -> None:
    runs = [(seconds_of(mrc("--help")), seconds_of([sys.executable, "-c", ""])) for _ in range(21)]
    helps, bare = map(list, zip(*runs, strict=True))
    print(f"mrc --help: {spread(helps)}; Python alone: {spread(bare)}; target: 0.3 s")


def time_start(engine: str, folder: Path) -> None:
    """Leaves the last lab up."""
    ups = []
    for _ in range(STARTS):
        seconds_of(mrc("down"))
        ups.append(seconds_of(mrc("up", "--engine", engine)))
    print(
        f"{engine}: up in {spread(ups)}; target: 5 s; "
        f"{lab_megabytes(folder):.0f} MB; load average {os.getloadavg()[0]:.1f}"
    )


def lab_megabytes(state: Path) -> float:
    """Proportional set size, so that pages which processes share count once."""
    first = psutil.Process(int((state / "default" / "pid").read_text()))
    return float(
        sum(p.memory_full_info().pss for p in [first, *first.children(recursive=True)]) / 1e6
    )


def send(folder: Path, size: int) -> str:
    source, copy = folder / "in", folder / "out"
    with source.open("wb") as file:
        for start in range(0, size, 2**20):
            file.write(os.urandom(min(2**20, size - start)))
    command = mrc("send", "h0", "h4", source, "--out", copy, "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as sending:
        peak = os.wait4(sending.pid, 0)[2].ru_maxrss / 1e3
        goodput = json.loads(sending.communicate()[0])["goodput_bps"] / 1e6
    intact = "intact" if filecmp.cmp(source, copy, shallow=False) else "DIFFERENT"
    copy.unlink()
    return (
        f"{intact}, {goodput:.1f} Mb/s, mrc send {peak:.0f} MB, lab {lab_megabytes(folder):.0f} MB"
    )


def measure_sending(folder: Path) -> None:
    for size in SIZES:
        print(f"  {size:>11,} bytes: {send(folder, size)}", flush=True)
    subprocess.run(mrc("fault", "add", "down", "--switch", "*"), check=True, capture_output=True)
    started = time.monotonic()
    cut = subprocess.run(
        mrc("send", "h0", "h4", folder / "in", "--out", folder / "out"),
        capture_output=True,
        text=True,
    )
    left = sorted(path.name for path in folder.iterdir() if path.name not in ("in", "default"))
    seconds = time.monotonic() - started
    print(f"  all planes cut: exit {cut.returncode} after {seconds:.0f} s, files left: {left}")
    print(f"  {cut.stderr.strip()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("engines", nargs="*", default=["bmv2", "embedded"])
    parser.add_argument("--start-only", action="store_true")
    asked = parser.parse_args()
    time_help()
    for name in asked.engines:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["MRC_STATE_DIR"] = scratch
            try:
                time_start(name, Path(scratch))
                if not asked.start_only:
                    measure_sending(Path(scratch))
            finally:
                subprocess.run(mrc("down"), capture_output=True)
