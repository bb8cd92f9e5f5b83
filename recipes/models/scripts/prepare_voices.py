#!/usr/bin/env python3
"""Gather corpora of single-speaker utterances into one data directory, for `diarkit train fusion --utterances`."""

import re
from pathlib import Path
from typing import Annotated

from console import print_message
from corpus import write_data_dir
from stamps import compute_digest
from typer import Argument, Option
from voice_corpora import ANONYMOUS_PREFIX, LAYOUTS, CorpusLayout

from diarkit.audio.source import check_header, make_wav_entry
from diarkit.cli import script
from diarkit.datadir.tables import build_speaker_tables
from diarkit.errors import AudioError, InputError
from diarkit.formats.datadir import Meeting
from diarkit.formats.table import format_table_lines
from diarkit.formats.text import read_lines
from diarkit.training.audio.clips import ANONYMOUS

DEFAULT_HELD_OUT_PATH = Path(__file__).parents[1] / "conf/heldout"


def read_corpora(path: Path) -> list[tuple[CorpusLayout, Path]]:
    """Read lines of `<layout> <directory>`. A relative directory is resolved against that of `path`."""
    corpora = []
    for line in read_lines(path, comments=("#",)):
        name, *rest = line.text.split(maxsplit=1)
        if name not in LAYOUTS or not rest:
            raise line.make_error(f"expected a layout and a directory; the layouts are {', '.join(LAYOUTS)}")
        root = path.parent / Path(rest[0]).expanduser()
        if not root.is_dir():
            raise line.make_error(f"{root}: no such directory")
        corpora.append((LAYOUTS[name], root))
    return corpora


def is_audio(path: Path) -> bool:
    """Return whether `path` has a valid header. Crowd-sourced corpora contain a few empty clips."""
    try:
        check_header(make_wav_entry(path))
    except AudioError as error:
        print_message(f"{path} is left out: {error}")
        return False
    return True


def main(
    data: Annotated[Path, Argument(help="The data directory to write.")],
    corpora: Annotated[Path | None, Option(help=f"A layout and a directory per line: {', '.join(LAYOUTS)}.")] = None,
    readers: Annotated[list[Path] | None, Option(help="From local/make_voices.py; may be repeated.")] = None,
    held_out: Annotated[Path, Option(help="Speakers to leave out, one a line.")] = DEFAULT_HELD_OUT_PATH,
) -> None:
    """List the clips, without decoding or copying audio. A clip in two copies of a corpus is listed once."""
    roots = read_corpora(corpora) if corpora else []
    roots += [(LAYOUTS["librispeech-readers"], directory) for directory in readers or ()]
    held_out_names = {line.text for line in read_lines(held_out, comments=("#",))}
    entries = {}
    utterance_speakers = {}
    upload_indices = {}
    speaker_kinds = {}
    speaker_limits = {}
    for layout, root in roots:
        clips = list(layout.list_clips(root))
        if not clips:
            raise InputError(f"{root}: nothing to train on in this layout: {layout.description}")
        for name, path in clips:
            if name not in held_out_names and is_audio(path):
                speaker = re.sub(r"[^\w-]", "_", name)
                utterance_id = f"{speaker}-{compute_digest(path.parts[-2:])}"
                entries[utterance_id] = make_wav_entry(path)
                utterance_speakers[utterance_id] = speaker
                if path.stem.startswith("common_voice_en_"):  # other languages have too few clips to cluster
                    upload_indices[utterance_id] = path.stem.rpartition("_")[2]
                speaker_kinds[speaker] = ANONYMOUS if name.startswith(ANONYMOUS_PREFIX) else layout.kind
                speaker_limits[speaker] = layout.max_speaker_seconds
    if not entries:
        raise InputError("no speaker is left to train on; give --corpora or --readers")
    tables = {
        **build_speaker_tables(utterance_speakers),
        "spk2kind": format_table_lines(speaker_kinds),
        "spk2limit": format_table_lines(speaker_limits),
    }
    if upload_indices:
        tables["utt2index"] = format_table_lines(upload_indices)
    write_data_dir(data, [Meeting(key, {key: entry}) for key, entry in entries.items()], tables)
    print_message(f"{data}: {len(entries)} utterances of {len(speaker_kinds)} voices")


if __name__ == "__main__":
    script(main)
