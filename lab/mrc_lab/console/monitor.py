"""Follows whichever lab has a given name, through its absences."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from mrc_fabric import MrcError
from mrc_lab.console.pace import USUAL_SECONDS
from mrc_lab.console.watch import Snapshot, Watch
from mrc_lab.realtime.folder import LabFolder

_UNWATCHED_AFTER = 10.0
_LEAST_REST = 0.5  # For a lab so large or so starved that a reading takes most of the period.

_log = logging.getLogger(__name__)


class Monitor:
    def __init__(self, folder: LabFolder) -> None:
        self.folder = folder
        self.news: Snapshot | str = "Looking for the lab…"  # Text says why there is no snapshot.
        self._watch: Watch | None = None
        self._looked_at = -math.inf
        self._hurried = threading.Event()

    def start(self, on_news: Callable[[], object]) -> None:
        """`on_news` is called from another thread, after each reading."""
        threading.Thread(target=self._run, args=(on_news,), daemon=True).start()

    def look(self) -> None:
        """Says that a page is open. Until one is, the hosts are left alone."""
        self._looked_at = time.monotonic()

    def hurry(self) -> None:
        """Has an action's effect shown soon, even at the slow pace."""
        self._hurried.set()

    def watch(self) -> Watch:
        if (watch := self._watch) is None or not watch.is_current():
            raise MrcError(f"the lab named {self.folder.path.name} is not up")
        return watch

    def _run(self, on_news: Callable[[], object]) -> NoReturn:
        while True:
            began = time.monotonic()
            try:
                self.news = self._read()
            except (MrcError, OSError) as error:
                self.news = f"The lab is not ready: {error}."
            except Exception as error:  # Or the page would stand still, and not say why.
                _log.exception("cannot read the lab")
                self.news = f"The console cannot read the lab: {error!r}"
            on_news()
            period = self.news.period if isinstance(self.news, Snapshot) else USUAL_SECONDS
            time.sleep(max(began + USUAL_SECONDS - time.monotonic(), _LEAST_REST))
            self._hurried.wait(began + period - time.monotonic())
            self._hurried.clear()

    def _read(self) -> Snapshot | str:
        if self._watch and not self._watch.is_current():
            self._watch = None
        if not self.folder.is_running():
            return (
                f"No lab named {self.folder.path.name} is up. This page will carry on when it is."
            )
        self._watch = self._watch or Watch(self.folder)
        return self._watch.read(watched=time.monotonic() - self._looked_at < _UNWATCHED_AFTER)
