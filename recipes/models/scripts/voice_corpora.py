"""The speaker of each file, for corpora of single-speaker utterances in their own layouts.

A speaker's id begins with the corpus's prefix, so that one person in two copies of a corpus is one speaker.
"""

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from stamps import compute_digest

from diarkit.datadir.prepare import AUDIO_SUFFIXES
from diarkit.errors import InputError
from diarkit.training.audio.clips import READ, TALK
from diarkit.training.audio.voices import DEFAULT_SPEAKER_SECONDS

Clips = Iterator[tuple[str, Path]]  # speaker and file

ANONYMOUS_PREFIX = "anon-"  # of the id of a voice that may be anyone's
MAX_COMMON_VOICE_CLIPS = 24  # per speaker
MAX_CLIP_NUMBER_GAP = 2  # between consecutive clips of one speaker


class CorpusLayout(NamedTuple):
    list_clips: Callable[[Path], Clips]
    description: str  # of the expected files, for error messages
    max_speaker_seconds: float = DEFAULT_SPEAKER_SECONDS
    kind: str = READ


def _find_files(root: Path, *suffixes: str) -> list[Path]:
    paths = (path for path in root.rglob("*") if path.suffix.lower() in suffixes)
    return sorted(path for path in paths if not path.name.startswith("."))


def list_common_voice_clips(root: Path) -> Clips:
    """Yield the clips. One without a TSV row gets the speaker of its run of clip numbers, unless that has several."""
    speakers_by_filename = _read_client_ids(root)
    paths = _find_files(root, ".mp3")
    filenames_by_prefix: dict[str, dict[int, str]] = defaultdict(dict)
    for path in paths:
        if match := re.fullmatch(r"(.+)_(\d+)", path.stem):
            filenames_by_prefix[match[1]][int(match[2])] = path.name
    for filenames_by_number in filenames_by_prefix.values():
        for run in _split_into_runs(sorted(filenames_by_number)):
            filenames = [filenames_by_number[number] for number in run]
            speakers = {speakers_by_filename[name] for name in filenames if name in speakers_by_filename}
            if len(speakers) <= 1:
                speaker = speakers.pop() if speakers else f"{ANONYMOUS_PREFIX}{run[0]}"
                speakers_by_filename |= dict.fromkeys(filenames, speaker)
    paths_by_speaker = defaultdict(list)
    for path in paths:
        if path.name in speakers_by_filename:
            paths_by_speaker[speakers_by_filename[path.name]].append(path)
    for speaker, speaker_paths in paths_by_speaker.items():
        stride = math.ceil(len(speaker_paths) / MAX_COMMON_VOICE_CLIPS)
        yield from ((speaker, path) for path in speaker_paths[::stride])


def _read_client_ids(root: Path) -> dict[str, str]:
    speakers_by_filename = {}
    for table in _find_files(root, ".tsv"):
        with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                if row.get("client_id") and row.get("path"):
                    speakers_by_filename[Path(row["path"]).name] = f"cv-{row['client_id'][:16]}"
    return speakers_by_filename


def _split_into_runs(numbers: list[int]) -> list[list[int]]:
    """Split sorted clip numbers at gaps. Clips are numbered in upload order, so a run is nearly always one speaker."""
    return [run.tolist() for run in np.split(numbers, np.flatnonzero(np.diff(numbers) > MAX_CLIP_NUMBER_GAP) + 1)]


def list_speechocean_clips(root: Path) -> Clips:
    paths = _find_files(root, ".wav")
    return ((f"so-{path.parent.name}", path) for path in paths if path.parent.name.startswith("SPEAKER"))


def list_speech_commands_clips(root: Path) -> Clips:
    for path in _find_files(root, ".wav"):
        if match := re.search(r"([0-9a-f]{8})_nohash_", path.name):
            yield f"sc-{match[1]}", path


def list_librispeech_clips(root: Path) -> Clips:
    for path in _find_files(root.resolve(), ".flac"):
        if not re.match(r"(dev|test)-", path.parent.parent.parent.name):
            yield f"ls-{path.parent.parent.name}", path


def list_librispeech_reader_clips(root: Path) -> Clips:
    return ((f"ls-{path.stem.partition('-')[0]}", path) for path in _find_files(root, *AUDIO_SUFFIXES))


def list_audiomnist_clips(root: Path) -> Clips:
    return ((f"am-{path.parent.name}", path) for path in _find_files(root, ".wav") if path.parent.name.isdecimal())


def list_harper_valley_clips(root: Path) -> Clips:
    for path in _find_files(root, ".wav"):
        if path.parent.name == "caller":
            metadata = path.parents[2] / "metadata" / f"{path.stem}.json"
            try:
                yield f"hv-{json.loads(metadata.read_bytes())['caller']['speaker_id']}", path
            except (KeyError, TypeError, ValueError):
                raise InputError(f"{metadata}: expected JSON that gives the caller's speaker_id") from None


def list_anonymous_clips(root: Path) -> Clips:
    for path in _find_files(root, *AUDIO_SUFFIXES):
        yield ANONYMOUS_PREFIX + compute_digest(root.name, path.relative_to(root).parts), path


LAYOUTS = {
    "common-voice": CorpusLayout(
        list_common_voice_clips,
        "`clips/*.mp3`, whose speakers are in any `*.tsv`, for one language or many. Clips may lack a row.",
        75,
    ),
    "speechocean762": CorpusLayout(list_speechocean_clips, "`WAVE/SPEAKER0001/*.WAV`", 60),
    "speech-commands": CorpusLayout(list_speech_commands_clips, "`<word>/<speaker>_nohash_<n>.wav`", 12),
    "librispeech": CorpusLayout(
        list_librispeech_clips, "`<part>/<reader>/<chapter>/*.flac`, without the dev and test parts.", 60
    ),
    "librispeech-readers": CorpusLayout(
        list_librispeech_reader_clips,
        "`<reader>.opus`, as local/make_voices.py writes them, or `<reader>-<clip>.flac`.",
        60,
    ),
    "audiomnist": CorpusLayout(list_audiomnist_clips, "`data/<speaker>/<digit>_<speaker>_<n>.wav`"),
    "harper-valley": CorpusLayout(
        list_harper_valley_clips,
        "The callers' side: `data/audio/caller/<call>.wav`, with the speaker in `data/metadata/<call>.json`.",
        200,
        TALK,
    ),
    "anonymous": CorpusLayout(list_anonymous_clips, "Any audio files, each with one person in it."),
}
