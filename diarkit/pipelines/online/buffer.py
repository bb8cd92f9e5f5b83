"""The state of a stream: a few minutes of its speech, with some of every speaker, however long it runs."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from diarkit.audio.blocks import Samples
from diarkit.embedding.embedder import FRAME_STEP
from diarkit.features.frame_features import FrameFeatures
from diarkit.timeline import HOP_SAMPLES, Floats, Labels, Mask

FRAME_SAMPLES = FRAME_STEP * HOP_SAMPLES  # all frames here are 40 ms
BLOCK_FRAMES = 100  # speech is kept and evicted in blocks of about this length
MIN_BUFFER_FRAMES = 6000
SPEAKER_BUFFER_FRAMES = 500
MAX_BUFFER_FRAMES = 10_000
PROTECTED_BLOCK_COUNT = 2  # the first of each speaker, which define their label


@dataclass
class StreamFrames:
    """Consecutive frames. Each array has a row for each."""

    audio: Floats  # (frames, channels, samples), with no channels if the stream has only one
    power: Floats
    band_powers: Floats
    speech: Mask
    counts: Floats
    loudness: Floats
    embeddings: Floats
    cepstra: Floats
    spatial: Floats
    voiceprint_embeddings: Floats  # by the voiceprints' network; no columns if that is the model's, or there are none
    external_embeddings: Floats  # by `--embedding-model`, of the segment around each frame; no columns without it
    emitted_labels: Labels  # the label that was written for a frame of one speaker, or -1
    cluster_labels: Labels  # the same, by the latest clustering

    def __len__(self) -> int:
        return len(self.speech)

    def __getitem__(self, frames: Any) -> "StreamFrames":
        return StreamFrames(*(array[frames].copy() for array in vars(self).values()))

    @classmethod
    def concatenate(cls, parts: list["StreamFrames"], with_audio: bool = True) -> "StreamFrames":
        parts = parts if with_audio else [replace(part, audio=part.audio[:, :0]) for part in parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def features(self) -> FrameFeatures:
        return FrameFeatures(*(getattr(self, field.name) for field in fields(FrameFeatures)))

    @property
    def clustering_features(self) -> FrameFeatures:
        has_external = self.external_embeddings.shape[1] > 0
        return replace(self.features, embeddings=self.external_embeddings) if has_external else self.features

    @property
    def samples(self) -> Samples:
        """(channels, samples)"""
        return self.audio.swapaxes(0, 1).reshape(self.audio.shape[1], -1).astype(np.float32, copy=False)

    @property
    def main_label(self) -> int:
        return int(np.bincount(self.cluster_labels[self.cluster_labels >= 0], minlength=1).argmax())


class SpeechBuffer:
    def __init__(self) -> None:
        self.blocks: list[StreamFrames] = []

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def append(self, frames: StreamFrames) -> None:
        """Add the latest `frames`. Silence is not kept, so it never displaces a speaker."""
        if not frames.speech.any():
            self._end_segment(len(self.blocks))
            return
        if self.blocks and len(self.blocks[-1]) < BLOCK_FRAMES:
            frames = StreamFrames.concatenate([self.blocks.pop(), frames])
        self.blocks.append(frames)
        while len(self) > MIN_BUFFER_FRAMES:
            labels = [block.main_label for block in self.blocks]
            if len(self) <= min(SPEAKER_BUFFER_FRAMES * len(set(labels)), MAX_BUFFER_FRAMES):
                return
            candidates = np.flatnonzero(np.equal(labels, Counter(labels).most_common(1)[0][0]))
            index = int(candidates[: PROTECTED_BLOCK_COUNT + 1][-1])
            del self.blocks[index]
            self._end_segment(index)

    def _end_segment(self, index: int) -> None:
        """Keep segments from running across the frames that are left out before the block `index`."""
        if index:
            self.blocks[index - 1].speech[-1] = False

    def replace_array(self, name: str, rows: Floats | Labels) -> None:
        """Replace the array `name` of every block with its part of `rows`. Any further rows are ignored."""
        start = 0
        for block in self.blocks:
            stop = start + len(block)
            setattr(block, name, rows[start:stop].copy())
            start = stop
