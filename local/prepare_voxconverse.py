#!/usr/bin/env python3
"""Make VoxConverse's data directories."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from console import print_message
from corpora.files import Tree, make_annotations_error, own_reference
from corpora.inventory import MAX_NAMES_PER_MESSAGE, Expected, command
from corpus import Part

from diarkit.cli import script
from diarkit.errors import format_name_list
from diarkit.formats.datadir import Meeting

SETS = "dev", "test"
CONDITIONS = ("mono",)


def find_references(labels: Tree) -> dict[str, dict[str, Path]]:
    """Return the paths of the RTTMs, such as `dev/abjxc.rttm`, by set and recording."""
    rttm_paths: dict[str, dict[str, Path]] = {set_name: {} for set_name in SETS}
    for path in labels.find_by_suffix(".rttm"):
        set_name = path.absolute().parent.name
        if set_name in rttm_paths:
            # `find` raises an error if two versions of the file differ.
            rttm_paths[set_name][path.stem] = labels.find(f"{set_name}/{path.name}") or path
    return rttm_paths


@cache  # so that the warning is printed once
def find_and_check_references(audio: Tree, labels: Tree) -> dict[str, dict[str, Path]]:
    rttm_paths = find_references(labels)
    if not any(rttm_paths.values()):
        raise make_annotations_error(
            labels, "the references of joonson/voxconverse, such as dev/abjxc.rttm, are not here"
        )
    unlabelled = sorted({path.stem for path in audio.find_by_suffix(".wav")}.difference(*rttm_paths.values()))
    if unlabelled:
        names = format_name_list(unlabelled, MAX_NAMES_PER_MESSAGE)
        print_message(f"in no set, since no RTTM in dev/ or test/ is named after them: {names}")
    return rttm_paths


def list_expected(audio: Tree, labels: Tree, part: Part) -> Iterator[Expected]:
    for meeting_id, rttm_path in sorted(find_and_check_references(audio, labels)[part.set].items()):
        meeting = Meeting(meeting_id, reference=own_reference(rttm_path, meeting_id))
        yield Expected(meeting, {f"{meeting_id}.wav": audio.find(f"{meeting_id}.wav")})


if __name__ == "__main__":
    script(command(SETS, CONDITIONS, list_expected))
