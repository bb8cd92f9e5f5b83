"""Kaldi's tables: a unique key, then the rest of the line.

A table is held as columns, so that 100,000 lines cost a few list operations and not an object each.
"""

import operator
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import filterfalse, pairwise
from pathlib import Path

from diarkit.core.lazy import lazy_property
from diarkit.formats.text import Line, decode_text, read_bytes, write_lines

LinesByKey = Mapping[str, Line]  # each line's text is the value alone

DEFAULT_REMEDY = "correct the id, or remove the line"
MAX_SPLIT_FIELDS = 5  # a wider table is not worth splitting in advance
NON_WHITESPACE_BYTES = bytes(byte for byte in range(256) if byte > 127 or not chr(byte).isspace())
UNUSUAL_WHITESPACE = re.compile(r"[^\S \n]|\ufeff")


class KaldiTable(Mapping[str, Line]):
    """A column-oriented table. `columns` are the keys, then either each field or the whole rest of the line."""

    def __init__(
        self, path: Path, columns: list[list[str]], line_numbers: Sequence[int], is_split_by_field: bool = False
    ) -> None:
        self.path = path
        self.columns = columns
        self.line_numbers = line_numbers
        self.is_split_by_field = is_split_by_field
        self.ids = columns[0]
        self.is_canonical = True  # whether the file is as Kaldi requires: sorted, with LF line ends and no blank line

    @classmethod
    def empty(cls, path: Path) -> "KaldiTable":
        return cls(path, [[], []], [])

    @lazy_property
    def texts(self) -> list[str]:
        """The text after each key."""
        return self.columns[1] if len(self.columns) == 2 else list(map(" ".join, zip(*self.columns[1:], strict=True)))

    def get_line(self, index: int) -> Line:
        return Line(self.path, self.line_numbers[index], self.texts[index])

    def iter_pairs(self) -> Iterator[tuple[str, str]]:
        return zip(self.ids, self.texts, strict=True)

    @lazy_property
    def _index_by_key(self) -> dict[str, int]:
        return {key: index for index, key in enumerate(self.ids)}

    def __getitem__(self, key: str) -> Line:
        return self.get_line(self._index_by_key[key])

    def __contains__(self, key: object) -> bool:
        return key in self._index_by_key

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)


def read_table(path: Path, field_count: int | None = None, free_text: bool = False) -> KaldiTable:
    """Read a table, sorted by key. `field_count` is the number of fields after the key, if that is fixed.

    `free_text` is for tables such as `text`, where a value may be empty or in any encoding.
    """
    data = read_bytes(path)
    text = decode_text(path, data, any_encoding=free_text)
    table = _parse_uniform_table(path, data, text) or _parse_general_table(path, data, text)
    if not table.is_split_by_field or (field_count and len(table.columns) != field_count + 1):
        _check_fields(table, field_count, free_text)
    return table if is_strictly_ascending(table.ids) else _sort_table(table)


def is_strictly_ascending(keys: list[str]) -> bool:
    """Return whether `keys` are sorted and unique."""
    return all(map(operator.lt, keys, keys[1:]))


def _parse_uniform_table(path: Path, data: bytes, text: str) -> KaldiTable | None:
    """Parse the common case quickly: a few fields on every line, separated by single spaces. Otherwise return None."""
    column_count = data.count(b" ", 0, data.find(b"\n")) + 1
    if not 2 <= column_count <= MAX_SPLIT_FIELDS or not data.endswith(b"\n"):
        return None
    if not data.isascii() and UNUSUAL_WHITESPACE.search(data.decode(errors="replace")):
        return None
    whitespace = data.translate(None, NON_WHITESPACE_BYTES)
    row_count = len(whitespace) // column_count
    if whitespace != (b" " * (column_count - 1) + b"\n") * row_count:
        return None
    words = text.split()
    if len(words) != column_count * row_count:
        return None
    columns = [words[index::column_count] for index in range(column_count)]
    return KaldiTable(path, columns, range(1, row_count + 1), is_split_by_field=True)


def _parse_general_table(path: Path, data: bytes, text: str) -> KaldiTable:
    all_lines = list(map(str.strip, text.removesuffix("\n").split("\n"))) if text else []
    lines = list(filter(None, all_lines))
    has_blank_lines = len(lines) < len(all_lines)
    line_numbers = (
        [number for number, line in enumerate(all_lines, 1) if line] if has_blank_lines else range(1, len(lines) + 1)
    )
    ids = [line.split(None, 1)[0] for line in lines]
    table = KaldiTable(path, [ids, list(map(str.lstrip, map(str.removeprefix, lines, ids)))], line_numbers)
    has_plain_lines = b"\r" not in data and b"\n\xef\xbb\xbf" not in b"\n" + data and data[-1:] in b"\n"
    table.is_canonical = has_plain_lines and not has_blank_lines
    return table


def _check_fields(table: KaldiTable, field_count: int | None, free_text: bool) -> None:
    if not free_text and "" in table.texts:
        index = table.texts.index("")
        raise table.get_line(index).make_error(f"nothing follows the id {table.ids[index]!r}")
    if not field_count:
        return
    for index, text in enumerate(table.texts):
        actual_count = len(text.split())
        if actual_count != field_count:
            raise table.get_line(index).make_error(
                f"expected {field_count + 1} fields, found {actual_count + 1}; ids cannot hold spaces"
            )


def _sort_table(table: KaldiTable) -> KaldiTable:
    order = sorted(range(len(table)), key=table.ids.__getitem__)
    for first, second in pairwise(order):
        key = table.ids[first]
        if key == table.ids[second]:
            raise table.get_line(second).make_error(
                f"the id {key!r} is already on line {table.line_numbers[first]}; "
                "rename one, or `diarkit fix` keeps the first"
            )
    columns = [[column[index] for index in order] for column in table.columns]
    result = KaldiTable(table.path, columns, [table.line_numbers[index] for index in order], table.is_split_by_field)
    result.is_canonical = False
    return result


def check_keys(
    table: Mapping[str, Line], valid_keys: Container[str], description: str, remedy: str = DEFAULT_REMEDY
) -> None:
    """Raise InputError for the first key that is not in `valid_keys`. `description` says what a valid key is."""
    if isinstance(table, KaldiTable) and isinstance(valid_keys, KaldiTable) and table.ids == valid_keys.ids:
        return
    for key in filterfalse(valid_keys.__contains__, table):
        raise table[key].make_error(f"{key!r} is not {description}; {remedy}")


def format_table_lines(table: Mapping[str, object]) -> list[str]:
    """Return lines sorted by code point, which is the UTF-8 byte order that Kaldi requires."""
    return [f"{key} {table[key]}" for key in sorted(table)]


def write_table(path: Path, table: Mapping[str, object]) -> None:
    write_lines(path, format_table_lines(table))
