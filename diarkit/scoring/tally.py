"""The additive components of all error rates. They are summed over recordings before division."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from diarkit.scoring.zones import TICK_RATE

RATE_NAMES = ("der", "miss", "false_alarm", "confusion", "speech_error", "speech_miss", "speech_false_alarm", "jer")
TIME_NAMES = ("speaker", "missed", "false", "confused", "speech", "missed_speech", "false_speech")


@dataclass(frozen=True, repr=False)
class Tally:
    """The totals of one or more recordings. Times are microseconds; rates are percent, or None for a zero divisor."""

    speaker_time: int = 0  # scored reference time, once for each speaker
    missed_time: int = 0
    false_time: int = 0
    confused_time: int = 0
    speech_time: int = 0  # scored reference time, speakers ignored
    missed_speech_time: int = 0
    false_speech_time: int = 0
    jaccard_errors: float = 0.0  # from 0 to 1 for each reference speaker
    reference_speakers: int = 0
    hypothesis_speakers: int = 0
    miscounted_speakers: int = 0  # too many or too few
    recordings: int = 0

    @property
    def der(self) -> float | None:
        return _to_percent(self.missed_time + self.false_time + self.confused_time, self.speaker_time)

    @property
    def miss(self) -> float | None:
        return _to_percent(self.missed_time, self.speaker_time)

    @property
    def false_alarm(self) -> float | None:
        return _to_percent(self.false_time, self.speaker_time)

    @property
    def confusion(self) -> float | None:
        return _to_percent(self.confused_time, self.speaker_time)

    @property
    def speech_error(self) -> float | None:
        return _to_percent(self.missed_speech_time + self.false_speech_time, self.speech_time)

    @property
    def speech_miss(self) -> float | None:
        return _to_percent(self.missed_speech_time, self.speech_time)

    @property
    def speech_false_alarm(self) -> float | None:
        return _to_percent(self.false_speech_time, self.speech_time)

    @property
    def jer(self) -> float | None:
        return _to_percent(self.jaccard_errors, self.reference_speakers)

    @property
    def count_error(self) -> float | None:
        """The mean absolute error of the speaker count per recording."""
        return self.miscounted_speakers / self.recordings if self.recordings else None

    @property
    def seconds(self) -> dict[str, float]:
        return {name: getattr(self, f"{name}_time") / TICK_RATE for name in TIME_NAMES}

    def to_dict(self) -> dict[str, Any]:
        names = (*RATE_NAMES, "reference_speakers", "hypothesis_speakers", "count_error", "seconds")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        rates = ((name, getattr(self, name)) for name in RATE_NAMES)
        return f"Tally({', '.join(f'{name}={rate and round(rate, 2)}' for name, rate in rates)})"


def pool_tallies(tallies: Iterable[Tally]) -> Tally:
    tallies = list(tallies)
    return Tally(*(sum(getattr(tally, field.name) for tally in tallies) for field in fields(Tally)))


def _to_percent(numerator: float, denominator: float) -> float | None:
    return 100 * numerator / denominator if denominator else None
