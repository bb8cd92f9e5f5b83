import numpy as np
import pytest
from rich.cells import cell_len

from diarkit.formats.exports import RecordingTurns
from diarkit.report.speaker_statistics import compute_occupancy, compute_speech_statistics, format_duration
from diarkit.report.terminal import format_terminal_view
from diarkit.timeline import Turn

TURNS = [Turn(0, 10, "a"), Turn(5, 12, "a"), Turn(8, 20, "[red]名前"), Turn(9, 11, "c"), Turn(30, 30, "d")]


def test_overlap_excludes_a_speakers_own_turns():
    talk = compute_speech_statistics(TURNS)
    assert (talk.speech_seconds, talk.overlap_seconds) == (20, 4)
    assert [(one.seconds, len(one.regions)) for one in talk.speakers] == [(12, 1), (12, 1), (2, 1)]
    assert compute_occupancy(talk, 40, 4) == pytest.approx(np.array([[1, 0.2, 0, 0], [0.2, 1, 0, 0], [0.1, 0.1, 0, 0]]))


def test_format_duration():
    assert [format_duration(seconds) for seconds in (0, 59.6, 3725)] == ["0:00", "1:00", "1:02:05"]


@pytest.mark.parametrize("width", [40, 80, 300])
def test_terminal_view_fits_the_width(width):
    title, *lanes, axis = (line.plain for line in format_terminal_view({"m": RecordingTurns(TURNS, 40)}, width))
    assert title == "m  3 speakers, speech 50%, overlap 20%" and axis.split()[-1] == "0:40"
    assert {cell_len(lane) for lane in lanes} == {min(width, 120)}
    assert (
        lanes[1].startswith("[red]名前 ") and lanes[0].split()[1][0] == "▇" and lanes[2].split()[-2:] == ["8%", "0:02"]
    )


def test_terminal_view_has_one_ascii_line_per_meeting():
    recordings = {"quiet": RecordingTurns([], 0), **{f"m{number}": RecordingTurns(TURNS, 40) for number in range(3)}}
    lines = [line.plain for line in format_terminal_view(recordings, 80, ascii_only=True)]
    assert len(lines) == 4 and lines[0].endswith("no speech") and all(map(str.isascii, lines))
