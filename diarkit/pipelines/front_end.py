"""The read-only view of a meeting that every system gets. docs/extending.md describes it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.config import Settings
from diarkit.config.catalogue import DETECTORS
from diarkit.core.lazy import lazy_property
from diarkit.identification.enrolled_speakers import EnrolledSpeakers
from diarkit.identification.voiceprints import read_voiceprints
from diarkit.models.fusion_model import FusionModel
from diarkit.pipelines.feature_cache import FeatureCache
from diarkit.pipelines.meeting_audio import MeetingAudio, MeetingInput
from diarkit.timeline import Floats, Mask, upsample


@dataclass(frozen=True)
class FrontEnd:
    input: MeetingInput
    settings: Settings

    def replace_input(self, **changes: Any) -> "FrontEnd":
        """Return a front end for the changed input, which has computed nothing yet."""
        return FrontEnd(replace(self.input, **changes), self.settings)

    @lazy_property
    def audio(self) -> MeetingAudio:
        return MeetingAudio(self.input, self.settings.signal, compute_speech_posteriors)

    @lazy_property
    def cache(self) -> FeatureCache:
        return FeatureCache(self.audio, self.settings)

    @lazy_property
    def enrolled_speakers(self) -> EnrolledSpeakers | None:
        """The people of `--voiceprints`."""
        path = self.settings.speakers.voiceprints
        return EnrolledSpeakers.from_voiceprints(read_voiceprints(Path(path))) if path else None

    @property
    def is_speech_binding(self) -> bool:
        """Whether all of `speech` must be labelled and nothing else: if it is given, or by the user's detector."""
        return self.input.is_speech_given or self.settings.sad.sad not in DETECTORS

    @property
    def mics(self) -> Audio:
        return self.audio.mics

    @property
    def signal(self) -> Audio:
        return self.audio.signal

    @property
    def frames(self) -> int:
        return self.audio.frames

    @property
    def region(self) -> Mask:
        return self.audio.region

    @property
    def model(self) -> FusionModel:
        return self.cache.model

    @property
    def speech(self) -> Mask:
        return self.cache.speech

    @property
    def features(self) -> Floats:
        return self.cache.features

    @property
    def heard(self) -> Floats:
        """The detector's stream, by the name of its archive."""
        return self.cache.detector

    @property
    def space(self) -> Floats:
        """The spatial stream, by the name of its archive."""
        return self.cache.spatial

    def stream(self, name: str) -> Any:
        return self.cache.stream(name)


def compute_speech_posteriors(channel: Audio) -> Floats:
    """Return the speech posterior of each 10 ms frame of speech in `channel`, and 0 for the other frames.

    It is the default detector's whatever the settings, so that every stage and system gets the same audio and clock.
    """
    front_end = FrontEnd(MeetingInput(lambda: channel), Settings.from_options({}))
    if not front_end.speech.any():
        return np.zeros(front_end.frames, np.float32)
    return upsample(1 - front_end.cache.detector[:, 0], front_end.frames) * front_end.speech
