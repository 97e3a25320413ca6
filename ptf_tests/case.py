"""The base class of every case. A case's docstring states the rule that it checks."""

import time
import unittest
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, TypeVar

from ptf.base_tests import BaseTest

from mrc_lab.engines.capture import write_pcap
from mrc_lab.waiting import wait_for
from ptf_tests import frames, session

_T = TypeVar("_T")


class Case(BaseTest):  # type: ignore[misc]
    source: ClassVar[str] = ""  # This cites the document that the rule comes from.
    tags: ClassVar[tuple[str, ...]] = ()
    # The case is skipped unless the target has these capabilities, and those of its base classes.
    needs: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.needs = tuple(
            dict.fromkeys(n for base in cls.__mro__[::-1] for n in vars(base).get("needs", ()))
        )
        inherited = (tag for base in cls.__mro__[::-1] for tag in vars(base).get("tags", ()))
        cls.tags = tuple(dict.fromkeys([*inherited, *cls.needs]))
        cls._groups = list(cls.tags)  # PTF calls tags groups, and selects by this attribute.

    def setUp(self) -> None:
        super().setUp()
        self.target = session.target()
        for capability in self.needs:
            self.require(capability)

    def run(self, result: Any = None) -> None:
        self.capture: list[tuple[float, bytes]] = []
        result = result or unittest.TestResult()
        outcomes = {"error": result.errors, "failed": result.failures, "skipped": result.skipped}
        before = {outcome: len(entries) for outcome, entries in outcomes.items()}
        started = time.monotonic()
        super().run(result)
        new = [
            (outcome, entries[before[outcome]][1])
            for outcome, entries in outcomes.items()
            if entries[before[outcome] :]
        ]
        outcome, detail = new[0] if new else ("passed", "")
        self._report(outcome, detail, time.monotonic() - started)

    def require(self, capability: str) -> None:
        if not getattr(self.target.capabilities, capability):
            self.skipTest(f"the target lacks the capability {capability}")

    def reject(
        self, reason: str, expected: bytes | None = None, received: bytes | None = None
    ) -> NoReturn:
        table = f"\n{frames.compare(expected, received)}" if expected or received else ""
        raise self.failureException(reason + table)

    def check(self, holds: object, otherwise: str) -> None:
        if not holds:
            self.reject(otherwise)

    def await_value(self, what: str, read: Callable[[], _T], expected: _T) -> None:
        """Polls until `read` gives the expected value, since counters may lag behind packets."""
        if not wait_for(lambda: read() == expected, self.target.tolerances.wait):
            self.reject(f"{what}:\n  expected {expected}\n  found    {read()}")

    def _report(self, outcome: str, detail: str, seconds: float) -> None:
        name, journal, capture = type(self).__name__, session.journal_file(), None
        if outcome == "failed":
            detail = detail.partition("AssertionError: ")[2] or detail
        elif "Timeout.TimeoutError" in detail:
            detail = f"the case timed out after {seconds:.0f} s\n{detail}"
        elif outcome == "error":
            detail = f"{detail.strip().splitlines()[-1]}\n{detail}"
        if journal and outcome in ("failed", "error"):
            capture = journal.with_name(f"{name}.pcap")
            write_pcap(capture, self.capture)
        session.record(
            case=name,
            outcome=outcome,
            seconds=seconds,
            detail=detail.strip(),
            capture=capture and str(capture),
        )
