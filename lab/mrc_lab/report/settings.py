"""A scenario as the text of a file that repeats it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import yaml

from mrc_fabric import InputError, units
from mrc_lab.scenario import Scenario

_Spelling = tuple[Callable[[object], float], Callable[[float], str]]

_SIZE: _Spelling = units.parse_size, units.format_size
_QUANTITIES: list[_Spelling] = [
    (units.parse_rate, units.format_rate),
    (units.parse_duration, units.format_duration),
]


def scenario_text(scenario: Scenario) -> str:
    """YAML with every default written out, so that it does not depend on the release."""
    values = scenario.to_json()
    with suppress(InputError):
        # A name may look like a quantity, so the shorter spelling must prove to mean the same.
        if Scenario.from_values(readable := _readable("", values)) == scenario:
            values = readable
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=110)


def _readable(key: str, value: Any) -> Any:
    """100Gb/s for 100000000000b/s, wherever that is exact."""
    if isinstance(value, dict):
        return {name: _readable(name, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_readable(key, item) for item in value]
    spellings = [_SIZE] if key == "size" else _QUANTITIES if isinstance(value, str) else []
    for parse, spell in spellings:
        with suppress(ValueError):
            if parse(text := spell(parse(value)).replace(" ", "")) == parse(value):
                return text
    return value
