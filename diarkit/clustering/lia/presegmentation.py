"""LIA's pre-segmentation (section 2.2): turn detection and local clustering, both by the GLR of diagonal Gaussians."""

from itertools import pairwise

import numpy as np

from diarkit.config import TopDownSettings
from diarkit.models.gmm import VARIANCE_FLOOR, expand_frames
from diarkit.timeline import Floats, Labels, Span, to_frames

WINDOW_FRAMES = to_frames(0.5)
STEP_FRAMES = to_frames(0.05)


def find_initial_segments(features: Floats, settings: TopDownSettings) -> list[Span]:
    """Partition the (frames, dims) `features` into segments that probably hold one speaker each."""
    step_sums = np.add.reduceat(expand_frames(features), np.arange(0, len(features), STEP_FRAMES), dtype=np.float64)
    cumulative_sums = np.concatenate([np.zeros((1, step_sums.shape[1])), step_sums.cumsum(axis=0)])
    change_points = detect_turns(cumulative_sums, settings.peak_height)
    boundaries = cluster_locally(cumulative_sums, change_points, settings.local_threshold)
    return [(start * STEP_FRAMES, min(stop * STEP_FRAMES, len(features))) for start, stop in pairwise(boundaries)]


def compute_log_glr(first_sums: Floats, second_sums: Floats) -> Floats:
    """Return the log-likelihood of one Gaussian minus that of two, from sums of expanded frames. It is at most 0."""

    def compute_cost(sums: Floats) -> Floats:
        """Return the negative log-likelihood of one Gaussian, without the terms that cancel."""
        count = sums[..., -1:]
        dims = sums.shape[-1] // 2
        variances = sums[..., dims:-1] / count - (sums[..., :dims] / count) ** 2
        return 0.5 * (count * np.log(np.maximum(variances, VARIANCE_FLOOR))).sum(axis=-1)

    return compute_cost(first_sums) + compute_cost(second_sums) - compute_cost(first_sums + second_sums)


def detect_turns(cumulative_sums: Floats, peak_height: float) -> Labels:
    """Return the steps at which two adjacent windows differ most.

    Args:
        cumulative_sums: of the expanded frames, with a row for each step.
        peak_height: the minimum height of a peak above its two troughs, in standard deviations of the GLR curve.
    """
    window_steps = WINDOW_FRAMES // STEP_FRAMES
    window_sums = cumulative_sums[window_steps:] - cumulative_sums[:-window_steps]
    if len(window_sums) < window_steps + 3:
        return np.zeros(0, np.intp)
    curve = np.convolve(
        -compute_log_glr(window_sums[:-window_steps], window_sums[window_steps:]), [0.25, 0.5, 0.25], "same"
    )
    is_rising = np.diff(curve, prepend=np.inf, append=np.inf) > 0
    extrema = np.flatnonzero(np.diff(is_rising))  # alternating troughs and peaks, with a trough at each end
    peaks = extrema[1::2]
    trough_values = curve[extrema[::2]]
    heights = curve[peaks] - np.maximum(trough_values[:-1], trough_values[1:])
    return peaks[heights > peak_height * curve.std()] + window_steps


def cluster_locally(cumulative_sums: Floats, change_points: Labels, threshold: float) -> list[int]:
    """Merge each segment into the previous one if their log GLR exceeds `threshold`; return the boundaries left."""
    boundaries = [0]
    end = len(cumulative_sums) - 1
    for start, stop in pairwise([*change_points.tolist(), end]):
        previous_sums = cumulative_sums[start] - cumulative_sums[boundaries[-1]]
        if compute_log_glr(previous_sums, cumulative_sums[stop] - cumulative_sums[start]) <= threshold:
            boundaries.append(start)
    return [*boundaries, end]
