"""A timeline of the speakers' turns for the terminal."""

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from diarkit.formats.exports import TurnsByRecording
from diarkit.report.speaker_statistics import (
    SpeechStatistics,
    compute_occupancy,
    compute_speech_statistics,
    find_dominant_speakers,
    format_duration,
)

# From silence to continuous speech.
UNICODE_GLYPHS = " ▁▂▃▄▅▆▇"
ASCII_GLYPHS = " ..::###"
MAX_DETAILED_MEETINGS = 3  # more meetings than this get one line each
MAX_WIDTH = 120
TOTALS_WIDTH = len("  100% 0:00:00")


def format_terminal_view(recordings: TurnsByRecording, width: int, ascii_only: bool = False) -> Iterator[Text]:
    width = min(width, MAX_WIDTH)
    glyphs = ASCII_GLYPHS if ascii_only else UNICODE_GLYPHS
    margin = min(max(map(cell_len, recordings), default=0), width // 3)
    for key, (turns, seconds) in recordings.items():
        statistics = compute_speech_statistics(turns)
        duration = max([seconds, 0.01, *(turn.end for turn in turns)])
        if len(recordings) > MAX_DETAILED_MEETINGS:
            yield _format_strip(set_cell_size(key, margin), statistics, duration, width, glyphs)
        elif statistics.speakers:
            yield from _format_lanes(key, statistics, duration, width, glyphs)


def _format_lanes(key: str, statistics: SpeechStatistics, duration: float, width: int, glyphs: str) -> Iterator[Text]:
    overlap = (
        f", overlap {statistics.overlap_seconds / statistics.speech_seconds:.0%}" if statistics.overlap_seconds else ""
    )
    yield Text.assemble(
        (key, "bold"),
        (f"  {_format_speaker_count(statistics)}, speech {statistics.speech_seconds / duration:.0%}{overlap}", "dim"),
    )
    margin = max(cell_len(speaker.name) for speaker in statistics.speakers)
    cell_count = max(width - margin - 1 - TOTALS_WIDTH, 10)
    for speaker, fractions in zip(
        statistics.speakers, compute_occupancy(statistics, duration, cell_count), strict=True
    ):
        lane = "".join(
            glyphs[max(round(fraction * (len(glyphs) - 1)), int(fraction > 0.01))] for fraction in fractions.tolist()
        )
        totals = f"  {speaker.share:3.0f}% {format_duration(speaker.seconds):>7}"
        yield Text.assemble((f"{set_cell_size(speaker.name, margin)} {lane}", speaker.colour), totals)
    yield Text(" " * (margin + 1) + _format_axis(duration, cell_count), "dim")


def _format_axis(duration: float, cell_count: int) -> str:
    """Return the time axis. Each label starts at its time, except the last, which is right-aligned."""
    label_count = max(cell_count // 20, 1)
    axis = ""
    for index in range(label_count):
        axis = axis.ljust(index * cell_count // label_count) + format_duration(duration * index / label_count)
    return axis + format_duration(duration).rjust(cell_count - len(axis))


def _format_strip(label: str, statistics: SpeechStatistics, duration: float, width: int, glyphs: str) -> Text:
    """Return one line, with each cell in the colour of its dominant speaker."""
    totals = f" {format_duration(duration):>7} {_format_speaker_count(statistics):>11}"
    speakers = find_dominant_speakers(statistics, duration, max(width - cell_len(label) - 1 - len(totals), 10))
    return Text.assemble(
        f"{label} ", *((glyphs[-1], speaker.colour) if speaker else " " for speaker in speakers), totals
    )


def _format_speaker_count(statistics: SpeechStatistics) -> str:
    return {0: "no speech", 1: "1 speaker"}.get(len(statistics.speakers), f"{len(statistics.speakers)} speakers")
