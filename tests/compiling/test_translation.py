"""What Cython is told, from a module's own annotations."""

import pytest

from compiling.build import BuildError, build, translate
from compiling.c_types import Types
from compiling.sources import Sources

LIMITS = "import math\nLARGEST = 2**10\nNEVER = -math.inf\n"
QUEUE = '''"""A queue."""

from enum import IntEnum
from typing import final

from toy.limits import (
    LARGEST,
    NEVER,
)


class Kind(IntEnum):
    DATA = 3


@final
class Queue:
    def __init__(self, rate: float, names: list[str]) -> None:
        self.rate = rate
        self.depth, self.served_at = 0, NEVER
        self.bits: Wide = 0
        self.first = names[0]
        self.behind: Queue | None = None

    def has_room(self, size: int, kind: int = 0) -> bool:
        return self.depth + size < LARGEST and kind == Kind.DATA.value

    def _drain(self) -> None: ...

    def on_loss(self, *, size: int) -> None: ...

    def total(self, sizes: list[int]) -> int:
        return sum(size for size in sizes)
'''


@pytest.fixture
def translated(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/limits.py").write_text(LIMITS)
    (tmp_path / "toy/queue.py").write_text(QUEUE)
    sources = Sources([tmp_path / "toy"])
    module = sources.module("toy.queue")
    return translate(Types(sources, [module]), module), sources


def test_fields_and_methods_get_c_types(translated):
    assert translated[0].declarations.splitlines()[2:] == [
        "@cython.final",
        "cdef class Queue:",
        "    cdef public double rate",
        "    cdef public long long depth",
        "    cdef public double served_at",
        "    cdef public object bits",
        "    cdef public object first",
        "    cdef public Queue behind",
        "    cpdef bint has_room(self, long long size, long long kind=*)",
        "    cdef object _drain(self)",
    ]


def test_constants_become_values_and_every_line_keeps_its_number(translated):
    translation, sources = translated
    lines, original = translation.source.decode().splitlines(), QUEUE.splitlines()
    [number] = (n for n, line in enumerate(original) if "< LARGEST" in line)
    assert lines[number] == "        return self.depth + size < (1024) and kind == (3)"
    assert len(lines) == len(original)
    assert [module.name for module in sources.used] == ["toy.limits"]


def test_a_listed_module_that_is_missing_is_named(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        'tool.hatch.build.targets.wheel.packages = ["toy"]\ntool.mrc.compiled = ["toy.gone"]\n'
    )
    with pytest.raises(BuildError, match=r"lists toy\.gone"):
        build(tmp_path)
