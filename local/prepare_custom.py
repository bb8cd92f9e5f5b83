#!/usr/bin/env python3
"""Make data directories from a directory of your own recordings, grouped as by `diarkit prepare`."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from corpora.inventory import CorpusArgument, DataArgument, Expected, MoreSetsOption, PartRequest, prepare_corpus
from typer import Option

from diarkit.cli import script
from diarkit.datadir.ids import make_distinct_ids, sanitize_id
from diarkit.datadir.prepare import group_recordings, load_labelled_meeting
from diarkit.errors import InputError
from diarkit.formats.datadir import Meeting

DEFAULT_SET = "all"  # the only set, unless --sets names subdirectories
ALL_CHANNELS = "recorded"
FIRST_CHANNEL = "SDM"
CONDITIONS = ALL_CHANNELS, FIRST_CHANNEL

group_recordings_cached = cache(group_recordings)


class ExpectedTracks(Expected):
    """A meeting whose tracks keep the ids that `diarkit prepare` gives them, since those name the speakers."""

    def build_meeting(self) -> Meeting:
        return self.meeting


def list_expected(root: Path, layout: str, condition: str) -> Iterator[Expected]:
    """Yield the meetings below `root`. In the layout `files`, a file's subdirectory is its subdomain."""
    groups = group_recordings_cached(root, layout)
    for meeting_id, (group_path, paths) in sorted(zip(make_distinct_ids(list(groups)), groups.items(), strict=True)):
        meeting = load_labelled_meeting(meeting_id, group_path, paths, layout)
        if layout == "files" and group_path.parent != root:
            meeting.subdomain = sanitize_id(group_path.relative_to(root).parts[0])
        is_single = condition == FIRST_CHANNEL
        audio: dict[str, Path | None] = {str(path): path for path in (paths[:1] if is_single else paths)}
        expected_class = ExpectedTracks if meeting.tracks else Expected
        yield expected_class(meeting, audio, channel=1 if is_single else None)


def main(
    corpus: CorpusArgument,
    data: DataArgument,
    layout: Annotated[
        Literal["files", "mics", "tracks"],
        Option(help="files: a meeting per file; mics, tracks: a subdirectory per meeting, a file per mic or speaker."),
    ] = "files",
    audio: Annotated[Literal["real", "simulated"], Option(help="The audio's label in the results table.")] = "real",
    sets: Annotated[str, Option(help=f"Subdirectories, in quotes; by default all of CORPUS, as {DEFAULT_SET}.")] = "",
    more_sets: MoreSetsOption = "",
    conditions: Annotated[
        str, Option(help=f"{ALL_CHANNELS} (every channel), {FIRST_CHANNEL} (the first), or both.")
    ] = "",
) -> None:
    """Import every recording, with the RTTM and UEM of the same name beside it, if they exist."""
    set_names = f"{sets} {more_sets}".replace(",", " ").split() or [DEFAULT_SET]
    set_directories = {name: corpus if name == DEFAULT_SET else corpus / name for name in set_names}
    for name, path in set_directories.items():
        if sanitize_id(name) != name or not path.is_dir():
            raise InputError(f"{path} is not a directory; a set is {DEFAULT_SET}, or a subdirectory with a plain name")
    if layout == "tracks" and FIRST_CHANNEL.lower() in conditions.lower():
        raise InputError(f"--conditions {FIRST_CHANNEL} needs a distant microphone, and --layout tracks has none")
    request = PartRequest(" ".join(set_directories), conditions or ALL_CHANNELS)
    parts = request.list_parts(set_directories, CONDITIONS, audio)
    prepare_corpus(
        corpus, data, parts, lambda part: list_expected(set_directories[part.set], layout, part.condition), request
    )


if __name__ == "__main__":
    script(main)
