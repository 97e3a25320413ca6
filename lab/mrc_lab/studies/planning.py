"""Turns a file, options or both into a plan, and writes a fabric's cabling."""

import csv
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from mrc_fabric import Fabric, InputError
from mrc_fabric.documents import Document
from mrc_fabric.plan import cabling
from mrc_fabric.plan.design import Design
from mrc_fabric.plan.fabrics import settings_of
from mrc_fabric.plan.plan import Plan, plan_network
from mrc_lab.replacing import replacing
from mrc_lab.studies.plan_tables import (
    planned_entries,
)

_FABRIC_KEYS = {key for key, field in Fabric.model_fields.items() if field.is_required()} - {
    "planes"
}


def make_plan(file: Path | None, options: Mapping[str, object]) -> tuple[Plan, Fabric | None]:
    """`options` are keys of a design. The fabric is the file's, if that is what it holds."""
    if file is None:
        return plan_network(_design(options, {})), None
    document = Document(file)
    if not isinstance(document.data, dict):
        raise document.error((), "expected a mapping: a fabric, a scenario or a design")
    if "fabric" in document.data:
        from mrc_lab.scenario.model import load_scenario

        fabric = load_scenario(file).fabric
    elif _FABRIC_KEYS & set(document.data):
        fabric = Fabric.from_document(document)
    else:
        return plan_network(_design(options, document.data, document)), None
    if shaping := [key for key in options if not key.endswith("_price")]:
        raise InputError(f"{_flag(shaping[0])}: {file} settles the network; only prices go with it")
    plan = plan_network(_design(options, settings_of(fabric)))
    uneven = ["the fabric's `links` rules show in its cabling and tables, but not in these figures"]
    notes = plan.notes + uneven * bool(fabric.links)
    return replace(plan, tables=_count_entries(fabric), notes=notes), fabric


def parse_ports(text: str) -> dict[str, str]:
    """From `down=128x200G,spare=8,up=60x400G`."""
    pairs = [part.partition("=") for part in text.split(",")]
    ports = {key.strip().lower(): value for key, found, value in pairs if found}
    if len(ports) < len(pairs):
        raise InputError(
            f"--ports: expected the form down=128x200G,spare=8,up=60x400G, not {text!r}"
        )
    return ports


def _count_entries(fabric: Fabric) -> list[dict[str, int]]:
    """Arithmetic will not do, because a fabric's settings change what its switches hold."""

    firsts = (planned_entries(fabric, tier[0]) for tier in fabric.topology.tiers(0))
    return [dict(Counter(entry.table for entry in entries)) for entries in firsts]


def _design(
    options: Mapping[str, object], base: Mapping[str, object], document: Document | None = None
) -> Design:
    """An error names the option, or else the line of the file."""
    try:
        return Design.from_values({**base, **options})
    except InputError as error:
        key, _, problem = str(error).partition(": ")
        if document and key not in options:
            raise document.error((key,), problem) from None
        raise InputError(f"{_flag(key)}: {problem}") from None


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def write_cabling(fabric: Fabric, path: Path, plane: int | None) -> int:
    """Writes CSV to the file, or to standard output for `-`. Returns the number of cables."""
    if plane not in (None, *range(fabric.planes)):
        raise InputError(f"--only-plane: expected 0 to {fabric.planes - 1}, found {plane}")
    with nullcontext(sys.stdout) if path == Path("-") else replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(cabling.HEADINGS)
        writer.writerows(cabling.cables(fabric, plane))
    return fabric.topology.link_count // (1 if plane is None else fabric.planes)
