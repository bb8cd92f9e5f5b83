"""Derive ids from the names of files and directories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from diarkit.core.limits import check_track_count
from diarkit.datadir.tables import ID_SEPARATOR
from diarkit.multichannel.sync.parts import parse_part_id

MAX_ID_BYTES = 180  # logs and results are named by an id plus affixes, and a file name is limited to 255 bytes


def encode_file_name(meeting_id: str) -> str:
    """Return the id with slashes and other unsafe characters percent-encoded."""
    return "".join(character if character.isalnum() else quote(character, safe="+=,@") for character in meeting_id)


def sanitize_id(name: str) -> str:
    """Return `name` with `_` in place of whitespace, shell metacharacters and a leading `.` or `-`."""
    name = unicodedata.normalize("NFC", name)
    characters = (char if unicodedata.category(char)[0] in "LMN" or char in "._-+=,@" else " " for char in name)
    key = re.sub("^[.-]", "_", "_".join("".join(characters).split()))[:MAX_ID_BYTES] or "_"
    while len(encode_file_name(key).encode()) > MAX_ID_BYTES:
        key = key[:-1]
    return key


def get_track_names(meeting: str, recordings: Iterable[str]) -> list[str]:
    """Return the speaker name of each track: its recording id without the part number or the `meeting` prefix."""
    recordings = list(dict.fromkeys(parse_part_id(recording)[0] for recording in recordings))
    check_track_count(len(recordings))
    names = [recording.removeprefix(meeting + ID_SEPARATOR) or recording for recording in recordings]
    return names if len(set(names)) == len(names) else recordings


def make_distinct_ids(paths: Sequence[Path]) -> list[str]:
    """Return each path's stem as an id. Duplicates get the parent directory as a prefix, or else a numeric suffix."""
    ids = [sanitize_id(path.name if path.is_dir() else path.stem) for path in paths]
    id_counts = Counter(ids)
    prefixed_ids = [sanitize_id(f"{path.absolute().parent.name}_{key}") for path, key in zip(paths, ids, strict=True)]
    prefixed_counts = Counter(prefixed_ids)
    used_ids = {key for key in ids if id_counts[key] == 1}
    unique_ids = []
    for key, prefixed_id in zip(ids, prefixed_ids, strict=True):
        if id_counts[key] > 1:
            stem = key = prefixed_id if prefixed_counts[prefixed_id] == 1 else key
            number = 1
            while key in used_ids:
                number += 1
                key = f"{stem}_{number}"
            used_ids.add(key)
        unique_ids.append(key)
    return unique_ids
