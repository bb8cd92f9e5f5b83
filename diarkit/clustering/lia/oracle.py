"""LIA's 'fake' experiment (section 5). It reads the reference, so it shows what delays could do and is no result."""

import numpy as np

from diarkit.timeline import Floats, Labels


def assign_nearest_speakers(delays: Floats, speakers: Labels) -> Labels:
    """Return for each segment the speaker whose median of the (segments, dims) `delays` is nearest."""
    medians = np.array([np.median(delays[speakers == speaker], axis=0) for speaker in range(speakers.max() + 1)])
    return np.linalg.norm(delays[:, None] - medians, axis=2).argmin(axis=1)
