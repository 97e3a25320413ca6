"""The P4 source and the examples: inside an installed wheel, or at the top of a checkout."""

from pathlib import Path

_IN_WHEEL = Path(__file__).parent / "bundled_files"
_ROOT = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2]

P4_SOURCE = _ROOT / "p4src"
EXAMPLES = _ROOT / "examples"
