"""The `Segmenter` interface: posteriors of speech and overlap, and local speakers where the model has them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from diarkit.config import SadSettings
from diarkit.sad.hearing import Hearing
from diarkit.sad.overlap import decode_speech
from diarkit.sad.segmentation import compute_count_posteriors, iterate_windows
from diarkit.timeline import Floats, Mask, upsample

SEGMENTATION = "segmentation"  # the section of the model's constants


class Window(NamedTuple):
    frames: slice  # of 20 ms
    posteriors: Floats  # (frames, 3), of each local speaker


class Segmentation(NamedTuple):
    counts: Floats  # (20 ms frames, 3): the posteriors of no, one and several speakers
    windows: Sequence[Window] = ()


class Segmenter(Protocol):
    def __call__(self, meeting: Hearing) -> Segmentation: ...


def segment_with_detector(meeting: Hearing) -> Segmentation:
    """Run the built-in detector."""
    return Segmentation(meeting.stream("detector"))


def segment_with_powerset(meeting: Hearing) -> Segmentation:
    """Run pyannote's segmentation model, and combine its speaker counts with the built-in detector's."""
    class_posteriors = meeting.stream("segmentation")
    constants = meeting.model.constants[SEGMENTATION]
    counts = combine_counts(compute_count_posteriors(class_posteriors), meeting.stream("detector"), constants)
    return Segmentation(counts, [Window(*window) for window in iterate_windows(class_posteriors)])


def combine_counts(powerset_counts: Floats, detector_counts: Floats, constants: Mapping[str, float]) -> Floats:
    """Return the normalized, weighted geometric mean of two (frames, 3) posteriors."""
    weight = constants["powerset_weight"]
    return special.softmax(weight * np.log(powerset_counts + 0.002) + (1 - weight) * np.log(detector_counts + 0.002), 1)


def detect_with_detector(meeting: Hearing, settings: SadSettings) -> Mask:
    return _decode_speech(meeting, segment_with_detector(meeting))


def detect_with_powerset(meeting: Hearing, settings: SadSettings) -> Mask:
    return _decode_speech(meeting, segment_with_powerset(meeting))


def _decode_speech(meeting: Hearing, segmentation: Segmentation) -> Mask:
    switch_cost = meeting.model.constants[SEGMENTATION]["switch_cost"]
    return upsample(decode_speech(segmentation.counts, switch_cost), len(meeting.region))
