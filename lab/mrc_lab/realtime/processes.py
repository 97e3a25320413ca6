"""Starts and ends a lab's processes, by forking a parent that has one thread.

Forking saves each Python process its imports, which are most of its start-up time and memory.
"""

import gc
import logging
import os
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from mrc_fabric import MrcError

_MOST_FILES = 2**16


class Processes:
    def __init__(self, log_of: Callable[[str], Path]) -> None:
        self._log_of = log_of
        self._pids: dict[str, int] = {}
        # What was imported stays shared with the children only if no collection touches it.
        gc.freeze()
        gc.collect()  # Finds nothing, but sets the size by which the next full one is timed.

    def start(self, name: str, main: Callable[[], object]) -> None:
        # The child must not finalise objects whose descriptors it has closed, so it freezes them.
        # Freezing here would put off this process's own full collections for ever.
        gc.disable()
        try:
            if (pid := os.fork()) == 0:
                gc.freeze()
        finally:
            gc.enable()
        if pid == 0:
            _become(main, self._log_of(name))
        self._pids[name] = pid

    def stop(self, name: str) -> None:
        if pid := self._pids.pop(name, None):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def stop_all(self) -> None:
        for name in list(self._pids):
            self.stop(name)

    def endings(self) -> dict[str, str | None]:
        """Those that ended without being stopped, each with the signal that killed it, if any."""
        look_only = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return {
            name: None if end.si_code == os.CLD_EXITED else f"signal {end.si_status}"
            for name, pid in self._pids.items()
            if (end := os.waitid(os.P_PID, pid, look_only))
        }


def prepare_process() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", force=True)
    logging.getLogger("thriftpy2").setLevel(logging.CRITICAL)
    allow_many_files()


def allow_many_files() -> None:
    """Each region and each captured link takes a descriptor, and the usual allowance is 1,024."""
    now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(now, min(most, _MOST_FILES)), most))


def _become(main: Callable[[], object], log: Path) -> NoReturn:
    try:
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.closerange(3, _MOST_FILES)
        # /proc is the machine's, so this is the id by which those outside the lab know it.
        with suppress(OSError):  # A full disk must not keep a rebooted switch from returning.
            log.with_suffix(".pid").write_text(Path("/proc/self").readlink().name)
        main()
    except MrcError as error:
        print(error, file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
