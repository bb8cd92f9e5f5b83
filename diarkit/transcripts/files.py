"""Format detection for reading transcripts, and the table of output formats."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from diarkit.errors import InputError
from diarkit.formats.exports.json_lists import format_json_lists
from diarkit.formats.text import decode_text, read_bytes
from diarkit.transcripts.ctm import CtmRecording, read_ctm
from diarkit.transcripts.cues import Cue, to_segment_dict
from diarkit.transcripts.minutes import Transcripts, format_markdown, format_text
from diarkit.transcripts.subtitles import format_srt, format_vtt, read_subtitles
from diarkit.transcripts.whisper import read_whisper

FORMATS_BY_SUFFIX = {".txt": "text", ".md": "md", ".srt": "srt", ".vtt": "vtt", ".json": "json"}
FORMAT_SIGNATURES = {"vtt": r"WEBVTT", "json": r"[{\[]\s*[{\"\]]", "srt": r"\d+\s*\n.*-->"}
WHISPER_CPP = re.compile(rb'"transcription"\s*:\s*\[')  # whisper.cpp may split a UTF-8 character between two tokens


def read_transcript(path: Path) -> list[Cue] | dict[str, CtmRecording]:
    """Return the cues of one recording, or a CTM's words by recording. Detect the format by content, then by suffix."""
    data = read_bytes(path)
    text = decode_text(path, data, any_encoding=bool(WHISPER_CPP.search(data)))
    matching_formats = (
        file_format for file_format, signature in FORMAT_SIGNATURES.items() if re.match(signature, text.lstrip())
    )
    file_format = next(matching_formats, path.suffix.lower()[1:])
    if file_format == "json":
        return read_whisper(path, text)
    if file_format in FORMAT_SIGNATURES:
        return read_subtitles(path, text, file_format)
    try:
        return read_ctm(path, text)
    except InputError as error:
        if file_format == "ctm":
            raise
        raise InputError(f"{error}; a transcript needs times, as in CTM, Whisper's JSON, SRT or WebVTT") from None


def format_transcript(transcripts: Transcripts, to: str) -> list[str]:
    if to not in WRITERS:
        raise InputError(f"a transcript's format must be one of {', '.join(WRITERS)}; got {to!r}")
    return list(WRITERS[to](transcripts))


def _format_json(transcripts: Transcripts) -> Iterator[str]:
    return format_json_lists(
        "diarkit transcript", {key: map(to_segment_dict, cues) for key, cues in transcripts.items()}, "segments"
    )


def _get_single_transcript(transcripts: Transcripts) -> Sequence[Cue]:
    if len(transcripts) > 1:
        raise InputError(f"subtitles are of one meeting, not {len(transcripts)}; pick one with --meeting")
    return next(iter(transcripts.values()), [])


WRITERS: dict[str, Callable[[Transcripts], Iterable[str]]] = {
    "text": format_text,
    "md": format_markdown,
    "srt": lambda transcripts: format_srt(_get_single_transcript(transcripts)),
    "vtt": lambda transcripts: format_vtt(_get_single_transcript(transcripts)),
    "json": _format_json,
}
