#!/usr/bin/env python3
"""Make the AMI Meeting Corpus's data directories, with the splits and references of BUT's diarization setup."""

from collections.abc import Iterator
from pathlib import Path

from corpora.files import Tree, make_annotations_error, own_reference, read_recording_uem
from corpora.inventory import Expected, command
from corpus import Part

from diarkit.cli import script
from diarkit.formats.datadir import Meeting
from diarkit.formats.text import read_lines

SETS = "dev", "test", "train"
MICS = {"SDM": ["Array1-01"], "MDM": [f"Array1-{number:02}" for number in range(1, 9)], "MIX": ["Mix-Headset"]}
MEETINGS_WITHOUT_ARRAY = "IS1003b", "IS1007d"
SCENARIO_PREFIXES = "ES", "IS", "TS"  # of the ids of the acted design meetings


def find_setup(tree: Tree) -> Path | None:
    """Return the root directory of BUTSpeechFIT/AMI-diarization-setup."""
    list_paths = (tree.find(f"lists/{set_name}.meetings.txt") for set_name in SETS)
    return next((path.parents[1] for path in list_paths if path), None)


def read_meeting_ids(setup: Path, set_name: str) -> list[str]:
    return sorted({line.text for line in read_lines(setup / "lists" / f"{set_name}.meetings.txt", comments=("#",))})


def list_audio_filenames(meeting_id: str, condition: str) -> list[str]:
    is_recorded = meeting_id not in MEETINGS_WITHOUT_ARRAY or condition == "MIX"
    return [f"{meeting_id}.{mic}.wav" for mic in MICS[condition] if is_recorded]


def list_expected(audio: Tree, labels: Tree, part: Part) -> Iterator[Expected]:
    setup = find_setup(labels)
    if not setup:
        raise make_annotations_error(
            labels, "the lists and references of BUTSpeechFIT/AMI-diarization-setup are not here"
        )
    for meeting_id in read_meeting_ids(setup, part.set):
        paths = {name: audio.find(name) for name in list_audio_filenames(meeting_id, part.condition)}
        subdomain = "scenario" if meeting_id.startswith(SCENARIO_PREFIXES) else "non-scenario"
        meeting = Meeting(meeting_id, subdomain=subdomain)
        if any(paths.values()):
            meeting.uem = read_recording_uem(setup / "uems" / part.set / f"{meeting_id}.uem", meeting_id)
            meeting.reference = own_reference(setup / "only_words/rttms" / part.set / f"{meeting_id}.rttm", meeting_id)
        yield Expected(
            meeting, paths, channel=1, exclusion_reason="" if paths else "the corpus has no array audio of it"
        )


if __name__ == "__main__":
    script(command(SETS, MICS, list_expected))
