"""A file lock between processes and threads. The operating system releases it when its owner exits."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class LockBusyError(Exception):
    """Another process or thread holds the lock."""


@contextmanager
def hold_file_lock(path: Path, blocking: bool = True) -> Iterator[bool]:
    """Lock the file `path`, and remove it afterwards. Yield False if the file system does not support locks."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
        try:
            is_locked = _acquire_lock(descriptor, blocking)
            if not is_locked or _refers_to_path(descriptor, path):  # else the previous owner has just removed it
                try:
                    yield is_locked
                finally:
                    with suppress(OSError):
                        path.unlink()
                return
        finally:
            os.close(descriptor)


def _acquire_lock(descriptor: int, wait: bool) -> bool:
    from filelock import lock_descriptor  # slow to import, and read-only commands take no lock

    try:
        if not lock_descriptor(descriptor, blocking=wait):
            raise LockBusyError
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        return False
    return True


def _refers_to_path(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
