"""MRT, the XML in which the ICSI meetings were transcribed."""

import math
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from console import print_message

from corpora.files import Tree
from diarkit.errors import InputError
from diarkit.formats.rttm import format_rttm_lines
from diarkit.timeline import Region, Turn, merge_regions

MrtPath = Path | zipfile.Path

ARCHIVE_FILENAME = "ICSI_original_transcripts.zip"
TABLE_MIC_CODE = "c2"  # the preamble's code for the PZM microphones on the table
SPEECH_PATTERN = re.compile(r"[^\W_]|@")  # @@ marks unintelligible speech


class MrtTranscript(NamedTuple):
    table_channels: list[str]  # such as chan6, in the preamble's order
    extent: Region | None
    turns: list[Turn]
    untranscribed: list[Region]  # digit-reading tasks for which no words are given

    def format_rttm(self, meeting_id: str) -> list[str]:
        return format_rttm_lines(meeting_id, self.turns) + [
            f"NOSCORE {meeting_id} 1 {start:.3f} {end - start:.3f}{' <NA>' * 5}" for start, end in self.untranscribed
        ]


def find_transcripts(tree: Tree, meeting_ids: Collection[str]) -> dict[str, MrtPath]:
    """Return each meeting's MRT file. If none is unpacked, use the zip file, as lhotse's downloader leaves it."""
    paths: dict[str, MrtPath] = {key: path for key in meeting_ids if (path := tree.find(f"{key}.mrt"))}
    archive_path = None if paths else tree.find(ARCHIVE_FILENAME)
    if not archive_path:
        return paths
    with _translate_zip_errors(archive_path):
        archive = zipfile.ZipFile(archive_path)
    members = {Path(name).name.lower(): zipfile.Path(archive, name) for name in archive.namelist()}
    return {key: member for key in meeting_ids if (member := members.get(f"{key}.mrt".lower()))}


@contextmanager
def _translate_zip_errors(path: MrtPath) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is damaged ({error}); download the zip file again") from None


def read_mrt(path: MrtPath, meeting_id: str) -> MrtTranscript:
    """Read a transcript. A participant's segments with words are joined into turns; laughs and noises are ignored."""
    try:
        with _translate_zip_errors(path):
            root = ElementTree.fromstring(path.read_bytes())
    except ElementTree.ParseError as error:
        raise InputError(f"{path}:{error.position[0]}: not well-formed XML ({error}); copy the file again") from None
    transcript = root.find("Transcript")
    if transcript is None or root.get("Session", "").lower() != meeting_id.lower():
        raise InputError(f"{path}: expected <Meeting Session={meeting_id!r}> with a <Transcript> inside")
    speaker_regions: dict[str, list[Region]] = defaultdict(list)
    untranscribed = []
    for segment in transcript.iter("Segment"):
        speaker = "_".join(segment.get("Participant", "").split())
        if speaker and SPEECH_PATTERN.search("".join(segment.itertext())):
            speaker_regions[speaker].append(_parse_region(path, segment))
        elif segment.get("DigitTask") == "true" and all(child.tag == "Comment" for child in segment):
            untranscribed.append(_parse_region(path, segment))
    if not speaker_regions:
        raise InputError(f"{path}: no segment has both a participant and words")
    return MrtTranscript(
        [channel.get("Name", "") for channel in root.iter("Channel") if channel.get("Mic") == TABLE_MIC_CODE],
        _parse_region(path, transcript) if {"StartTime", "EndTime"} <= transcript.attrib.keys() else None,
        sorted(
            Turn(*region, speaker) for speaker, regions in speaker_regions.items() for region in merge_regions(regions)
        ),
        merge_regions(untranscribed),
    )


def _parse_region(path: MrtPath, element: ElementTree.Element) -> Region:
    times = element.get("StartTime", ""), element.get("EndTime", "")
    location = f"{path}: the <{element.tag}> from {times[0]!r} to {times[1]!r}"
    try:
        start, end = map(float, times)
    except ValueError:
        start = end = math.nan
    if not (0 <= start < math.inf and 0 <= end < math.inf):
        raise InputError(f"{location} needs a StartTime and an EndTime in seconds, such as 12.5")
    if end < start:
        print_message(f"{location} ends before it starts; its duration is taken as 0")
    return start, max(start, end)
