"""Text file input and output, with file and line numbers for error messages."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from diarkit.core.limits import MAX_LINE_BYTES, MAX_SECONDS
from diarkit.errors import InputError, OutputError
from diarkit.formats.atomic import write_atomically

BOM = "\ufeff"
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Line(NamedTuple):
    path: Path
    number: int
    text: str

    def make_error(self, cause: str) -> InputError:
        return InputError(f"{self.path}:{self.number}: {cause}")

    def parse_seconds(self, field: str, name: str) -> float:
        """Parse `field` as a finite, non-negative time in seconds. `name` is the field's name in error messages."""
        try:
            value = float(field)
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise self.make_error(f"the {name} must be a number of seconds from 0 up, such as 12.5, not {field!r:.60}")
        if value > MAX_SECONDS:
            raise self.make_error(f"the {name}, {field[:40]}, is above the limit of {MAX_SECONDS:g} seconds")
        return value


def check_printable(name: str, line: Line) -> None:
    """Raise InputError if `name` has a control character, which a terminal would execute, or a lone surrogate."""
    if match := UNPRINTABLE.search(name):
        raise line.make_error(f"the name {name!a:.60} contains the unprintable character {match[0]!a}; remove it")


def read_bytes(path: Path) -> bytes:
    """Read a text file. A line longer than MAX_LINE_BYTES is rejected before the rest is read."""
    chunks = []
    line_length = 0  # of the last, unterminated line
    try:
        with path.open("rb") as file:
            while chunk := file.read(min(1 << 20, MAX_LINE_BYTES + 1 - line_length)):
                chunks.append(chunk)
                line_start = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r") + 1
                line_length = len(chunk) - line_start if line_start else line_length + len(chunk)
                if line_length > MAX_LINE_BYTES:
                    line_number = sum(chunk.count(b"\n") for chunk in chunks) + 1
                    raise InputError(
                        f"{path}:{line_number}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                    )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return b"".join(chunks)


def decode_text(path: Path, data: bytes, any_encoding: bool = False) -> str:
    """Decode UTF-8 `data`, with line ends normalized to LF. With `any_encoding`, invalid bytes survive `write_lines`.

    A BOM is removed from the start of every line, where `cat` leaves one when it joins files.
    """
    try:
        text = data.decode("utf-8-sig", "surrogateescape" if any_encoding else "strict")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line_number}: not UTF-8 text; save the file as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return text.lstrip(BOM).replace(f"\n{BOM}", "\n")


def parse_json(path: Path, text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not JSON: {error.msg} at column {error.colno}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: the JSON is nested too deeply, or a number is too long") from None


def read_lines(path: Path, comments: tuple[str, ...] = ()) -> list[Line]:
    """Return the stripped lines that are neither blank nor start with one of `comments`. A BOM starts a new line."""
    numbered = enumerate(decode_text(path, read_bytes(path)).split("\n"), 1)
    stripped = ((number, part.strip()) for number, line in numbered for part in line.split(BOM))
    return [Line(path, number, line) for number, line in stripped if line and not line.startswith(comments)]


def check_target(path: Path, read: Callable[[Path], object], description: str) -> None:
    """Raise OutputError unless `path` is new, empty, or an earlier result, which `read` accepts.

    Call it before processing starts. `description` names the expected file type in the error message.
    """
    if not Path(os.path.realpath(path)).parent.is_dir() or (path.exists() and not path.is_file()):
        raise OutputError(f"cannot write {path}: give the name of an ordinary file, in an existing directory")
    try:
        if path.exists() and path.stat().st_size:
            read(path)
    except InputError:
        raise OutputError(f"{path} exists and is not {description}, so it is left alone; choose another name") from None


def join_lines(lines: Iterable[str]) -> str:
    return "\n".join([*lines, ""])


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(join_lines(lines), encoding="utf-8", errors="surrogateescape")
