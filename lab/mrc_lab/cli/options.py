"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Engine = Annotated[str, Option("--engine", metavar="ENGINE", help="auto, bmv2, embedded or sim.")]
P4 = Annotated[
    Path | None,
    Option("--p4", metavar="FILE", help="Your own .p4, or .json with its P4Info beside it."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else.")]
LabName = Annotated[
    str, Option("--name", metavar="NAME", envvar="MRC_LAB", help="Which lab, if there are several.")
]
