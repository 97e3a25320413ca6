"""The parts of a fabric file that make some links slower or longer than the rest."""

from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from mrc_fabric.schema import Duration, Name, Rate, Section

MAX_LINK_RULES = 64


def check_rate(rate: float) -> float:
    if not 1e5 <= rate <= 1e13:
        raise ValueError("expected a rate from 100kb/s to 10Tb/s")
    return rate


def _check_delay(delay: float) -> float:
    if delay > 0.1:
        raise ValueError("expected 100ms or less")
    return delay


def _check_two_ends(ends: object) -> object:
    if not (isinstance(ends, list | tuple) and len(ends) == 2):
        raise ValueError("expected the link's two ends, such as [p0-t0-0, p0-t1-1]")
    return ends


def _parse_ratio(text: object) -> float:
    down, _, up = str(text).partition(":")
    try:
        ratio = float(down) / float(up or 1)
    except (ValueError, ZeroDivisionError):
        ratio = 0
    if not 1 <= ratio <= 1000:
        raise ValueError(f"expected a ratio from 1 to 1000, such as 2 or 3:1, found {text!r}")
    return ratio


LinkRate = Annotated[Rate, AfterValidator(check_rate)]
LinkDelay = Annotated[Duration, AfterValidator(_check_delay)]
Ends = Annotated[tuple[Name, Name], BeforeValidator(_check_two_ends)]  # Names or globs.
Ratio = Annotated[float, BeforeValidator(_parse_ratio)]


class LinkRule(Section):
    """A later rule wins."""

    link: Ends
    rate: LinkRate | None = None
    delay: LinkDelay | None = None

    def joins(self, one: str, other: str) -> bool:
        return any(all(map(fnmatchcase, ends, self.link)) for ends in ((one, other), (other, one)))

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if self.rate is None and self.delay is None:
            raise ValueError("expected a rate, a delay or both")
        return self
