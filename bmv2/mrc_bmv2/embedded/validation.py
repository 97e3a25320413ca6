"""Checks a program's JSON at load, so that a bad one is refused before the first packet."""

from typing import Any

from mrc_bmv2.embedded.codegen.definition import MAX_FIELD_BITS, Json, Unsupported, hexstr

_CASTS = ("two_comp_mod", "sat_cast", "usat_cast")
_EXTRACT_OPERANDS = {"extract": 1, "extract_VL": 2}
_UNSUPPORTED_SECTIONS = {
    "parse_vsets": "parser value sets",
    "extern_instances": "extern objects",
}
_NEWER_STANDARD_FIELDS = ("ingress_global_timestamp", "parser_error", "priority")


def refuse_unsupported(program: Json) -> None:
    if [pipeline["name"] for pipeline in program["pipelines"]] != ["ingress", "egress"] or not any(
        header["name"] == "standard_metadata" for header in program["headers"]
    ):
        raise Unsupported("architectures other than v1model")
    for section, feature in _UNSUPPORTED_SECTIONS.items():
        for item in program.get(section, []):
            raise Unsupported(f"{feature} ({item['name']})")
    for pipeline in program["pipelines"]:
        for table in pipeline["tables"]:
            if table["type"] not in ("simple", "indirect", "indirect_ws"):
                raise Unsupported(f"tables of type {table['type']!r}")
            if table["type"] != "simple" and table.get("entries"):
                raise Unsupported(f"constant entries with an action profile ({table['name']})")
    [kind] = (h["header_type"] for h in program["headers"] if h["name"] == "standard_metadata")
    fields = {f[0] for t in program["header_types"] if t["name"] == kind for f in t["fields"]}
    for name in _NEWER_STANDARD_FIELDS:
        if name not in fields:
            raise Unsupported(
                f"the output of old compilers, with no standard_metadata.{name}; "
                "compile the program again with p4c-bm2-ss"
            )


def check_node(node: Json) -> Json:
    """Checks one object as the JSON is parsed, for damage that translation would not notice."""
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
    """Bounds a width, since it becomes a shift at run time and a huge one would exhaust memory."""
    if not 0 <= int(bits) <= MAX_FIELD_BITS:
        raise Unsupported(f"{what} {int(bits)} bits")
