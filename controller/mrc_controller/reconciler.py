"""Keeps one switch filled: at the start, whenever it returns, and on request."""

import logging
import threading
from collections.abc import Callable, Sequence

from mrc_controller.client import SwitchAddress, SwitchClient, SwitchError
from mrc_controller.entries import Entry
from mrc_controller.reconcile import Applied, apply, differences
from mrc_controller.schema import Schema
from mrc_fabric import MrcError

_CHECK_SECONDS = 5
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
        self.boots = 0  # It grows whenever the switch is found empty, with its counters at zero.
        self._schema = schema
        self._device_config = device_config
        self._desired = desired
        self._prepare = prepare
        self._applying = threading.Lock()
        self._stopping = threading.Event()
        self._retry = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep, name=self.address.name, daemon=True).start()

    def stop(self) -> None:
        """It will not fill the switch again."""
        self._stopping.set()

    def connect(self) -> SwitchClient:
        return SwitchClient(self.address, self._schema)

    def apply(self, client: SwitchClient) -> Applied:
        """If this fails, the reconciler goes on trying until the switch is up to date."""
        try:
            return self._apply(client)
        except MrcError as error:
            self.problem = str(error)
            self._retry.set()
            raise

    def check(self, *, tables: bool = False) -> int:
        """Raises unless the switch answers now. With `tables`, returns the writes that it lacks."""
        if problem := self.problem:
            raise SwitchError(problem)
        with SwitchClient(self.address, self._schema, _CHECK_SECONDS) as client:
            if tables:
                return len(differences(client, self._device_config, self._desired())[1])
            client.pipeline_cookie()
            return 0

    def _apply(self, client: SwitchClient) -> Applied:
        client.pipeline_cookie()  # A silent switch must not keep others waiting for the lock.
        with self._applying:
            self.boots += client.pipeline_cookie() is None
            self._prepare()
            applied = apply(client, self._device_config, self._desired())
            self.writes += applied.writes
            self.problem, self.refused = None, False
            return applied

    def _keep(self) -> None:
        logged = None
        while not self._stopping.is_set():
            try:
                # Watch first: a restart just after the apply must not go unseen.
                with self.connect() as client, client.watch() as self._retry:
                    _log.info("%s: %s", self.address.name, self._apply(client))
                    logged = None
                    self._retry.wait()
                problem = self.problem or f"{self.address.name}: went away"
            except MrcError as error:
                problem = str(error)
                self.refused = type(error) is SwitchError
            if problem != logged:
                _log.info("%s", problem)
            self.problem = logged = problem
            self._stopping.wait(_RETRY_AFTER_REFUSAL_SECONDS if self.refused else _RETRY_SECONDS)
