"""Length checks on a file's raw bytes, for the cases in which libsndfile or ffmpeg would silently stop early."""

import os
import re
import struct
from typing import IO, NamedTuple

from diarkit.audio.files import read_at

SCAN_BYTES = 1 << 20  # read at a time
MAX_TRAILER_BYTES = 4096  # of undeclared tags or padding after the audio
MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2-\xf5\xfa-\xfd]")
LATER_OGG_PAGE = re.compile(rb"OggS\0[\0\1\4\5]")
STREAM_SIGNATURES = {"OGG": b"OggS\0\2" + bytes(8), "FLAC": b"fLaC\0\0\0\x22"}
ASF_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class RiffChunk(NamedTuple):
    offset: int
    size: int

    @property
    def is_open_ended(self) -> bool:
        """Whether `size` is a placeholder, left by a writer that could not seek back in a pipe."""
        return self.size in (0, 0xFFFFFFFF) or 0x7FFF0000 <= self.size <= 0x80000000

    @property
    def end(self) -> int:
        return self.offset + self.size + self.size % 2


def get_file_size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def find_wav_data(file: IO[bytes]) -> RiffChunk | None:
    """Return the data chunk of a RIFF WAV; None for any other file."""
    head = read_at(file.fileno(), 12, 0)
    offset = 12
    while head[:4] + head[8:] == b"RIFFWAVE" and len(header := read_at(file.fileno(), 8, offset)) == 8:
        name, size = struct.unpack("<4sI", header)
        if name == b"data":
            return RiffChunk(offset + 8, size)
        offset = RiffChunk(offset + 8, size).end
    return None


def has_samples_after_chunk(file: IO[bytes], data: RiffChunk) -> bool:
    """Return whether samples follow a WAV's `data` chunk, as when its recorder was interrupted or exceeded 4 GB."""
    trailer = read_at(file.fileno(), SCAN_BYTES, data.end)
    trailer_size = get_file_size(file) - data.end
    if trailer_size <= MAX_TRAILER_BYTES or trailer.startswith(b"ID3") or not any(trailer):
        return False
    # Another chunk may follow, with or without the pad byte of the data chunk.
    candidate_headers = trailer[:8], read_at(file.fileno(), 8, data.offset + data.size)
    return not any(
        re.match(rb"[\w ]{4}", header) and int.from_bytes(header[4:], "little") <= trailer_size
        for header in candidate_headers
    )


def has_unread_samples(file: IO[bytes]) -> bool:
    """Return whether samples, not a chunk or tag, follow the decoder's position in an uncompressed non-WAV file."""
    trailer = read_at(file.fileno(), SCAN_BYTES, os.lseek(file.fileno(), 0, os.SEEK_CUR))
    return (
        len(trailer) > MAX_TRAILER_BYTES and any(trailer) and not re.match(rb"\0{0,7}(ID3|[A-Za-z(][\w )]{3})", trailer)
    )


def clear_flac_sample_count(file: IO[bytes]) -> None:
    """Set the 36-bit sample count of STREAMINFO to 0, which means unknown."""
    offset = find_mp3_start(file) + 21
    file.seek(offset)
    file.write(bytes([read_at(file.fileno(), 1, offset)[0] & 0xF0, 0, 0, 0, 0]))
    file.flush()


def has_second_wav(file: IO[bytes], data: RiffChunk) -> bool:
    return bool(re.search(rb"RIFF.{4}WAVE", read_at(file.fileno(), MAX_TRAILER_BYTES, data.end), re.DOTALL))


def has_second_stream(file: IO[bytes], format_name: str) -> bool:
    """Return whether a second Ogg or FLAC stream starts after the first."""
    signature = STREAM_SIGNATURES.get(format_name)
    if not signature:
        return False
    head = read_at(file.fileno(), SCAN_BYTES, 0)
    page = LATER_OGG_PAGE.search(head) if format_name == "OGG" else None  # multiplexed streams all start before it
    offsets = range(page.start() if page else head.find(signature) + 1, get_file_size(file), SCAN_BYTES)
    return any(signature in read_at(file.fileno(), SCAN_BYTES + len(signature), offset) for offset in offsets)


def find_mp3_start(file: IO[bytes]) -> int:
    """Return the offset after the ID3 tags, which may contain a picture."""
    offset = 0
    while len(tag := read_at(file.fileno(), 10, offset)) == 10 and tag.startswith(b"ID3"):
        offset += 10 + sum(byte << 7 * index for index, byte in enumerate(tag[:5:-1]))
    return offset


def has_mp3_length_header(file: IO[bytes]) -> bool:
    return bool(re.search(rb"Xing|Info", read_at(file.fileno(), 64, find_mp3_start(file))))


def has_unread_mp3_frames(file: IO[bytes]) -> bool:
    """Return whether MP3 frames follow the decoder's position.

    The sync pattern occurs at least once in 1441 bytes of MP3, and once in 6554 random bytes.
    """
    trailer = read_at(file.fileno(), SCAN_BYTES, os.lseek(file.fileno(), 0, os.SEEK_CUR))
    return len(MP3_FRAME.findall(trailer)) > 8 + len(trailer) / 3000


def read_declared_size(file: IO[bytes]) -> int:
    """Return the size in bytes that the header of an AVI, CAF or ASF file declares; 0 if it declares none."""
    head = read_at(file.fileno(), 2 * MAX_TRAILER_BYTES, 0)
    if head[:4] + head[8:12] == b"RIFFAVI ":
        riff = RiffChunk(8, int.from_bytes(head[4:8], "little"))
        return 0 if riff.is_open_ended else riff.offset + riff.size
    if head.startswith(b"caff") and (data := re.search(rb"data(\0\0\0.{5})", head, re.DOTALL)):
        return data.end() + int.from_bytes(data[1], "big")
    fields = head.partition(ASF_PROPERTIES_GUID)[2]
    if head.startswith(b"\x30\x26\xb2\x75") and len(fields) > 72:
        is_broadcast = fields[72] & 1
        return 0 if is_broadcast else int.from_bytes(fields[24:32], "little")
    return 0
