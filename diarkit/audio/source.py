"""An entry of wav.scp: a path, `file.ark:offset`, or a shell command that ends in `|`.

This is the only module that runs text from a table as a command.
"""

import errno
import io
import logging
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import IO

from diarkit.audio.blocks import Audio
from diarkit.audio.decode import decode_file, read_declared_duration
from diarkit.audio.files import get_file_state
from diarkit.audio.headers import get_file_size
from diarkit.audio.programs import NoAudioStreamError
from diarkit.audio.views import StackedAudio
from diarkit.core.limits import MAX_CHANNELS
from diarkit.errors import AudioError, OutputError
from diarkit.parallel.progress import raise_if_cancelled
from diarkit.timeline import split_range

log = logging.getLogger(__name__)

SIGPIPE_EXIT_STATUS = 141
ESTIMATED_BYTES_PER_SECOND = 32000  # 16-bit mono at 16 kHz
ARK_OFFSET = re.compile(r"(.+):(\d{1,18})")
# The entry for a filename that a table cannot store literally.
ESCAPED_PATH_ENTRY = re.compile(r"cat \$'((?:[\w/.-]|\\x[0-9a-f]{2})+)' \|", re.ASCII)


def make_wav_entry(path: Path) -> str:
    """Return an entry that reads `path` from any directory, and is never misread as a command or an archive."""
    text = str(path.absolute())
    if re.search("[\n\r\ud800-\udfff]", text):
        escaped = re.sub(rb"[^\w/.-]", lambda match: b"\\x%02x" % match[0][0], os.fsencode(text))
        return f"cat $'{escaped.decode()}' |"
    is_ambiguous = text.endswith("|") or text != text.strip() or ARK_OFFSET.fullmatch(text)
    return f"cat {shlex.quote(text)} |" if is_ambiguous else text


def is_pipe(entry: str) -> bool:
    return entry.endswith("|")


def is_escaped_path(entry: str) -> bool:
    return any(entry == make_wav_entry(Path(path)) for path in list_entry_paths(entry)[:2])


def list_commands(entries: Iterable[str]) -> list[str]:
    """Return the entries that are commands, other than those with which `make_wav_entry` reads an oddly named file."""
    return [entry for entry in entries if is_pipe(entry) and not is_escaped_path(entry)]


def announce_commands(entries: Iterable[str]) -> None:
    """Log the commands among `entries`, before a caller from which the user would not expect it runs them."""
    commands = list_commands(entries)
    if commands:
        log.warning("running %d of wav.scp's commands to read the audio, such as %.200r", len(commands), commands[0])


def list_entry_paths(entry: str) -> list[str]:
    """Return the file of an entry, or each word of a command that might be a path."""
    if not is_pipe(entry):
        match = ARK_OFFSET.fullmatch(entry)
        return [match[1] if match else entry]
    if match := ESCAPED_PATH_ENTRY.fullmatch(entry):
        return [os.fsdecode(match[1].encode().decode("unicode_escape").encode("latin-1"))]
    lexer = shlex.shlex(entry, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        words = [os.path.expandvars(os.path.expanduser(word)) for word in lexer]  # noqa: PTH111
    except ValueError:
        words = entry.split()
    words = [word for previous, word in pairwise(["", *words]) if not previous.endswith(">")]  # skip outputs
    return words + [word.partition("=")[2] for word in words if "=" in word]


FileStateGetter = Callable[[str], tuple[int, int] | None]  # `get_file_state`, or a cached version of it


def compute_fingerprint(entry: str, get_state: FileStateGetter = get_file_state) -> list[tuple[int, int]]:
    """Return the size and modification time of each file of `entry`, to detect changes without decoding."""
    return [state for state in map(get_state, list_entry_paths(entry)) if state]


def is_missing(entry: str) -> bool:
    return not is_pipe(entry) and not compute_fingerprint(entry)


def read_entry_duration(entry: str) -> float | None:
    """Return the duration in seconds from the header of a plain file, or None. A command is not run."""
    with suppress(OSError, ValueError), Path(entry).open("rb") as file:
        return read_declared_duration(file)
    return None


def estimate_entry_duration(entry: str) -> float:
    """Return the duration in seconds from the header; for a pipe or an archive, estimate it from file sizes."""
    return (
        read_entry_duration(entry) or sum(size for size, _ in compute_fingerprint(entry)) / ESTIMATED_BYTES_PER_SECOND
    )


def lacks_audio_stream(path: Path) -> bool:
    """Return whether `path` is a video with no audio. An unreadable file gives False, and fails when it is used."""
    try:
        with path.open("rb") as file:
            read_declared_duration(file)
    except (AudioError, OSError) as error:
        return isinstance(error, NoAudioStreamError)
    return False


def check_header(entry: str) -> None:
    """Raise AudioError if the file is missing, or has no audio header. A command is not run."""
    if is_missing(entry):
        raise AudioError("no such file; relative paths start at the working directory")
    if not is_pipe(entry) and not ARK_OFFSET.fullmatch(entry):
        with Path(entry).open("rb") as file:
            read_declared_duration(file)


def open_entry(recording: str, entry: str) -> Audio:
    try:
        if "\0" in entry:
            raise AudioError("a path or command cannot hold a NUL character")
        with _open_entry_file(entry) as file:
            return decode_file(file)
    except AudioError as error:
        raise AudioError(f"recording {recording} ({entry}): {error}") from None
    except OSError as error:
        message = f"recording {recording} ({entry}): {error.strerror}"
        if error.errno == errno.ENOSPC:  # not an AudioError, after which a report would continue without audio
            raise OutputError(f"{message} for a copy in {tempfile.gettempdir()}; set TMPDIR") from None
        raise AudioError(message) from None


def open_stream(stream: IO[bytes]) -> Audio:
    """Decode the remainder of an open file, socket or pipe. It is read to its end, and left open."""
    with tempfile.TemporaryFile() as file:
        save_stream(stream, file)
        return decode_file(file)


def save_stream(stream: IO[bytes], file: IO[bytes]) -> None:
    if isinstance(stream, io.TextIOBase):
        raise AudioError("this file is open as text; open it with mode 'rb', or give sys.stdin.buffer")
    while block := stream.read(1 << 20):
        raise_if_cancelled()
        file.write(block)
    if not file.tell():
        raise AudioError("the stream is empty; if it has been read already, seek to its start")


def open_microphones(entries: Mapping[str, str]) -> Audio:
    """Stack the channels of all recordings of a meeting. `entries` maps recording ids to wav.scp entries."""
    parts: list[Audio] = []
    channel_count = len(entries)  # a lower bound, until all are open
    for recording, entry in entries.items():
        if channel_count <= MAX_CHANNELS:
            parts.append(open_entry(recording, entry))
            channel_count += parts[-1].channels - 1
    if channel_count > MAX_CHANNELS:
        raise AudioError(f"the meeting has more channels than the limit of {MAX_CHANNELS}; choose some of its files")
    return parts[0] if len(parts) == 1 else StackedAudio(parts, list(entries))


@contextmanager
def _open_entry_file(entry: str) -> Iterator[IO[bytes]]:
    archive_match = ARK_OFFSET.fullmatch(entry)
    if not archive_match and not is_pipe(entry):
        with Path(entry).open("rb") as file:
            if not file.seekable():
                raise AudioError("a stream cannot be read twice; save it to a file first")
            yield file
        return
    with tempfile.TemporaryFile() as file:
        if archive_match:
            _copy_from_archive(Path(archive_match[1]), int(archive_match[2]), file)
        else:
            _capture_output(entry[:-1], file)
        file.flush()
        yield file


def _copy_from_archive(archive: Path, offset: int, target: IO[bytes]) -> None:
    with archive.open("rb") as file:
        file.seek(offset)
        header = file.read(8)
        if header[:4] != b"RIFF":
            raise AudioError("no WAV starts at that offset; were the archive and wav.scp written together?")
        target.write(header)
        for start, stop in split_range(0, int.from_bytes(header[4:], "little"), 1 << 20):
            if not target.write(file.read(stop - start)):
                break


def _capture_output(command: str, target: IO[bytes]) -> None:
    process = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], stdin=subprocess.DEVNULL, stdout=target, stderr=subprocess.PIPE
    )
    # sox exits with 0 after a failed write, and a header written for a pipe does not reveal the truncation.
    size = get_file_size(target)
    os.lseek(target.fileno(), size, os.SEEK_SET)
    os.write(target.fileno(), b"\0")  # fails if the disk is full
    os.ftruncate(target.fileno(), size)
    # An upstream command gets SIGPIPE when a downstream one, such as `sox ... trim`, stops reading.
    if process.returncode not in (0, SIGPIPE_EXIT_STATUS):
        stderr = " ".join(process.stderr.decode(errors="replace")[-600:].split())
        raise AudioError(f"the command failed with status {process.returncode}" + (f": {stderr}" if stderr else ""))
