"""whisper.cpp's `transcription` (`-oj`, or `-ojf` with tokens), converted to openai-whisper's segment format.

It writes each token's bytes as they are, so a character may be split between two tokens or two segments. Its times are
estimates that it does not check: an end may precede its start, and with `--vad` the tokens use another time base.
"""

import codecs
import logging
import re
from collections.abc import Iterator, Sequence

from diarkit.timeline import Region
from diarkit.transcripts.entries import JsonObject

log = logging.getLogger(__name__)

SPECIAL_TOKEN = re.compile(r"\[_(?:[A-Z]+_|TT_\d+|LANG_\w+|extra_token_\d+)\]|<\|endoftext\|>")
REPLACEMENT_CHARACTER = "\ufffd"


def normalize_segments(segments: Sequence[JsonObject]) -> Iterator[JsonObject]:
    """Yield each segment with `start`, `end` and `text`, and with its tokens as `words`."""
    segment_tokens = [segment.get_objects("tokens") for segment in segments]
    token_texts = _decode_texts([token for tokens in segment_tokens for token in tokens])
    previous_end = 0.0
    for segment, text, tokens in zip(segments, _decode_texts(segments), segment_tokens, strict=True):
        if REPLACEMENT_CHARACTER in text:
            log.warning("%s: invalid UTF-8 bytes are shown as %s", segment.location, REPLACEMENT_CHARACTER)
        start, end = _parse_offsets(segment) or segment.to_cue(text)[:2]
        start = previous_end if start < 0 else start
        previous_end = end = max(start, end)
        decoded_tokens = [(token, next(token_texts)) for token in tokens]
        words = _convert_tokens([(token, token_text) for token, token_text in decoded_tokens if token_text], start, end)
        yield JsonObject({"start": start, "end": end, "text": text, "words": words}, segment.location)


def _decode_texts(entries: Sequence[JsonObject]) -> Iterator[str]:
    """Yield the text of each entry. A split UTF-8 character belongs to the entry with its last byte."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for number, entry in enumerate(entries, 1):
        try:
            data = entry.values["text"].encode(errors="surrogateescape")
        except (KeyError, AttributeError, UnicodeEncodeError):
            data = entry.text.encode()  # raises the specific InputError
        yield SPECIAL_TOKEN.sub("", decoder.decode(data, final=number == len(entries)))


def _parse_offsets(entry: JsonObject) -> Region | None:
    offsets = entry.values.get("offsets")
    if offsets is None:
        return None
    try:
        return float(offsets["from"]) / 1000, float(offsets["to"]) / 1000
    except (KeyError, TypeError, ValueError, OverflowError):
        raise entry.make_error(f'"offsets" must be "from" and "to" in milliseconds, not {offsets!r:.60}') from None


def _convert_tokens(tokens: Sequence[tuple[JsonObject, str]], start: float, end: float) -> list[dict[str, object]]:
    """Convert `tokens`, keeping only times within the segment. Return none if the first token ends before `start`."""
    times = [_parse_offsets(token) for token, _ in tokens]
    first_span = next(filter(None, times), None)
    if not first_span or max(first_span) < start:
        return []
    words: list[dict[str, object]] = []
    for (token, text), span in zip(tokens, times, strict=True):
        words.append({"word": text, "probability": token.values.get("p")})
        if span and span[0] <= end and max(span) >= start:
            words[-1] |= {"start": max(span[0], start), "end": min(max(span), end)}
    return words
