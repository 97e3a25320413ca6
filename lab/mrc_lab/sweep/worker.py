"""A process that carries out runs, so that a crash or a kill costs only the run in hand.

It is a plain subprocess: multiprocessing would either fork a parent that holds gRPC's threads,
or run the user's script again in each child. Jobs and outcomes travel pickled, over its pipes.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mrc_fabric import MrcError
from mrc_fabric.units import format_duration
from mrc_lab.result import Result
from mrc_lab.run import run_scenario
from mrc_lab.scenario import Scenario

_GRACE_SECONDS = 15  # For a real-time lab to clear up after itself.

Outcome = Result | str  # A result, or why there is none.


class Job(NamedTuple):
    scenario: Scenario
    engine: str
    program: dict[str, bytes]  # A user's compiled JSON and then its P4Info, by file name.
    timeout: float | None
    timeline: bool = False


class Worker:
    """Its process starts with the first job, and again after one that it did not survive."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._lock = threading.Lock()

    def run(self, job: Job) -> Outcome:
        try:
            process = self._living_process()
        except (OSError, MrcError) as error:
            return f"its process could not start: {error}"
        assert process.stdin and process.stdout
        overdue = threading.Event()

        def give_up() -> None:
            overdue.set()
            _end(process)

        request = pickle.dumps(job)
        alarm = threading.Timer(job.timeout or threading.TIMEOUT_MAX, give_up)
        alarm.daemon = True
        alarm.start()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            outcome: Outcome = pickle.load(process.stdout)
        except (OSError, ValueError, EOFError, pickle.UnpicklingError):  # Its pipes have closed.
            _end(process)
            late = f"it was stopped after {format_duration(job.timeout or 0)}"
            outcome = late if overdue.is_set() else _cause_of_death(process.returncode)
        alarm.cancel()
        alarm.join()
        return outcome

    def close(self) -> None:
        """Ends the run in hand, if there is one. Any thread may call it."""
        with self._lock:
            self._closed = True
            if self._process:
                _end(self._process)

    def _living_process(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._closed:
                raise MrcError("the sweep has ended")
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-Pc", f"import {__name__} as worker; worker.serve()"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,  # Ctrl-C is for the parent, which then ends this.
                )
            return self._process


def serve() -> None:
    """The worker's own side. It ends, even in mid-run, when its parent does."""
    signal.signal(signal.SIGTERM, _leave)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not land among the replies.
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()

    def listen() -> None:
        try:
            with suppress(EOFError):
                while True:
                    jobs.put(pickle.load(requests))
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        replies.write(pickle.dumps(_attempt(jobs.get())))
        replies.flush()


def _leave(*_: object) -> None:
    """Runs the clean-ups, which a second signal must not cut short."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    sys.exit(128 + signal.SIGTERM)


def _attempt(job: Job) -> Outcome:
    try:
        with tempfile.TemporaryDirectory(prefix="mrc-sweep-") as folder:
            files = [Path(folder, name) for name in job.program]
            for file in files:
                file.write_bytes(job.program[file.name])
            p4 = files[0] if files else None
            return run_scenario(job.scenario, engine=job.engine, p4=p4, timeline=job.timeline)
    except MrcError as error:
        return str(error)
    except Exception as error:
        return f"it crashed: {error!r}"


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"its process ended with status {status}"
    hint = ", as happens when memory runs out" if status == -9 else ""
    return f"its process was ended by signal {-status}{hint}"
