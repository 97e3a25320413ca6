"""Links that go down at random, at a given rate."""

from random import Random
from typing import Annotated

from pydantic import Field

from mrc_fabric import Fabric
from mrc_fabric.link_rules import Ends
from mrc_fabric.schema import Duration, Section
from mrc_lab.faults import Fault, Target

MAX_FLAPS = 1_000


class Flaps(Section):
    """In each of `count` intervals, one of the links goes down at a random moment."""

    count: Annotated[int, Field(ge=0, le=MAX_FLAPS)]
    every: Annotated[Duration, Field(gt=0)]
    duration: Annotated[Duration, Field(gt=0)] = Field(alias="for")
    at: Duration = 0.0
    link: Ends = ("*-t0-*", "*-t1-*")

    def draw(self, fabric: Fabric, random: Random) -> list[Fault]:
        """Raises KeyProblem if `link` names nothing in this fabric."""
        links = Target(link=self.link).links(fabric)
        faults = []
        for number in range(self.count):
            link, at = random.choice(links), self.at + (number + random.random()) * self.every
            ends = link.lower.node, link.upper.node
            faults.append(
                Fault.model_construct(link=ends, at=at, action="down", duration=self.duration)
            )
        return faults
