"""The gain and the lag of the crosstalk between each pair of tracks, estimated from their envelopes alone.

A leak may change: a loudspeaker is turned up, or a headset is unplugged. Frames are of 20 ms throughout.
"""

from collections.abc import Sequence
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np

from diarkit.models.viterbi import decode_viterbi
from diarkit.multichannel.envelope import Envelope, cross_correlate, slice_with_padding
from diarkit.parallel.compiled import compiled
from diarkit.timeline import Floats, Labels, Mask, find_label_runs, split_range

REVERB_DECAY = 0.4  # the fraction of the reverberation that remains after a frame
MAX_ECHO_LAG_FRAMES = 50
ECHO_BLOCK_FRAMES = 30_000  # in which the lag is searched for at a time
JITTER_FRAMES = 2  # by which a call's delay may vary; a longer lag is an echo
MIN_ECHO_CORRELATION = 0.03
MIN_ISOLATION = 3.0  # each of two speakers is at least this factor stronger on their own track, apart from gains
LEAK_PERCENTILE = 30  # of the power ratios
POOL_FRAMES = 12  # of the source's loud frames, in one measurement of a time-varying leak
LOG_RATIO_STD = 0.7  # of such a measurement
CHANGE_COST = 25.0  # of a change of leak, in nats


class Leak(NamedTuple):
    """The fraction of a source's power that reaches a track, piecewise constant over time."""

    lag: int  # above 0 for an echo that came through a call
    starts: Labels  # the first frame of each constant segment; the first is 0
    gains: Floats  # in each segment

    def expand_gains(self, frame_count: int) -> Floats:
        return np.repeat(self.gains, np.diff(self.starts, append=frame_count))


Leaks = dict[tuple[int, int], Leak]  # by track and source


def find_leaks(envelopes: Sequence[Envelope], recorded: Mask) -> Leaks:
    """Estimate the leak from each source track into each other track.

    A track's power relative to a source's is lowest while that source alone is active. So a low percentile of the
    ratio, over the source's loudest frames, is the leak, for any gains and however little anyone speaks.

    `recorded` is (tracks, frames): the frames in which a track's recorder was not running are ignored.
    """
    pairs = list(permutations(range(len(envelopes)), 2))
    reverberant = [add_reverberation(envelope.total_power[:, None])[:, 0] for envelope in envelopes]
    lags = {(track, source): _estimate_echo_lag(envelopes[track], envelopes[source]) for track, source in pairs}
    is_loud = [
        power > max(np.percentile(power, 97), 10 * envelope.noise.sum())
        for power, envelope in zip(reverberant, envelopes, strict=True)
    ]

    def compute_ratios(track: int, source: int, frames: Labels) -> Floats:
        return (
            envelopes[track].total_power.take(frames + lags[track, source], mode="clip") / reverberant[source][frames]
        )

    def estimate_gain(track: int, source: int, frames: Labels) -> float:
        return float(np.percentile(compute_ratios(track, source, frames), LEAK_PERCENTILE)) if len(frames) else 0.0

    loud_frames = {(i, j): np.flatnonzero(is_loud[j] & recorded[i] & envelopes[j].has_activity) for i, j in pairs}
    global_gains = {pair: estimate_gain(*pair, loud_frames[pair]) for pair in pairs}
    leaks = {}
    for track, source in pairs:
        # Frames in which the source track has only this track's speaker carry no information about the leak.
        threshold = np.maximum(0.1 * envelopes[source].level, 10 * envelopes[source].noise.sum())
        is_source = reverberant[source] > threshold
        is_source &= reverberant[source] > MIN_ISOLATION**2 * global_gains[source, track] * reverberant[track]
        frames = np.flatnonzero(is_source & recorded[track] & envelopes[source].has_activity)
        floor = 3 * envelopes[track].noise.sum() / (0.1 * envelopes[source].level + 1e-12)
        parts = np.split(frames, _find_change_points(np.log(compute_ratios(track, source, frames) + floor)))
        gains = [global_gains[track, source]]
        if len(parts) > 1:
            gains = [estimate_gain(track, source, part) for part in parts]
        starts = [0, *((before[-1] + after[0]) // 2 for before, after in pairwise(parts))]
        leaks[track, source] = Leak(lags[track, source], np.array(starts), np.array(gains))
    return leaks


def find_unisolated_pairs(leaks: Leaks) -> list[tuple[int, int]]:
    """Return the pairs of tracks with too much crosstalk to separate by level: one speaker, or close neighbours."""
    min_gains = {pair: leak.gains.min() * (leak.lag <= JITTER_FRAMES) for pair, leak in leaks.items()}
    return [(a, b) for a, b in leaks if a < b and min_gains[a, b] * min_gains[b, a] * MIN_ISOLATION**2 > 1]


def _estimate_echo_lag(track: Envelope, source: Envelope) -> int:
    """Return the lag of the source's onsets on the track, from the block in which the correlation is highest."""
    best = (MIN_ECHO_CORRELATION, 0)
    active_frames = np.flatnonzero(source.is_active)
    if not len(active_frames):
        return 0
    for start, stop in split_range(active_frames[0], active_frames[-1] + 1, ECHO_BLOCK_FRAMES):
        start = max(min(start, stop - ECHO_BLOCK_FRAMES), active_frames[0])
        onsets = source.onsets[start:stop] * source.is_active[start:stop, None]
        track_onsets = slice_with_padding(track.onsets, start - 1, stop + MAX_ECHO_LAG_FRAMES + 1)
        # The smoothing allows for lags between frames.
        products = np.convolve(cross_correlate(onsets, track_onsets), [0.3, 0.4, 0.3], "valid")
        correlation = products.max() / (np.linalg.norm(onsets) * np.linalg.norm(track_onsets) + 1e-9)
        best = max(best, (float(correlation), int(products.argmax())))
    return best[1]


def _find_change_points(log_ratios: Floats) -> Labels:
    """Return the indices at which the lower envelope of `log_ratios` steps, by a Viterbi search over levels.

    A measurement is near the level, or anywhere above it, since the track's speaker may also be active.
    """
    if len(log_ratios) < 2 * POOL_FRAMES:
        return np.zeros(0, np.intp)
    measured = np.median(log_ratios[: len(log_ratios) // POOL_FRAMES * POOL_FRAMES].reshape(-1, POOL_FRAMES), axis=1)
    excess = measured[:, None] - np.arange(measured.min(), measured.max() + LOG_RATIO_STD, LOG_RATIO_STD / 2)
    scores = np.log(np.exp(-0.5 * (excess / LOG_RATIO_STD) ** 2) + np.where(excess > 0, 0.1, 0.002))
    path = decode_viterbi(scores, switch_cost=CHANGE_COST)
    return np.array([POOL_FRAMES * start for start, _ in find_label_runs(path)[1:]], np.intp)


@compiled(fastmath=True)
def add_reverberation(power: Floats) -> Floats:
    """Return the (frames, bands) `power` with an exponential decay, as a model of reverberation."""
    out = power.copy()
    for t in range(1, len(out)):
        for band in range(out.shape[1]):
            out[t, band] = REVERB_DECAY * out[t - 1, band] + (1 - REVERB_DECAY) * power[t, band]
    return out
