"""Praat's TextGrid, in its long text form: an interval tier for each speaker."""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

from diarkit.errors import InputError
from diarkit.formats.exports.labelled_turns import ParsedTurn, check_tier_names, find_tier_speakers, parse_turn
from diarkit.formats.text import Line, read_bytes
from diarkit.timeline import Region, Turn, merge_regions

MALFORMED_MESSAGE = "not a whole TextGrid in text form; in Praat, use Save as text file"
HEADER = 'File type = "ooTextFile"', 'Object class = "TextGrid"', ""
TOKEN = re.compile(r'"[^"]*(?:""[^"]*)*"|![^\n]*|[^\s"=]+')  # a string, a comment or a word
NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
VALUE = re.compile(rf"{NUMBER}|<\w+>")


def format_textgrid(turns: Sequence[Turn], duration: float = 0.0) -> Iterator[str]:
    """Yield a TextGrid of at least `duration` seconds.

    Praat requires at least one tier, each covering the whole duration with non-empty intervals that do not overlap.
    """
    regions_by_speaker: dict[str, list[Region]] = {}
    for start, end, speaker in sorted(turns):
        regions_by_speaker.setdefault(speaker, []).append((round(start, 3), round(end, 3)))
    end = round(max([duration, *(turn.end for turn in turns)]), 3) or 1.0
    yield from [
        *HEADER,
        *_format_extent(0, end, 0),
        "tiers? <exists>",
        f"size = {len(regions_by_speaker) or 1}",
        "item []:",
    ]
    for number, (speaker, regions) in enumerate((regions_by_speaker or {"speech": []}).items(), 1):
        yield f"    item [{number}]:"
        yield from _format_tier(speaker, merge_regions(regions), end)


def _format_tier(speaker: str, regions: list[Region], end: float) -> Iterator[str]:
    name = speaker.replace('"', '""')
    boundary_pairs = enumerate(pairwise([0.0, *chain(*regions), end]))
    intervals = [(xmin, xmax, name if index % 2 else "") for index, (xmin, xmax) in boundary_pairs if xmax > xmin]
    yield from ['        class = "IntervalTier"', f'        name = "{name}"', *_format_extent(0, end, 8)]
    yield f"        intervals: size = {len(intervals)}"
    for number, (xmin, xmax, text) in enumerate(intervals, 1):
        yield from [f"        intervals [{number}]:", *_format_extent(xmin, xmax, 12), f'            text = "{text}"']


def _format_extent(start: float, end: float, indent: int) -> list[str]:
    return [f"{' ' * indent}xmin = {start:.3f}", f"{' ' * indent}xmax = {end:.3f}"]


class TokenReader:
    """The values of a Praat text file: its free-standing strings, numbers and flags. All else is a comment."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.tokens = (match[0] for match in TOKEN.finditer(text) if match[0][0] == '"' or VALUE.fullmatch(match[0]))

    def read_token(self, pattern: str) -> str:
        token = next(self.tokens, "")
        if not re.fullmatch(pattern, token, re.DOTALL):
            raise InputError(f"{self.path}: {MALFORMED_MESSAGE}")
        return token

    def read_string(self) -> str:
        return self.read_token('".*"')[1:-1].replace('""', '"')

    def read_count(self) -> int:
        return int(self.read_token(r"\d{1,9}"))

    def read_time(self) -> float:
        """Praat allows times before the start of the audio, which are clamped to 0."""
        return max(float(self.read_token(NUMBER)), 0.0)


def read_textgrid(path: Path, selected_tiers: Sequence[str] = ()) -> Iterator[ParsedTurn]:
    """Read the long or the short text form, in UTF-8 or, as Praat saves anything but ASCII, in UTF-16."""
    data = read_bytes(path)
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)) else "utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path}: neither UTF-8 nor UTF-16 text; in Praat, set the text writing to UTF-8") from None
    tiers = list(read_interval_tiers(TokenReader(path, text)))
    tier_names = {name for name, _ in tiers}
    check_tier_names(path, selected_tiers, tier_names)
    for name, intervals in tiers:
        if not selected_tiers or name in selected_tiers:
            speakers = find_tier_speakers(name, [label for _, _, label in intervals], tier_names)
            for (start, end, _), speaker in zip(intervals, speakers, strict=True):
                yield parse_turn(Line(path, 1, ""), None, start, end, speaker)


def read_interval_tiers(reader: TokenReader) -> Iterator[tuple[str, list[tuple[float, float, str]]]]:
    """Yield the name of each interval tier, and the start, end and text of its intervals that have any text."""
    for pattern in '"ooTextFile.*"', '"TextGrid"', NUMBER, NUMBER:
        reader.read_token(pattern)
    tier_count = reader.read_count() if reader.read_token("<exists>|<absent>") == "<exists>" else 0
    for _ in range(tier_count):
        time_count = 2 if reader.read_token('"(Interval|Text)Tier"') == '"IntervalTier"' else 1
        name = reader.read_string()
        reader.read_time()
        reader.read_time()
        entries = [
            ([reader.read_time() for _ in range(time_count)], reader.read_string()) for _ in range(reader.read_count())
        ]
        if time_count == 2:
            yield name, [(start, end, label) for (start, end), label in entries if label.strip() and end > 0]
    reader.read_token("")  # more values than the counts announce would be lost
