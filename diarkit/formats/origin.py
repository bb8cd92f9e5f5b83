"""`meeting2origin`: how a stage made each meeting's entries, so that a later stage knows what it may reuse."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from diarkit.config import FIELDS, parse_option
from diarkit.formats.text import Line
from diarkit.timeline import Region, merge_regions, to_frames

FORMAT_VERSION = 1


def compute_digest(value: object) -> str:
    """Return a short hash of any JSON-serializable `value`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def compute_speech_digest(regions: Iterable[Region]) -> str:
    """Hash the union of `regions` at frame resolution, so that ids, order and formatting have no effect."""
    return compute_digest([(to_frames(start), to_frames(min(end, 1e9))) for start, end in merge_regions(regions)])


@dataclass(frozen=True)
class Origin:
    """The provenance of a meeting. All fields are empty if no stage has processed it."""

    stage: str = ""
    system: str = ""
    wav: str = ""  # the entry made for wav.scp
    audio: str = ""  # digest of the microphones, that entry and the UEM
    speech: str = ""  # detected, given, reference or oracle
    segments: str = ""  # `compute_speech_digest` of the regions written to segments
    models: str = ""  # digest of the user's model files that affected the speech or the streams
    archives: dict[str, str] = field(default_factory=dict)  # by name: a digest of the scp's entries and their archive
    bounded: bool = False  # whether speaker bounds were given
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by group
    retimed: bool = False  # whether times follow the earliest recorder's clock instead of the first file's

    @property
    def is_diarized(self) -> bool:
        """Whether the meeting's segments and rttm are a system's turns, as opposed to its speech and its reference."""
        return self.stage == "diarize"

    def __str__(self) -> str:
        values = {name: value for name, value in vars(self).items() if name != "retimed" or value}
        return json.dumps({"version": FORMAT_VERSION, **values}, separators=(",", ":"))

    @classmethod
    def from_line(cls, line: Line) -> "Origin":
        try:
            values = json.loads(line.text)
            is_newer_format = values.pop("version") > FORMAT_VERSION
            if not is_newer_format:
                origin = cls(**values)
                if origin._is_valid():
                    return origin
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            is_newer_format = False
        if is_newer_format:
            raise line.make_error("written by a later diarkit; upgrade to read it")
        raise line.make_error("this is not what diarkit wrote; run the stage that made this directory again")

    def _is_valid(self) -> bool:
        """Return whether the fields that a later stage reads are present, with the right types."""
        has_valid_types = all(type(value) is type(getattr(EMPTY_ORIGIN, name)) for name, value in vars(self).items())
        for group in self.settings.values():
            _check_settings(tuple(group.items()))
        has_signal_settings = not self.system or "signal" in self.settings
        return has_valid_types and has_signal_settings and (self.speech != "detected" or "sad" in self.settings["sad"])


EMPTY_ORIGIN = Origin()


@lru_cache(maxsize=64)  # the meetings of a directory share their settings
def _check_settings(values: tuple[tuple[str, Any], ...]) -> None:
    for name, value in values:
        if name in FIELDS and parse_option(name, value) != value:
            raise ValueError
