"""The P4 program that a lab runs: the bundled one, or the user's, checked before it starts."""

import functools
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrc_bmv2 import Pipeline
from mrc_bmv2.p4c import compile_p4
from mrc_fabric import Fabric, InputError, Timing, compiled

_log = logging.getLogger(__name__)


@contextmanager
def open_pipeline(p4: Path | str | None, engine: str, fabric: Fabric) -> Iterator[Pipeline]:
    """Yields the compiled program, after checking that it has what this fabric's tables need."""
    if p4 is None:
        pipeline = Pipeline.bundled()
        if fabric.entries:
            _check(pipeline.p4info, pipeline.device_config, engine, fabric)
        _compile_for(engine, pipeline)
        yield pipeline
        return
    if (p4 := Path(p4)).suffix not in (".p4", ".json"):
        raise InputError(f"{p4}: expected a .p4 file, or a .json file with its P4Info beside it")
    with tempfile.TemporaryDirectory(prefix="mrc-p4-") as scratch:
        pipeline = compile_p4(p4, Path(scratch)) if p4.suffix == ".p4" else Pipeline.beside(p4)
        program = pipeline.p4info, pipeline.device_config  # Their errors name the file already.
        try:
            _check(*program, engine, fabric)
        except InputError as error:
            raise InputError(f"{p4}: {error}") from None
        _compile_for(engine, pipeline)
        yield pipeline


def _compile_for(engine: str, pipeline: Pipeline) -> None:
    """Does it once for all of a lab's switches or a sweep's workers, and tells of what is slow."""
    if not compiled.is_wanted():
        return
    if problem := compiled.obstacle():
        _say_once(f"hosts run as plain Python, which is slower: {problem}")
    if engine != "bmv2":
        from mrc_bmv2.embedded.program import load_program

        if problem := load_program(pipeline.device_config).backend.fallback_reason:
            _say_once(f"the P4 runs as Python and not as C, which is slower: {problem}")


@functools.cache
def _say_once(note: str) -> None:
    _log.warning("note: %s", note)


def _check(p4info: str, device_config: bytes, engine: str, fabric: Fabric) -> None:
    # These take a quarter of a second to load, and the bundled program needs no check.
    from mrc_bmv2.embedded.program import load_program
    from mrc_controller.counters import ALL_COUNTERS
    from mrc_controller.schema import Schema
    from mrc_controller.tables import OWNED_TABLES, build_entries, user_entries

    schema = Schema(p4info)
    timing = Timing.of(fabric, real_time=engine != "sim")
    entries = build_entries(
        fabric.model_copy(update={"entries": ()}), timing, fabric.topology.access(0, 0)[0]
    )
    schema.check(entries, tables=OWNED_TABLES, counters=ALL_COUNTERS)
    for number, entry in enumerate(user_entries(fabric)):
        try:
            schema.bind(entry)
        except InputError as error:
            raise InputError(f"the fabric's entries[{number}]: {error}") from None
    if engine != "bmv2":
        load_program(device_config)
