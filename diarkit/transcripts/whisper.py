"""Whisper's JSON, as openai-whisper, faster-whisper, WhisperX, OpenAI's API, transformers and whisper.cpp write it."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from itertools import accumulate, pairwise
from numbers import Real
from pathlib import Path
from typing import Any

from diarkit.formats.text import parse_json
from diarkit.transcripts.cues import UNSPACED_SCRIPT, Cue, Word, group_into_cues, merge_subword_tokens
from diarkit.transcripts.entries import JsonObject
from diarkit.transcripts.services import read_service_cues
from diarkit.transcripts.whisper_cpp import normalize_segments

log = logging.getLogger(__name__)

SEGMENT_KEYS = "segments", "chunks", "transcription"  # the key of the segment list depends on the program


def read_whisper(path: Path, text: str) -> list[Cue]:
    return parse_whisper_result(parse_json(path, text), str(path))


def to_json_values(result: Any) -> Any:
    """Convert an in-memory result to JSON types. faster-whisper yields dataclasses or named tuples."""
    if is_dataclass(result) or hasattr(result, "_asdict"):
        result = vars(result) if is_dataclass(result) else result._asdict()
    if isinstance(result, Mapping):
        return {key: to_json_values(value) for key, value in result.items()}
    if isinstance(result, Real) and not isinstance(result, int):
        return float(result)
    return list(map(to_json_values, result)) if isinstance(result, list | tuple | Iterator) else result


def parse_whisper_result(values: Any, location: str) -> list[Cue]:
    root = JsonObject(values if isinstance(values, dict) else {"segments": values}, location)
    service_cues = read_service_cues(root)
    if service_cues is not None:
        return service_cues
    segment_key = next((key for key in SEGMENT_KEYS if root.values.get(key)), None)
    if segment_key is None:
        return _parse_word_list(root)
    segments = root.get_objects(segment_key)
    if segment_key == "transcription":
        segments = list(normalize_segments(segments))
    if segment_key != "segments" and all(len(entry.text.split()) <= 1 for entry in segments):
        return group_into_cues(_parse_word_segments(root, segments, may_lack_spaces=segment_key == "chunks"))
    cues = [entry.to_cue(_get_text(entry)) for entry in segments]
    if segments[-1].is_open_ended:
        cues[-1] = cues[-1]._replace(end=math.inf)
    words = [entry.get_objects("words") for entry in segments]
    if root.values.get("words") and not any(words):
        words = _distribute_words(root.get_objects("words"), cues)
    return [
        _attach_words(cue, entries, segment)
        for cue, entries, segment in zip(cues, words, segments, strict=True)
        if cue.text.strip()
    ]


def _parse_word_segments(root: JsonObject, entries: Sequence[JsonObject], may_lack_spaces: bool) -> list[Word]:
    """Parse segments of one word each. Whisper's include their spaces; a CTC model's are only in the full text."""
    cues = [entry.to_cue(entry.text) for entry in entries]
    if may_lack_spaces and not _have_spaces(entries):
        full_text = root.text if root.values.get("text") else ""
        return _align_words(full_text, entries) or _align_words(_join_words(entries), entries)
    segment_words = (
        _align_words(cue.text, entry.get_objects("words")) or [Word(*cue[:3])]
        for cue, entry in zip(cues, entries, strict=True)
    )
    return merge_subword_tokens(word for words in segment_words for word in words if word.text)


def _parse_word_list(root: JsonObject) -> list[Cue]:
    """Parse a result with only a word list, as OpenAI's API may return. Return an empty list for silence."""
    words = root.get_objects("words")
    if words:
        timed_words = _align_words(_get_text(root), words) or _align_words(_join_words(words), words)
        if timed_words:
            return group_into_cues(timed_words)
    elif any(key in root.values for key in (*SEGMENT_KEYS, "words")) and not str(root.values.get("text") or "").strip():
        return []
    raise root.make_error(
        'no "segments", "chunks" or "words" with times; is this Whisper\'s JSON, made with timestamps?'
    )


def _get_text(entry: JsonObject) -> str:
    if entry.values.get("words") and not entry.values.get("text"):
        return _join_words(entry.get_objects("words"))
    return entry.text


def _have_spaces(words: Sequence[JsonObject]) -> bool:
    return any(word.text != word.text.strip() for word in words)


def _join_words(words: Sequence[JsonObject]) -> str:
    """Concatenate `words`. Insert spaces if they have none, except beside unspaced scripts or before punctuation."""
    texts = [word.text for word in words]
    if _have_spaces(words):
        return "".join(texts)
    return "".join(after if _omits_space(before, after) else f" {after}" for before, after in pairwise(["", *texts]))


def _omits_space(before: str, after: str) -> bool:
    return not before or not after or after[0] in ".,?!:;%" or bool(UNSPACED_SCRIPT.search(before[-1] + after[0]))


def _distribute_words(words: Sequence[JsonObject], cues: Sequence[Cue]) -> list[list[JsonObject]]:
    """Return the words of each cue, where the file has a single word list."""
    cue_words: list[list[JsonObject]] = [[] for _ in cues]
    ends = list(accumulate(len(cue.text) + 1 for cue in cues))
    index = 0
    for word, position in zip(words, _find_word_positions(" ".join(cue.text for cue in cues), words), strict=False):
        while position >= ends[index]:
            index += 1
        cue_words[index].append(word)
    return cue_words


def _attach_words(cue: Cue, entries: Sequence[JsonObject], segment: JsonObject) -> Cue:
    """Add word times to `cue`. If its text was edited and no longer matches the words, keep only the text."""
    words = _align_words(cue.text, entries)
    if not words and any(entry.times for entry in entries):
        log.warning("%s: its words do not spell its text, so it goes to one speaker whole", segment.location)
    return cue._replace(words=tuple(words))


def _align_words(text: str, entries: Sequence[JsonObject]) -> list[Word]:
    """Split `text` before each timed word of `entries`. Return an empty list if they do not match `text`."""
    positions = list(_find_word_positions(text, entries))
    if not positions or len(positions) < len(entries):
        return []
    if any(map(str.isalnum, text[positions[-1] + len(entries[-1].text.strip()) :])):
        return []
    timed_entries = [(entry, position) for entry, position in zip(entries, positions, strict=True) if entry.times]
    boundaries = [
        0,
        *(_find_word_boundary(text, before, position) for (_, before), (_, position) in pairwise(timed_entries)),
        len(text),
    ]
    words = (
        entry.to_word(text[first:last])
        for (entry, _), (first, last) in zip(timed_entries, pairwise(boundaries), strict=False)
    )
    return merge_subword_tokens(filter(None, words))


def _find_word_positions(text: str, entries: Sequence[JsonObject]) -> Iterator[int]:
    """Yield the index in `text` of each word, while only spaces and punctuation separate them."""
    search_start = 0
    for entry in entries:
        token = entry.text.strip()
        position = text.find(token, search_start)
        if position < 0 or any(map(str.isalnum, text[search_start:position])):
            return
        yield position
        search_start = position + len(token)


def _find_word_boundary(text: str, previous_position: int, position: int) -> int:
    """Return the start of the word at `position`, including an opening quote or bracket and the space before it."""
    index = position
    while index > previous_position and not text[index - 1].isspace() and not text[index - 1].isalnum():
        index -= 1
    return (
        previous_position + len(text[previous_position:index].rstrip())
        if index > previous_position and text[index - 1].isspace()
        else position
    )
