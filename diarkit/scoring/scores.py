"""The scores of a set of recordings, and the protocol that they were computed with."""

from dataclasses import asdict, dataclass, field
from typing import Any

from diarkit.scoring.tally import Tally
from diarkit.timeline import Region


def clip_regions(regions: list[Region] | None, seconds: float | None) -> list[Region] | None:
    """Clip a UEM (None for all time) to the audio duration `seconds`, if that is given."""
    if seconds is None:
        return regions
    unclipped = [(0.0, seconds)] if regions is None else regions
    return [(start, min(end, seconds)) for start, end in unclipped if start < seconds]


@dataclass(frozen=True)
class ScoringProtocol:
    collar: float  # seconds to each side of a reference boundary
    skip_overlap: bool
    uem: str  # how many of the recordings have one: "all", "some" or "none"
    speech: str | None  # "detected", "given", "reference", "oracle" or "mixed"; None if the hypothesis does not say
    speakers_given: bool | None  # a count or a bound, for any recording
    clipped: bool = False  # whether labels that run past the end of the audio were cut off there, for any recording
    linked: bool = False  # whether one mapping of speakers serves all the recordings

    def __str__(self) -> str:
        uem_descriptions = {"all": "within the UEM", "some": "a UEM for some recordings", "none": "no UEM"}
        speech_descriptions = {
            "detected": "speech detected",
            "given": "speech given",
            "reference": "speech from the reference",
            "oracle": "ORACLE: turns and speaker models from the reference",
            "mixed": "speech given for some recordings",
        }
        parts = [
            f"collar {self.collar:g} s",
            f"overlap {'skipped' if self.skip_overlap else 'scored'}",
            uem_descriptions[self.uem],
        ]
        if self.linked:
            parts.append("one mapping over all recordings")
        if self.clipped:
            parts.append("labels clipped to the audio")
        if self.speech:
            parts.append(speech_descriptions[self.speech])
        if self.speakers_given is not None:
            parts.append(f"speaker counts {'given' if self.speakers_given else 'not given'}")
        return ", ".join(parts)


@dataclass(frozen=True)
class UnmatchedRecordings:
    """The ids of the recordings that are absent from at least one input."""

    missing: list[str]  # only in the reference: all missed
    extra: list[str]  # only in the hypothesis: all false alarm
    unscored: list[str]  # only in the hypothesis, and not in the UEM: left out
    without_uem: list[str]  # in the reference, but not in the UEM: scored whole
    uem_only: list[str]  # nothing to score
    failed: list[str]  # left out, by `allow_partial`


@dataclass(frozen=True)
class Scores:
    protocol: ScoringProtocol
    overall: Tally
    recordings: dict[str, Tally] = field(repr=False)
    subdomains: dict[str, Tally] = field(repr=False)
    mappings: dict[str, dict[str, str]] = field(repr=False)  # by recording: reference speaker to hypothesis speaker
    unmatched: UnmatchedRecordings
    regions: dict[str, list[Region]] = field(repr=False)  # the UEM of each recording that has one
    clipped: dict[str, float] = field(default_factory=dict, repr=False)  # the audio's seconds, where labels outlast it

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `diarkit score --json` prints."""
        return {
            "protocol": asdict(self.protocol),
            "overall": self.overall.to_dict(),
            "recordings": {
                name: {**tally.to_dict(), "mapping": self.mappings[name]} for name, tally in self.recordings.items()
            },
            "subdomains": {name: tally.to_dict() for name, tally in self.subdomains.items()},
            "unmatched": asdict(self.unmatched),
        }
