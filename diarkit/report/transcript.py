"""The transcript data of a page."""

from collections.abc import Sequence
from typing import Any

from diarkit.transcripts.cues import Cue, Word
from diarkit.transcripts.minutes import get_spaced_texts

BLOCK_WORDS = 120  # after this many, the next cue starts a new block


def serialize_transcript(cues: Sequence[Cue], lane_speakers: Sequence[str | None], filename: str) -> dict[str, Any]:
    """Return the JSON for the page's script, with each word as (start, end, text, lane).

    A cue without word times counts as one word. `filename` is that of the text file which the page saves.
    """
    lanes: dict[str | None, int] = {name: index for index, name in enumerate(lane_speakers) if name is not None}
    words: list[tuple[float, float, str, int | None]] = []
    block_starts = [0] if cues else []
    for cue, cue_text in zip(cues, get_spaced_texts(cues), strict=True):
        if len(words) - block_starts[-1] >= BLOCK_WORDS:
            block_starts.append(len(words))
        for index, word in enumerate(cue.words or [Word(cue.start, cue.end, cue_text)]):
            text = word.text.replace("\n", " ")
            if index == 0:
                text = f" {text.lstrip()}" if cue_text.startswith(" ") else text.lstrip()
            words.append((round(word.start, 3), round(word.end, 3), text, lanes.get(cue.speaker)))
    return {"words": words, "blocks": block_starts, "name": filename}
