"""`diarkit.Live`: blocks of any size in, turns out. The work is done in steps that only the audio's own clock sets."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike

from diarkit.audio.blocks import Samples, convert_to_float32
from diarkit.config import Settings
from diarkit.config.keywords import File
from diarkit.core.arguments import check_argument_types
from diarkit.core.limits import check_stream_limits
from diarkit.embedding.embedder import FRAME_STEP
from diarkit.embedding.pretrained import locate_embedding
from diarkit.errors import AudioError, InputError, SettingsError
from diarkit.formats.conf import combine_options
from diarkit.identification.enrolled_speakers import EnrolledSpeakers
from diarkit.identification.voiceprints import read_voiceprints
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.online.buffer import FRAME_SAMPLES
from diarkit.pipelines.online.state import OnlineDiarizationState
from diarkit.timeline import SAMPLE_RATE, RatedTurn, Turn, find_spans, to_seconds

MIN_LATENCY_SECONDS = 0.5
MAX_LATENCY_SECONDS = 10.0
FRAME_RATE = SAMPLE_RATE // FRAME_SAMPLES
MAX_STEP_FRAMES = 50
CONTEXT_FRAMES = 30  # that the networks get before those that are due


class Name(NamedTuple):
    """The enrolled person whom a label has been recognised as."""

    name: str
    confidence: float
    since: float  # the time from which their turns bear the name


class Live:
    """Online diarization of a stream of audio.

    Args:
        sample_rate: in Hz.
        channels: of each block. Several are the microphones of one room, on one clock.
        latency: the seconds after which a moment's speakers are final, from 0.5 to 10.
        voiceprints: a file from `enrol`. Once a speaker is recognised, their turns bear their name.
        model: a model from `train fusion`.
        embedding_model: in place of the built-in embedding, as for `diarize`.
        max_speakers: the most labels that are ever given.
        exclusive: whether only one speaker is given at a time.

    `names` has the `Name` of each label that has been recognised, and `seconds` is the time up to which all is final.
    """

    @check_argument_types
    def __init__(
        self,
        sample_rate: float = SAMPLE_RATE,
        channels: int = 1,
        *,
        latency: float = 2.0,
        voiceprints: File | None = None,
        model: File | None = None,
        embedding_model: File | None = None,
        max_speakers: int | None = None,
        exclusive: bool = False,
    ) -> None:
        if not MIN_LATENCY_SECONDS <= latency <= MAX_LATENCY_SECONDS:
            raise SettingsError(
                f"--latency must be from {MIN_LATENCY_SECONDS:g} to {MAX_LATENCY_SECONDS:g} seconds; got {latency}"
            )
        check_stream_limits(channels, sample_rate)
        options = {"model": model, "max_speakers": max_speakers, "exclusive": bool(exclusive)}
        options["embedding_model"] = locate_embedding(str(embedding_model)) if embedding_model else None
        enrolled = EnrolledSpeakers.from_voiceprints(read_voiceprints(Path(voiceprints))) if voiceprints else None
        self._state = OnlineDiarizationState(channels, Settings.from_options(combine_options(None, options)), enrolled)
        self._rate = sample_rate
        self._channels = channels
        latency_frames = int(latency * FRAME_RATE + 1e-6)
        self._step_frames = min(latency_frames // 2, MAX_STEP_FRAMES)
        self._lookahead_frames = latency_frames - self._step_frames
        self._resampler = (
            soxr.ResampleStream(sample_rate, SAMPLE_RATE, channels) if sample_rate != SAMPLE_RATE else None
        )
        self._blocks: list[Samples] = []  # pushed since the last step
        self._window = np.zeros((channels, 0), np.float32)  # at 16 kHz, from CONTEXT_FRAMES before the final frames end
        self._pushed_sample_count = 0
        self._used_sample_count = 0
        self._step_count = 0
        self._final_frame_count = 0
        self._needs_update = False
        self._closed = False
        self._labels: dict[int, str] = {}
        self.names: dict[str, Name] = {}

    @property
    def seconds(self) -> float:
        return self._final_frame_count / FRAME_RATE

    def push(self, block: ArrayLike) -> list[Turn]:
        """Return the parts of turns that `block` makes final. It is (channels, samples), or (samples,) if mono."""
        return [turn for turns in self.steps(block) for turn in turns]

    def steps(self, block: ArrayLike) -> Iterator[list[Turn]]:
        """Yield the turns of `push` step by step, so that those at the start of a long `block` are not delayed."""
        if self._closed:
            raise InputError("this stream has been closed; start another with Live()")
        samples = convert_to_float32(block)
        if len(samples) != self._channels:
            raise AudioError(f"block must be ({self._channels} channels, samples); got {np.shape(block)}; try .T")
        if not np.isfinite(samples).all():
            raise AudioError(f"a sample after {self._pushed_sample_count / self._rate:.2f} s is NaN or infinite")
        self._blocks.append(samples)
        self._pushed_sample_count += samples.shape[1]
        self._update_models()
        while self._pushed_sample_count >= (
            end := int((self._step_count + 1) * self._step_frames * self._rate / FRAME_RATE)
        ):
            self._step_count += 1
            self._fill_window(end)
            yield self._finalize_frames(self._step_count * self._step_frames - self._lookahead_frames)

    def close(self) -> list[Turn]:
        """End the stream, and return its last turns."""
        if self._closed:
            return []
        self._closed = True
        self._fill_window(self._pushed_sample_count)
        return self._finalize_frames(int(self._pushed_sample_count * FRAME_RATE / self._rate))

    def _update_models(self) -> None:
        """Refit the models at the start of the next push, so that the caller has the last step's turns first."""
        if self._needs_update:
            with limit_threads():
                self._state.update_models()
        self._needs_update = False

    def _fill_window(self, end: int) -> None:
        """Move the samples up to `end` into the window."""
        pending = self._blocks[0] if len(self._blocks) == 1 else np.hstack([self._window[:, :0], *self._blocks])
        samples = pending[:, : end - self._used_sample_count]
        self._blocks = [pending[:, end - self._used_sample_count :]]
        self._used_sample_count = end
        if self._resampler:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples.T), last=self._closed).T
        self._window = np.hstack([self._window, samples])

    def _finalize_frames(self, stop_frame: int) -> list[Turn]:
        """Make the frames before `stop_frame` final, as far as the resampler has given them."""
        first_frame = max(self._final_frame_count - CONTEXT_FRAMES, 0)
        frame_count = self._window.shape[1] // FRAME_SAMPLES
        stop_frame = min(stop_frame, first_frame + frame_count)
        if stop_frame <= self._final_frame_count:
            return []
        self._update_models()
        with limit_threads():
            due_frames = slice(self._final_frame_count - first_frame, stop_frame - first_frame)
            activity, labels = self._state.diarize_window(self._window[:, : frame_count * FRAME_SAMPLES], due_frames)
        offset = FRAME_STEP * self._final_frame_count
        segments = sorted(
            (*span, label)
            for label in set(labels)
            for span in find_spans(activity[:, np.equal(labels, label)].sum(axis=1) > 0)
        )
        turns = [self._create_turn(offset + start, offset + stop, label) for start, stop, label in segments]
        for label in self._labels:
            self._get_speaker(label)  # a speaker may be recognized after they have stopped
        self._window = self._window[:, (max(stop_frame - CONTEXT_FRAMES, 0) - first_frame) * FRAME_SAMPLES :]
        self._final_frame_count = stop_frame
        self._needs_update = True
        return turns

    def _create_turn(self, start: int, stop: int, label: int) -> Turn:
        turn = Turn(to_seconds(start), to_seconds(stop), self._get_speaker(label))
        name = self.names.get(self._labels[label])
        return RatedTurn.from_turn(turn, name_confidence=name.confidence if name else None)

    def _get_speaker(self, label: int) -> str:
        """Return the recognised name of `label`, or else its speaker id. Ids are numbered in order of first output."""
        speaker_id = self._labels.setdefault(label, f"spk{len(self._labels) + 1:02}")
        person = self._state.recognized_names.get(label)
        return self.names.setdefault(speaker_id, Name(*person, self.seconds)).name if person else speaker_id
