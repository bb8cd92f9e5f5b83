"""Overwrite protection and backups for user-specified output files."""

import filecmp
import logging
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from diarkit.errors import OutputError
from diarkit.formats.atomic import write_atomically
from diarkit.formats.text import check_target, join_lines, read_bytes

log = logging.getLogger(__name__)


def check_overwrite(path: Path, lines: Iterable[str], inputs: Iterable[Path], force: bool) -> None:
    """Raise OutputError if `path` is one of `inputs` or, without `force`, has contents other than `lines`."""
    check_target(path, lambda _: None, "a file")
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise OutputError(f"{path} is an input, so it is left alone; choose another name")
    if not force and read_bytes(path) not in (b"", join_lines(lines).encode(errors="surrogateescape")):
        raise OutputError(f"{path} exists, so it is left alone; choose another name, or replace it with --force")


@contextmanager
def replace_with_backup(path: Path) -> Iterator[Path]:
    """Wrap `write_atomically` for a command with no --force: back up the existing file if its contents differ."""
    with write_atomically(path) as temporary_path:
        yield temporary_path
        if path.exists() and path.stat().st_size and not filecmp.cmp(path, temporary_path, shallow=False):
            original_path = path.resolve() if path.is_symlink() else path
            log.warning("%s is replaced; what it held is now in %s", path, copy_to_backup(original_path))


def copy_to_backup(path: Path, *siblings: Path) -> Path:
    """Return a copy of `path` in a new backup directory, with its `siblings`. If a copy fails, nothing is left."""
    directory = create_backup_directory(path.parent)
    try:
        for source in path, *siblings:
            shutil.copy2(source, directory / source.name)
        return directory / path.name
    except OSError:
        shutil.rmtree(directory)
        raise


def create_backup_directory(parent: Path) -> Path:
    """Create a unique directory under `parent`/.backup, so that no backup, ours or Kaldi's, is overwritten."""
    (parent / ".backup").mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent / ".backup"))
