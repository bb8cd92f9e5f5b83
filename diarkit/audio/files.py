"""Read-only file access: size, modification time and positional reads."""

import mimetypes
import os
import stat
import threading
from pathlib import Path

_seek_lock = threading.Lock()  # threads that read one recording share its file position


def get_file_state(file: str | Path | int) -> tuple[int, int] | None:
    """Return the size and the modification time in ns of a path or descriptor; None unless it is a regular file."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Emulate `os.pread`, which is POSIX-only. The file position is restored, since libsndfile may depend on it."""
    with _seek_lock:
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        try:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, size)
        finally:
            os.lseek(descriptor, position, os.SEEK_SET)


def has_media_suffix(name: str) -> bool:
    """Return whether the suffix of `name` is that of an audio or video format."""
    return (mimetypes.guess_type(name)[0] or "").startswith(("audio/", "video/"))
