"""The files of a meeting, or the channels of its one file, where each holds one person."""

from collections.abc import Sequence

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.audio.views import SplicedAudio, SplicedSegment, StackedAudio
from diarkit.config import SignalSettings
from diarkit.core.lazy import lazy_property
from diarkit.core.limits import check_track_count
from diarkit.multichannel.beamforming import Beam, beamform, make_zero_delay_beam
from diarkit.multichannel.channel_faults import SpeechDetector
from diarkit.multichannel.channel_stats import compute_channel_stats
from diarkit.multichannel.envelope import FRAME_SAMPLES, Envelope
from diarkit.multichannel.mixing import mix_channels
from diarkit.timeline import Mask


class Tracks:
    """`audio` has a channel for each of `names`. `files` are the names of the files in `mics`."""

    def __init__(self, mics: Audio, files: Sequence[str], detect: SpeechDetector | None = None) -> None:
        by_file = len(files) > 1 or mics.channels == 1
        self.names = list(files) if by_file else [f"ch{number + 1}" for number in range(mics.channels)]
        check_track_count(len(self.names))
        self.audio = mics
        self._files = mics.parts if by_file and isinstance(mics, StackedAudio) else []
        if by_file and isinstance(mics, StackedAudio) and mics.channels > len(files):
            downmixed = [_downmix_file(part, name, detect) for part, name in zip(mics.parts, files, strict=False)]
            self.audio = StackedAudio(downmixed, files)
        self.channels = [self.audio.select_channel(index) for index in range(len(self.names))]

    @lazy_property
    def envelopes(self) -> list[Envelope]:
        return list(map(Envelope, self.channels))

    @lazy_property
    def recorded(self) -> Mask:
        """The (tracks, 20 ms frames) mask of when each recorder ran; all true if no file was moved or joined."""
        is_spliced = any(isinstance(file, SplicedAudio) for file in self._files)
        recorded = np.full((len(self.names), len(self.envelopes[0].total_power)), not is_spliced)
        for row, file in zip(recorded, self._files, strict=False):
            pieces = file.segments if isinstance(file, SplicedAudio) else [SplicedSegment(0, file, 0, file.samples)]
            for piece in pieces:
                row[piece.start // FRAME_SAMPLES : -(-piece.stop // FRAME_SAMPLES)] = True
        return recorded

    def mix_tracks(self, settings: SignalSettings) -> Beam:
        """Mix all tracks into one signal, at equal speech levels."""
        levels = np.array([envelope.level * envelope.has_activity for envelope in self.envelopes])
        return make_zero_delay_beam(mix_channels(self.audio, levels), np.ones(len(levels)), settings)


def _downmix_file(file: Audio, name: str, detect: SpeechDetector | None) -> Audio:
    """Return a speaker's file as one channel. It may be stereo, with one side silent or inverted."""
    if file.channels == 1:
        return file
    mics = StackedAudio([file], [name])
    region = np.ones(file.frames, bool)
    return beamform(mics, region, SignalSettings(signal="sum"), compute_channel_stats(mics, region, detect)).signal
