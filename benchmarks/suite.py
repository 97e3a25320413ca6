"""Runs the PTF suite again and again, each time in another order, and compares the verdicts.

Usage: python benchmarks/suite.py ENGINE [--runs N] [--busy [PROCESSES]]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack


def run_once(engine: str, seed: int) -> tuple[float, str]:
    command = [
        sys.executable,
        "-m",
        "mrc_lab",
        "ptf",
        "--json",
        "--engine",
        engine,
        f"--shuffle={seed}",
    ]
    started = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.monotonic() - started
    if not done.stdout:
        return seconds, f"no verdicts: {done.stderr.strip()}"
    cases = json.loads(done.stdout)["cases"]
    for case in cases:
        if case["outcome"] != "passed":
            print(case["detail"], file=sys.stderr)
    others = sorted(
        f"{case['case']} {case['outcome']}" for case in cases if case["outcome"] != "passed"
    )
    return seconds, ", ".join([f"{len(cases) - len(others)} passed", *others])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--busy", type=int, nargs="?", const=1, default=0, help="spin meanwhile")
    arguments = parser.parse_args()
    runs = []
    with ExitStack() as stack:
        for _ in range(arguments.busy):
            spinner = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", "while True: pass"])
            )
            stack.callback(spinner.kill)
        for seed in range(arguments.runs):
            runs.append(run_once(arguments.engine, seed))
            seconds, verdict = runs[-1]
            print(f"{seconds:5.1f} s at load {os.getloadavg()[0]:4.1f}  {verdict}", flush=True)
    times, verdicts = [seconds for seconds, _ in runs], Counter(verdict for _, verdict in runs)
    print(f"median {statistics.median(times):.1f} s, longest {max(times):.1f} s; {dict(verdicts)}")
    return len(verdicts) != 1 or next(iter(verdicts)).startswith("no verdicts")


if __name__ == "__main__":
    sys.exit(main())
