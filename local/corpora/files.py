"""Finding a corpus's files at any depth below its root directory."""

import filecmp
from collections import defaultdict
from pathlib import Path, PurePosixPath

from diarkit.datadir.prepare import walk_visible_files
from diarkit.errors import InputError
from diarkit.formats.rttm import Annotation, read_rttm
from diarkit.formats.table import check_keys
from diarkit.formats.uem import read_uem
from diarkit.timeline import Region


class Tree:
    """The files below a directory. Lookups ignore case, since some discs store their file names in lower case."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a directory")
        self.root = root
        self.paths = list(walk_visible_files(root))
        self._paths_by_name: dict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            self._paths_by_name[path.name.lower()].append(path)

    def find(self, relative_path: str) -> Path | None:
        """Return the file whose path ends in `relative_path`, such as `Bmr021/chan6.sph`.

        Raise InputError if several files match and their contents differ.
        """
        parts = PurePosixPath(relative_path.lower()).parts
        matches = [
            path
            for path in self._paths_by_name.get(parts[-1], [])
            if path.exists() and PurePosixPath(str(path.absolute()).lower()).parts[-len(parts) :] == parts
        ]
        for other in matches[1:]:
            if not filecmp.cmp(matches[0], other):
                raise InputError(f"{matches[0]} and {other} differ; remove one, or give a directory that has only one")
        return matches[0] if matches else None

    def find_by_suffix(self, suffix: str) -> list[Path]:
        return [path for path in self.paths if path.name.lower().endswith(suffix)]


def make_annotations_error(tree: Tree, problem: str) -> InputError:
    return InputError(
        f"{tree.root}: {problem}; give their directory as --annotations, or fetch them with --download true"
    )


def own_reference(path: Path, name: str) -> Annotation:
    """Read an RTTM that may contain only the recording `name`, after which the file is named."""
    references = read_rttm(path)
    first_lines = {key: reference.lines[0] for key, reference in references.items()}
    check_keys(first_lines, {name}, _describe_expected_id(name))
    return references.get(name, Annotation())


def read_recording_uem(path: Path, name: str) -> list[Region]:
    """Read a UEM that may contain only the recording `name`, after which the file is named."""
    excerpts = read_uem(path)
    check_keys({key: excerpt.line for key, excerpt in excerpts.items()}, {name}, _describe_expected_id(name))
    return excerpts[name].regions


def _describe_expected_id(name: str) -> str:
    return f"the id that the file's name gives, {name!r}"
