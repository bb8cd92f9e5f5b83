"""`diarkit voiceprints`: list, rename and remove the people in a voiceprint file."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diarkit.core.arguments import check_argument_types
from diarkit.errors import InputError, format_name_list
from diarkit.identification.voiceprints import (
    Voiceprints,
    lock_voiceprint_file,
    read_voiceprints,
    validate_person_name,
    write_voiceprints,
)


class Person(NamedTuple):
    name: str
    recordings: int
    seconds: float  # of their speech


class EnrolmentSummary(NamedTuple):
    id: str
    name: str
    source: str  # the meeting's id or the clip's file name; empty if 0.3.0 enrolled it
    seconds: float


@check_argument_types
def list_voiceprints(prints: str | PathLike[str]) -> list[Person]:
    """Return the people in a voiceprint file, in order of name."""
    voiceprints = read_voiceprints(Path(prints))
    durations_by_person = (voiceprints.seconds[voiceprints.owners == owner] for owner in range(len(voiceprints.names)))
    return sorted(
        Person(name, len(durations), float(durations.sum()))
        for name, durations in zip(voiceprints.names, durations_by_person, strict=True)
    )


@check_argument_types
def rename_voiceprint(prints: str | PathLike[str], old: str, new: str) -> None:
    """Rename the person `old` to `new`, which no other person may have."""
    path = Path(prints)
    with lock_voiceprint_file(path):
        voiceprints = read_voiceprints(path)
        new = validate_person_name(new)
        owner = _get_person_index(voiceprints, old)
        if voiceprints.find_owner(new) not in (None, owner):
            raise InputError(f"{path} has a {new!r} already, and two people cannot share a name")
        voiceprints.check_distinct(new, owner)
        write_voiceprints(
            path, replace(voiceprints, names=[*voiceprints.names[:owner], new, *voiceprints.names[owner + 1 :]])
        )


@check_argument_types
def remove_voiceprint(prints: str | PathLike[str], names: str | Sequence[str]) -> None:
    """Remove one person or several: their names, and every embedding of them."""
    path = Path(prints)
    with lock_voiceprint_file(path):
        voiceprints = read_voiceprints(path)
        owners = [_get_person_index(voiceprints, name) for name in ([names] if isinstance(names, str) else names)]
        write_voiceprints(path, voiceprints.select_enrolments(np.flatnonzero(~np.isin(voiceprints.owners, owners))))


@check_argument_types
def list_enrolments(prints: str | PathLike[str]) -> list[EnrolmentSummary]:
    """Return a row for each recording of each person, in order of name."""
    voiceprints = read_voiceprints(Path(prints))
    rows = zip(
        voiceprints.enrolment_ids, voiceprints.owners, voiceprints.sources, voiceprints.seconds.tolist(), strict=True
    )
    summaries = [
        EnrolmentSummary(enrolment_id, voiceprints.names[owner], source.label if source else "", seconds)
        for enrolment_id, owner, source, seconds in rows
    ]
    return sorted(summaries, key=lambda summary: summary.name)


@check_argument_types
def remove_enrolment(prints: str | PathLike[str], ids: str | Sequence[str]) -> None:
    """Remove one enrolment or several, by the ids of `list_enrolments`. A person who has no other is removed too."""
    path = Path(prints)
    ids = [ids] if isinstance(ids, str) else ids
    with lock_voiceprint_file(path):
        voiceprints = read_voiceprints(path)
        stored_ids = voiceprints.enrolment_ids
        for enrolment_id in ids:
            if enrolment_id not in stored_ids:
                raise InputError(
                    f"{path} has no enrolment {enrolment_id!r:.60}; `voiceprints list --enrolments` shows the ids"
                )
        write_voiceprints(path, voiceprints.select_enrolments(np.flatnonzero(~np.isin(stored_ids, ids))))


def _get_person_index(voiceprints: Voiceprints, name: str) -> int:
    owner = voiceprints.find_owner(name)
    if owner is None:
        raise InputError(
            f"{voiceprints.path} has no {name!r}; it has {format_name_list(sorted(voiceprints.names)) or 'nobody'}"
        )
    return owner
