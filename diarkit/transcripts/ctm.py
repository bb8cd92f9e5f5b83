"""Kaldi's and NIST's CTM: `recording channel start duration word [confidence]`."""

import math
import re
import sys
from pathlib import Path
from typing import NamedTuple

from diarkit.formats.text import Line
from diarkit.transcripts.cues import Word

LINE_FORMAT = "recording channel start duration word [confidence]"
FIELD = re.compile(r"[^ \t]+")  # a word may hold a no-break space


class CtmRecording(NamedTuple):
    words: list[Word]  # in the order of the file
    line: Line  # the first that names the recording
    channels: dict[str, list[Word]]  # the same words, by channel


def read_ctm(path: Path, text: str) -> dict[str, CtmRecording]:
    """Parse `text` by recording. Lines are read lazily and words are interned, as a corpus has millions of them."""
    recordings: dict[str, CtmRecording] = {}
    for line_number, match in enumerate(re.finditer(r".*\n?", text), 1):
        line = Line(path, line_number, match[0].strip())
        if not line.text or line.text.startswith((";;", "#")):
            continue
        fields = FIELD.findall(line.text)
        if not 5 <= len(fields) <= 8:  # NIST's two more are a type and a speaker
            raise line.make_error(f"a CTM line has 5 or 6 fields, not {len(fields)}: {LINE_FORMAT}")
        start = line.parse_seconds(fields[2], "start")
        duration = line.parse_seconds(fields[3], "duration")
        confidence = _parse_confidence(line, fields[5]) if len(fields) > 5 else None
        if fields[0] not in recordings:
            recordings[fields[0]] = CtmRecording([], line, {})
        recording = recordings[fields[0]]
        word = Word(start, start + duration, sys.intern(f" {fields[4]}"), confidence)
        recording.words.append(word)
        recording.channels.setdefault(fields[1], []).append(word)
    return recordings


def _parse_confidence(line: Line, field: str) -> float | None:
    try:
        value = math.nan if field.upper() in ("NA", "<NA>") else float(field)
    except ValueError:
        raise line.make_error(f"the sixth field is a confidence, not {field!r}; a word cannot hold spaces") from None
    return value if math.isfinite(value) else None
