"""The common form of all transcripts: cues of text, with word times where they are known."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese put no spaces between words.
UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3000-\u312f\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f]")
SENTENCE_END = re.compile(r"[.?!\u2026\u3002\uff01\uff1f][\"'\u201d\u2019)]*$")
MAX_PAUSE_SECONDS = 1.0
# The limits of broadcast subtitles.
MAX_CUE_SECONDS = 7.0
MAX_CUE_CHARACTERS = 84


class Word(NamedTuple):
    """A timed word. `text` includes its leading space, so that a cue's words concatenate to the cue's text."""

    start: float
    end: float
    text: str
    confidence: float | None = None


class Cue(NamedTuple):
    """A subtitle, or a segment of a recogniser. `words` is empty where they have no times."""

    start: float
    end: float
    text: str
    words: tuple[Word, ...] = ()
    speaker: str | None = None


def make_cue(words: Sequence[Word], speaker: str | None = None) -> Cue:
    starts, ends, texts, _ = zip(*words, strict=True)
    return Cue(min(starts), max(ends), "".join(texts), tuple(words), speaker)


def to_segment_dict(cue: Cue) -> dict[str, Any]:
    words = [
        {"start": round(start, 3), "end": round(end, 3), "word": text.strip(), "confidence": confidence}
        for start, end, text, confidence in cue.words
    ]
    times = {"start": round(cue.start, 3), "end": round(cue.end, 3)}
    return {**times, "speaker": cue.speaker, "text": cue.text.strip(), "words": words}


def merge_subword_tokens(tokens: Iterable[Word]) -> list[Word]:
    """Merge tokens that are timed separately, such as "3", ".5" and "%", so that a word gets a single speaker."""
    words: list[Word] = []
    for token in tokens:
        if words and (
            not token.text.strip() or not words[-1].text.strip() or _is_same_word(words[-1].text, token.text)
        ):
            last = words[-1]
            confidence = min((word.confidence for word in (last, token) if word.confidence is not None), default=None)
            words[-1] = Word(min(last.start, token.start), max(last.end, token.end), last.text + token.text, confidence)
        else:
            words.append(token)
    return words


def _is_same_word(before: str, after: str) -> bool:
    boundary = before[-1] + after[0]
    if any(map(str.isspace, boundary)):
        return False
    return not UNSPACED_SCRIPT.search(boundary) or not any(map(str.isalnum, after))


def group_into_cues(words: Iterable[Word]) -> list[Cue]:
    """Split `words` into cues at pauses, at sentence ends, and at the length limits of a subtitle."""
    groups: list[list[Word]] = []
    character_count = 0
    for word in words:
        character_count += len(word.text)
        if groups and character_count <= MAX_CUE_CHARACTERS and _continues_cue(groups[-1], word):
            groups[-1].append(word)
        else:
            groups.append([word])
            character_count = len(word.text)
    return [make_cue(group) for group in groups]


def _continues_cue(group: list[Word], word: Word) -> bool:
    return (
        group[0].start <= word.start <= group[-1].end + MAX_PAUSE_SECONDS
        and word.end - group[0].start <= MAX_CUE_SECONDS
        and not SENTENCE_END.search(group[-1].text)
    )
