"""Atomic file writes: a file is replaced completely or not at all."""

import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from diarkit.errors import OutputError
from diarkit.parallel.locks import LockBusyError, hold_file_lock


@contextmanager
def _reserve_temporary_path(path: Path) -> Iterator[Path]:
    """Lock and yield a hidden path beside `path` that no running writer holds. It is deleted on entry and on exit.

    Each user tries the same names in the same order, so a rerun cleans up after a killed run. A writer never waits for
    another, which may have been suspended.
    """
    target = Path(os.path.realpath(path))
    name_seed = os.fsencode(target.name + os.path.expanduser("~"))  # noqa: PTH111
    with ExitStack() as stack:
        for attempt in itertools.count():
            name_hash = hashlib.sha256(name_seed + bytes(attempt)).hexdigest()[:16]
            temporary_path = target.with_name(f".{name_hash}.part")
            with suppress(LockBusyError):
                stack.enter_context(hold_file_lock(temporary_path.with_suffix(".lock"), blocking=False))
                break
        temporary_path.unlink(missing_ok=True)
        stack.callback(temporary_path.unlink, missing_ok=True)
        yield temporary_path


def remove_temporary_file(path: Path) -> None:
    """Remove the temporary file that a killed writer of `path` has left."""
    with suppress(FileNotFoundError), _reserve_temporary_path(path):
        pass


@contextmanager
def write_atomically(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds. Permissions and symlinks are preserved.

    With `private`, a new file is readable only by its owner.
    """
    target = Path(os.path.realpath(path))
    try:
        with _reserve_temporary_path(path) as temporary_path:
            temporary_path.touch(0o600 if private or target.exists() else 0o666, exist_ok=False)
            yield temporary_path
            sync_file(temporary_path)
            copy_permissions(target, temporary_path)
            temporary_path.replace(target)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from None


def sync_file(path: Path) -> None:
    """Block until the file's contents are on disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def copy_permissions(source: Path, target: Path) -> None:
    """Copy the mode and group of `source` to `target`, if `source` exists and the change is permitted."""
    with suppress(OSError):
        shutil.copymode(source, target)
        if hasattr(os, "chown"):
            os.chown(target, -1, source.stat().st_gid)
