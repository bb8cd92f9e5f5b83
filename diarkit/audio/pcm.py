"""Incremental decoding of a WAV stream or raw PCM. The length in a header is not trusted."""

import io
import struct
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import soundfile

from diarkit.audio.blocks import Samples
from diarkit.core.limits import check_stream_limits
from diarkit.errors import AudioError

# libsndfile's subtype and the bytes per sample, by ffmpeg's format name without the byte order.
ENCODINGS = {
    "u8": ("PCM_U8", 1), "s8": ("PCM_S8", 1), "mulaw": ("ULAW", 1), "alaw": ("ALAW", 1), "s16": ("PCM_16", 2),
    "s24": ("PCM_24", 3), "s32": ("PCM_32", 4), "f32": ("FLOAT", 4), "f64": ("DOUBLE", 8),
}  # fmt: skip
FORMATS = [name + order for name, (_, size) in ENCODINGS.items() for order in (("le", "be") if size > 1 else ("",))]
PADDED_24_BIT = "s24_32le"  # ALSA's S24_LE: the low three of four bytes
ENCODINGS["s24_32"] = "PCM_32", 4
FORMATS.append(PADDED_24_BIT)
# The format name, by WAV format tag and bytes per sample.
WAV_FORMATS = {
    (1, 1): "u8", (1, 2): "s16le", (1, 3): "s24le", (1, 4): "s32le", (3, 4): "f32le", (3, 8): "f64le",
    (6, 1): "alaw", (7, 1): "mulaw",
}  # fmt: skip
WAVE_FORMAT_EXTENSIBLE = 0xFFFE
TRAILER_CHUNK_IDS = b"LIST", b"id3 ", b"ID3 ", b"cue ", b"bext", b"iXML", b"JUNK", b"_PMX"
MAX_HEADER_CHUNK_BYTES = 1 << 24


class PcmFormat(NamedTuple):
    rate: int
    channels: int
    format: str


def open_pcm(chunks: Iterator[bytes], raw_format: PcmFormat | None = None) -> tuple[PcmFormat, Iterator[Samples]]:
    """Return the stream's format and its (channels, samples) blocks. Pass `raw_format` for a headerless stream."""
    pending = bytearray()

    def read_bytes(size: int) -> bytes:
        while len(pending) < size and (chunk := next(chunks, b"")):
            pending.extend(chunk)
        data = bytes(pending[:size])
        del pending[:size]
        return data

    riff_header = read_bytes(12)
    if not riff_header:
        raise AudioError("the stream is empty; check whether the upstream program failed")
    is_wav = riff_header[:4] in (b"RIFF", b"RF64") and riff_header[8:] == b"WAVE"
    if raw_format and is_wav:
        raise AudioError("the stream has a WAV header; leave out --rate, --channels and --format")
    if raw_format:
        return raw_format, decode_pcm(chain([riff_header + pending], chunks), _validate_format(raw_format))
    if not is_wav:
        raise AudioError(
            f"the stream is not a WAV, since it starts with {riff_header!r}; "
            "give --rate for raw PCM, or pipe it through `ffmpeg -i - -f wav -`"
        )
    pcm = None
    while len(chunk_header := read_bytes(8)) == 8:
        size = int.from_bytes(chunk_header[4:], "little")
        if chunk_header[:4] == b"data" and pcm:
            return pcm, decode_pcm(_strip_trailer(chain([bytes(pending)], chunks), size), pcm)
        if chunk_header[:4] == b"data" or size > MAX_HEADER_CHUNK_BYTES:
            break
        body = read_bytes(size + size % 2)
        if chunk_header[:4] == b"fmt " and len(body) >= 16:
            pcm = _validate_format(_parse_fmt_chunk(body))
    raise AudioError("the stream's WAV header is cut short or damaged")


def _parse_fmt_chunk(body: bytes) -> PcmFormat:
    tag, channels, rate, _, block_size, bits = struct.unpack_from("<HHIIHH", body)
    tag = int.from_bytes(body[24:26], "little") if tag == WAVE_FORMAT_EXTENSIBLE else tag
    sample_size = (bits + 7) // 8
    if (tag, sample_size, block_size) == (1, 3, 4 * channels):
        return PcmFormat(rate, channels, PADDED_24_BIT)
    name = WAV_FORMATS.get((tag, sample_size))
    if not name:
        raise AudioError(f"the WAV is compressed, with format tag {tag}; pipe it through `ffmpeg -i - -f wav -`")
    return PcmFormat(rate, channels, name)


def parse_padded_format(header: bytes) -> PcmFormat | None:
    """Return the format in a WAV's `header` if it is PADDED_24_BIT, which libsndfile reads as 32 bits."""
    pcm = _parse_fmt_chunk(header.partition(b"fmt ")[2][4:])
    return pcm if pcm.format == PADDED_24_BIT else None


def _validate_format(pcm: PcmFormat) -> PcmFormat:
    if pcm.format not in FORMATS:
        raise AudioError(f"--format is one of {', '.join(FORMATS)}; not {pcm.format!r}")
    check_stream_limits(pcm.channels, pcm.rate)
    return pcm


def _strip_trailer(chunks: Iterator[bytes], declared_size: int) -> Iterator[bytes]:
    """Yield all the bytes, but stop after `declared_size` if a metadata chunk starts exactly there."""
    remaining_size = declared_size
    excess = b""
    for chunk in chunks:
        yield chunk[:remaining_size]
        excess += chunk[remaining_size:]
        remaining_size = max(remaining_size - len(chunk), 0)
        if len(excess) > 4:
            break
    if excess[:4] not in TRAILER_CHUNK_IDS and excess[1:5] not in TRAILER_CHUNK_IDS:  # one byte pads an odd length
        yield from chain([excess], chunks)


def decode_pcm(chunks: Iterator[bytes], pcm: PcmFormat) -> Iterator[Samples]:
    subtype, sample_size = ENCODINGS[pcm.format.removesuffix("le").removesuffix("be")]
    layout = {"samplerate": pcm.rate, "channels": pcm.channels, "subtype": subtype, "format": "RAW"}
    endian = "BIG" if pcm.format.endswith("be") else "LITTLE"
    remainder = b""
    for chunk in chunks:
        data = remainder + chunk
        aligned_size = len(data) - len(data) % (sample_size * pcm.channels)
        remainder = data[aligned_size:]
        if aligned_size:
            block = data[:aligned_size]
            if pcm.format == PADDED_24_BIT:
                block = (np.frombuffer(block, "<u4") << 8).tobytes()
            yield soundfile.read(io.BytesIO(block), dtype="float32", always_2d=True, endian=endian, **layout)[0].T
