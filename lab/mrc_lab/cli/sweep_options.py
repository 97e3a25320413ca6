"""Checks of the options of `mrc sweep`, all made before anything runs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mrc_fabric import InputError, units
from mrc_fabric.errors import quoted
from mrc_lab.pages import check_writable
from mrc_lab.settings import show_value
from mrc_lab.sweep.variants import MAX_RUNS


def choose_seeds(option: str | None, set_values: Sequence[object] | None) -> int | list[int]:
    """From `--seeds`, or from `--set seed=...`. A count, or the seeds themselves."""
    if set_values is not None:
        if option is not None:
            raise InputError("--seeds and --set seed both choose the seeds; give one of them")
        return _parse_list(",".join(map(show_value, set_values)), "seed")
    if option is None:
        return 1
    return int(option) if re.fullmatch(r"[0-9]{1,9}", option) else _parse_list(option, "--seeds")


def parse_timeout(option: str | None) -> float | None:
    try:
        seconds = None if option is None else units.parse_duration(option)
    except ValueError as error:
        raise InputError(f"--timeout: {error}") from None
    if seconds == 0:
        raise InputError("--timeout: expected more than 0")
    return seconds


def check_outputs(csv: Path | None, report: Path | None) -> None:
    if report:
        check_writable(report)
    if csv is None:
        return
    if csv == Path("-"):
        raise InputError("--csv: expected the name of a file")
    if report and csv.resolve() == report.resolve():
        raise InputError("--csv and --report name the same file")
    if csv.is_file() and csv.stat().st_size and csv.suffix.lower() != ".csv":
        raise InputError(f"{csv} is not a CSV file, so --csv will not replace it")
    is_device = csv.exists() and not csv.is_file()
    if csv.is_dir() or not (is_device or os.access(csv.resolve().parent / ".", os.W_OK)):
        raise InputError(f"cannot write {csv}: expected a file in a folder that you can write to")


def _parse_list(text: str, name: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part.strip())
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 1 <= len(span) <= MAX_RUNS - len(seeds):
            raise InputError(
                f"{name}: expected up to {MAX_RUNS:,} seeds, such as 7,8 or 1-5, not {quoted(text)}"
            )
        seeds += span
    return seeds
