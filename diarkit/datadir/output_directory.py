"""Output directories: created by diarkit or rejected, locked for one writer, and published completely or not at all.

A file that diarkit did not write, or that was edited since, is never deleted or overwritten: it moves to `.backup/`.
"""

import hashlib
import json
import logging
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from diarkit.audio.files import get_file_state
from diarkit.audio.source import list_entry_paths
from diarkit.core.lazy import lazy_property
from diarkit.datadir.tables import TableLines
from diarkit.errors import OutputError
from diarkit.formats.datadir import UNFINISHED_MARKER, WORK_DIRECTORY
from diarkit.formats.output_files import create_backup_directory
from diarkit.formats.text import join_lines, write_lines
from diarkit.parallel.locks import LockBusyError, hold_file_lock

log = logging.getLogger(__name__)

# Tables that other tools add, and that would no longer match once the utterances change.
UTTERANCE_TABLE_PATTERNS = (
    "segments",
    "text",
    "feats.scp",
    "vad.scp",
    "cmvn.scp",
    "utt2*",
    "spk2*",
    "reco2dur",
    "split[0-9]*",
)
PUBLISHED_LAST = ("wav.scp", "rttm")  # so a reader that finds these also finds all other files


@contextmanager
def lock_output_directory(
    path: Path, command: str, inputs: Iterable[Path] = (), entries: Iterable[str] = ()
) -> Iterator["OutputDirectory"]:
    """Create and lock `path` for `diarkit COMMAND`, which reads the directories `inputs` and the audio `entries`."""
    path = Path(os.path.abspath(path))  # noqa: PTH100
    try:
        _check_output_directory(path, command, inputs, entries)
        (path / WORK_DIRECTORY).mkdir(parents=True, exist_ok=True)
        with lock_for_writing(path, path / WORK_DIRECTORY / "lock"):
            if not (path / WORK_DIRECTORY / "command").exists():
                write_lines(path / WORK_DIRECTORY / "command", [command])
            yield OutputDirectory(path)
    except OSError as error:
        raise OutputError(f"cannot write {error.filename or path}: {error.strerror}") from None


@contextmanager
def lock_for_writing(path: Path, lock_file: Path) -> Iterator[None]:
    try:
        with hold_file_lock(lock_file, blocking=False) as is_locked:
            if not is_locked:
                log.warning("%s: this file system has no locks, so do not run a second stage here concurrently", path)
            yield
    except LockBusyError:
        raise OutputError(f"{path}: another diarkit is writing here; wait for it, or choose another") from None


def _check_output_directory(path: Path, command: str, inputs: Iterable[Path], entries: Iterable[str]) -> None:
    if not path.exists():
        return
    if any(path.samefile(directory) for directory in inputs):
        raise OutputError(f"{path} is both input and output; choose another directory for the output")
    if has_foreign_files(path):
        raise OutputError(f"{path} holds files that diarkit did not write; choose a new or empty directory")
    command_path = path / WORK_DIRECTORY / "command"
    previous_command = command_path.read_text().strip() if command_path.exists() else command
    if previous_command != command:
        raise OutputError(
            f"{path} is the output of `diarkit {previous_command}`; choose another directory, or remove it"
        )
    resolved_path = path.resolve()
    for directory in {
        Path(name).parent for entry in entries for name in list_entry_paths(entry) if get_file_state(name)
    }:
        if directory.resolve() in (resolved_path, resolved_path / "wav"):
            raise OutputError(f"{path} holds files that this command reads; choose another directory for the output")


def has_foreign_files(path: Path) -> bool:
    """Return whether `path` is a non-empty directory that diarkit has never used for output."""
    return path.exists() and any(path.iterdir()) and not (path / WORK_DIRECTORY).is_dir()


def _compute_signature(path: Path) -> str | None:
    state = get_file_state(path)
    if not state:
        return None
    return str(state) if path.suffix in (".wav", ".ark") else hashlib.sha256(path.read_bytes()).hexdigest()


class OutputDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest_path = path / WORK_DIRECTORY / "published.json"
        manifest = json.loads(self._manifest_path.read_text()) if self._manifest_path.exists() else {}
        self._digest: str = manifest.get("stamp", "")
        self._signatures: dict[str, str | None] = manifest.get("files", {})
        self._modes: dict[str, int] = {}  # permissions of invalidated files, inherited by their replacements

    def is_up_to_date(self, digest: str) -> bool:
        """Return whether the output with this `digest` was published, and all its files are unchanged."""
        is_complete = digest == self._digest and not (self.path / UNFINISHED_MARKER).exists()
        return is_complete and all(
            _compute_signature(self.path / name) == signature for name, signature in self._signatures.items()
        )

    def invalidate_outputs(self, only: Collection[str] | None = None) -> None:
        """Remove the published files, or those in `only`, so that stale output is not read as current."""
        (self.path / UNFINISHED_MARKER).touch()
        for name in sorted(self._signatures, key=lambda name: name not in PUBLISHED_LAST):
            if only is None or name in only:
                if (self.path / name).is_file():
                    self._modes[name] = stat.S_IMODE((self.path / name).stat().st_mode)
                if _compute_signature(self.path / name) == self._signatures.pop(name):
                    (self.path / name).unlink()
                self._move_to_backup(name)
        for pattern in UTTERANCE_TABLE_PATTERNS if only is None else ():
            for path in sorted(self.path.glob(pattern)):
                self._move_to_backup(path.name)

    @contextmanager
    def publish_draft(self, digest: str) -> Iterator[Path]:
        """Yield a draft directory, and then move its files into the output. Call `invalidate_outputs` first."""
        draft = self.path / WORK_DIRECTORY / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        yield draft
        names = [str(path.relative_to(draft)) for path in sorted(draft.rglob("*")) if path.is_file()]
        for name in names:
            self._move_to_backup(name)
            if name in self._modes:
                with suppress(OSError):  # a file system without modes
                    (draft / name).chmod(self._modes[name])
        self._signatures |= {name: _compute_signature(draft / name) for name in names}
        write_lines(self._manifest_path, [json.dumps({"stamp": digest, "files": self._signatures})])
        for name in sorted(names, key=lambda name: name in PUBLISHED_LAST):
            (self.path / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(self.path / name)
        shutil.rmtree(draft)
        (self.path / UNFINISHED_MARKER).unlink()

    def publish_tables(self, tables: TableLines, only: Collection[str] | None = None) -> None:
        """Publish text files. With `only`, those files are independent: a user's edit stays until it is outdated."""
        if only is not None:
            unchanged_names = {name for name, lines in tables.items() if self._was_published(name, lines)}
            tables = {name: tables[name] for name in tables if name not in unchanged_names}
            only = set(only) - unchanged_names
        digest = hash_tables(tables)
        if not self.is_up_to_date(digest):
            self.invalidate_outputs(only)
            with self.publish_draft(digest) as draft:
                write_tables(draft, tables)

    def _was_published(self, name: str, lines: list[str]) -> bool:
        signature = hashlib.sha256(join_lines(lines).encode(errors="surrogateescape")).hexdigest()
        return self._signatures.get(name) == signature and (self.path / name).exists()

    def _move_to_backup(self, name: str) -> None:
        if os.path.lexists(self.path / name):
            target = self._backup_directory / Path(name).name
            (self.path / name).rename(target)
            log.warning("%s was not written by diarkit, or was edited; it is now %s", self.path / name, target)

    @lazy_property
    def _backup_directory(self) -> Path:
        return create_backup_directory(self.path)


def hash_tables(tables: TableLines) -> str:
    return hashlib.sha256(json.dumps(tables).encode()).hexdigest()


def write_tables(directory: Path, tables: TableLines) -> None:
    for name, lines in tables.items():
        write_lines(directory / name, lines)
