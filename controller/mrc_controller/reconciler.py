"""Keeps one switch filled: at the start, whenever it returns, and on request."""

import logging
import threading
from collections.abc import Callable, Sequence

from mrc_controller.client import SwitchAddress, SwitchClient, SwitchError
from mrc_controller.entries import Entry
from mrc_controller.reconcile import Applied, apply
from mrc_controller.schema import Schema
from mrc_fabric import MrcError

_RETRY_SECONDS = 0.1
_RETRY_AFTER_REFUSAL_SECONDS = 1.0

_log = logging.getLogger(__name__)


class Reconciler:
    """It waits on an idle stream and never polls, so edits made by other clients stay."""

    def __init__(
        self,
        address: SwitchAddress,
        schema: Schema,
        device_config: bytes,
        desired: Callable[[], Sequence[Entry]],
        prepare: Callable[[], None],
    ) -> None:
        """`prepare` sets what P4Runtime cannot reach, before any route exists."""
        self.address = address
        self.problem: str | None = f"{address.name}: not contacted yet"
        self.refused = False  # The problem is the switch's answer, not its silence.
        self.writes = 0
        self._schema = schema
        self._device_config = device_config
        self._desired = desired
        self._prepare = prepare
        self._applying = threading.Lock()
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep, name=self.address.name, daemon=True).start()

    def stop(self) -> None:
        """It will not fill the switch again."""
        self._stopping.set()

    def connect(self) -> SwitchClient:
        return SwitchClient(self.address, self._schema)

    def apply(self, client: SwitchClient) -> Applied:
        with self._applying:
            client.pipeline_cookie()  # The clearest error for a switch that is not there.
            self._prepare()
            applied = apply(client, self._device_config, self._desired())
            self.writes += applied.writes
            return applied

    def _keep(self) -> None:
        while not self._stopping.is_set():
            try:
                # Watch first: a restart just after the apply must not go unseen.
                with self.connect() as client, client.watch() as gone:
                    _log.info("%s: %s", self.address.name, self.apply(client))
                    self.problem, self.refused = None, False
                    gone.wait()
                problem = f"{self.address.name}: went away"
            except MrcError as error:
                problem = str(error)
                self.refused = type(error) is SwitchError
            if problem != self.problem:
                _log.info("%s", problem)
            self.problem = problem
            self._stopping.wait(_RETRY_AFTER_REFUSAL_SECONDS if self.refused else _RETRY_SECONDS)
