"""A report on disk: `X.html`, and the directory `X_files/`. Only files that a report wrote are replaced."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from diarkit.errors import InputError, OutputError
from diarkit.formats.atomic import remove_temporary_file, write_atomically
from diarkit.formats.text import check_target, read_lines, write_lines

GENERATOR_TAG = b'<meta name="generator" content="diarkit'
MANIFEST_NAME = ".diarkit-report"  # in `X_files/`: lists the files that the report wrote


class ReportFiles:
    def __init__(self, page: Path) -> None:
        if page.suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"cannot write {page}: the name of a report must end in .html")
        check_target(page, _check_generator_tag, "a diarkit report")
        self.page = page
        self.directory = page.with_name(f"{page.stem}_files")

    def check_directory(self) -> None:
        is_in_use = self.directory.exists() and (not self.directory.is_dir() or any(self.directory.iterdir()))
        if is_in_use and not (self.directory / MANIFEST_NAME).exists():
            raise OutputError(
                f"{self.directory} exists and is not a report's, so it is left alone; choose another name"
            )

    def reserve(self, names: Collection[str]) -> None:
        """Add `names` to the manifest before their files are written, so that a killed run leaves none unlisted."""
        self.check_directory()
        manifest = self._read_manifest()
        new_names = set(names) - manifest
        if not new_names:
            return
        for name in sorted(new_names):
            path = self.directory / name
            if path.exists():
                raise OutputError(f"{path} exists and is not the report's, so it is left alone; move it")
        self.directory.mkdir(exist_ok=True)
        write_lines(self.directory / MANIFEST_NAME, sorted(manifest | new_names))

    def keep_only(self, names: Collection[str]) -> None:
        """Delete the manifest's files other than `names`, in particular audio that this report may have to exclude."""
        manifest = self._read_manifest()
        if not manifest:
            return
        for name in manifest:
            remove_temporary_file(self.directory / name)  # of a run that was killed
        for path in self.directory.iterdir():
            if path.name in manifest and path.name not in names:
                path.unlink()
        if names:
            write_lines(self.directory / MANIFEST_NAME, sorted(names))
        else:
            (self.directory / MANIFEST_NAME).unlink()
            with suppress(OSError):  # it contains the user's files
                self.directory.rmdir()

    def _read_manifest(self) -> set[str]:
        path = self.directory / MANIFEST_NAME
        return {line.text for line in read_lines(path)} if path.exists() else set()


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary:
        temporary.write_bytes(content)


def _check_generator_tag(page: Path) -> None:
    with page.open("rb") as file:
        if GENERATOR_TAG not in file.read(1024):
            raise InputError(f"{page} has no diarkit generator tag")
