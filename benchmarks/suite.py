"""Runs the PTF suite again and again, each time in another order, and compares the verdicts.

Usage: python benchmarks/suite.py ENGINE [--runs N] [--at-once N] [--busy]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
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
    parser.add_argument("--at-once", type=int, default=1, help="runs that share the machine")
    parser.add_argument("--busy", action="store_true", help="keep one core busy meanwhile")
    arguments = parser.parse_args()
    runs = []
    with ExitStack() as stack:
        if arguments.busy:
            spinner = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", "while True: pass"])
            )
            stack.callback(spinner.kill)
        threads = stack.enter_context(ThreadPoolExecutor(arguments.at_once))
        engines = [arguments.engine] * arguments.runs
        for seconds, verdict in threads.map(run_once, engines, range(arguments.runs)):
            runs.append((seconds, verdict))
            print(f"{seconds:5.1f} s at load {os.getloadavg()[0]:4.1f}  {verdict}", flush=True)
    times, verdicts = [seconds for seconds, _ in runs], Counter(verdict for _, verdict in runs)
    print(f"median {statistics.median(times):.1f} s, longest {max(times):.1f} s; {dict(verdicts)}")
    return len(verdicts) != 1 or next(iter(verdicts)).startswith("no verdicts")


if __name__ == "__main__":
    sys.exit(main())
