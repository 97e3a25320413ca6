"""The cases of the suite, and a user's choice among them."""

import difflib
import importlib.util
import json
import subprocess
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from mrc_fabric import InputError, MrcError

_PACKAGE = importlib.util.find_spec("ptf_tests")
CASES_FOLDER = Path(_PACKAGE.origin if _PACKAGE and _PACKAGE.origin else "").parent / "cases"


class Case(NamedTuple):
    name: str
    module: str
    tags: list[str]
    rule: str
    source: str

    def answers_to(self, selector: str) -> bool:
        labels = self.name, f"{self.module}.{self.name}", "all", *self.tags
        return any(fnmatchcase(label.lower(), selector.lower()) for label in labels)


def load() -> list[Case]:
    listing = subprocess.run(
        [sys.executable, "-Pm", "ptf_tests.listing"], capture_output=True, text=True
    )
    if listing.returncode:
        raise MrcError(f"cannot load the cases: {listing.stderr.strip().splitlines()[-1]}")
    last_line = listing.stdout.splitlines()[-1]  # PTF prints a line of its own on import.
    return [Case(**case) for case in json.loads(last_line)]


def select(cases: list[Case], selectors: Sequence[str], required: Sequence[str]) -> list[Case]:
    """Raises InputError if a selector or a requirement fits nothing, or if nothing is left."""
    check_known(cases, [selector.removeprefix("^") for selector in [*selectors, *required]], "")
    wanted = [selector for selector in selectors if not selector.startswith("^")] or ["all"]
    unwanted = [selector[1:] for selector in selectors if selector.startswith("^")]
    chosen = [
        c for c in cases if any(map(c.answers_to, wanted)) and not any(map(c.answers_to, unwanted))
    ]
    if not chosen:
        raise InputError("this selection leaves no case to run")
    for tag in required:
        if not any(case.answers_to(tag) for case in chosen):
            raise InputError(f"--require {tag} asks for cases that the selection leaves out")
    return chosen


def check_known(cases: list[Case], selectors: Sequence[str], where: str) -> None:
    for selector in selectors:
        if not any(case.answers_to(selector) for case in cases):
            labels = {label.lower(): label for case in cases for label in (case.name, *case.tags)}
            close = difflib.get_close_matches(selector.lower(), labels, n=1)
            hint = f" (did you mean {labels[close[0]]}?)" if close else ""
            raise InputError(
                f"{where}no case or tag is called {selector!r}{hint}; see `mrc ptf --list`"
            )
