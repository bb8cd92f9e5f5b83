"""Derivatives and normalisation of (frames, dims) features."""

from typing import Literal

import numpy as np

from diarkit.models.gmm import standardise
from diarkit.timeline import Floats, Span


def compute_deltas(features: Floats, context: int = 2) -> Floats:
    """Return the slope of a line fitted to `context` frames on each side, as Kaldi's add-deltas does."""
    padded = np.pad(features, ((context, context), (0, 0)), "edge")
    frame_count = len(features)
    slopes = np.zeros_like(features)
    for n in range(1, context + 1):
        slopes += np.float32(n) * (padded[context + n :][:frame_count] - padded[context - n :][:frame_count])
    return slopes / np.float32(context * (context + 1) * (2 * context + 1) / 3)


def append_deltas(features: Floats, order: int, context: int = 2) -> Floats:
    parts = [features]
    for _ in range(order):
        parts.append(compute_deltas(parts[-1], context))
    return np.concatenate(parts, axis=1)


def standardize_segments(features: Floats, segments: list[Span]) -> Floats:
    """Normalize each segment to zero mean and unit variance. `segments` are consecutive and cover all frames."""
    return np.concatenate([standardise(features[start:stop]) for start, stop in segments])


def compute_running_mean(rows: Floats, width: int, padding: Literal["constant", "edge"] = "constant") -> Floats:
    """Return the centred moving average over `width` (odd) rows. `padding` is with zeros, or with the edge rows."""
    padded = np.pad(rows, ((width // 2, width // 2), (0, 0)), padding)
    return sum((padded[shift:][: len(rows)] for shift in range(1, width)), padded[: len(rows)]) / width


def l2_normalize(vectors: Floats) -> Floats:
    """Scale `vectors` to unit length along the last axis. Zero vectors stay zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
