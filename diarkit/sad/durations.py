"""The duration rules that every detector ends with."""

import numpy as np

from diarkit.config import SadSettings
from diarkit.timeline import Mask, find_spans, to_frames


def apply_durations(speech: Mask, settings: SadSettings) -> Mask:
    """Bridge short pauses, drop short speech, and pad the rest."""
    bridged = speech.copy()
    for start, stop in find_spans(~speech):
        if start > 0 and stop < len(speech) and stop - start < to_frames(settings.min_silence):
            bridged[start:stop] = True
    padded = np.zeros_like(bridged)
    padding_frames = to_frames(settings.padding)
    for start, stop in find_spans(bridged):
        if stop - start >= to_frames(settings.min_speech):
            padded[max(start - padding_frames, 0) : stop + padding_frames] = True
    return padded
