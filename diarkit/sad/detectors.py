"""Runs the speech detector that the settings name, built in or a plugin, and applies the duration rules."""

from collections.abc import Callable
from pkgutil import resolve_name

import numpy as np

from diarkit.config import SadSettings
from diarkit.config.catalogue import DETECTORS
from diarkit.config.plugins import load_plugin
from diarkit.errors import InputError
from diarkit.sad.durations import apply_durations
from diarkit.sad.hearing import Hearing
from diarkit.timeline import Mask, to_frames

MIN_REGION_SECONDS = 0.5  # less audio is too short to distinguish speech from noise

DETECTOR_FUNCTIONS: dict[str, Callable[[Hearing, SadSettings], Mask]] = {
    name: resolve_name(detector.function) for name, detector in DETECTORS.items()
}


def detect_speech(meeting: Hearing, settings: SadSettings) -> Mask:
    """Return the mask of the speech frames within the meeting's region."""
    if meeting.region.sum() < to_frames(MIN_REGION_SECONDS):
        return np.zeros_like(meeting.region)
    detect = DETECTOR_FUNCTIONS.get(settings.sad) or load_plugin(settings.sad)
    speech = np.asarray(detect(meeting, settings))
    if speech.shape != meeting.region.shape or speech.dtype != bool:
        raise InputError(
            f"the detector {settings.sad} gave {speech.dtype} {speech.shape}; "
            f"it must give a boolean for each 10 ms frame, {meeting.region.shape}, like meeting.region"
        )
    return apply_durations(speech, settings) & meeting.region
