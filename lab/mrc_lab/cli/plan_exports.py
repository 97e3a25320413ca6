"""What `mrc plan` makes from a fabric, beyond its figures."""

import csv
import sys
from contextlib import nullcontext
from pathlib import Path
from random import Random
from typing import NamedTuple

from mrc_fabric import Fabric, InputError, topology
from mrc_fabric.plan import cabling
from mrc_lab.cli import output
from mrc_lab.cli.counting import counting
from mrc_lab.replacing import replacing

_SPREADSHEET_ROWS = 2**20


class Walked(NamedTuple):
    paths: int
    arrived: int
    switches: int
    problems: list[str]


def print_tables(fabric: Fabric, switch_name: str, port_list: str | None) -> None:
    from mrc_controller.schema import Schema
    from mrc_lab.planning import attachment, p4runtime_text
    from mrc_lab.program import open_pipeline

    switch = topology.find_switch(fabric, switch_name)
    count = sum(1 for _ in topology.ports(fabric, switch))
    if port_list is None:
        physical = attachment.assign_ports(attachment.PHYSICAL_PORTS[:count])
    else:
        physical = attachment.assign_ports(attachment.parse_port_list(port_list, count))
    remarks = [f"{switch.name}: {len(physical)} of {count} ports are attached"]
    remarks += [f"port {old} is physical port {new}" for old, new in physical.items() if old != new]
    if port_list is None and len(physical) < count:
        remarks.append("v1model has no more, and --attach chooses which; the routes are complete")
        output.notice(f"note: {'; '.join(remarks)}")
    entries = attachment.attach(attachment.planned_entries(fabric, switch), physical)
    with open_pipeline(None, "bmv2", fabric) as pipeline:
        updates = list(p4runtime_text.updates(Schema(pipeline.p4info), entries))
    print("\n".join([p4runtime_text.HEADER, "", *(f"# {line}" for line in remarks), "", *updates]))


def write_cabling(fabric: Fabric, path: Path, plane: int | None) -> None:
    if plane not in (None, *range(fabric.planes)):
        raise InputError(f"--only-plane: expected 0 to {fabric.planes - 1}, found {plane}")
    rows = topology.link_count(fabric) // fabric.planes
    rows *= fabric.planes if plane is None else 1
    with nullcontext(sys.stdout) if path == Path("-") else replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(cabling.HEADINGS)
        writer.writerows(cabling.cables(fabric, plane))
    if path != Path("-"):
        output.notice(f"wrote {rows:,} cables to {path}")
    if rows >= _SPREADSHEET_ROWS:
        output.notice(f"note: a spreadsheet shows {_SPREADSHEET_ROWS:,} rows; see --only-plane")


def walk_paths(fabric: Fabric, count: int, seed: int) -> Walked:
    from mrc_lab.planning.walk import EmbeddedForwarder, random_walks, walk_all

    walks = random_walks(fabric, count, Random(seed))
    visits = [switch for walk in walks for switch in walk.route.switches]
    with counting("hops", len(visits)) as advance:
        for hops in walk_all(fabric, walks, EmbeddedForwarder(fabric)):
            advance(hops)
    problems = [f"{' > '.join(walk.nodes)}: {walk.problem}" for walk in walks if walk.problem]
    return Walked(count, count - len(problems), len(set(visits)), problems)
