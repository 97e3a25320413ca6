"""Interrupts or kills a random process at a random moment, again and again.

Usage: python -m tests.lab.engines.lifecycle.storm ENGINE SECONDS [SEED]

After each blow the command must end without a traceback, and `mrc down` must leave nothing. The
next round's `mrc up` must then work, in the same state folder.
"""

import os
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

from tests.lab.engines.lifecycle.conftest import PATIENCE, Machine

FABRIC = "{planes: 2, t0_per_plane: 1, t1_per_plane: 1, hosts_per_t0: 2, link_rate: 4Mb/s}"
# Python cannot catch Ctrl-C while it starts itself.
PYTHON_START_SECONDS = 0.1


class Storm:
    def __init__(self, directory, engine, random):
        self.machine, self.random = Machine(directory), random
        self.machine.fabric.write_text(FABRIC)
        scenario, file = directory / "scenario.yaml", directory / "file"
        scenario.write_text("fabric: fabric.yaml\ntraffic: [{from: h0, to: h1, size: 512KiB}]")
        file.write_bytes(random.randbytes(2**19))
        self.commands = {
            "up": ["up", self.machine.fabric, "--engine", engine],
            "run": ["run", scenario, "--engine", engine],
            "send": ["send", "h0", "h1", file, "--out", directory / "copy"],
            "down": ["down"],
        }
        self.seconds = {name: self.succeed(name) for name in self.commands}

    def succeed(self, name):
        started = time.monotonic()
        command = self.machine.start(*self.commands[name])
        said = command.communicate(timeout=PATIENCE)[1]
        assert command.returncode == 0, said
        return time.monotonic() - started

    def round(self):
        name = self.random.choice(["up", "run", *self.commands])
        if name in ("send", "down"):
            self.succeed("up")
        command = self.machine.start(*self.commands[name])
        time.sleep(self.random.uniform(PYTHON_START_SECONDS, self.seconds[name]))
        blow = self.strike(command)
        said = command.communicate(timeout=PATIENCE)[1]
        assert "Traceback" not in said, said
        if command.returncode > 0:
            assert said.splitlines()[-1].startswith("mrc: "), said
        self.succeed("down")
        self.machine.assert_clean()
        return name, blow, said.splitlines()[-1] if command.returncode > 0 else command.returncode

    def strike(self, command):
        others = [pid for pid in self.machine.processes() if pid != command.pid]
        blow = self.random.choice(["Ctrl-C", "kill -9", *["kill -9 of another"] * 2 * bool(others)])
        with suppress(ProcessLookupError):
            if blow == "Ctrl-C":
                os.killpg(command.pid, signal.SIGINT)
            else:
                victim = command.pid if blow == "kill -9" else self.random.choice(others)
                os.kill(victim, signal.SIGKILL)
        return blow


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Ignored, in a background job.
    with tempfile.TemporaryDirectory() as scratch:
        storm = Storm(Path(scratch), sys.argv[1], Random(" ".join(sys.argv[3:]) or None))
        outcomes, deadline = Counter(), time.monotonic() + float(sys.argv[2])
        try:
            while time.monotonic() < deadline:
                outcomes[storm.round()] += 1
        finally:
            storm.machine.kill_all()
            for outcome, count in sorted(outcomes.items(), key=str):
                print(count, *outcome, sep="\t")
            print(outcomes.total(), "rounds")
