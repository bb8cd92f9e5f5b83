"""Meetings as the back end sees them, with their references: the training data of the clustering and resegmenter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from diarkit.clustering.segments import FRAME_SECONDS
from diarkit.config import Settings
from diarkit.core.lazy import lazy_property
from diarkit.datadir.reader import DataDir
from diarkit.features.frame_features import FrameFeatures, pair_frames
from diarkit.models.fusion_model import FusionModel
from diarkit.multichannel.beamforming import beamform
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.inputs import extract_frame_features
from diarkit.sad.segmenter import segment_with_detector
from diarkit.timeline import SUBSAMPLING, Mask, to_frames
from diarkit.training.audio.voices import read_meeting_weights
from diarkit.training.corpus import build_reference_front_end, compute_reference_activity, get_labelled_meetings

MAX_HOURS = 50  # an hour takes about 50 MB
EXCERPT_SECONDS = 6, 15, 30, 60, 150, 400


@dataclass(frozen=True)
class LabelledFeatures:
    features: FrameFeatures
    reference: Mask  # (40 ms frames, 2, speakers)
    weight: float = 1.0  # relative to other meetings

    @lazy_property
    def has_speech(self) -> bool:
        return bool(self.features.speech.any() and self.reference.any())

    def iterate_excerpts(self, rng: Generator) -> Iterator["LabelledFeatures"]:
        """Yield the meeting and random excerpts of it, since what suits an hour may not suit a minute."""
        excerpts = [
            LabelledFeatures(self.features[frames], self.reference[frames], self.weight)
            for frames in sample_excerpts(len(self.features), rng)
        ]
        return (excerpt for excerpt in [self, *excerpts] if excerpt.has_speech)


def sample_excerpts(total_frame_count: int, rng: Generator) -> Iterator[slice]:
    """Yield random 40 ms frames of a meeting, for each of EXCERPT_SECONDS that is well below its length."""
    for seconds in EXCERPT_SECONDS:
        frame_count = round(seconds / FRAME_SECONDS)
        if 1.5 * frame_count < total_frame_count:
            start = int(rng.integers(total_frame_count - frame_count))
            yield slice(start, start + frame_count)


def read_labelled_features(
    data: DataDir, settings: Settings, model: FusionModel, thread_count: int = 1
) -> list[LabelledFeatures]:
    """Return the features of the meetings, in a fixed random order up to MAX_HOURS, with the speech that is detected.

    A meeting with several microphones also gives what its first one alone is like.
    """
    meetings = get_labelled_meetings(data)
    weights = read_meeting_weights(data)
    results: list[LabelledFeatures] = []
    remaining_frames = to_frames(3600 * MAX_HOURS)
    for index in np.random.default_rng(0).permutation(len(meetings)):
        meeting = build_reference_front_end(meetings[index], settings).replace_input(speech=None, model=model)
        with limit_threads(thread_count):
            views = [meeting, select_first_microphone(meeting)] if meeting.mics.channels > 1 else [meeting]
            reference = pair_frames(compute_reference_activity(meeting) & meeting.region[::SUBSAMPLING, None])
            for view in views if meeting.region.any() else ():
                features = extract_frame_features(view, segment_with_detector(view))
                results.append(LabelledFeatures(features, reference, weights.get(meetings[index].id, 1)))
        remaining_frames -= len(views) * meeting.frames
        if remaining_frames <= 0:
            break
    return results


def select_first_microphone(meeting: FrontEnd) -> FrontEnd:
    signal = beamform(meeting.mics, meeting.region, replace(meeting.settings.signal, signal="first")).signal
    return meeting.replace_input(open_mics=lambda: signal)
