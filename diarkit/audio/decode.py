"""Decode an audio file completely or raise AudioError. libsndfile can silently stop early, so lengths are checked."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import soundfile

from diarkit.audio import headers, programs
from diarkit.audio.blocks import BLOCK_SAMPLES, Audio, RawAudio, Samples, resample_blocks
from diarkit.audio.files import get_file_state, read_at
from diarkit.audio.headers import RiffChunk
from diarkit.audio.pcm import decode_pcm, parse_padded_format
from diarkit.audio.programs import TRUNCATED_MESSAGE
from diarkit.core.limits import TOO_MANY_CHANNELS_MESSAGE, check_audio_limits
from diarkit.errors import AudioError
from diarkit.timeline import SAMPLE_RATE, split_range

log = logging.getLogger(__name__)

# libsndfile's log messages for a truncated AIFF, AU, W64, RF64, RIFX, VOC or Ogg file.
TRUNCATED_CHUNK_LOG = re.compile(
    r"^\s*(?:SSND|Data Size|riff|Riff size|RIFX)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE
)
TRUNCATED_STREAM_LOG = re.compile(
    r"lacks an end-of-stream bit|does not match value from 'ds64'|Junk after the last page|Seems to be a truncated"
)
FILE_CHANGED_MESSAGE = "the file changed while it was being read; run again"
EXCESS_AUDIO_MESSAGE = "the file holds more audio than its header says; export it again"
HEADER_SIZED_FORMATS = ("AIFF", "AU", "CAF", "NIST", "RF64", "W64", "WAV")  # only the header marks the last sample
CONCATENATED_MESSAGE = (
    "it is several files end to end, of which only the first could be read; join their audio with sox or ffmpeg"
)


class UnknownFormatError(AudioError):
    """libsndfile cannot open the file."""


class SequentialSoundFile(soundfile.SoundFile):
    """Disable seeking: soundfile seeks after every read if it can, which disturbs the MP3 decoder."""

    def seekable(self) -> bool:
        return False


class InPlaceWav(RawAudio):
    """A 16-bit WAV that is read repeatedly with no copy, so the file must not change."""

    def __init__(self, file: IO[bytes], channels: int, data: RiffChunk) -> None:
        super().__init__(file, "<i2", channels, data.size // (2 * channels), data.offset)
        self._initial_state = get_file_state(self._descriptor)

    def _fill_buffer(self, out: Samples, start: int) -> None:
        super()._fill_buffer(out, start)
        if get_file_state(self._descriptor) != self._initial_state:
            raise AudioError(FILE_CHANGED_MESSAGE)


def decode_file(file: IO[bytes]) -> Audio:
    """Decode all the audio in an open, seekable file."""
    file.flush()
    initial_state = get_file_state(file.fileno())
    audio = _decode_by_format(file)
    if get_file_state(file.fileno()) != initial_state:
        raise AudioError(FILE_CHANGED_MESSAGE)
    return audio


def _decode_by_format(file: IO[bytes]) -> Audio:
    if programs.is_shorten_compressed(file):
        return _decode_shortened(file)
    data = headers.find_wav_data(file)
    if data and not data.is_open_ended and headers.has_second_wav(file, data):
        raise AudioError(CONCATENATED_MESSAGE)
    try:
        sound_file = _open_from_start(file)
    except UnknownFormatError:
        if programs.is_container(file):
            return programs.decode_container(file)
        raise
    with sound_file:
        _get_validated_duration(sound_file)
        return _decode_wav(file, sound_file, data) if data else _decode_other(file, sound_file)


def read_declared_duration(file: IO[bytes]) -> float:
    """Return the duration in seconds from the header, without decoding."""
    if programs.is_shorten_compressed(file):
        programs.require_program("sph2pipe")
        return programs.read_sphere_duration(file)
    try:
        with _open_from_start(file) as sound_file:
            return _get_validated_duration(sound_file)
    except UnknownFormatError:
        if programs.is_container(file):
            return programs.probe_container(file).seconds
        raise


def _get_validated_duration(sound_file: soundfile.SoundFile) -> float:
    is_unknown = sound_file.frames > 2**62  # a streamed file may declare no length
    seconds = 0 if is_unknown else sound_file.frames / sound_file.samplerate
    check_audio_limits(sound_file.channels, sound_file.samplerate, seconds)
    return seconds


def _decode_shortened(file: IO[bytes]) -> Audio:
    seconds = programs.read_sphere_duration(file)
    with tempfile.TemporaryFile() as wav:
        programs.decompress_shorten(file, wav)
        audio = decode_file(wav)
    if audio.samples / SAMPLE_RATE < seconds - 0.1:
        raise AudioError(TRUNCATED_MESSAGE)
    audio.kaldi_ready = False  # wav.scp would name the SPHERE file, not this WAV
    return audio


def _open_from_start(file: IO[bytes], **raw_format: Any) -> soundfile.SoundFile:
    file.flush()
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    try:
        return _open_sound_file(file, **raw_format)
    except UnknownFormatError:
        if programs.read_sphere_header(file):
            programs.read_sphere_duration(file)  # raises a more specific error than libsndfile for a bad header
        raise


def _open_sound_file(file: IO[bytes], **raw_format: Any) -> soundfile.SoundFile:
    # Duplicate the descriptor, since libsndfile closes it even on failure.
    try:
        return SequentialSoundFile(os.dup(file.fileno()), **raw_format)
    except soundfile.LibsndfileError as error:
        if re.search("Too many channels|Bad channel count", error.error_string):
            raise AudioError(TOO_MANY_CHANNELS_MESSAGE) from None
        raise UnknownFormatError(
            f"not audio that diarkit reads ({error.error_string.rstrip('.')}); "
            "convert it to WAV or FLAC, or decode it with a pipe in wav.scp"
        ) from None


def _decode_wav(file: IO[bytes], sound_file: soundfile.SoundFile, data: RiffChunk) -> Audio:
    available_bytes = headers.get_file_size(file) - data.offset
    # sox predicts the size that it writes to a pipe, and may be wrong by a few samples.
    if not data.is_open_ended and available_bytes < data.size - 32 * sound_file.channels:
        raise AudioError(TRUNCATED_MESSAGE)
    is_raw_readable = soundfile.check_format("RAW", sound_file.subtype)
    has_excess_audio = not data.is_open_ended and headers.has_samples_after_chunk(file, data)
    if has_excess_audio:
        if not is_raw_readable:
            raise AudioError(EXCESS_AUDIO_MESSAGE)
        log.warning("a WAV holds more audio than its header says, as when a recorder is cut off; all of it is read")
    should_read_to_end = data.is_open_ended or has_excess_audio
    data_size = available_bytes if should_read_to_end else min(available_bytes, data.size)
    if sound_file.subtype == "PCM_16" and sound_file.samplerate == SAMPLE_RATE:
        audio = InPlaceWav(file, sound_file.channels, RiffChunk(data.offset, data_size))
        audio.kaldi_ready = sound_file.channels == 1 and not has_excess_audio
        return audio
    if sound_file.subtype == "PCM_32" and (pcm := parse_padded_format(read_at(file.fileno(), data.offset, 0))):
        byte_ranges = split_range(data.offset, data.offset + data_size, BLOCK_SAMPLES)
        chunks = (read_at(file.fileno(), stop - start, start) for start, stop in byte_ranges)
        return resample_blocks((block.T for block in decode_pcm(chunks, pcm)), pcm.rate, pcm.channels)
    if not should_read_to_end or not is_raw_readable:
        return resample_blocks(_read_blocks(sound_file), sound_file.samplerate, sound_file.channels)
    with tempfile.TemporaryFile() as headerless_file:
        file.seek(data.offset)
        shutil.copyfileobj(file, headerless_file)
        layout = {"samplerate": sound_file.samplerate, "channels": sound_file.channels, "subtype": sound_file.subtype}
        with _open_from_start(headerless_file, format="RAW", endian="LITTLE", **layout) as raw_file:
            return resample_blocks(_read_blocks(raw_file), raw_file.samplerate, raw_file.channels)


def _decode_other(file: IO[bytes], sound_file: soundfile.SoundFile) -> Audio:
    if headers.has_second_stream(file, sound_file.format):
        raise AudioError(CONCATENATED_MESSAGE)
    decoder_log = sound_file.extra_info
    chunk_sizes = TRUNCATED_CHUNK_LOG.findall(decoder_log)
    if TRUNCATED_STREAM_LOG.search(decoder_log) or any(int(size) > int(actual) + 8 for size, actual in chunk_sizes):
        raise AudioError(TRUNCATED_MESSAGE)
    is_header_sized = sound_file.format in HEADER_SIZED_FORMATS and soundfile.check_format("RAW", sound_file.subtype)
    if sound_file.format == "FLAC":
        blocks = _read_flac_blocks(file, sound_file.frames)
    else:
        blocks = _read_blocks(sound_file, sound_file.frames) if is_header_sized else _read_blocks(sound_file)
    audio = resample_blocks(blocks, sound_file.samplerate, sound_file.channels)
    if is_header_sized and headers.has_unread_samples(file):
        raise AudioError(EXCESS_AUDIO_MESSAGE)
    if sound_file.format == "MP3" and headers.has_unread_mp3_frames(file):
        if headers.has_mp3_length_header(file):
            raise AudioError(CONCATENATED_MESSAGE)
        return _decode_mp3_stream(file)
    if audio.samples / SAMPLE_RATE < _read_declared_sample_count(file, sound_file) / sound_file.samplerate - 0.1:
        raise AudioError(TRUNCATED_MESSAGE)
    return audio


def _read_flac_blocks(file: IO[bytes], declared_sample_count: int) -> Iterator[Samples]:
    """Yield all blocks. libsndfile stops at the header's sample count, so it reads a copy with that cleared."""
    with tempfile.TemporaryFile() as copy:
        file.seek(0)
        shutil.copyfileobj(file, copy)
        copy.flush()
        headers.clear_flac_sample_count(copy)
        with _open_from_start(copy) as sound_file:
            yield from _read_blocks(sound_file, declared_sample_count)
            try:
                excess_blocks = list(_read_blocks(sound_file, 1))
            except AudioError:  # a tag follows the audio
                return
            if excess_blocks:
                log.warning("a FLAC holds more audio than its header says; all of it is read")
                yield from chain(excess_blocks, _read_blocks(sound_file))


def _decode_mp3_stream(file: IO[bytes]) -> Audio:
    """Decode an MP3 with no length header through a pipe.

    From a file, libsndfile would estimate the length from the first frame's bit rate, and stop there.
    """
    tail = programs.open_program_output(["tail", "-c", f"+{headers.find_mp3_start(file) + 1}"], file)
    with tail as pipe, _open_sound_file(pipe) as sound_file:
        return resample_blocks(_read_blocks(sound_file), sound_file.samplerate, sound_file.channels)


def _read_declared_sample_count(file: IO[bytes], sound_file: soundfile.SoundFile) -> int:
    """Return the sample count that the file declares, or 0 if libsndfile only estimates it."""
    head = read_at(file.fileno(), 4096, 0)
    if sound_file.format == "NIST" and (match := re.search(rb"sample_count -i (\d{1,18})", head)):
        return int(match[1])
    if not _get_validated_duration(sound_file):
        return 0
    is_estimated = sound_file.format == "MP3" and not headers.has_mp3_length_header(file)
    return 0 if is_estimated else int(sound_file.frames)


def _read_blocks(sound_file: soundfile.SoundFile, remaining_samples: int = 2**63) -> Iterator[Samples]:
    try:
        while remaining_samples:
            block = sound_file.read(min(BLOCK_SAMPLES, remaining_samples), dtype="float32", always_2d=True)
            if not len(block):
                break
            remaining_samples -= len(block)
            yield block
    except soundfile.LibsndfileError as error:
        raise AudioError(f"the file is truncated or damaged ({error.error_string.rstrip('.')})") from None
