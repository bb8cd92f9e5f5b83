"""An object of a recogniser's JSON, with its text and times under whichever keys that program uses."""

import math
from typing import Any, NamedTuple

from diarkit.errors import InputError
from diarkit.transcripts.cues import Cue, Word


class JsonObject(NamedTuple):
    """An object of the JSON file, with its `location` for error messages."""

    values: dict[str, Any]
    location: str

    def make_error(self, cause: str) -> InputError:
        return InputError(f"{self.location}: {cause}")

    def get_objects(self, key: str) -> list["JsonObject"]:
        items = self.values.get(key) or []
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise self.make_error(f'"{key}" must be a list of objects')
        return [JsonObject(item, f"{self.location}: {key}[{index}]") for index, item in enumerate(items)]

    @property
    def text(self) -> str:
        text = self.values.get("word", self.values.get("text"))
        if not isinstance(text, str) or any("\ud800" <= character <= "\udfff" for character in text):
            raise self.make_error(f'expected "text" or "word", with whole characters; found {text!a:.60}')
        return text

    @property
    def times(self) -> tuple[float, float] | None:
        """The start and end, or None for an unaligned word. An end that is missing or too early becomes the start."""
        start, end = self.parse_times()
        if math.isnan(start):
            return None
        if not 0 <= start < math.inf or end < 0 or end == math.inf:
            raise self.make_error(f"times must be finite and from 0 up; got {start} to {end}")
        return start, end if end > start else start

    @property
    def is_open_ended(self) -> bool:
        """Whether the end is missing, as where the audio ends in a word."""
        return math.isnan(self.parse_times()[1])

    def parse_times(self) -> tuple[float, float]:
        """Return the start and the end, or NaN for either that is missing."""
        pair = self.values.get("timestamp", (self.values.get("start"), self.values.get("end")))
        try:
            start, end = (math.nan if time is None else float(time) for time in pair)
        except (TypeError, ValueError, OverflowError):
            raise self.make_error(f"the start and end must be numbers of seconds, not {pair!r:.60}") from None
        return start, end

    def to_word(self, text: str) -> Word | None:
        values = (self.values.get(key) for key in ("probability", "score", "confidence"))
        confidence = next((value for value in values if isinstance(value, float) and math.isfinite(value)), None)
        times = self.times
        return Word(*times, text, confidence) if times else None

    def to_cue(self, text: str) -> Cue:
        times = self.times
        if not times:
            raise self.make_error('no "start" and "end"; have the recogniser write timestamps')
        start, end = self.parse_times()
        if end < start and len(text.split()) > 1:
            raise self.make_error(f"times run from 0 up and an end follows its start, unlike {start} to {end}")
        return Cue(*times, text)
