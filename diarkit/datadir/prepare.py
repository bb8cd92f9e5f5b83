"""`diarkit prepare`: create a data directory from a directory of recordings."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from diarkit.audio.source import lacks_audio_stream, make_wav_entry
from diarkit.datadir import zoom
from diarkit.datadir.ids import make_distinct_ids
from diarkit.datadir.output_directory import lock_output_directory
from diarkit.datadir.table_set import format_ids
from diarkit.datadir.tables import ID_SEPARATOR, build_label_tables, build_speaker_tables
from diarkit.errors import InputError
from diarkit.formats.datadir import LAYOUT_MICS, LAYOUT_TRACKS, WORK_DIRECTORY, Meeting
from diarkit.formats.rttm import Annotation, read_rttm
from diarkit.formats.table import format_table_lines
from diarkit.formats.uem import read_uem
from diarkit.multichannel.sync.parts import format_part_id

log = logging.getLogger(__name__)

AUDIO_SUFFIXES = {
    ".aif", ".aifc", ".aiff", ".au", ".bwf", ".caf", ".flac", ".mp2", ".mp3", ".nist", ".oga", ".ogg", ".opus", ".rf64",
    ".snd", ".sph", ".voc", ".w64", ".wav", ".wave", ".wv1", ".wv2",
}  # fmt: skip
FFMPEG_AUDIO_SUFFIXES = {".3ga", ".aac", ".ac3", ".amr", ".m4a", ".m4b", ".mka", ".weba", ".wma", ".wv"}
VIDEO_SUFFIXES = {
    ".3gp",
    ".avi",
    ".flv",
    ".m2ts",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpg",
    ".mts",
    ".ogv",
    ".webm",
    ".wmv",
}
LABEL_SUFFIXES = {".rttm", ".uem"}


def prepare_data_dir(directory: Path, output_directory: Path, layout: str) -> dict[str, list[Path]]:
    """Write the data directory `output_directory` from the audio in `directory`. Return the files of each meeting."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    groups = group_recordings(directory, layout)
    path_by_id = dict(zip(make_distinct_ids(list(groups)), groups, strict=True))
    meetings = [load_labelled_meeting(key, path, groups[path], layout) for key, path in sorted(path_by_id.items())]
    _deduplicate_recording_ids(meetings)
    recordings = {recording: meeting for meeting in meetings for recording in meeting.mics}
    tables = {
        "wav.scp": format_table_lines(
            {recording: meeting.mics[recording] for recording, meeting in recordings.items()}
        ),
        **build_speaker_tables({recording: recording for recording in recordings}),
        **build_label_tables(meetings, "rttm"),
    }
    if layout != "files":
        tables["reco2meeting"] = format_table_lines(
            {recording: meeting.id for recording, meeting in recordings.items()}
        )
    unlabelled_ids = [meeting.id for meeting in meetings if meeting.reference is None]
    if "rttm" in tables and unlabelled_ids:
        log.warning("no RTTM beside %s, so they are neither scored nor trained on", format_ids(unlabelled_ids))
    with lock_output_directory(output_directory, "prepare", [directory]) as output:
        output.publish_tables(tables)
    return {meeting.id: groups[path_by_id[meeting.id]] for meeting in meetings}


def list_meeting_files(directory: Path, layout: str) -> list[Path]:
    """Return the files of the only meeting in `directory`, in the order that a data directory would list them."""
    groups = group_recordings(directory, layout)
    if len(groups) > 1:
        raise InputError(
            f"{directory} holds several meetings ({format_ids([name.name for name in groups])}); "
            f"name one of them, or use `diarkit prepare --layout {layout}` and `diarkit diarize`"
        )
    (paths,) = groups.values()
    return select_track_files(paths) if layout == LAYOUT_TRACKS else paths


def group_recordings(directory: Path, layout: str) -> dict[Path, list[Path]]:
    """Group the audio files by the file or directory that names their meeting."""
    paths = _find_recordings(directory)
    if layout == "files":
        return {path: [path] for path in paths}
    groups: dict[Path, list[Path]] = {}
    for path in paths:
        groups.setdefault(directory / path.relative_to(directory).parts[0], []).append(path)
    top_level_files = [name for name in groups if not name.is_dir()]
    is_zoom_meeting = (
        len(top_level_files) + 1 == len(groups) and top_level_files and all(map(zoom.is_mix, top_level_files))
    )
    if len(top_level_files) == len(groups) or is_zoom_meeting:
        groups = {directory.resolve(): paths}
    if layout == LAYOUT_TRACKS:  # a Zoom directory without per-speaker files falls back to its mix
        groups = {
            name: select_track_files(files) if zoom.exclude_mixes(files) else _select_mixes(files)
            for name, files in groups.items()
        }
    return {
        name: [path for _, path in sorted(zip(make_mic_ids(files, layout), files, strict=True))]
        for name, files in groups.items()
    }


def select_track_files(paths: Sequence[Path]) -> list[Path]:
    """Return those files of one meeting that may be single-speaker tracks."""
    parts = zoom.group_by_part(paths)
    if not zoom.exclude_mixes(paths):
        remedy = f"diarize {paths[0].name} as a plain file" if len(parts) == 1 else "--mics joins its parts"
        raise InputError(f"{paths[0].parent} has only Zoom's mix of everyone, and no file for each person; {remedy}")
    # A part may have only its mix.
    track_paths = [path for part in parts for path in zoom.exclude_mixes(part) or part[:1]]
    if len(track_paths) < len(paths):
        mixes = [path.name for path in paths if path not in track_paths]
        log.warning("%s: left out, as the mix or the video of everyone: %s", paths[0].parent, format_ids(mixes))
    return track_paths


def _select_mixes(paths: Sequence[Path]) -> list[Path]:
    """Return one mix for each part."""
    return [part[0] for part in zoom.group_by_part(paths)]


def make_mic_ids(paths: Sequence[Path], layout: str) -> list[str]:
    """Return an id for each file. The parts of a Zoom recording get ids that differ only in the part number."""
    parts = zoom.group_by_part(paths, layout == LAYOUT_TRACKS) if layout in (LAYOUT_MICS, LAYOUT_TRACKS) else []
    if len(parts) < 2:
        return make_distinct_ids(list(map(zoom.with_participant_stem, paths)) if layout == LAYOUT_TRACKS else paths)
    ids: dict[Path, str] = {}
    for number, part in enumerate(parts, 1):
        names = make_distinct_ids(
            [path.with_stem("zoom") if zoom.is_mix(path) else zoom.with_participant_stem(path) for path in part]
        )
        ids |= {path: format_part_id(name, number) for path, name in zip(part, names, strict=True)}
    return [ids[path] for path in paths]


def _find_recordings(directory: Path) -> list[Path]:
    paths = []
    skipped = []
    for path in walk_visible_files(directory):
        suffix = path.suffix.lower()
        if (
            suffix in AUDIO_SUFFIXES
            or suffix in FFMPEG_AUDIO_SUFFIXES
            or (suffix in VIDEO_SUFFIXES and not lacks_audio_stream(path))
        ):
            paths.append(path)
        elif suffix not in LABEL_SUFFIXES:
            skipped.append(str(path.relative_to(directory)))
    if skipped:
        log.warning("left out, as not audio that diarkit reads: %s", format_ids(skipped))
    if not paths:
        suffixes = sorted(AUDIO_SUFFIXES | FFMPEG_AUDIO_SUFFIXES | VIDEO_SUFFIXES)
        raise InputError(f"{directory} holds no audio; looked for {', '.join(suffixes)}")
    return paths


def _deduplicate_recording_ids(meetings: list[Meeting]) -> None:
    """Append `_` to duplicate ids: meeting `a` with file `b--c`, and `a--b` with `c`, both give `a--b--c`."""
    used_ids: set[str] = set()
    for meeting in meetings:
        entries = meeting.mics
        meeting.mics = {}
        for recording, entry in entries.items():
            while recording in used_ids:
                recording += "_"
            used_ids.add(recording)
            meeting.mics[recording] = entry


def walk_visible_files(directory: Path) -> Iterator[Path]:
    """Yield all files except hidden ones and diarkit's outputs. Follow symlinks, visiting each directory once."""
    visited: set[Path] = set()

    def raise_input_error(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    for root, subdirectories, files in os.walk(directory, onerror=raise_input_error, followlinks=True):
        resolved_root = Path(root).resolve()
        if resolved_root in visited or (WORK_DIRECTORY in subdirectories and visited):
            subdirectories.clear()
            continue
        visited.add(resolved_root)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        yield from (Path(root, name) for name in sorted(files) if not name.startswith("."))


def load_labelled_meeting(meeting_id: str, meeting_path: Path, paths: list[Path], layout: str) -> Meeting:
    """Return the meeting `meeting_id`, with the RTTM and UEM named after `meeting_path`, beside or inside it."""
    recordings = (
        [f"{meeting_id}{ID_SEPARATOR}{mic}" for mic in make_mic_ids(paths, layout)]
        if meeting_path.is_dir()
        else [meeting_id]
    )
    meeting = Meeting(meeting_id, dict(zip(recordings, map(make_wav_entry, paths), strict=True)))
    meeting.tracks = layout == LAYOUT_TRACKS and bool(zoom.exclude_mixes(paths))
    if layout == LAYOUT_TRACKS and not meeting.tracks:
        log.warning("%s has no file for each person, so its mix is diarized as a plain file", meeting_path)
    stem = meeting_path.name if meeting_path.is_dir() else meeting_path.stem
    for directory in meeting_path.parent, meeting_path:
        path = directory / f"{stem}.rttm"
        if path.is_file():
            annotations = read_rttm(path)
            lines = annotations[_select_recording_id(path, list(annotations), stem)].lines if annotations else []
            meeting.reference = Annotation(
                lines=[line._replace(text=replace_recording_id(line.text, meeting_id)) for line in lines]
            )
        path = directory / f"{stem}.uem"
        if path.is_file():
            excerpts = read_uem(path)
            meeting.uem = excerpts[_select_recording_id(path, list(excerpts), stem)].regions
    return meeting


def _select_recording_id(path: Path, ids: list[str], stem: str) -> str:
    if stem not in ids and len(ids) > 1:
        raise InputError(f"{path} covers several recordings, and none is called {stem!r}")
    return stem if stem in ids else ids[0]


def replace_recording_id(line: str, recording: str) -> str:
    record_type, _, *other_fields = line.split()
    return " ".join([record_type, recording, *other_fields])
