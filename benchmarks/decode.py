"""How fast `mrc decode` reads a real capture: python benchmarks/decode.py"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MRC = [sys.executable, "-m", "mrc_lab"]
SCENARIO = Path(__file__).parents[1] / "examples" / "scenarios" / "incast.yaml"
PCAP_HEADER = 24


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        links, joined = Path(name, "links"), Path(name, "joined.pcap")
        run = [*MRC, "run", str(SCENARIO), "--engine", "sim", "--pcap", str(links)]
        subprocess.run(run, check=True, capture_output=True)
        with joined.open("wb") as file:
            for position, link in enumerate(sorted(links.iterdir())):
                file.write(link.read_bytes()[PCAP_HEADER if position else 0 :])
        decode = [*MRC, "decode", str(joined)]
        frames = subprocess.check_output([*decode, "--json"]).count(b"\n")
        print(f"{frames} frames, {joined.stat().st_size / 2**20:.0f} MiB")
        for options in ([], ["--brief"], ["--json"]):
            cpu, wall = children_cpu(), time.perf_counter()
            quiet = subprocess.DEVNULL
            subprocess.run([*decode, *options], check=True, stdout=quiet, stderr=quiet)
            cpu, wall = children_cpu() - cpu, time.perf_counter() - wall
            print(
                f"{' '.join(options) or 'text':8} {wall:5.1f} s, {cpu:5.1f} s of CPU: "
                f"{frames / cpu:.0f} frames per CPU second, at load {os.getloadavg()[0]:.1f}"
            )


if __name__ == "__main__":
    main()
