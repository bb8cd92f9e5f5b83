"""From each speaker's posteriors to decisions."""

import numpy as np

from diarkit.config import DecisionSettings
from diarkit.timeline import Floats, Mask, find_spans

MIN_SEGMENT_FRAMES = 10  # of 10 ms; too short to hold a syllable


def binarize_posteriors(
    posteriors: Floats, settings: DecisionSettings, exclusive: bool = False, speech: Mask | None = None
) -> Mask:
    """Return the likeliest speaker wherever someone probably speaks, and any other likely one.

    Args:
        posteriors: (frames, speakers).
        exclusive: whether to allow no overlap.
        speech: if given, exactly these frames get a speaker.
    """
    totals = posteriors.sum(axis=1)
    activity = np.zeros(posteriors.shape, bool, order="F")
    if not exclusive:
        activity |= (posteriors > settings.overlap_threshold) & (totals > 1 + settings.overlap_threshold)[:, None]
    activity[np.arange(len(activity)), posteriors.argmax(axis=1)] = True
    activity &= (find_speech(totals, settings.speech_threshold) if speech is None else speech)[:, None]
    return activity


def find_speech(posteriors: Floats, threshold: float) -> Mask:
    """Return the frames above `threshold`, and the dips between them that stay above half of it."""
    is_speech = posteriors > threshold
    for start, stop in find_spans(~is_speech):
        if start > 0 and stop < len(is_speech) and posteriors[start:stop].min() > threshold / 2:
            is_speech[start:stop] = True
    return is_speech


def remove_short_segments(activity: Mask, keep_speech: bool = False) -> None:
    """Remove segments under MIN_SEGMENT_FRAMES from the (10 ms frames, speakers) `activity`, in place.

    Where nobody else speaks, an adjacent turn is extended over them.
    With `keep_speech`, a short segment that has no adjacent turn stays.
    """
    short_segments = sorted(
        (start, stop, speaker)
        for speaker, column in enumerate(activity.T)
        for start, stop in find_spans(column)
        if stop - start < MIN_SEGMENT_FRAMES
    )
    for start, stop, speaker in short_segments:
        activity[start:stop, speaker] = False
    for start, stop, speaker in short_segments:
        for first, last in find_spans(activity[start:stop].sum(axis=1) == 0):
            _fill_gap(activity, start + first, start + last, speaker if keep_speech else None)


def _fill_gap(activity: Mask, start: int, stop: int, default_speaker: int | None) -> None:
    edges = (activity[edge] for edge in (start - 1, stop) if 0 <= edge < len(activity))
    speaker = next((int(edge.argmax()) for edge in edges if edge.any()), default_speaker)
    if speaker is not None:
        activity[start:stop, speaker] = True
