"""How quickly a lab of 24 switches and 8 hosts comes up, what it takes, and `mrc send` on it.

Usage: python benchmarks/lab.py [ENGINE...]
"""

import filecmp
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil  # type: ignore[import-untyped, unused-ignore]

MTU = 4096
SIZES = (0, 1, MTU - 1, MTU, MTU + 1, 10**7, 10**8)


def mrc(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "mrc_lab", *map(str, arguments)]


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


def measure(engine: str, folder: Path) -> None:
    started = time.monotonic()
    subprocess.run(mrc("up", "--engine", engine), check=True, capture_output=True)
    print(f"{engine}: up in {time.monotonic() - started:.1f} s, {lab_megabytes(folder):.0f} MB")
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
    for name in sys.argv[1:] or ("bmv2", "embedded"):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["MRC_STATE_DIR"] = scratch
            try:
                measure(name, Path(scratch))
            finally:
                subprocess.run(mrc("down"), capture_output=True)
