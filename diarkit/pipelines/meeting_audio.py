"""What is given of a meeting, and its audio on one clock and as one channel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.config import SignalSettings
from diarkit.core.lazy import lazy_property
from diarkit.errors import InputError
from diarkit.models.fusion_model import FusionModel
from diarkit.multichannel.beamforming import Beam, beamform
from diarkit.multichannel.channel_stats import ChannelStats, compute_channel_stats
from diarkit.multichannel.crosstalk.tracks import Tracks
from diarkit.multichannel.sync.align import RetimedMicrophones, align_recordings
from diarkit.multichannel.sync.parts import join_parts
from diarkit.timeline import Floats, Labels, Mask, Region, Turn, regions_to_mask


@dataclass(frozen=True)
class MeetingInput:
    """What the caller supplies. Anything that is left out is computed."""

    open_mics: Callable[[], Audio]
    uem: list[Region] | None = None
    track_names: Sequence[str] = ()  # one for each file, where the files or channels hold one person each
    first_clock: bool | None = None  # whether times are the first file's; None if the audio and any labels decide
    reference: list[Turn] | None = None  # for training, and for the oracle experiment
    aligned_mics: Audio | None = None  # in place of what `open_mics` gives
    signal: Audio | None = None
    speech: list[Region] | None = None
    is_speech_given: bool = False  # whether `speech` is binding, or only an initial estimate
    features: Floats | None = None
    has_features: Mask | None = None  # the frames that `features` cover; no other is speech
    xvectors: Sequence[tuple[Labels, Floats]] = ()  # the user's, each with its 20 ms frames
    streams: Mapping[str, Any] = field(default_factory=dict)  # from archives, or from an earlier computation
    model: FusionModel | None = None  # in place of the settings' model, while it is trained


@dataclass(frozen=True)
class MeetingAudio:
    """Each attribute is computed on first access."""

    input: MeetingInput
    settings: SignalSettings
    compute_speech_posteriors: Callable[[Audio], Floats]  # of one channel, to align and judge the microphones by

    @lazy_property
    def mics(self) -> Audio:
        given = self.input
        has_labels = any(times is not None for times in (given.uem, given.speech, given.reference))
        first_clock = True if has_labels and given.first_clock is None else given.first_clock
        return given.aligned_mics or align_recordings(
            join_parts(given.open_mics()), bool(given.track_names), self.compute_speech_posteriors, first_clock
        )

    @property
    def is_retimed(self) -> bool:
        """Whether times are those of the recorder that started first, in place of the first file's."""
        first_clock = self.input.first_clock
        return isinstance(self.mics, RetimedMicrophones) if first_clock is None else not first_clock

    @lazy_property
    def tracks(self) -> Tracks:
        return Tracks(self.mics, self.input.track_names, self.compute_speech_posteriors)

    @property
    def mic_array(self) -> Audio:
        """The microphones. Raises InputError if there is only one channel."""
        if self.mics.channels < 2:
            raise InputError("delays need two channels or more, and this meeting has one")
        return self.mics

    @property
    def frames(self) -> int:
        return (self.input.signal or self.mics).frames

    @lazy_property
    def region(self) -> Mask:
        """The frames to process: those of the UEM, or all."""
        return np.ones(self.frames, bool) if self.input.uem is None else regions_to_mask(self.input.uem, self.frames)

    @lazy_property
    def channel_stats(self) -> ChannelStats | None:
        if self.mics.channels == 1:
            return None
        return compute_channel_stats(self.mics, self.region, self.compute_speech_posteriors)

    @lazy_property
    def beam(self) -> Beam:
        if self.input.track_names:
            return self.tracks.mix_tracks(self.settings)
        return beamform(self.mics, self.region, self.settings, self.channel_stats)

    @property
    def signal(self) -> Audio:
        """The single channel on which speech is detected and speakers are clustered."""
        return self.input.signal or self.beam.signal
