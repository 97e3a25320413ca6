"""The parts of a scenario file that describe traffic among many hosts."""

from random import Random
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mrc_fabric import Fabric, InputError, topology
from mrc_fabric.schema import Duration, KeyProblem, Name, Section, Size, lower_case
from mrc_host.work import MAX_MESSAGE

MAX_QPS = 1024
MAX_STEPS = 10_000
ELEMENT_BYTES = 4  # Reductions are over float32.

Qps = Annotated[int, Field(ge=1, le=MAX_QPS)]

_TRAINING_STEPS = 10


def _one_spelling(kind: object) -> object:
    if not isinstance(kind, str):
        return kind
    bare = "".join(filter(str.isalpha, kind.lower()))
    return {"allreduce": "all_reduce", "alltoall": "all_to_all"}.get(bare, lower_case(kind))


class Workload(Section):
    kind: Annotated[
        Literal["permutation", "all_to_all", "all_reduce", "training"],
        BeforeValidator(_one_spelling),
    ]
    name: str | None = None
    hosts: Annotated[tuple[Name, ...], Field(min_length=2)] | None = None
    order: Annotated[Literal["listed", "spread", "random"], BeforeValidator(lower_case)] = "listed"
    size: Annotated[Size, Field(le=MAX_MESSAGE)]
    at: Duration = 0.0
    qps: Qps | None = None
    steps: Annotated[int, Field(ge=1, le=MAX_STEPS)] | None = None
    compute: Duration | None = None

    @property
    def label(self) -> str:
        return self.name or self.kind

    @property
    def step_count(self) -> int:
        return self.steps or (_TRAINING_STEPS if self.kind == "training" else 1)

    def rank_count(self, fabric: Fabric) -> int:
        return len(self.hosts) if self.hosts else fabric.host_count

    def connections(self, fabric: Fabric) -> int:
        ranks = self.rank_count(fabric)
        return ranks * (ranks - 1) if self.kind == "all_to_all" else ranks

    def total_bytes(self, fabric: Fabric) -> int:
        ranks = self.rank_count(fabric)
        copies = {"permutation": ranks, "all_to_all": ranks - 1}.get(self.kind, 2 * (ranks - 1))
        return self.step_count * copies * self.size

    def ranks(self, fabric: Fabric, random: Random) -> list[int]:
        """The hosts' numbers, in the order of the ring."""
        hosts = list(range(fabric.host_count))
        if self.hosts:
            hosts = [topology.find_host(fabric, name) for name in self.hosts]
        if self.order == "spread":  # Neighbours are under different T0s.
            hosts.sort(key=lambda host: (host % fabric.hosts_per_t0, host))
        elif self.order == "random":
            random.shuffle(hosts)
        return hosts

    def pairs(self, fabric: Fabric, random: Random) -> list[tuple[int, int]]:
        """A permutation in which no host writes to itself."""
        senders = self.ranks(fabric, random)
        receivers = list(senders)
        while any(one == other for one, other in zip(senders, receivers, strict=True)):
            random.shuffle(receivers)
        return list(zip(senders, receivers, strict=True))

    def check(self, fabric: Fabric) -> None:
        try:
            hosts = [topology.find_host(fabric, name) for name in self.hosts or ()]
        except InputError as error:
            raise KeyProblem(str(error), "hosts") from None
        if len(set(hosts)) < len(hosts):
            raise KeyProblem("expected each host once", "hosts")
        if (ranks := self.rank_count(fabric)) < 2:
            raise KeyProblem("this needs two hosts, and the fabric has one", "kind")
        if self.kind != "permutation" and self.size < ELEMENT_BYTES * ranks:
            least = ELEMENT_BYTES * ranks
            raise KeyProblem(f"expected {least} or more, which is one number a rank", "size")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.kind == "training" and self.compute is None:
            raise KeyProblem("missing; training needs a time, such as 1ms", "compute")
        if self.kind != "training" and self.compute is not None:
            raise KeyProblem("this goes with the kind training and no other", "compute")
        if self.kind == "permutation" and self.order != "listed":
            raise KeyProblem("a permutation has no ring; the seed picks its pairs", "order")
        if self.kind == "permutation" and self.steps is not None:
            raise KeyProblem("a permutation runs once", "steps")
        return self
