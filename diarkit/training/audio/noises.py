"""Clips of sounds that are not speech, recorded or synthetic. Each is (frames, HOP), with an RMS of about 1."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from diarkit.audio.source import make_wav_entry, open_entry
from diarkit.errors import InputError
from diarkit.simulation import sounds
from diarkit.timeline import HOP_SAMPLES, Floats, to_samples
from diarkit.training.audio.clips import ClipSet, NoiseSet
from diarkit.training.audio.trimming import split_frames

MAX_FILE_SECONDS = 200
MIN_CLIP_FRAMES = 10
NOISE_CLIP_FRAMES = 500
MUSIC_CLIP_FRAMES = 1500
SYNTHETIC_EVENT_COUNT = 600
SYNTHETIC_AMBIENT_COUNT = 16
SYNTHETIC_MUSIC_COUNT = 16

FileLists = Sequence[Sequence[Path]]  # the audio files of each directory


class NoiseFiles(NamedTuple):
    ambient: FileLists = ()
    events: FileLists = ()
    music: FileLists = ()


def read_noises(files: NoiseFiles, room_tones: Sequence[Floats] = ()) -> NoiseSet:
    """Return the clips of `files`, with `room_tones` and synthetic sounds added."""
    rng = np.random.default_rng(0)
    generators = list(sounds.EVENT_WEIGHTS)
    shares = np.array(list(sounds.EVENT_WEIGHTS.values()))
    ambient = [split_frames(sounds.generate_background(rng, 8)) for _ in range(SYNTHETIC_AMBIENT_COUNT)]
    events = [
        split_frames(np.pad(generators[index](rng)[: to_samples(6)], (0, 3 * HOP_SAMPLES)))
        for index in rng.choice(len(generators), SYNTHETIC_EVENT_COUNT, p=shares / shares.sum())
    ]
    music = [split_frames(sounds.generate_music(rng)) for _ in range(SYNTHETIC_MUSIC_COUNT)]
    return NoiseSet(
        ClipSet.from_clips([*read_clips(files.ambient, NOISE_CLIP_FRAMES), *ambient, *room_tones]),
        ClipSet.from_clips([*read_clips(files.events, NOISE_CLIP_FRAMES), *events]),
        ClipSet.from_clips([*read_clips(files.music, MUSIC_CLIP_FRAMES), *music]),
    )


def read_clips(file_lists: FileLists, clip_frames: int) -> Iterator[Floats]:
    """Yield the files in clips of about `clip_frames`, without their silences."""
    for paths in file_lists:
        clips: list[Floats] = []
        for path in paths:
            audio = open_entry(path.stem, make_wav_entry(path))
            samples = audio.read(0, min(audio.samples, to_samples(MAX_FILE_SECONDS)))[0]
            clips += split_clips(split_frames(samples), clip_frames)
        if not clips:
            raise InputError(f"{paths[0]}: it and the files with it are silent, or last under a tenth of a second")
        yield from clips


def split_clips(frames: Floats, clip_frames: int) -> Iterator[Floats]:
    power = np.mean(frames**2, axis=1)
    audible_frames = np.flatnonzero(power > 1e-4 * power.max(initial=0))
    if len(audible_frames) < MIN_CLIP_FRAMES:
        return
    indices = np.arange(audible_frames[0], audible_frames[-1] + 1)
    for part in np.array_split(indices, max(1, round(len(indices) / clip_frames))):
        part_power = power[part]
        kept_frames = part[ndimage.binary_dilation(part_power > 1e-5 * part_power.max(), np.ones(9))]
        if len(kept_frames) >= MIN_CLIP_FRAMES and part_power.max() > 1e-8:
            yield frames[kept_frames] / np.sqrt(np.mean(part_power[part_power > 1e-3 * part_power.max()]))
