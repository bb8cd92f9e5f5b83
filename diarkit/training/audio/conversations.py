"""The detector's training scenes: excerpts of real meetings, and conversations that are assembled from single voices.

A scene says, for each 10 ms frame of each track, which stored frame is played, and at what gain. Levels are in dB
relative to ordinary speech.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from diarkit.simulation.sounds import draw_log_uniform
from diarkit.timeline import Floats, Labels, find_spans
from diarkit.training.audio.clips import ClipSet, LabelledAudio, NoiseSet, VoiceSet
from diarkit.training.audio.trimming import MARGIN_FRAMES

SCENE_FRAME_COUNT = 2400
SPEAKER_COUNT = 4
EVENT_TRACK = SPEAKER_COUNT
BACKGROUND_TRACK = SPEAKER_COUNT + 1
MEETING_PROBABILITY = 0.55  # where there are both meetings and single voices
MAX_BACKCHANNEL_FRAMES = 90
IGNORED = -100  # the speaker count of a frame outside the UEM


class Scene(NamedTuple):
    frame_indices: Labels  # (tracks, frames), into the concatenation of `SceneSampler.get_frame_arrays()`
    gains: Floats  # (tracks, frames)
    speaker_counts: Labels  # (frames,)
    channel: Floats  # the direct-to-reverberant ratio and the level of the stationary noise, in dB

    @classmethod
    def create_empty(cls, direct_ratio: float, noise_level: float) -> "Scene":
        shape = BACKGROUND_TRACK + 1, SCENE_FRAME_COUNT
        channel = np.array([direct_ratio, noise_level], np.float32)
        return cls(np.zeros(shape, np.intp), np.zeros(shape, np.float32), np.zeros(shape[1], np.intp), channel)

    def add_audio(self, track: int, start: int, source: int, length: int, level: float, fade: int = 1) -> None:
        """Play `length` stored frames from index `source` at frame `start`, as far as they lie within the scene."""
        offsets = np.arange(max(-start, 0), min(length, SCENE_FRAME_COUNT - start))
        edge_distances = np.minimum(offsets + 1, length - offsets)
        self.frame_indices[track, start + offsets] = source + offsets
        self.gains[track, start + offsets] = 10 ** (level / 20) * np.minimum(edge_distances / fade, 1)


class SceneSampler:
    """Draws scenes. `patterns` are (turns, 3) arrays of start frame, stop frame and speaker, sorted by start."""

    def __init__(
        self, meetings: Sequence[LabelledAudio], voices: VoiceSet | None, noises: NoiseSet, patterns: Sequence[Labels]
    ) -> None:
        self.meetings = meetings
        self.voices = voices
        self.noises = noises
        self.patterns = [turns for turns in [*patterns, *map(list_turns, meetings)] if len(turns)]
        self.offsets = np.cumsum([0, *map(len, self.get_frame_arrays())])
        self.meeting_counts = [np.where(meeting.region, meeting.activity.sum(axis=1), IGNORED) for meeting in meetings]
        self.meeting_weights = np.cumsum([meeting.weight * meeting.region.sum() for meeting in meetings])
        self.noise_starts = [offset + clips.starts for offset, clips in zip(self.offsets, noises, strict=False)]
        if voices:
            self.voice_starts = self.offsets[-2] + voices.clips.starts
            order = np.argsort(voices.speakers, kind="stable")
            self.speaker_clips = np.split(order, np.flatnonzero(np.diff(voices.speakers[order])) + 1)
            self.speaker_weights = np.cumsum(np.sqrt(np.bincount(voices.speakers, voices.clips.lengths)))
            self.word_clips = np.flatnonzero(voices.clips.lengths < MAX_BACKCHANNEL_FRAMES)

    def get_frame_arrays(self) -> list[Floats]:
        voice_frames = [self.voices.clips.frames] if self.voices else []
        return [*(clips.frames for clips in self.noises), *(meeting.frames for meeting in self.meetings), *voice_frames]

    def sample_scene(self, rng: Generator) -> Scene:
        if self.meetings and (self.voices is None or rng.random() < MEETING_PROBABILITY):
            return self.sample_excerpt(rng)
        return self.sample_conversation(rng)

    def sample_excerpt(self, rng: Generator) -> Scene:
        """Draw an excerpt of a meeting, sometimes mixed with a second one for more overlap."""
        direct_ratio = rng.uniform(0, 15) if rng.random() < 0.2 else 50
        scene = Scene.create_empty(direct_ratio, rng.uniform(-35, -10) if rng.random() < 0.3 else -90)
        index = sample_index(self.meeting_weights, rng)
        counts = self.meeting_counts[index]
        for track in range(2 if rng.random() < 0.2 else 1):
            start = rng.integers(max(len(counts) - SCENE_FRAME_COUNT, 0) + 1)
            frames = (start + np.arange(SCENE_FRAME_COUNT)) % len(counts)
            scene.frame_indices[track] = self.offsets[len(self.noises) + index] + frames
            scene.gains[track] = 10 ** (rng.normal(0, 3) * track / 20)
            scene.speaker_counts[:] += counts[frames]
        if rng.random() < 0.3:
            self.add_events(scene, rng)
            self.add_background(scene, rng.uniform(-30, -6), rng)
        return scene

    def sample_conversation(self, rng: Generator) -> Scene:
        """Draw up to four voices in the turns of a real meeting or of an interview, among noises and music."""
        if rng.random() < 0.5:
            scene = Scene.create_empty(rng.uniform(-10, 9), rng.uniform(-38, -6))
        else:
            scene = Scene.create_empty(rng.uniform(10, 45), rng.uniform(-70, -18) if rng.random() < 0.85 else -140)
        turns = self.sample_turns(rng)
        levels = rng.normal(0, rng.uniform(1, 6), SPEAKER_COUNT)
        activity = np.zeros((SPEAKER_COUNT, SCENE_FRAME_COUNT), bool)
        speakers = [sample_index(self.speaker_weights, rng) for _ in range(SPEAKER_COUNT)]
        for start, stop, track in turns:
            level = levels[track] + rng.normal(-3 if stop - start < MAX_BACKCHANNEL_FRAMES else 0, 2.5)
            for first, last in self.add_turn(scene, track, speakers[track], (start, stop), level, rng):
                activity[track, max(first, 0) : max(last, 0)] = True
        scene.speaker_counts[:] = activity.sum(axis=0)
        if rng.random() < 0.7:
            self.add_events(scene, rng)
        if activity.any(axis=0).mean() > 0.15 and rng.random() < 0.3:
            self.add_distant_talk(scene, rng)
        elif rng.random() < (0.45 if len(turns) else 0.75):
            self.add_background(scene, rng.uniform(-30, 0), rng)
        if rng.random() < 0.12:  # an interlude of music or noise, as loud as speech
            start = int(rng.integers(-300, SCENE_FRAME_COUNT - 300))
            interlude = slice(max(start, 0), start + int(rng.integers(400, 1800)))
            scene.gains[:SPEAKER_COUNT, interlude] = 0
            scene.speaker_counts[interlude] = 0
            self.add_background(scene, rng.uniform(-12, 6), rng, interlude)
        return scene

    def sample_turns(self, rng: Generator) -> Labels:
        """Return (turns, 3): none, those of an interview, or those of a real meeting."""
        style = rng.random()
        if style < 0.08:
            return np.zeros((0, 3), np.intp)
        if style < 0.45 or not self.patterns:
            return sample_interview_turns(rng)
        turns = self.patterns[int(rng.integers(len(self.patterns)))]
        offset = rng.choice(turns[:, 0]) - rng.integers(SCENE_FRAME_COUNT)
        starts = (turns[:, 0] - offset).clip(-100)
        stops = (turns[:, 1] - offset).clip(max=SCENE_FRAME_COUNT + 100)
        is_included = (stops > 20) & (starts < SCENE_FRAME_COUNT) & (stops - starts > 12)
        return np.stack([starts, stops, turns[:, 2] % SPEAKER_COUNT], axis=1)[is_included]

    def add_turn(
        self, scene: Scene, track: int, speaker: int, turn: tuple[int, int], level: float, rng: Generator
    ) -> list[tuple[int, int]]:
        """Fill `turn` with clips of `speaker`, and return the spans of speech. Short pauses count as speech."""
        assert self.voices
        start, stop = turn
        clips = self.speaker_clips[speaker]
        if stop - start < MAX_BACKCHANNEL_FRAMES and len(self.word_clips) and rng.random() < 0.5:
            clips = self.word_clips
        speech_spans: list[tuple[int, int]] = []
        speech_start = start + MARGIN_FRAMES
        while True:
            clip = clips[rng.integers(len(clips))]
            length = int(self.voices.clips.lengths[clip])
            source = self.voice_starts[clip]
            is_cut = length > stop - start + 40
            if is_cut:  # the turn keeps the clip's onset or its offset
                source += (length - (stop - start)) * (not speech_spans and rng.random() < 0.4)
                length = stop - start
            scene.add_audio(track, start, source, length, level + rng.normal(0, 1), int(rng.integers(2, 8)))
            speech_spans.append((speech_start, start + length - MARGIN_FRAMES))
            pause = int(rng.exponential(20))
            speech_start = start + length + (pause + MARGIN_FRAMES if pause > 30 else -MARGIN_FRAMES)
            start += length + pause
            if stop - start < 25:
                return speech_spans

    def add_distant_talk(self, scene: Scene, rng: Generator) -> None:
        """Add someone outside the meeting, who is barely above the noise and does not count as a speaker."""
        level = rng.uniform(-42, -26)
        scene.channel[1] = level - rng.uniform(0, 15)
        start = int(rng.integers(SCENE_FRAME_COUNT // 2))
        if rng.random() < 0.7:  # the meeting pauses
            scene.gains[:SPEAKER_COUNT, start : start + SCENE_FRAME_COUNT // 2] = 0
            scene.speaker_counts[start : start + SCENE_FRAME_COUNT // 2] = 0
        speaker = sample_index(self.speaker_weights, rng)
        self.add_turn(scene, BACKGROUND_TRACK, speaker, (start, start + SCENE_FRAME_COUNT // 2), level, rng)

    def add_events(self, scene: Scene, rng: Generator) -> None:
        level = rng.uniform(-35, -3)
        for _ in range(rng.poisson(draw_log_uniform(rng, 0.5, 25))):
            source, length = self.sample_noise(self.noises.events, int(draw_log_uniform(rng, 10, 400)), rng)
            start = int(rng.integers(-50, SCENE_FRAME_COUNT))
            scene.add_audio(EVENT_TRACK, start, source, length, min(rng.normal(level, 5), 8), min(4, length))

    def add_background(
        self, scene: Scene, level: float, rng: Generator, frames: slice = slice(0, SCENE_FRAME_COUNT)
    ) -> None:
        clips = self.noises.music if rng.random() < 0.55 else self.noises.ambient
        start = frames.start
        while start < frames.stop:
            source, length = self.sample_noise(clips, frames.stop - start, rng)
            scene.add_audio(BACKGROUND_TRACK, start, source, length, level, 2)
            start += length

    def sample_noise(self, clips: ClipSet, max_length: int, rng: Generator) -> tuple[int, int]:
        """Return the first stored frame and the length of a random part of a random clip."""
        starts = next(starts for starts, each in zip(self.noise_starts, self.noises, strict=True) if each is clips)
        clip = rng.integers(len(starts))
        length = min(int(clips.lengths[clip]), max_length)
        return int(starts[clip] + rng.integers(clips.lengths[clip] - length + 1)), length


def sample_index(cumulative_weights: Floats, rng: Generator) -> int:
    return int(np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1], side="right"))


def list_turns(meeting: LabelledAudio) -> Labels:
    turns = [(*span, speaker) for speaker, column in enumerate(meeting.activity.T) for span in find_spans(column)]
    return np.array(sorted(turns), np.intp).reshape(-1, 3)


def sample_interview_turns(rng: Generator) -> Labels:
    """Return the (turns, 3) of up to three speakers who seldom overlap."""
    typical_length = draw_log_uniform(rng, 150, 2000)
    max_pause = draw_log_uniform(rng, 10, 200)
    turns = []
    start = int(rng.uniform(-200, 200))
    speaker = 0
    while start < SCENE_FRAME_COUNT:
        stop = min(start + int(typical_length * draw_log_uniform(rng, 0.3, 1.8)), SCENE_FRAME_COUNT + 100)
        turns.append((start, stop, speaker))
        speaker_step = int(rng.choice(3, p=[0.3, 0.6, 0.1]))
        start = stop + int(rng.uniform(0, max_pause)) + (70 if speaker_step == 0 else 10)
        speaker = (speaker + speaker_step) % 3
    return np.array(turns)
