"""Measures each figure beside its reference, and says whether its target holds. Exits 1 if not.

Usage: python -m benchmarks.speed [--rounds N] [--scale FACTOR] [PART ...]

Run it on an idle machine. A figure and its reference take turns, so both meet the same weather.
"""

import argparse
import os
import platform
import sys

from mrc_lab.engines.choice import unavailable_reason

from . import agent, flow, sim, start, switch
from .figures import Effort

PARTS = {"switch": switch, "agent": agent, "flow": flow, "sim": sim, "start": start}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--rounds", type=int, default=3, help="of each figure")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the traffic in a round")
    options = parser.parse_args()
    if not PARTS.keys() >= set(options.parts):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if options.rounds < 1 or not options.scale > 0:
        parser.error("--rounds and --scale must be above 0")

    print(
        f"Python {platform.python_version()}, {os.cpu_count()} cores, "
        f"load average {os.getloadavg()[0]:.1f}. "
        f"Medians of {options.rounds} rounds, with the least and the most."
    )
    engines = []
    for engine in ("embedded", "bmv2"):
        if problem := unavailable_reason(engine):
            print(f"Nothing is measured on {engine}: {problem}.")
        else:
            engines.append(engine)
    effort, verdicts = Effort(options.rounds, options.scale, engines), []
    for name in options.parts or PARTS:
        for figure in PARTS[name].measure(effort):
            print(f"\n{figure}", flush=True)
            verdicts += [figure.holds] if figure.target else []
    counts = (verdicts.count(verdict) for verdict in (True, False, None))
    print("\nTargets: {} held, {} missed, {} not measured.".format(*counts))
    return False in verdicts


if __name__ == "__main__":
    sys.exit(main())
