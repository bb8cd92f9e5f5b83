#!/usr/bin/env python3
"""Make the ICSI Meeting Corpus's data directories, with references from its MRT transcripts."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from corpora.files import Tree, make_annotations_error
from corpora.inventory import Expected, command
from corpora.mrt import MrtPath, find_transcripts, read_mrt
from corpus import Part

from diarkit.cli import script
from diarkit.formats.datadir import Meeting
from diarkit.formats.rttm import Annotation
from diarkit.formats.table import read_table
from diarkit.formats.text import Line

SETS = "dev", "eval", "train"
CONDITIONS = "SDM", "MDM", "MIX"
DEFAULT_TABLE_CHANNELS = ["chan6", "chan7", "chanE", "chanF"]
UNLISTED_TABLE_CHANNELS = {"Bsr001": ["chanE", "chanF"]}  # missing from the meeting's preamble

read_mrt_cached = cache(read_mrt)


def read_meeting_ids(set_name: str) -> list[str]:
    table = read_table(Path(__file__).with_name("lists") / "icsi.meetings", 1)
    return [meeting_id for meeting_id, line in table.items() if line.text == set_name]


@cache
def find_all_transcripts(labels: Tree) -> dict[str, MrtPath]:
    return find_transcripts(labels, [meeting_id for set_name in SETS for meeting_id in read_meeting_ids(set_name)])


def find_audio(audio: Tree, filename: str) -> Path | None:
    """Find a file by `filename`, as a WAV converted from it, or by the name that lhotse's downloader gives the mix."""
    alternative = filename.replace(".sph", ".wav").replace(".interaction.wav", "/Mix-Headset.wav")
    return audio.find(filename) or audio.find(alternative)


def list_audio_filenames(meeting_id: str, condition: str, mrt_path: MrtPath | None) -> list[str]:
    """Return the files of `condition`. The table microphones' channels vary by meeting; the preamble lists them."""
    if condition == "MIX":
        return [f"{meeting_id}.interaction.wav"]
    preamble_channels = read_mrt_cached(mrt_path, meeting_id).table_channels if mrt_path else []
    channels = (preamble_channels or DEFAULT_TABLE_CHANNELS) + UNLISTED_TABLE_CHANNELS.get(meeting_id, [])
    filenames = [f"{meeting_id}/{channel}.sph" for channel in dict.fromkeys(channels)]
    return filenames[:1] if condition == "SDM" else filenames


def list_expected(audio: Tree, labels: Tree, part: Part) -> Iterator[Expected]:
    mrt_paths = find_all_transcripts(labels)
    if not mrt_paths:
        raise make_annotations_error(labels, "ICSI's transcripts, such as Bmr021.mrt, are not here")
    for meeting_id in read_meeting_ids(part.set):
        meeting = Meeting(meeting_id, subdomain=meeting_id[:3])
        mrt_path = mrt_paths.get(meeting_id)
        if mrt_path:
            transcript = read_mrt_cached(mrt_path, meeting_id)
            meeting.uem = [transcript.extent] if transcript.extent else None
            lines = [Line(Path(str(mrt_path)), 0, text) for text in transcript.format_rttm(meeting_id)]
            meeting.reference = Annotation(lines=lines)
        paths = {name: find_audio(audio, name) for name in list_audio_filenames(meeting_id, part.condition, mrt_path)}
        yield Expected(meeting, paths, channel=1, missing_annotations=[] if mrt_path else [f"{meeting_id}.mrt"])


if __name__ == "__main__":
    script(command(SETS, CONDITIONS, list_expected))
