"""Segmentation of turns into ASR utterances: short gaps are bridged, and long utterances are split at pauses."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from diarkit.timeline import FRAME_RATE, Floats, Span, Turn, group_regions_by_speaker, to_frames, to_seconds

SMOOTHING_FRAMES = 20  # of the power, so that the closure of a stop consonant does not count as a pause
MIN_LENGTH_RATIO = 0.3  # of the maximum length; a split leaves at least this much on either side

PowerReader = Callable[[int, int], Floats]  # returns the power of each frame in [start, stop)


def group_into_utterances(
    turns: Sequence[Turn], read_power: PowerReader, max_length: float, max_gap: float
) -> Iterator[Turn]:
    """Yield utterances of up to `max_length` seconds, bridging gaps of up to `max_gap` seconds.

    A gap in which another turn starts is not bridged, so an utterance never encloses another speaker's reply.
    """
    starts = sorted(to_frames(turn.start) for turn in turns)
    max_frames = int(max_length * FRAME_RATE + 1e-6)
    for speaker, regions in group_regions_by_speaker(turns).items():
        groups: list[list[Span]] = []
        previous_stop = 0
        for start, stop in ((to_frames(start), to_frames(end)) for start, end in regions):
            is_near = groups and start - previous_stop <= to_frames(max_gap)
            if is_near and bisect_left(starts, start) == bisect_left(starts, previous_stop):
                groups[-1].append((start, stop))
            else:
                groups.append([(start, stop)])
            previous_stop = stop
        for group in groups:
            for start, stop in _split_spans(group, read_power, max_frames):
                yield Turn(to_seconds(start), to_seconds(stop), speaker)


def _split_spans(spans: list[Span], read_power: PowerReader, max_frames: int) -> Iterator[Span]:
    """Split from left to right: at the longest gap between `spans` within `max_frames`, or else at minimum power."""
    start = spans[0][0]
    end = spans[-1][1]
    min_frames = int(MIN_LENGTH_RATIO * max_frames)
    gaps = [(before[1], after[0]) for before, after in pairwise(spans)]
    while end - start > max_frames:
        candidates = gaps[bisect_left(gaps, (start + 1, 0)) : bisect_left(gaps, (start + max_frames + 1, 0))]
        if candidates:
            stop, next_start = max(candidates, key=lambda gap: (gap[0] >= start + min_frames, gap[1] - gap[0], gap[0]))
        else:
            first = start + min_frames
            last = min(start + max_frames, end - min_frames)
            power = read_power(first - SMOOTHING_FRAMES // 2, last + SMOOTHING_FRAMES // 2)
            smoothed_power = np.convolve(power, np.hanning(SMOOTHING_FRAMES + 1), "valid")
            stop = next_start = first + int(smoothed_power.argmin())
        yield start, stop
        start = next_start
    yield start, end
