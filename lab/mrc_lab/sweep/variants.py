"""The scenarios that a sweep compares."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mrc_fabric import InputError
from mrc_fabric.errors import excerpt
from mrc_lab.scenario import Scenario, read_scenario
from mrc_lab.settings import change, show_settings, show_value

MAX_RUNS = 10_000


@dataclass(frozen=True)
class Variant:
    label: str
    scenario: Scenario
    settings: Mapping[str, str] = field(default_factory=dict)  # What sets it apart: the columns.
    timeline: bool = False  # Whether its results also hold what happened over time.


def vary(path: Path | str, values: Mapping[str, Sequence[object]]) -> list[Variant]:
    """A scenario file under every combination of these values, by their dotted keys.

    The last key changes fastest. Raises InputError if any combination is not a sound scenario.
    """
    for key, choices in values.items():
        if isinstance(choices, str) or not choices:
            raise InputError(f"{excerpt(key)}: expected a list of one value or more")
        if len(set(map(show_value, choices))) < len(choices):
            raise InputError(f"{excerpt(key)}: a value is given twice")
    if (count := math.prod(map(len, values.values()))) > MAX_RUNS:
        raise InputError(f"these values make {count:,} combinations; a sweep takes {MAX_RUNS:,}")
    document, variants = read_scenario(Path(path)), []
    for combination in itertools.product(*values.values()):
        settings = dict(zip(values, combination, strict=True))
        varied = {key: show_value(value) for key, value in settings.items() if len(values[key]) > 1}
        label = show_settings(varied) or document.path.stem
        variants.append(Variant(label, change(document, settings), varied))
    return variants
