"""The embedding's examples from real meetings: excerpts in which mostly one speaker talks.

They are augmented as log mel bands, since a simulated room on top of a real one is unlike any meeting.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from diarkit.audio.blocks import InMemoryAudio
from diarkit.features.bands import BAND_COUNT
from diarkit.features.frame_embeddings import SPEECH_BANDS, STRIDE, normalize_bands
from diarkit.features.levels import Levels
from diarkit.models.fusion_model import BAND_SETTINGS
from diarkit.timeline import SUBSAMPLING, Floats, Labels, Mask, subsample
from diarkit.training.audio.acoustics import TELEPHONE_PROBABILITY, sample_bernoulli, sample_uniform, to_tensor
from diarkit.training.audio.clips import LabelledAudio
from diarkit.training.audio.embedding_scenes import SCENE_FRAME_COUNT, SOURCE_FRAME_COUNTS

EXCERPT_FRAMES = 88  # of 20 ms
MIN_SPEECH_SHARE = 0.6  # of an excerpt, in which its speaker talks alone
MIN_START_COUNT = 100  # of the frames at which a speaker's excerpt may start


class MeetingExcerpts:
    """A sampler over the speakers of `meetings`. Speakers of one name in several meetings are one speaker."""

    def __init__(self, meetings: Sequence[LabelledAudio]) -> None:
        bands = [np.zeros((0, BAND_COUNT), np.float16)]
        frame_speakers = [np.zeros(0, np.intp)]
        speaker_indices: dict[str, int] = {}
        for meeting in meetings:
            levels = Levels.from_audio(
                InMemoryAudio(meeting.frames.reshape(1, -1).astype(np.float32)), subsample(meeting.region)
            )
            bands.append((levels.bands - levels.loud[SPEECH_BANDS].mean()).astype(np.float16))
            indices = np.array([speaker_indices.setdefault(name, len(speaker_indices)) for name in meeting.speakers])
            activity = (meeting.activity & meeting.region[:, None])[::SUBSAMPLING]
            frame_speakers.append(np.where(activity.sum(axis=1) == 1, activity @ indices, -1).astype(np.intp))
        self.bands = torch.tensor(np.concatenate(bands))
        speakers = np.concatenate(frame_speakers)
        starts = {index: find_excerpt_starts(speakers == index) for index in speaker_indices.values()}
        starts = {index: frames for index, frames in starts.items() if len(frames) >= MIN_START_COUNT}
        self.frame_speakers = torch.tensor(speakers)
        self.speaker_indices = torch.tensor(list(starts), dtype=torch.long)
        self.starts = torch.tensor(np.concatenate([np.zeros(0, np.intp), *starts.values()]))
        self.start_counts = torch.tensor(list(map(len, starts.values())), dtype=torch.long)
        self.frequencies = to_tensor(compute_band_frequencies())
        self.warps = build_speed_warps()

    @property
    def speaker_count(self) -> int:
        return len(self.start_counts)

    def sample_speakers(self, count: int) -> Tensor:
        return torch.multinomial(self.start_counts.sqrt(), count, replacement=True)

    def sample_excerpts(self, speakers: Tensor, speeds: Tensor) -> tuple[Tensor, Tensor]:
        """Return the network's inputs and (excerpts, 1, 40 ms frames) pooling weights. `speeds` index the warps."""
        count = len(speakers)
        offsets = self.start_counts.cumsum(0) - self.start_counts
        starts = self.starts[offsets[speakers] + torch.randint(1 << 30, (count,)) % self.start_counts[speakers]]
        frames = starts[:, None] + torch.arange(EXCERPT_FRAMES)
        bands = self.bands[frames].float() @ self.warps[speeds]
        bands += 0.6 * torch.randn(count, 1, 1)
        bands += 0.45 * functional.interpolate(torch.randn(count, 1, 8), BAND_COUNT, mode="linear")
        bands -= self.sample_telephone_attenuation(count) * sample_bernoulli(TELEPHONE_PROBABILITY, count, 1, 1)
        pooling = self.frame_speakers[frames[:, None, ::STRIDE]] == self.speaker_indices[speakers, None, None]
        return normalize_bands(bands, torch.zeros(BAND_COUNT)), pooling.float()

    def sample_telephone_attenuation(self, count: int) -> Tensor:
        """Return the (count, 1, bands) attenuations of band-pass filters, as natural logs of power ratios."""
        low_pass = (self.frequencies / sample_uniform(3300, 3900, count, 1, 1)) ** sample_uniform(30, 90, count, 1, 1)
        high_pass = (sample_uniform(150, 350, count, 1, 1) / self.frequencies) ** sample_uniform(4, 16, count, 1, 1)
        return low_pass.log1p() + high_pass.log1p()


def find_excerpt_starts(is_speaking: Mask) -> Labels:
    counts = np.append(0, is_speaking.cumsum())
    return np.flatnonzero(counts[EXCERPT_FRAMES:] - counts[:-EXCERPT_FRAMES] > MIN_SPEECH_SHARE * EXCERPT_FRAMES)


def compute_band_frequencies() -> Floats:
    """Return the centre of each mel band in Hz."""
    return np.geomspace(BAND_SETTINGS["low_freq"] + 700, BAND_SETTINGS["high_freq"] + 700, BAND_COUNT + 2)[1:-1] - 700


def build_speed_warps() -> Tensor:
    """Return the (speeds, bands, bands) interpolations that scale all frequencies as the speeds of the scenes do."""
    frequencies = compute_band_frequencies()
    sources = [frequencies * SCENE_FRAME_COUNT / frame_count for frame_count in SOURCE_FRAME_COUNTS]
    return to_tensor(
        np.array([[np.interp(source, frequencies, row) for row in np.eye(BAND_COUNT)] for source in sources])
    )
