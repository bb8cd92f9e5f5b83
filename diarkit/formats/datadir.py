"""The records of a Kaldi data directory, and the names of its files. docs/data.md describes the tables."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from diarkit.formats.origin import Origin
from diarkit.formats.rttm import Annotation
from diarkit.timeline import Region, merge_regions

STATUS_OK = "ok"
STATUS_NO_SPEECH = "no-speech"
STATUS_FAILED = "failed"
WORK_DIRECTORY = ".diarkit"  # a stage's private directory inside its output
UNFINISHED_MARKER = f"{WORK_DIRECTORY}/unfinished"
STAGING_DIRECTORY = ".backup/fixing"  # tables that `diarkit fix` has staged and not yet committed
NAME_TABLE = "label2name"
CONFIDENCE_TABLE = "turn2confidence"
LAYOUT_MICS = "mics"
LAYOUT_TRACKS = "tracks"


class Utterance(NamedTuple):
    """A line of `segments`, or a whole recording where there is no such table."""

    id: str
    recording: str
    start: float = 0
    end: float = math.inf


@dataclass
class Meeting:
    id: str
    mics: dict[str, str] = field(default_factory=dict)  # the original wav.scp entries, by recording
    utterances: list[Utterance] = field(default_factory=list)
    uem: list[Region] | None = None
    reference: Annotation | None = None
    num_speakers: int | None = None
    subdomain: str | None = None
    status: str = STATUS_OK
    reason: str = ""
    origin: Origin = field(default_factory=Origin)
    slivers: list[Region] = field(default_factory=list)  # speech that a stage found too short for Kaldi's segments
    tracks: bool = False  # whether its files, or the channels of its one file, hold one person each

    @property
    def regions(self) -> list[Region]:
        """The time that the utterances cover, over all microphones."""
        return merge_regions((utterance.start, utterance.end) for utterance in self.utterances)
