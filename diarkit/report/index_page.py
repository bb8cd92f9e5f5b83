"""The list of a corpus's meetings."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from diarkit.report.meeting_page import ReportedMeeting
from diarkit.report.render import render_template
from diarkit.report.speaker_statistics import compute_speech_statistics, find_dominant_speakers
from diarkit.scoring.scores import ScoringProtocol
from diarkit.scoring.tally import Tally, pool_tallies

STRIP_CELL_COUNT = 90  # of a meeting's strip


class IndexRow(NamedTuple):
    id: str
    subdomain: str
    url: str | None  # None for a meeting that failed
    error: str | None  # why it failed, or why its page has no audio
    seconds: float
    speaker_count: int
    tally: Tally | None
    strip: list[tuple[int, int, str]]  # first cell, cell count and colour
    is_missing: bool  # from the hypothesis


class IndexGroup(NamedTuple):
    name: str
    meeting_count: int
    failed_count: int
    seconds: float
    unknown_length_count: int
    scored_count: int
    tally: Tally


def make_index_row(meeting: ReportedMeeting, seconds: float, url: str | None, error: str | None) -> IndexRow:
    statistics = compute_speech_statistics(meeting.hypothesis.turns)
    dominant_speakers = find_dominant_speakers(statistics, seconds or 1, STRIP_CELL_COUNT)
    strip = []
    first_cell = 0
    for colour, run in groupby(speaker.colour if speaker else None for speaker in dominant_speakers):
        cell_count = len(list(run))
        if colour:
            strip.append((first_cell, cell_count, colour))
        first_cell += cell_count
    tally = meeting.scoring.tally if meeting.scoring else None
    subdomain = meeting.subdomain or ""
    speaker_count = len(statistics.speakers)
    return IndexRow(meeting.id, subdomain, url, error, seconds, speaker_count, tally, strip, meeting.is_missing)


def render_index_page(
    title: str, rows: Sequence[IndexRow], protocol: ScoringProtocol | None, note: str, audio_note: str
) -> bytes:
    rows = sorted(rows, key=lambda row: (row.subdomain, row.id))
    groups = [_summarize_rows(name, list(members)) for name, members in groupby(rows, lambda row: row.subdomain)]
    return render_template(
        "index.html",
        title=title,
        rows=rows,
        groups=groups if any(group.name for group in groups) else [],
        overall=_summarize_rows("", rows),
        protocol=protocol,
        note=note,
        audio_note=audio_note,
        cell_count=STRIP_CELL_COUNT,
    )


def _summarize_rows(name: str, rows: Sequence[IndexRow]) -> IndexGroup:
    tallies = [row.tally for row in rows if row.tally]
    failed_count = sum(row.url is None for row in rows)
    seconds = [row.seconds for row in rows]
    return IndexGroup(
        name, len(rows), failed_count, sum(seconds), seconds.count(0), len(tallies), pool_tallies(tallies)
    )
