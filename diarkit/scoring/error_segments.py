"""The time segments of the errors. The durations of each kind sum exactly to the tally's times."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from diarkit.scoring.sweep import ActivityState
from diarkit.scoring.zones import TICK_RATE
from diarkit.timeline import Floats

ERROR_KINDS = "miss", "false_alarm", "confusion"  # as the tally names their rates


class ErrorSegment(NamedTuple):
    """An error of one speaker, in seconds. `hypothesis` is None for a miss, and `reference` for a false alarm."""

    start: float
    end: float
    reference: str | None
    hypothesis: str | None

    @property
    def kind(self) -> str:
        return "miss" if self.hypothesis is None else "false_alarm" if self.reference is None else "confusion"


class ErrorWindow(NamedTuple):
    start: float
    end: float
    seconds: dict[str, float]  # of error, by kind


def find_error_segments(
    intervals: Iterable[tuple[int, int, ActivityState]], mapping: Mapping[str, str]
) -> list[ErrorSegment]:
    """Return the errors in time order. Simultaneous wrong speakers are paired in the order of their names.

    Args:
        intervals: from `sweep_boundaries`.
        mapping: reference speaker to hypothesis speaker, from `compare_recording`.
    """
    runs_by_pair: dict[tuple[str | None, str | None], list[list[int]]] = {}
    for start, end, state in intervals:
        if not state.scored:
            continue
        missed_speakers = sorted(speaker for speaker in state.reference if mapping.get(speaker) not in state.hypothesis)
        false_speakers = sorted(state.hypothesis - {mapping.get(speaker) for speaker in state.reference})
        for pair in zip_longest(missed_speakers, false_speakers):
            runs = runs_by_pair.setdefault(pair, [])
            if runs and runs[-1][1] == start:
                runs[-1][1] = end
            else:
                runs.append([start, end])
    errors = (
        ErrorSegment(start / TICK_RATE, end / TICK_RATE, *pair)
        for pair, runs in runs_by_pair.items()
        for start, end in runs
    )
    return sorted(errors, key=lambda error: error[:2])


def find_worst_windows(
    errors: Sequence[ErrorSegment], window_seconds: float = 10.0, max_count: int = 8
) -> list[ErrorWindow]:
    """Return the disjoint windows with the most error time, worst first, each trimmed to its errors."""
    starts, ends = np.array([error[:2] for error in errors]).reshape(-1, 2).T
    kinds = np.array([error.kind for error in errors])
    # The error in a sliding window peaks where the window shares its start or its end with an error segment.
    window_starts = np.unique(np.concatenate([starts, np.maximum(ends - window_seconds, 0)]))
    error_seconds = np.round(
        _sum_duration_before(window_starts + window_seconds, starts, ends)
        - _sum_duration_before(window_starts, starts, ends),
        4,
    )
    windows: list[ErrorWindow] = []
    while len(windows) < max_count and error_seconds.max(initial=0) > 0:
        window_start = window_starts[error_seconds.argmax()]
        clipped_starts, clipped_ends = np.clip([starts, ends], window_start, window_start + window_seconds)
        is_inside = clipped_ends - clipped_starts > 1e-7
        seconds = {kind: float((clipped_ends - clipped_starts)[kinds == kind].sum()) for kind in ERROR_KINDS}
        windows.append(
            ErrorWindow(float(clipped_starts[is_inside].min()), float(clipped_ends[is_inside].max()), seconds)
        )
        error_seconds[
            (window_starts + window_seconds > windows[-1].start + 1e-7) & (window_starts < windows[-1].end - 1e-7)
        ] = 0
    return windows


def _sum_duration_before(times: Floats, starts: Floats, ends: Floats) -> Floats:
    """Return the total duration of the intervals, which may overlap, before each of `times`."""

    def sum_elapsed(edges: Floats) -> Floats:
        edge_counts = np.searchsorted(edges, times)
        return edge_counts * times - np.concatenate([[0], np.cumsum(edges)])[edge_counts]

    return sum_elapsed(np.sort(starts)) - sum_elapsed(np.sort(ends))
