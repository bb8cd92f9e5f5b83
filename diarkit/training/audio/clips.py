"""Training audio in memory: clips of 10 ms frames, stored end to end. Speech has an RMS of 1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from diarkit.timeline import HOP_SAMPLES, Floats, Labels, Mask, encode_labels

SPEAKER_KINDS = "read", "talk", "anonymous"  # the values of spk2kind
READ, TALK, ANONYMOUS = SPEAKER_KINDS


@dataclass(frozen=True)
class ClipSet:
    frames: Floats  # (frames, HOP) in float16
    lengths: Labels  # (clips,), in frames

    @classmethod
    def from_clips(cls, clips: Iterable[Floats]) -> "ClipSet":
        parts = [clip.astype(np.float16, copy=False) for clip in clips]
        frames = np.concatenate([np.zeros((0, HOP_SAMPLES), np.float16), *parts])
        return cls(frames, np.array([len(part) for part in parts], np.intp))

    @property
    def starts(self) -> Labels:
        return self.lengths.cumsum() - self.lengths


class VoiceClip(NamedTuple):
    frames: Floats  # (frames, HOP), from the first phrase to the last
    speaker: str
    kind: str = READ
    upload_index: int = -1  # clips with close indices are probably one speaker; -1 if unknown


@dataclass(frozen=True)
class VoiceSet:
    """Single-speaker clips. The arrays have one element per clip."""

    clips: ClipSet
    speakers: Labels
    kinds: np.ndarray
    upload_indices: Labels

    @classmethod
    def from_clips(cls, clips: Sequence[VoiceClip]) -> "VoiceSet":
        return cls(
            ClipSet.from_clips(clip.frames for clip in clips),
            encode_labels([clip.speaker for clip in clips]),
            np.array([clip.kind for clip in clips]),
            np.array([clip.upload_index for clip in clips], np.intp),
        )


class LabelledAudio(NamedTuple):
    """One channel of a meeting with its reference."""

    frames: Floats  # (frames, HOP) in float16
    activity: Mask  # (frames, speakers)
    region: Mask  # (frames,): the frames of the UEM
    weight: float = 1.0  # scales how often each second is sampled
    speakers: Sequence[str] = ()  # of the columns of `activity`


class NoiseSet(NamedTuple):
    """Clips without speech, each with an RMS of about 1."""

    ambient: ClipSet
    events: ClipSet
    music: ClipSet
