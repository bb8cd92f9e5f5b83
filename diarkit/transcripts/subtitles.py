"""SRT and WebVTT. Styling and positions are not kept."""

import html
import io
import re
from collections.abc import Iterable
from pathlib import Path

import webvtt

from diarkit.errors import InputError
from diarkit.transcripts.cues import Cue, Word, merge_subword_tokens

FORMAT_NAMES = {"srt": "SRT", "vtt": "WebVTT"}
EXAMPLE_TIMINGS = {"srt": "00:00:01,000 --> 00:00:02,500", "vtt": "00:00:01.000 --> 00:00:02.500"}
# Only WebVTT's own tags: Whisper escapes nothing, so any other "<" is literal text.
TAG = re.compile(r"</?(?:[biuc]|ruby|rt)(?:\.[^\s<>]*)?>|<(?:v|lang)(?:\.[^\s<>]*)?(?:\s[^<>]*)?>|</(?:v|lang)>")
WORD_TIME = re.compile(r"<((?:\d{1,6}:)?[0-5]\d:[0-5]\d\.\d{3})>")
TIME = r"\d+:\d\d[\d:.,]*"
TIMINGS = re.compile(rf"\s*{TIME}\s*-->")
BROKEN_TIMINGS = re.compile(rf"^\d+[ \t]*\n(?= *{TIME} *(?!-->)[^\w\s]+ *{TIME} *$)", re.MULTILINE)
TIMING_LINE = re.compile(r"^.*-->.*$", re.MULTILINE)
UNPADDED_TIME = re.compile(r"\b(\d+):(\d\d?):(\d\d?)\.(\d{1,3})\b")
UNPADDED_TIMINGS = re.compile(r"^ *\d+:(?:\d:\d\d?|\d\d:\d)\.\d+ *-->", re.MULTILINE)
WHISPERX_SPEAKER = re.compile(r"\A\[SPEAKER_\d+\]: ?")
# A whitespace-only line separates two cues (editors leave them), but not timings from their text (YouTube writes them).
WHITESPACE_SEPARATOR = re.compile(rf"^[ \t]+$(?=\s*\Z|\n[ \t]*\n|\n(?:.*\n)? *{TIME} *-->)", re.MULTILINE)
INNER_BOM = re.compile(r"\ufeff(?=\d+\s*\n.*-->)")  # from `cat` after a file without a final newline
# SRT has no escapes. An invisible word joiner prevents players from parsing text as a tag or as timings.
WORD_JOINER = "\u2060"
SRT_MARKUP = re.compile(r"<(?=\s*/?\s*[A-Za-z])|\{(?=\\|[A-Za-z]:)|\d\s*--(?=>)|\n(?=\d+[:.,]\d+[:.,]\d)")
MIN_CUE_SECONDS = 0.1  # players drop a cue of zero duration


def read_subtitles(path: Path, text: str, file_format: str) -> list[Cue]:
    """Parse `text` as "srt" or "vtt". Raise InputError for a malformed block, which a player would skip."""
    if not text.strip():
        return []
    text = WHITESPACE_SEPARATOR.sub("", INNER_BOM.sub("\n", text))
    if UNPADDED_TIMINGS.search(text):
        text = TIMING_LINE.sub(lambda line: UNPADDED_TIME.sub(pad_time, line[0]), text)
    try:
        file = webvtt.from_buffer(io.StringIO(text), format=file_format)
    except webvtt.MalformedFileError:
        expected_start = (
            "the line WEBVTT"
            if file_format == "vtt"
            else f"a number, then a line such as {EXAMPLE_TIMINGS[file_format]}"
        )
        raise InputError(f"{path}:1: not {FORMAT_NAMES[file_format]}, which starts with {expected_start}") from None
    malformed_lines = [issue.line for issue in file.parse_issues if not issue.message.startswith("Cue without text")]
    malformed_lines += [text.count("\n", 0, match.end()) + 1 for match in BROKEN_TIMINGS.finditer(text)]
    if malformed_lines:
        example = EXAMPLE_TIMINGS[file_format]
        raise InputError(f"{path}:{min(malformed_lines)}: not a cue, whose text follows a line such as {example}")
    empty_cue_lines = {issue.line + offset for issue in file.parse_issues for offset in range(len(issue.lines))}
    timing_lines = [
        number
        for number, line in enumerate(text.split("\n"), 1)
        if TIMINGS.match(line) and number not in empty_cue_lines
    ]
    for caption, number in zip(file.captions, timing_lines, strict=False):
        if caption.end_time < caption.start_time:
            raise InputError(f"{path}:{number}: the cue ends at {caption.end}, before its start at {caption.start}")
    return [cue for cue in map(_parse_caption, file.captions) if cue.text.strip()]


def pad_time(time: re.Match[str]) -> str:
    """Zero-pad the fields of a time. Microsoft Teams pads none, so its 0:0:2.90 is 2 s and 90 ms."""
    return "{:0>2}:{:0>2}:{:0>2}.{:0>3}".format(*time.groups())


def _parse_caption(caption: webvtt.Caption) -> Cue:
    """Convert `caption`, with any WebVTT word times, as in `one<00:01.500> two`."""
    start = caption.start_in_milliseconds / 1000
    end = caption.end_in_milliseconds / 1000
    parts = WORD_TIME.split(WHISPERX_SPEAKER.sub("", caption.raw_text))
    texts = [html.unescape(TAG.sub("", part)).replace(WORD_JOINER, "") for part in parts[::2]]
    timestamps = [webvtt.Timestamp.from_string(timestamp).in_milliseconds() / 1000 for timestamp in parts[1::2]]
    tokens = zip([start, *timestamps], [*timestamps, end], texts, strict=True)
    words = (
        merge_subword_tokens(Word(first, max(first, last), text) for first, last, text in tokens if text)
        if timestamps
        else []
    )
    return Cue(start, end, "".join(texts), tuple(words))


def format_srt(cues: Iterable[Cue]) -> list[str]:
    texts = (
        (cue, f"{cue.speaker}: {_strip_blank_lines(cue)}" if cue.speaker else _strip_blank_lines(cue)) for cue in cues
    )
    return _format_captions(
        [_make_caption(cue, webvtt.escape(SRT_MARKUP.sub(rf"\g<0>{WORD_JOINER}", text))) for cue, text in texts], "srt"
    )


def format_vtt(cues: Iterable[Cue]) -> list[str]:
    """Return the lines of a WebVTT file, with each speaker in a voice tag."""
    voiced = ((cue, f"<v {webvtt.escape(cue.speaker)}>" if cue.speaker else "") for cue in cues)
    return _format_captions(
        [_make_caption(cue, voice + webvtt.escape(_strip_blank_lines(cue))) for cue, voice in voiced], "vtt"
    )


def _strip_blank_lines(cue: Cue) -> str:
    """Return the text of `cue` without blank lines, which would terminate it."""
    return "\n".join(filter(None, map(str.strip, cue.text.splitlines())))


def _make_caption(cue: Cue, text: str) -> webvtt.Caption:
    return webvtt.Caption(cue.start, cue.end if cue.end - cue.start >= 0.002 else cue.start + MIN_CUE_SECONDS, text)


def _format_captions(captions: list[webvtt.Caption], file_format: str) -> list[str]:
    text = webvtt.WebVTT(captions=captions).to_string(file_format).strip("\n")
    return [*text.split("\n"), ""] if text else []
