"""A paper's table, the claims drawn from it, and the rules by which a claim holds.

The rules and their margins come from the papers alone. Do not change one because of a result.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from papers.runs import Run

MIN_GAIN_POINTS = 0.1  # LIA prints no finer
MAX_CLOSE_POINTS = 2.0  # LIA's "very little difference" between microphone conditions reaches 1.7
MIN_SWING_POINTS = 10.0  # both of LIA's examples of a large swing are 35
HOLDS = "holds"
FAILS = "does not hold"
UNTESTED = "not tested"
RULES = [
    f"a < b: the pooled error of a is at least {MIN_GAIN_POINTS:g} point lower than that of b.",
    f"a ~ b: the pooled errors lie within {MAX_CLOSE_POINTS:g} points.",
    f"A large swing is one of {MIN_SWING_POINTS:g} points or more in the DER of one meeting.",
    "A claim is not tested if one of its rows has no figure, or if rows of one subdomain differ in their meetings.",
    "No rule is a test of significance: with few meetings, a verdict may turn on one of them.",
]

Rates = Mapping[str, float]  # in percent, by the names of `Tally`


class PaperProtocol(NamedTuple):
    collar: float
    skip_overlap: bool


NIST_COLLAR_SECONDS = 0.25
OVERLAP_SCORED = PaperProtocol(NIST_COLLAR_SECONDS, skip_overlap=False)
OVERLAP_SKIPPED = PaperProtocol(NIST_COLLAR_SECONDS, skip_overlap=True)


@dataclass(frozen=True, eq=False)
class PaperRow:
    label: str
    run: Run
    protocol: PaperProtocol
    paper: Rates = field(default_factory=dict)


class RowFigures(NamedTuple):
    pooled: Rates
    meetings: Mapping[str, Rates]


class Verdict(NamedTuple):
    outcome: str
    evidence: str


def subtract_rounded(low: float, high: float) -> float:
    """Return `high - low` as between the printed figures, so that a reader can check each verdict."""
    return round(round(high, 2) - round(low, 2), 2)


def format_rates(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


@dataclass
class Claim(ABC):
    text: str
    rows: Sequence[PaperRow]
    rate: str = "der"
    quoted: str = ""  # the paper's figures, where its tables do not hold them

    @property
    @abstractmethod
    def rule(self) -> str: ...

    @abstractmethod
    def apply_rule(self, figures: list[RowFigures]) -> tuple[bool, str]:
        """Return whether the claim holds of the figures of its rows, and the evidence."""

    @property
    def paper(self) -> str:
        return self.quoted or ", ".join(str(row.paper[self.rate]) for row in self.rows)

    def evaluate(self, measured: Mapping[PaperRow, RowFigures]) -> Verdict:
        missing_labels = [row.label for row in self.rows if row not in measured]
        if missing_labels:
            suffix = " and others" if len(missing_labels) > 1 else ""
            return Verdict(UNTESTED, f"no figure for {missing_labels[0]}{suffix}")
        meetings_by_set = {(row.run.set, frozenset(measured[row].meetings)) for row in self.rows}
        if len(meetings_by_set) > len(dict(meetings_by_set)):
            return Verdict(UNTESTED, "the rows differ in their meetings")
        holds, evidence = self.apply_rule([measured[row] for row in self.rows])
        return Verdict(HOLDS if holds else FAILS, evidence)


class Lower(Claim):
    """The first row is below each of the others."""

    @property
    def rule(self) -> str:
        return f"{self.rows[0].label} < {', '.join(row.label for row in self.rows[1:])}"

    def apply_rule(self, figures: list[RowFigures]) -> tuple[bool, str]:
        def is_first_lowest(rates: list[Rates]) -> bool:
            return (
                subtract_rounded(rates[0][self.rate], min(other[self.rate] for other in rates[1:])) >= MIN_GAIN_POINTS
            )

        evidence = format_rates([row.pooled[self.rate] for row in figures])
        common_ids = [key for key in figures[0].meetings if all(key in row.meetings for row in figures)]
        if common_ids:
            win_count = sum(is_first_lowest([row.meetings[key] for row in figures]) for key in common_ids)
            evidence += f" (true of {win_count} of {len(common_ids)} meetings)"
        return is_first_lowest([row.pooled for row in figures]), evidence


class Close(Claim):
    """The rows differ little."""

    @property
    def rule(self) -> str:
        return " ~ ".join(row.label for row in self.rows)

    def apply_rule(self, figures: list[RowFigures]) -> tuple[bool, str]:
        values = [row.pooled[self.rate] for row in figures]
        return subtract_rounded(min(values), max(values)) <= MAX_CLOSE_POINTS, format_rates(values)


class BestLower(Claim):
    """Some other row is below the first."""

    @property
    def rule(self) -> str:
        return f"the best other row < {self.rows[0].label}"

    def apply_rule(self, figures: list[RowFigures]) -> tuple[bool, str]:
        first, *others = (row.pooled[self.rate] for row in figures)
        best = self.rows[1 + others.index(min(others))]
        return subtract_rounded(min(others), first) >= MIN_GAIN_POINTS, f"{min(others):.2f} ({best.label}), {first:.2f}"


@dataclass
class Swings(Claim):
    """Some meeting swings widely among the rows of one group."""

    group_size: int = 2  # consecutive rows per group
    between: str = ""

    @property
    def rule(self) -> str:
        return f"a large swing between {self.between}"

    def apply_rule(self, figures: list[RowFigures]) -> tuple[bool, str]:
        swings = []
        for start in range(0, len(figures), self.group_size):
            indices = range(start, start + self.group_size)
            for meeting_id in figures[start].meetings:
                values = [(figures[index].meetings[meeting_id][self.rate], self.rows[index].label) for index in indices]
                low, low_label = min(values)
                high, high_label = max(values)
                evidence = f"{low:.2f} ({low_label}) to {high:.2f} ({high_label}) in {meeting_id}"
                swings.append((subtract_rounded(low, high), evidence))
        max_swing, evidence = max(swings, key=lambda swing: swing[0])
        return max_swing >= MIN_SWING_POINTS, evidence


class OptimaDiffer(Claim):
    """The rows are two sweeps over the same values, one after the other, and no value is the best of both."""

    @property
    def rule(self) -> str:
        return f"no value comes closer than {MIN_GAIN_POINTS:g} point to the best of both sweeps"

    def apply_rule(self, figures: list[RowFigures]) -> tuple[bool, str]:
        values = [row.pooled[self.rate] for row in figures]
        sweep_length = len(figures) // 2
        optima = []
        evidence = []
        for start in 0, sweep_length:
            sweep = values[start : start + sweep_length]
            best = min(sweep)
            optima.append(
                {index for index, value in enumerate(sweep) if subtract_rounded(best, value) < MIN_GAIN_POINTS}
            )
            evidence.append(f"{best:.2f} ({self.rows[start + sweep.index(best)].label})")
        return optima[0].isdisjoint(optima[1]), ", ".join(evidence)


@dataclass(frozen=True)
class PaperTable:
    name: str  # for --only
    title: str
    rows: Sequence[PaperRow]
    claims: Sequence[Claim] = ()
    rates: Sequence[str] = ("der",)
    note: str = ""
