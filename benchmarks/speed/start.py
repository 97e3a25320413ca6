"""How long commands take, from starting their process to its end."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial

from .figures import Effort, Figure, Series, Target

MRC = "-m", "mrc_lab"


def measure(effort: Effort) -> Iterator[Figure]:
    trials = {engine: partial(_up, engine) for engine in effort.engines}
    trials |= {"help": partial(_python, *MRC, "--help"), "bare": partial(_python, "-c", "pass")}
    samples = effort.take_turns(trials)
    bare = Series("python -c pass", samples["bare"], "s")
    for engine in ("embedded", "bmv2"):
        up = Series("mrc up", samples.get(engine, []), "s")
        yield Figure(f"Starting 24 switches on {engine}", up, bare, Target(most=5, of_ratio=False))
    shown = Series("mrc --help", samples["help"], "s")
    yield Figure("Showing the help", shown, bare, Target(most=0.3, of_ratio=False))


def _up(engine: str) -> float:
    with tempfile.TemporaryDirectory() as state:
        try:
            return _python(*MRC, "up", "--engine", engine, MRC_STATE_DIR=state)
        finally:
            _python(*MRC, "down", MRC_STATE_DIR=state)


def _python(*arguments: str, **environment: str) -> float:
    started = time.perf_counter()
    run = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    if run.returncode:
        raise RuntimeError(f"python {' '.join(arguments)} failed: {run.stderr}")
    return time.perf_counter() - started
