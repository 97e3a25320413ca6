"""A figure, its reference and its target; and how they are taken and printed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple, TypeVar

Sample = TypeVar("Sample")


class Effort(NamedTuple):
    rounds: int
    scale: float
    engines: list[str]  # The real-time ones that this machine can run.

    def scaled(self, amount: int) -> int:
        return math.ceil(amount * self.scale)

    def take_turns(self, trials: Mapping[str, Callable[[], Sample]]) -> dict[str, list[Sample]]:
        """Runs each trial once in every round, and in the reverse order in every other."""
        samples: dict[str, list[Sample]] = {name: [] for name in trials}
        for number in range(self.rounds):
            for name in list(trials)[:: -1 if number % 2 else 1]:
                samples[name].append(trials[name]())
        return samples


class Series(NamedTuple):
    name: str
    values: Sequence[float]  # One from each round. None at all if it could not be measured.
    unit: str = ""

    def __str__(self) -> str:
        if not self.values:
            return f"  {self.name:<34}not measured"
        low, middle, high = (_round(of(self.values)) for of in (min, median, max))
        spread = f"{low} to {high}" if len(self.values) > 1 else ""
        return f"  {self.name:<34}{f'{middle} {self.unit}':<20}{spread}".rstrip()


class Target(NamedTuple):
    least: float = 0
    most: float = math.inf
    of_ratio: bool = True  # Otherwise, of the figure itself.

    def __str__(self) -> str:
        bound = f"at least {self.least:,g}" if self.least else f"at most {self.most:,g}"
        return f"a ratio of {bound}" if self.of_ratio else bound


@dataclass(frozen=True)
class Figure:
    title: str
    measured: Series
    reference: Series  # From the same rounds.
    target: Target | None = None

    @property
    def ratios(self) -> list[float]:
        pairs = zip(self.measured.values, self.reference.values, strict=False)
        return [value / other for value, other in pairs]

    @property
    def holds(self) -> bool | None:
        """By the median. None if there is no target, or nothing to judge it by."""
        if self.target is None:
            return None
        values = self.ratios if self.target.of_ratio else self.measured.values
        return self.target.least <= median(values) <= self.target.most if values else None

    def __str__(self) -> str:
        lines = [self.title, self.measured, self.reference, Series("ratio", self.ratios)]
        if self.target:
            verdict = {True: "holds", False: "MISSED", None: "not measured"}[self.holds]
            unit = "" if self.target.of_ratio else f" {self.measured.unit}"
            lines.append(f"  target: {self.target}{unit}: {verdict}")
        return "\n".join(map(str, lines))


def _round(value: float) -> str:
    """To three figures."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:#.3g}"
