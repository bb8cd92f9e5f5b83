"""Kaldi's archives of matrices and vectors. The only module that calls kaldiio.

kaldiio would run an scp entry that is a command, and unpickle an entry tagged as a pickle. It is therefore passed only
an open file that is positioned at a matrix.
"""

import re
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np

from diarkit.errors import DiarkitError, InputError
from diarkit.timeline import Floats

SCP_ENTRY = re.compile(r"(?P<path>.+?)(?::(?P<offset>\d+))?(?:\[(?P<rows>\d*:\d*)(?:,(?P<columns>\d*:\d*))?\])?")
MAX_ROW_OVERRUN = 3  # Kaldi lets a range pass the last row by this many, since it snips the edges of segments


def import_matio() -> Any:
    """Import kaldiio only when an archive needs it, since its licence allows only evaluation."""
    try:
        from kaldiio import matio
    except ImportError:
        raise DiarkitError("reading or writing a Kaldi archive needs kaldiio: pip install kaldiio") from None
    return matio


def write_ark(path: Path, matrices: Iterable[tuple[str, Floats]]) -> dict[str, int]:
    """Write (key, matrix) pairs as float32, and return the byte offset of each key for an scp."""
    offsets = {}
    with path.open("wb") as file:
        for key, matrix in matrices:
            file.write(f"{key} ".encode())
            offsets[key] = file.tell()
            import_matio().write_array(file, np.asarray(matrix, np.float32))
    return offsets


def get_archive_path(entry: str) -> str:
    """Return the path of the archive that an scp `entry` points into."""
    return _parse_entry(entry)["path"]


def read_matrix(entry: str) -> Floats:
    """Read the binary, compressed or text matrix at `entry`: `file:offset`, with optional `[first:last]` ranges."""
    match = _parse_entry(entry)
    try:
        with Path(match["path"]).open("rb") as file:
            offset = int(match["offset"] or 0)
            file.seek(offset)
            head = file.read(16)
            file.seek(offset)
            if head.startswith(b"\0B"):
                matrix = import_matio().read_matrix_or_vector(file)
                if matrix.ndim == 1 and len(matrix) != int.from_bytes(head[6:10], "little"):
                    raise ValueError  # kaldiio accepts a truncated vector
            elif head.lstrip().startswith(b"["):
                matrix = _read_text_matrix(file)
            else:
                raise ValueError
    except OSError as error:
        raise InputError(f"{entry}: {error.strerror}") from None
    except (AssertionError, MemoryError, OverflowError, RuntimeError, ValueError, struct.error):
        raise InputError(
            f"{entry}: no whole Kaldi matrix there; was the archive written again after the scp?"
        ) from None
    if not np.isfinite(matrix).all():
        raise InputError(f"{entry}: the matrix holds NaN or infinity")
    ranges = (_parse_inclusive_range(match["rows"]), _parse_inclusive_range(match["columns"]))[: matrix.ndim]
    for index_range, size, max_overrun in zip(ranges, matrix.shape, (MAX_ROW_OVERRUN, 0), strict=False):
        if index_range.stop and not index_range.start < index_range.stop <= size + max_overrun:
            raise InputError(f"{entry}: that range does not lie in a matrix of {' by '.join(map(str, matrix.shape))}")
    return np.asarray(matrix[ranges], np.float32)


def _read_text_matrix(file: IO[bytes]) -> Floats:
    """Read a text matrix, or a vector if all values are on the line of the `[`.

    kaldiio would parse a matrix that starts with 0 as integers.
    """
    lines = []
    for line in file:
        lines.append(line)
        if b"]" in line:
            first_row, *rows = b"".join(lines).partition(b"[")[2].partition(b"]")[0].split(b"\n")
            values = [row.split() for row in (first_row, *rows) if row.strip()] if rows else first_row.split()
            return np.array(values).astype(np.float32)
    raise ValueError


def _parse_entry(entry: str) -> re.Match[str]:
    match = SCP_ENTRY.fullmatch(entry)
    if entry.startswith("|") or entry.endswith("|") or not match:
        raise InputError(f"{entry}: only wav.scp may run commands; write the matrices to an archive with copy-feats")
    return match


def _parse_inclusive_range(text: str | None) -> slice:
    first, _, last = (text or ":").partition(":")
    return slice(int(first or 0), int(last) + 1 if last else None)
