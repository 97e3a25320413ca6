"""A BMv2 program, compiled to Python once and then shared by any number of switches."""

import functools
import json
import logging
from collections.abc import Callable
from types import CodeType
from typing import Any

from mrc_bmv2.embedded.codegen import externs
from mrc_bmv2.embedded.codegen.generator import generate
from mrc_bmv2.embedded.codegen.layout import Layout
from mrc_bmv2.embedded.tables import Table
from mrc_bmv2.embedded.validation import check_node, refuse_unsupported
from mrc_fabric import InputError

# Translating JSON that p4c did not write can raise any of these.
_MALFORMED_PROGRAM_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    SyntaxError,
    TypeError,
    ValueError,
)
_REPLICATION_FIELDS = ("egress_spec", "priority", "mcast_grp", "instance_type", "egress_rid")

_log = logging.getLogger(__name__)


class Program:
    def __init__(self, device_config: bytes) -> None:
        """Raises InputError, naming the feature, for anything that it could not run exactly."""
        try:
            definition = json.loads(device_config, object_hook=check_node)
            refuse_unsupported(definition)
            self.layout = Layout(definition)
            self.source = generate(self.layout)
            self.build = self._define()
            self.slots = {variable: slot for slot, variable in enumerate(self.layout.state)}
            self.field_lists = {
                int(item["id"]): [
                    self.slots[self.layout.field(element["value"]).variable]
                    for element in item["elements"]
                    if element["type"] == "field"
                ]
                for item in definition.get("field_lists", [])
            }
            self.digest_names = {
                int(item["id"]): str(item["name"]) for item in definition.get("learn_lists", [])
            }
            self.meters_count_bytes = {
                item["name"]: item["type"] == "bytes" for item in definition.get("meter_arrays", [])
            }
            self.standard_slots = {
                name: self.slots[self.layout.standard(name)] for name in _REPLICATION_FIELDS
            }
            self.new_tables()
        except _MALFORMED_PROGRAM_ERRORS as error:
            raise InputError(
                f"this is not a BMv2 program as p4c writes it ({_describe(error)})"
            ) from None

    def new_tables(self) -> dict[str, Table]:
        pipelines = self.layout.program["pipelines"]
        return {
            t["name"]: Table(t, self.layout) for pipeline in pipelines for t in pipeline["tables"]
        }

    def _define(self) -> Callable[..., Any]:
        names: dict[str, Any] = {
            "from_bytes": int.from_bytes,
            "hashes": list(externs.HASHES.values()),
            "log": self._log_message,
            "pack_bits": externs.pack_bits,
            "peek": externs.peek,
            "sat_cast": externs.sat_cast,
            "signed_field": externs.signed_field,
            "two_comp_mod": externs.two_comp_mod,
            "usat_cast": externs.usat_cast,
        }
        exec(_compile(self.source), names)
        build: Callable[..., Any] = names["build"]
        return build

    def _log_message(self, number: int, values: tuple[int, ...]) -> None:
        text = self.layout.messages[number]
        for value in values:
            text = text.replace("{}", str(int(value)), 1)
        _log.info("%s", text)


@functools.lru_cache(1)
def _compile(source: str) -> CodeType:
    """Caches the bytecode, so that a lab compiles once and its forked switches inherit it."""
    return compile(source, "<p4 program>", "exec")


def _describe(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error!s:.120} is missing"
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        return f"it is not JSON: {error}"
    return f"{error!r:.120}"
