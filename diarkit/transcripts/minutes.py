"""A transcript for reading: timed paragraphs as plain text, or as minutes in Markdown."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

from diarkit.transcripts.cues import SENTENCE_END, UNSPACED_SCRIPT, Cue, to_segment_dict

Transcripts = Mapping[str, Sequence[Cue]]  # by recording

UNKNOWN_SPEAKER = "unknown"
PARAGRAPH_PAUSE_SECONDS = 5.0
MAX_PARAGRAPH_SECONDS = 60.0  # beyond this, Markdown starts a new paragraph at the next sentence end
MARKUP = re.compile(r"[\\`*_\[\]<>#|~&$]")


class AttributedTranscripts(dict[str, list[Cue]]):
    """The cues of each meeting. `speaker_seconds` has each speaker's speech duration in the turns, by meeting."""

    def __init__(self) -> None:
        super().__init__()
        self.speaker_seconds: dict[str, dict[str, float]] = {}

    @property
    def segments(self) -> list[dict[str, Any]]:
        """All the cues as WhisperX has them, with a `speaker` for each segment and each word."""
        return [
            segment | {"words": [word | {"speaker": segment["speaker"]} for word in segment["words"]]}
            for segment in map(to_segment_dict, chain(*self.values()))
        ]


def format_text(transcripts: Transcripts) -> Iterator[str]:
    """Yield a paragraph for each turn, under a heading for each recording if there are several."""
    blocks = []
    for recording, cues in transcripts.items():
        if len(transcripts) > 1:
            blocks.append(f"# {recording}")
        blocks += [
            f"[{_format_timestamp(start)}] {speaker}: {text}" for start, speaker, text in _group_paragraphs(cues)
        ]
    if blocks:
        yield "\n\n".join(blocks)


def format_markdown(transcripts: Transcripts) -> Iterator[str]:
    """Yield, for each recording, a table of its speakers' speech durations and then its transcript."""
    blocks = []
    for recording, cues in transcripts.items():
        speaker_seconds = (
            transcripts.speaker_seconds[recording]
            if isinstance(transcripts, AttributedTranscripts)
            else _sum_speaker_seconds(cues)
        )
        total_seconds = sum(speaker_seconds.values()) or 1
        rows = [
            f"| {escape_markdown(name)} | {_format_timestamp(seconds)} | {seconds / total_seconds:.0%} |"
            for name, seconds in sorted(speaker_seconds.items(), key=lambda item: -item[1])
        ]
        blocks += [f"# {escape_markdown(recording)}", "## Present"]
        blocks += ["\n".join(["| Speaker | Talk time | Share |", "|---|--:|--:|", *rows]), "## Transcript"]
        for start, speaker, text in _group_paragraphs(cues, MAX_PARAGRAPH_SECONDS):
            blocks.append(f"**{escape_markdown(speaker)}** ({_format_timestamp(start)}): {escape_markdown(text)}")
    if blocks:
        yield "\n\n".join(blocks)


def _sum_speaker_seconds(cues: Sequence[Cue]) -> dict[str, float]:
    speaker_seconds: dict[str, float] = defaultdict(float)
    for cue in cues:
        speaker_seconds[cue.speaker or UNKNOWN_SPEAKER] += cue.end - cue.start
    return speaker_seconds


def _group_paragraphs(cues: Sequence[Cue], max_seconds: float = float("inf")) -> Iterator[tuple[float, str, str]]:
    """Return the start, the speaker and the text of each paragraph."""
    groups: list[list[Cue]] = []
    for cue in cues:
        if not groups or _starts_paragraph(groups[-1], cue, max_seconds):
            groups.append([])
        groups[-1].append(cue)
    return ((group[0].start, group[0].speaker or UNKNOWN_SPEAKER, "".join(get_spaced_texts(group))) for group in groups)


def _starts_paragraph(paragraph: Sequence[Cue], cue: Cue, max_seconds: float) -> bool:
    previous = paragraph[-1]
    is_same_turn = cue.speaker == previous.speaker and cue.start - previous.end < PARAGRAPH_PAUSE_SECONDS
    is_too_long = cue.start - paragraph[0].start > max_seconds
    return not is_same_turn or (is_too_long and bool(SENTENCE_END.search(previous.text)))


def get_spaced_texts(cues: Sequence[Cue]) -> list[str]:
    """Return the text of each cue on one line, prefixed with any space that separates it from the previous cue."""
    texts = [" ".join(map(str.strip, cue.text.strip().splitlines())) for cue in cues]
    separators = [
        "" if UNSPACED_SCRIPT.match(before[-1:]) and UNSPACED_SCRIPT.match(after) else " "
        for before, after in pairwise(texts)
    ]
    return list(map(str.__add__, ["", *separators], texts))


def _format_timestamp(seconds: float) -> str:
    whole_seconds = int(seconds)
    return f"{whole_seconds // 3600:02}:{whole_seconds // 60 % 60:02}:{whole_seconds % 60:02}"


def escape_markdown(text: str) -> str:
    """Escape the characters of `text` that a Markdown renderer would interpret as markup."""
    return MARKUP.sub(r"\\\g<0>", text)
