"""The speech duration of each speaker, in total and over time."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from diarkit.scoring.zones import TICK_RATE, find_overlap_zones, to_tick_regions
from diarkit.timeline import Floats, Region, Turn, group_regions_by_speaker, merge_regions

# Each is legible on white and on near black, and unlike the black, yellow and red of the errors. Neighbours differ in
# lightness too, for red-green colour blindness.
COLOURS = (
    "#4c7ff0", "#f0a030", "#1fae8e", "#b565e0", "#e8659b", "#86b82e", "#2cb5dc", "#b0764a",
    "#7668d9", "#58cf9f", "#2e8b57", "#e0a08c", "#5e93a8", "#c2489c", "#8f8f3d", "#9aa4f0",
)  # fmt: skip


class SpeakerStatistics(NamedTuple):
    name: str
    colour: str
    regions: list[Region]
    seconds: float
    share: float  # percent of all speakers' seconds


class SpeechStatistics(NamedTuple):
    speakers: list[SpeakerStatistics]  # in order of first turn
    speech_seconds: float  # seconds with at least one active speaker
    overlap_seconds: float  # seconds with two or more


def compute_speech_statistics(turns: Iterable[Turn]) -> SpeechStatistics:
    regions_by_speaker = group_regions_by_speaker(turns)
    all_regions = list(chain(*regions_by_speaker.values()))
    overlap_regions = merge_regions(
        (start / TICK_RATE, end / TICK_RATE) for start, end in find_overlap_zones(to_tick_regions(all_regions))
    )
    total_seconds = _sum_durations(all_regions)
    speakers = []
    for index, (name, regions) in enumerate(regions_by_speaker.items()):
        seconds = _sum_durations(regions)
        colour = COLOURS[index % len(COLOURS)]
        speakers.append(SpeakerStatistics(name, colour, regions, seconds, 100 * seconds / total_seconds))
    return SpeechStatistics(speakers, _sum_durations(merge_regions(all_regions)), _sum_durations(overlap_regions))


def sum_duration_before(times: Floats, regions: Sequence[Region]) -> Floats:
    """Return the total seconds of `regions`, which must be sorted and disjoint, before each of `times`."""
    edges = np.array([(0.0, 0.0), *regions])
    cumulative = np.cumsum(np.diff(edges))
    return np.interp(times, edges.ravel(), np.column_stack([cumulative - np.diff(edges)[:, 0], cumulative]).ravel())


def compute_occupancy(statistics: SpeechStatistics, duration: float, cell_count: int) -> Floats:
    """Return (speakers, cells): the fraction of each of `cell_count` equal intervals in which a speaker is active."""
    edges = np.linspace(0, duration, cell_count + 1)
    rows = [
        np.diff(sum_duration_before(edges, speaker.regions)) * cell_count / duration for speaker in statistics.speakers
    ]
    return np.array(rows).reshape(-1, cell_count)


def find_dominant_speakers(
    statistics: SpeechStatistics, duration: float, cell_count: int
) -> list[SpeakerStatistics | None]:
    """Return the most active speaker in each of `cell_count` equal intervals; None where there is almost no speech."""
    return [
        statistics.speakers[column.argmax()] if column.sum() > 0.1 else None
        for column in compute_occupancy(statistics, duration, cell_count).T
    ]


def format_duration(seconds: float) -> str:
    """Format `seconds` as `4:05` or `1:04:05`."""
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def _sum_durations(regions: Iterable[Region]) -> float:
    return sum(end - start for start, end in regions)
