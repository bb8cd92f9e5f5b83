"""Parse the file names of a Zoom recording: a video, the mix, and optionally one file for each participant."""

import re
from collections.abc import Sequence
from pathlib import Path

# audio<number>.m4a and video<number>.mp4; from older versions audio_only.m4a and zoom_0.mp4; and from the cloud.
MIX_PATTERN = re.compile(
    r"(audio|video)\d{8,11}|audio_only(_\d{1,3})?|zoom_\d+|playback|GMT\d{8}-\d{6}_Recording(_(?!separate)\w+)?",
    re.IGNORECASE,
)
# audio<Name><participant index><number>.m4a; from older versions audio_only_[<part>_]<user>_<Name>.m4a.
TRACK_PATTERN = re.compile(
    r"audio_only_(?:(?P<part>\d{1,3})_(?=\d{5,}_))?(?P<user>\d+)_(?P<old>.+)|audio(?P<new>.*?\D)\d{9,}"
)
CLOUD_PATTERN = re.compile(r"GMT(\d{8})-(\d{6})_Recording", re.IGNORECASE)
# <number> is the part's index, from 1, followed by nine digits that all parts of a meeting share.
MEETING_NUMBER_MODULUS = 10**9
TRACK_DIRECTORY = "Audio Record"


def is_mix(path: Path) -> bool:
    """Return whether `path` is named like a mix. In the track directory, such a name is a phone caller's number."""
    has_mix_name = path.suffix.lower() in (".m4a", ".mp4") and bool(MIX_PATTERN.fullmatch(path.stem))
    return has_mix_name and path.absolute().parent.name != TRACK_DIRECTORY


def exclude_mixes(paths: Sequence[Path]) -> list[Path]:
    """Return the files that may be single-speaker tracks."""
    return [path for path in paths if not is_mix(path)]


def group_by_part(paths: Sequence[Path], tracks: bool = True) -> list[list[Path]]:
    """Group the files by part, in time order, if the recording was stopped and restarted; else return one group.

    Unless `tracks` is set, files of several directories or meeting numbers form one group: they may be simultaneous.
    """
    numbers = [_parse_part_number(path) for path in paths]
    parts: dict[int, list[Path]] = {}
    for number, path in zip(numbers, paths, strict=True):
        if number is None:
            return [list(paths)]
        parts.setdefault(number, []).append(path)
    meetings = {
        (_get_recording_directory(path), _get_meeting_number(path, number))
        for number, files in parts.items()
        for path in files
    }
    if not tracks and len(meetings) > 1:
        return [list(paths)]
    return [
        parts[number]
        for number in sorted(parts, key=lambda number: (min(map(_get_recording_directory, parts[number])), number))
    ]


def _get_recording_directory(path: Path) -> Path:
    parent = path.absolute().parent
    return parent.parent if parent.name == TRACK_DIRECTORY else parent


def _get_meeting_number(path: Path, number: int) -> int:
    """Return the digits that all parts of a meeting share; 0 for older versions and the cloud, which have none."""
    return 0 if number < 1000 or CLOUD_PATTERN.match(path.stem) else number % MEETING_NUMBER_MODULUS


def _parse_part_number(path: Path) -> int | None:
    """Return a number that the files of a part share, and that increases with time. None if the name is not Zoom's."""
    if cloud_match := CLOUD_PATTERN.match(path.stem):
        return int(cloud_match[1] + cloud_match[2])
    digits = path.stem[len(path.stem.rstrip("0123456789")) :]
    if is_mix(path):
        return int(digits or 0)
    if path.suffix.lower() != ".m4a" or not path.stem.startswith("audio"):
        return None
    mix_numbers = {
        _parse_part_number(sibling) for sibling in _get_recording_directory(path).glob("*") if is_mix(sibling)
    }
    if (track_match := TRACK_PATTERN.fullmatch(path.stem)) and track_match["old"]:
        matches = (TRACK_PATTERN.fullmatch(sibling.stem) for sibling in path.parent.glob("*"))
        user_ids = {int(match["user"]) for match in matches if match and match["old"]}
        return int(track_match["part"] or (track_match["user"] if user_ids <= mix_numbers else 0))
    matching_numbers = [number for number in mix_numbers if number and number > 1000 and digits.endswith(str(number))]
    if matching_numbers:
        return max(matching_numbers)
    return int(digits[-10:]) if len(digits) > 10 else None


def with_participant_stem(path: Path) -> Path:
    """Return `path` with the participant's name as its stem."""
    match = TRACK_PATTERN.fullmatch(path.stem) if path.suffix.lower() == ".m4a" else None
    return path.with_name(f"{match['old'] or match['new']}{path.suffix}") if match else path
