"""Decoding with external programs: containers through ffmpeg, and compressed SPHERE through sph2pipe.

A program gets the open file as its standard input, so no filename reaches a command line, and no shell is involved.
"""

import json
import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from diarkit.audio.blocks import BLOCK_SAMPLES, Audio, resample_blocks
from diarkit.audio.files import read_at
from diarkit.audio.headers import get_file_size, read_declared_size
from diarkit.audio.views import StackedAudio
from diarkit.core.limits import check_audio_limits
from diarkit.errors import AudioError
from diarkit.timeline import to_samples

log = logging.getLogger(__name__)

TRUNCATED_MESSAGE = "the file is truncated: it holds less audio than its header says; copy or export it again"
FFMPEG_HINT = "install ffmpeg (on Debian, `apt install ffmpeg`), or convert the file to WAV or FLAC"
INSTALL_HINTS = {
    "ffmpeg": FFMPEG_HINT,
    "ffprobe": FFMPEG_HINT,
    "tail": "install coreutils",
    "sph2pipe": "it comes with Kaldi (set KALDI_ROOT, and source path.sh), or from github.com/burrmill/sph2pipe",
}
# The file signature of each allowed ffmpeg demuxer. Playlists are excluded, since they would open other files.
DEMUXER_SIGNATURES = {
    "mov": rb".{4}(ftyp|moov|mdat|wide|free|skip)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF.{4}AVI ",
    "wav": rb"RIFF.{4}WAVE",
    "asf": rb"\x30\x26\xb2\x75",
    "ogg": rb"OggS",
    "caf": rb"caff",
    "flv": rb"FLV\x01",
    "amr": rb"#!AMR",
    "wv": rb"wvpk",
    "ac3": rb"\x0b\x77",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]|ID3",
    "mpeg": rb"\0\0\x01\xba",
    "mpegts": rb"G.{187}G.{187}G|.{4}G.{191}G.{191}G",
}
INPUT_OPTIONS = [
    "-protocol_whitelist",
    "file",
    "-format_whitelist",
    ",".join([*DEMUXER_SIGNATURES, "eac3"]),
    "-i",
    "file:/dev/stdin",
]
TRUNCATED_LOG = re.compile(r"partial file|ended prematurely|Truncating packet|moov atom not found")
DAMAGED_LOG = re.compile(r"Error while decoding|Decoding error|Error submitting packet")
TOO_MANY_CHANNELS_LOG = re.compile(r"Too many channels: (\d+)")
MAX_CODEC_PADDING_SECONDS = 0.2  # added to fill the last frame


class NoAudioStreamError(AudioError):
    """A video with no audio."""


class AudioStreamInfo(NamedTuple):
    stream_index: int
    rate: int
    channels: int
    language: str
    preroll_seconds: float  # by which codec delay starts the container before 0; ffmpeg would count from there
    end_seconds: float  # on the container's clock; 0 if undeclared


class ContainerInfo(NamedTuple):
    streams: list[AudioStreamInfo]  # those that ffmpeg can decode
    undecodable_codecs: list[str]
    seconds: float
    is_duration_exact: bool  # whether `seconds` comes from a sample count in the header


def is_container(file: IO[bytes]) -> bool:
    head = read_at(file.fileno(), 512, 0)
    return any(re.match(signature, head, re.DOTALL) for signature in DEMUXER_SIGNATURES.values())


def probe_container(file: IO[bytes]) -> ContainerInfo:
    fields = "format=format_name,start_time,duration:stream=index,sample_rate,channels,start_time,duration"
    fields += ",sample_fmt,codec_name,codec_tag_string"
    output_options = ["-select_streams", "a", "-show_entries", f"{fields}:stream_tags=language", "-of", "json"]
    with open_program_output(["ffprobe", "-v", "error", *INPUT_OPTIONS, *output_options], file) as output:
        text = output.read()
    probe_result = json.loads(text.decode(errors="replace"))
    format_info = probe_result["format"]
    # A stream has a sample format only if there is a decoder for it.
    streams = [_parse_stream(info, format_info) for info in probe_result["streams"] if "sample_fmt" in info]
    undecodable_codecs = [
        info.get("codec_name") or info["codec_tag_string"]
        for info in probe_result["streams"]
        if "sample_fmt" not in info
    ]
    if undecodable_codecs and not streams:
        raise AudioError(
            f"this ffmpeg cannot decode the file's audio ({undecodable_codecs[0]}); export it as AAC, WAV or FLAC"
        )
    if not streams:
        raise NoAudioStreamError("the file has no audio stream")
    seconds = float(format_info.get("duration", 0))
    channel_count = sum(stream.channels for stream in streams)
    for stream in streams:
        check_audio_limits(channel_count, stream.rate, seconds)
    return ContainerInfo(streams, undecodable_codecs, seconds, is_duration_exact=format_info["format_name"] == "wv")


def _parse_stream(stream_info: dict[str, Any], format_info: dict[str, Any]) -> AudioStreamInfo:
    if not stream_info.get("channels"):
        raise AudioError("the file is damaged: its audio stream has no channels")
    container_start = float(format_info.get("start_time", 0))
    stream_start = float(stream_info.get("start_time", 0)) - max(container_start, 0)
    # Other demuxers only estimate the duration.
    is_duration_declared = format_info["format_name"].startswith("mov") and "duration" in stream_info
    language = stream_info.get("tags", {}).get("language", "und")
    end_seconds = stream_start + float(stream_info["duration"]) if is_duration_declared else 0
    rate = int(stream_info.get("sample_rate", 0))
    preroll_seconds = max(-container_start, 0)
    return AudioStreamInfo(stream_info["index"], rate, stream_info["channels"], language, preroll_seconds, end_seconds)


def decode_container(file: IO[bytes]) -> Audio:
    """Stack all audio streams as channels, as for a screen recorder's sources. Skip dubbed languages."""
    streams, undecodable_codecs, seconds, is_duration_exact = probe_container(file)
    if read_declared_size(file) > get_file_size(file):
        raise AudioError(TRUNCATED_MESSAGE)
    for codec in undecodable_codecs:
        log.warning("ffmpeg cannot decode one of the file's audio streams (%s); the rest is used", codec)
    language = next((stream.language for stream in streams if stream.language != "und"), "und")
    selected_streams = [stream for stream in streams if stream.language in (language, "und")]
    if len(selected_streams) < len(streams):
        log.warning("the file has audio in several languages; only the first, %r, is used", language)
    parts = [_decode_stream(file, stream) for stream in selected_streams]
    if is_duration_exact and parts[0].samples < to_samples(seconds - MAX_CODEC_PADDING_SECONDS):
        raise AudioError(TRUNCATED_MESSAGE)
    return parts[0] if len(parts) == 1 else StackedAudio(parts)


def _decode_stream(file: IO[bytes], stream: AudioStreamInfo) -> Audio:
    """Decode `stream` on the container's clock. Silence fills the time before it starts, and any gap in it."""
    output_options = ["-ar", str(stream.rate), "-ac", str(stream.channels), "-f", "f32le"]
    stream_options = ["-map", f"0:{stream.stream_index}", "-af", "aresample=async=1:first_pts=0"]
    command = ["ffmpeg", "-nostdin", "-v", "error", "-threads", "1", "-itsoffset", f"{-stream.preroll_seconds:.6f}"]
    with open_program_output([*command, *INPUT_OPTIONS, *stream_options, *output_options, "pipe:1"], file) as output:
        stride_bytes = 4 * stream.channels
        chunks = iter(lambda: output.read(BLOCK_SAMPLES * stride_bytes), b"")
        blocks = (np.frombuffer(chunk, "<f4", len(chunk) // stride_bytes * stream.channels) for chunk in chunks)
        audio = resample_blocks((block.reshape(-1, stream.channels) for block in blocks), stream.rate, stream.channels)
    declared_samples = to_samples(stream.end_seconds)
    if stream.end_seconds and 0 < audio.samples - declared_samples < to_samples(MAX_CODEC_PADDING_SECONDS):
        audio.samples = declared_samples
    return audio


def read_sphere_header(file: IO[bytes]) -> dict[str, str]:
    """Return the header fields of a SPHERE file; none for any other format."""
    head = read_at(file.fileno(), 8192, 0).partition(b"end_head")[0].decode("latin-1")
    return dict(re.findall(r"^(\w+) -\w+ (.*)$", head, re.MULTILINE)) if head.startswith("NIST_1A") else {}


def is_shorten_compressed(file: IO[bytes]) -> bool:
    return "embedded-shorten" in read_sphere_header(file).get("sample_coding", "")


def read_sphere_duration(file: IO[bytes]) -> float:
    header = read_sphere_header(file)
    try:
        sample_count, rate, channels = (int(header[name]) for name in ("sample_count", "sample_rate", "channel_count"))
        seconds = sample_count / max(rate, 1)
    except (KeyError, ValueError, OverflowError):
        raise AudioError("the SPHERE header lacks an integer sample_count, sample_rate or channel_count") from None
    check_audio_limits(channels, rate, seconds)
    return seconds


def decompress_shorten(file: IO[bytes], wav: IO[bytes]) -> None:
    with open_program_output(["sph2pipe", "-f", "wav", "-p", "/dev/stdin"], file) as output:
        shutil.copyfileobj(output, wav)
    wav.flush()


def require_program(program: str) -> None:
    if not shutil.which(program):
        raise AudioError(f"this kind of file needs {program}, which is not on PATH; {INSTALL_HINTS[program]}")


@contextmanager
def open_program_output(command: list[str], file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Run `command` on `file`, and yield its stdout.

    Its stderr is checked too, since ffmpeg exits with 0 after a damaged file.
    """
    require_program(command[0])
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    with tempfile.TemporaryFile() as stderr_file:
        with subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE, stderr=stderr_file) as process:
            try:
                yield process.stdout  # type: ignore[misc]
            except BaseException:
                process.kill()
                raise
        stderr_file.seek(0)
        stderr = stderr_file.read(1 << 20).decode(errors="replace")
    stderr = re.sub(r"\[[^]]* @ \w+\] |file:/dev/stdin: ", "", stderr)
    if TRUNCATED_LOG.search(stderr):
        raise AudioError(TRUNCATED_MESSAGE)
    if match := TOO_MANY_CHANNELS_LOG.search(stderr):
        raise AudioError(f"{match[1]} channels are more than {command[0]} decodes; choose some of them")
    if process.returncode or DAMAGED_LOG.search(stderr):
        raise AudioError(f"the file is damaged, or not audio; {command[0]} says: {' '.join(stderr[-400:].split())}")
