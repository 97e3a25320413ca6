"""Refuses the damage that compiling would not notice, and that would strike at the first packet."""

from typing import Any

from mrc_bmv2.embedded.codegen.layout import MAX_FIELD_BITS
from mrc_bmv2.embedded.codegen.source import Json, Unsupported, hexstr

_CASTS = ("two_comp_mod", "sat_cast", "usat_cast")
_EXTRACT_OPERANDS = {"extract": 1, "extract_VL": 2}


def checked(node: Json) -> Json:
    """Called on each object of the JSON, as it is parsed."""
    op = node.get("op")
    if op in _CASTS:
        width = node["right"]
        if width["type"] != "hexstr":
            raise Unsupported("a cast to a width that is not a constant")
        _check_bits("a cast to", hexstr(width["value"]))
    elif op in _EXTRACT_OPERANDS:
        operands = node["parameters"]
        if len(operands) != _EXTRACT_OPERANDS[op] or not all(operands):
            raise ValueError(f"{op} has the wrong operands")
    if node.get("type") == "lookahead":
        for bits in node["value"]:
            _check_bits("a lookahead of", bits)
    for key, what in (("bitwidth", "a value of"), ("prefix_length", "a prefix of")):
        if key in node:
            _check_bits(what, node[key])
    return node


def _check_bits(what: str, bits: Any) -> None:
    """A width is a shift at run time, so a wild one would take all of the memory."""
    if not 0 <= int(bits) <= MAX_FIELD_BITS:
        raise Unsupported(f"{what} {int(bits)} bits")
