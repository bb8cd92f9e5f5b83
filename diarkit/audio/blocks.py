"""Re-readable audio sources, which yield (channels, samples) float32 blocks at 16 kHz."""

import copy
import os
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike, DTypeLike, NDArray

from diarkit.audio.files import read_at
from diarkit.core.limits import MAX_CHANNELS, check_audio_limits
from diarkit.errors import AudioError, OutputError
from diarkit.parallel.progress import raise_if_cancelled
from diarkit.timeline import SAMPLE_RATE, count_frames, split_range

Samples = NDArray[np.float32]  # (channels, samples), full scale at 1

BLOCK_SAMPLES = 4 * SAMPLE_RATE
INT16_SCALE = 32768


class Audio(ABC):
    """Iterate over it for blocks, or `read` any sample range. Memory use is independent of the duration."""

    channels: int
    samples: int
    kaldi_ready = False  # whether the source is a WAV that Kaldi's programs accept: 16 kHz, 16-bit, mono

    @abstractmethod
    def _fill_buffer(self, out: Samples, start: int) -> None:
        """Fill `out` with the samples from index `start`. The whole range must lie inside the recording."""

    @property
    def frames(self) -> int:
        return count_frames(self.samples)

    def read(self, start: int, stop: int) -> Samples:
        """Return the samples from `start` to `stop` as (channels, samples), zero-padded outside the recording."""
        out = np.empty((self.channels, stop - start), np.float32)
        self.read_into(out, start)
        return out

    def read_into(self, out: Samples, start: int) -> None:
        raise_if_cancelled()
        valid_start = max(-start, 0)
        valid_stop = max(min(self.samples - start, out.shape[1]), 0)
        out[:, :valid_start] = 0
        out[:, valid_stop:] = 0
        if valid_stop > valid_start:
            self._fill_buffer(out[:, valid_start:valid_stop], start + valid_start)

    def __iter__(self) -> Iterator[Samples]:
        return (self.read(start, stop) for start, stop in split_range(0, self.samples, BLOCK_SAMPLES))

    def select_channel(self, index: int) -> "Audio":
        return self if self.channels == 1 else _ChannelView(self, index)

    def get_channel_name(self, index: int) -> str:
        """Return the name of channel `index` for log messages."""
        return f"channel {index + 1}"


class _ChannelView(Audio):
    def __init__(self, source: Audio, index: int) -> None:
        self._source = source
        self._index = index
        self.channels = 1
        self.samples = source.samples

    def _fill_buffer(self, out: Samples, start: int) -> None:
        out[0] = self._source.read(start, start + out.shape[1])[self._index]


class InMemoryAudio(Audio):
    """A short (channels, samples) array that is already at 16 kHz."""

    def __init__(self, array: Samples) -> None:
        self._array = array
        self.channels, self.samples = array.shape

    def _fill_buffer(self, out: Samples, start: int) -> None:
        out[:] = self._array[:, start : start + out.shape[1]]


class RawAudio(Audio):
    """Interleaved int16 or float32 samples in a file, from byte `offset`."""

    def __init__(self, file: IO[bytes], dtype: DTypeLike, channels: int, samples: int, offset: int = 0) -> None:
        self.channels = channels
        self.samples = samples
        self._dtype = np.dtype(dtype)
        self._offset = offset
        self._descriptor = os.dup(file.fileno())
        self._file_channel_count = channels
        self._channel_slice = slice(None)
        self._owner: Audio | None = None  # in a single-channel view, keeps the descriptor's owner alive
        weakref.finalize(self, os.close, self._descriptor)

    def select_channel(self, index: int) -> Audio:
        if self.channels == 1:
            return self
        view = copy.copy(self)
        view.channels = 1
        view._channel_slice = slice(index, index + 1)
        view._owner = self
        return view

    def _fill_buffer(self, out: Samples, start: int) -> None:
        stride_bytes = self._file_channel_count * self._dtype.itemsize
        data = read_at(self._descriptor, out.shape[1] * stride_bytes, self._offset + start * stride_bytes)
        if len(data) < out.shape[1] * stride_bytes:
            raise AudioError("the file was truncated while it was being read")
        scale = np.float32(1 / INT16_SCALE if self._dtype.kind == "i" else 1)
        interleaved = np.frombuffer(data, self._dtype).reshape(-1, self._file_channel_count)
        np.multiply(interleaved.T[self._channel_slice], scale, out=out)


def spool_blocks(blocks: Iterable[NDArray[np.generic]], channels: int, dtype: DTypeLike) -> Audio:
    """Buffer (samples, channels) `blocks` in a temporary file, which is deleted with the returned audio."""
    try:
        with tempfile.TemporaryFile() as file:
            for block in blocks:
                raise_if_cancelled()
                file.write(np.ascontiguousarray(block, dtype).data)
            file.flush()
            return RawAudio(file, dtype, channels, file.tell() // (channels * np.dtype(dtype).itemsize))
    except OSError as error:
        raise OutputError(f"cannot buffer audio in {tempfile.gettempdir()}: {error.strerror}; set TMPDIR") from None


def resample_blocks(blocks: Iterable[Samples], rate: float, channels: int) -> Audio:
    """Resample (samples, channels) `blocks` from `rate` Hz to 16 kHz."""

    def validate_blocks() -> Iterator[Samples]:
        sample_count = 0
        for block in blocks:
            if not np.isfinite(block).all():
                invalid_time = (sample_count + np.isfinite(block).all(axis=1).argmin()) / rate
                raise AudioError(f"a sample at {invalid_time:.2f} s is NaN or infinite")
            sample_count += len(block)
            check_audio_limits(channels, rate, sample_count / rate)
            yield block

    def convert_blocks() -> Iterator[Samples]:
        stream = soxr.ResampleStream(rate, SAMPLE_RATE, channels, dtype="float32")
        yield from map(stream.resample_chunk, validate_blocks())
        yield stream.resample_chunk(np.empty((0, channels), np.float32), last=True)

    check_audio_limits(channels, rate, 0)
    return spool_blocks(validate_blocks() if rate == SAMPLE_RATE else convert_blocks(), channels, np.float32)


def _validate_array(array: ArrayLike) -> NDArray[np.generic]:
    samples = np.atleast_2d(array)
    if samples.ndim != 2 or samples.dtype.kind not in "fi":
        raise AudioError(
            f"audio must be (channels, samples) of floats or signed integers; got {samples.dtype} {samples.shape}"
        )
    if not 1 <= len(samples) <= MAX_CHANNELS:
        raise AudioError(f"an array is (channels, samples), and {samples.shape} has {len(samples)} channels; try .T")
    return samples


def convert_to_float32(array: ArrayLike) -> Samples:
    """Return a float32 copy of `array`, (channels, samples) or (samples,), with full scale at 1.

    Floats are not rescaled, and integers are divided by the full scale of their type. int64 gets the scale of int32: it
    is the type of a list of integers, and no audio has that many bits.
    """
    samples: NDArray[Any] = _validate_array(array)
    full_scale = 2.0 ** (8 * min(samples.itemsize, 4) - 1) if samples.dtype.kind == "i" else 1
    return (samples * (1 / full_scale)).astype(np.float32)


def audio_from_array(array: ArrayLike, sample_rate: float) -> Audio:
    """Convert `array` as in `convert_to_float32`, and resample it from `sample_rate` Hz to 16 kHz."""
    samples = _validate_array(array)
    if not 0 < sample_rate < np.inf:
        raise AudioError(f"sample_rate must be above 0, not {sample_rate}")
    check_audio_limits(len(samples), sample_rate, samples.shape[1] / sample_rate)
    blocks = (
        convert_to_float32(samples[:, start:stop]).T for start, stop in split_range(0, samples.shape[1], BLOCK_SAMPLES)
    )
    return resample_blocks(map(np.ascontiguousarray, blocks), sample_rate, len(samples))


def _to_int16(block: Samples) -> NDArray[np.int16]:
    return np.rint(block.T * INT16_SCALE).clip(-INT16_SCALE, INT16_SCALE - 1).astype(np.int16)


def quantize_to_int16(signal: Iterable[Samples]) -> Audio:
    """Quantize mono blocks as `write_wav` does, so that `run` gets the same samples as the stages."""
    return spool_blocks(map(_to_int16, signal), 1, np.int16)


def write_wav(path: Path, audio: Audio) -> None:
    container = "WAV" if 2 * audio.channels * audio.samples < 2**32 - 1024 else "RF64"
    try:
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, audio.channels, "PCM_16", format=container) as file:
            for block in audio:
                file.write(_to_int16(block))
    except (soundfile.LibsndfileError, AssertionError):  # soundfile asserts that nothing was written short
        raise OutputError(f"cannot write {path}; is the disk full?") from None
