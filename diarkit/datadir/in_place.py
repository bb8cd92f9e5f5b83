"""Replace several tables of a directory in one transaction, which a later run completes if it is interrupted."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from diarkit.audio.files import get_file_state
from diarkit.datadir.output_directory import lock_for_writing
from diarkit.errors import InputError
from diarkit.formats.atomic import copy_permissions
from diarkit.formats.datadir import STAGING_DIRECTORY
from diarkit.formats.output_files import copy_to_backup
from diarkit.formats.text import write_lines


class TableEditor:
    """Replaces tables in place. Create it before reading them.

    New tables are staged in a pending directory. Readers reject the data directory while that exists.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pending_directory = path / STAGING_DIRECTORY
        self.backup: Path | None = None  # the directory with the previous versions of replaced tables
        self._lock_path = self._pending_directory.with_name("lock")
        if self._pending_directory.exists():
            with lock_for_writing(path, self._lock_path):
                self._commit_pending()
        self._initial_states = {file.name: get_file_state(file) for file in path.glob("*")}

    def replace_tables(self, tables: Mapping[str, list[str] | None], input_names: Iterable[str]) -> None:
        """Write `tables`; None removes one. Raise InputError if they or `input_names` have changed on disk."""
        if not tables:
            return
        self._pending_directory.parent.mkdir(exist_ok=True)
        with lock_for_writing(self.path, self._lock_path):
            draft = self._pending_directory.with_name("draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            for name, lines in tables.items():
                if lines is None:
                    (draft / name).mkdir()
                else:
                    write_lines(draft / name, lines)
            has_changed = any(
                get_file_state(self.path / name) != self._initial_states.get(name) for name in (*input_names, *tables)
            )
            if has_changed or self._pending_directory.exists():
                raise InputError(f"{self.path} changed while it was being read; run again")
            draft.rename(self._pending_directory)
            self._commit_pending()

    def _commit_pending(self) -> None:
        if not self._pending_directory.exists():  # another process has just committed it
            return
        pending_paths = sorted(self._pending_directory.iterdir())
        replaced_paths = [self.path / pending.name for pending in pending_paths if (self.path / pending.name).exists()]
        if replaced_paths:
            self.backup = copy_to_backup(*replaced_paths).parent
        for pending in pending_paths:
            if pending.is_dir():  # marks a table for removal
                (self.path / pending.name).unlink(missing_ok=True)
                pending.rmdir()
            else:
                copy_permissions(self.path / pending.name, pending)
                pending.replace(self.path / pending.name)
        self._pending_directory.rmdir()
