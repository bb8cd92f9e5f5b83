"""Stamp files, which record the inputs of an output so that a rerun can skip it."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from diarkit.audio.files import get_file_state
from diarkit.formats.text import write_lines


def compute_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def read_file_states(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Return the name, size and modification time of each file that exists."""
    return [(path.name, *state) for path in sorted(paths) if (state := get_file_state(path))]


def is_up_to_date(stamp_path: Path, inputs: object, outputs: Iterable[Path]) -> bool:
    """Return whether `outputs` were made from `inputs`, and have not changed since."""
    return stamp_path.is_file() and stamp_path.read_text().strip() == compute_digest(inputs, read_file_states(outputs))


def write_stamp(stamp_path: Path, inputs: object, outputs: Iterable[Path]) -> None:
    write_lines(stamp_path, [compute_digest(inputs, read_file_states(outputs))])
