"""The scenario file: a fabric, the traffic to send over it, and the faults to inject."""

import os
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mrc_fabric import Fabric, InputError, load_fabric, topology
from mrc_fabric.documents import Document
from mrc_fabric.schema import Duration, FormatVersion, KeyProblem, Name, Section, Size, lower_case
from mrc_fabric.units import format_size
from mrc_host.work import MAX_MESSAGE
from mrc_lab.faults import Fault

MAX_FLOWS = 10_000
MAX_FAULTS = 1_000
MAX_TOTAL_BYTES = 4 * 2**30  # Held in memory twice: at the senders and at the receivers.


class Flow(NamedTuple):
    name: str
    source: int
    target: int
    size: int
    at: float


class Traffic(Section):
    name: str | None = None
    senders: Annotated[tuple[Name, ...], Field(min_length=1)] = Field(alias="from")
    to: Name
    size: Size
    at: Duration = 0.0

    @field_validator("senders", mode="before")
    @classmethod
    def _allow_one(cls, senders: object) -> object:
        return [senders] if isinstance(senders, str) else senders

    @field_validator("size")
    @classmethod
    def _check_size(cls, size: int) -> int:
        if size > MAX_MESSAGE:
            raise ValueError(f"expected {format_size(MAX_MESSAGE)} or less")
        return size


class Scenario(Section):
    format: FormatVersion = 1
    fabric: Fabric
    transport: Annotated[Literal["mrc"], BeforeValidator(lower_case)] = "mrc"
    seed: int = 1
    traffic: Annotated[tuple[Traffic, ...], Field(min_length=1)]
    faults: Annotated[tuple[Fault, ...], Field(max_length=MAX_FAULTS)] = ()

    @property
    def flows(self) -> list[Flow]:
        """One for each sender, in the file's order."""
        return [
            Flow(
                traffic.name or f"{sender}-{traffic.to}",
                topology.find_host(self.fabric, sender),
                topology.find_host(self.fabric, traffic.to),
                traffic.size,
                traffic.at,
            )
            for traffic in self.traffic
            for sender in traffic.senders
        ]

    @field_validator("faults", mode="before")
    @classmethod
    def _allow_nothing(cls, faults: object) -> object:
        return () if faults is None else faults

    @model_validator(mode="after")
    def _check_against_fabric(self) -> Self:
        for number, traffic in enumerate(self.traffic):
            for key, host in [
                *(("from", sender) for sender in traffic.senders),
                ("to", traffic.to),
            ]:
                try:
                    topology.find_host(self.fabric, host)
                except InputError as error:
                    raise KeyProblem(str(error), "traffic", number, key) from None
        flows = self.flows
        if len(flows) > MAX_FLOWS or sum(flow.size for flow in flows) > MAX_TOTAL_BYTES:
            limits = f"{MAX_FLOWS} flows and {format_size(MAX_TOTAL_BYTES)}"
            raise KeyProblem(f"expected at most {limits} in all", "traffic")
        for number, fault in enumerate(self.faults):
            try:
                fault.links(self.fabric)
            except KeyProblem as problem:
                raise KeyProblem(str(problem), "faults", number, *problem.location) from None
        return self


def load_scenario(path: Path | str) -> Scenario:
    """Reads a scenario file. Raises InputError, naming the key, if anything in it is wrong."""
    return Scenario.from_document(read_scenario(Path(path)))


def read_scenario(path: Path) -> Document:
    """The file as typed and still unchecked, with its fabric file read in if it names one."""
    document = Document(path)
    if isinstance(document.data, dict):
        if "planes" in document.data and "fabric" not in document.data:
            raise document.error((), "this is a fabric; a scenario has the keys fabric and traffic")
        if isinstance(reference := document.data.get("fabric"), str):
            fabric_file = document.path.parent / reference
            if not os.path.isfile(fabric_file):  # noqa: PTH113 - Path.is_file raises on a long name.
                problem = f"expected a mapping or a fabric file; there is no file {reference!r}"
                raise document.error(("fabric",), problem)
            document.data["fabric"] = load_fabric(fabric_file)
    return document
