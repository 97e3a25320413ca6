"""Work that may wait on a lab that hangs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Outcome = TypeVar("_Outcome")


def in_background(work: Callable[[], _Outcome]) -> Future[_Outcome]:
    """Unlike an executor's, this thread does not keep the process from ending at Ctrl-C."""
    outcome: Future[_Outcome] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
