"""Convert consistent tables to the form that Kaldi's scripts require, without changing their meaning to diarkit."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from diarkit.audio.source import read_entry_duration
from diarkit.datadir.reader import OPEN_END_PATTERN, DataDir
from diarkit.datadir.table_set import KeyType, TableSet, format_ids
from diarkit.datadir.tables import group_keys_by_value, has_kaldi_sort_order, invert_table
from diarkit.datadir.validate import RECORDING_TABLES, load_consistent_data_dir
from diarkit.formats.datadir import STATUS_FAILED, STATUS_NO_SPEECH, STATUS_OK
from diarkit.formats.origin import Origin, compute_speech_digest
from diarkit.formats.text import Line

log = logging.getLogger(__name__)


def load_normalized_tables(path: Path) -> tuple[DataDir, TableSet]:
    """Read and check a data directory that is to be copied from. Return it with its tables in Kaldi's form."""
    data = load_consistent_data_dir(path)
    tables = TableSet.from_directory(path)
    data.check_unchanged()
    tables.sort_tables()
    if "utt2spk" not in tables:
        add_utt2spk(tables)
    if data.has_segments and not _has_standard_segments(data):
        normalize_segments(tables, path)
    move_unused_recordings(tables, set(tables.map_utterances_to_recordings().values()), {}, path)
    return data, tables


def _has_standard_segments(data: DataDir) -> bool:
    """Return whether every segment has four fields, a positive duration and a finite end."""
    starts = data.segments.starts
    ends = data.segments.ends
    return len(data.utterances.columns) == 4 and all(map(float.__lt__, starts, ends)) and float("inf") not in ends


def add_utt2spk(tables: TableSet) -> None:
    """Derive utt2spk from spk2utt. An unlisted utterance is its own speaker, which satisfies Kaldi's sort order."""
    speaker_by_utterance = {
        key: speaker for speaker, text in tables.get_mapping("spk2utt").items() for key in text.split()
    }
    tables.set_mapping(
        "utt2spk", {key: speaker_by_utterance.get(key, key) for key in tables.map_utterances_to_recordings()}
    )


def normalize_segments(tables: TableSet, path: Path) -> None:
    """Replace an end of -1 with the recording's duration, and remove segments of zero duration."""
    durations = tables.get_mapping("reco2dur")
    entries = tables.get_mapping("wav.scp")
    segments = {}
    empty_ids = []
    nonstandard_ids = []
    for key, text in tables.get_mapping("segments").items():
        recording, start, end, *channel = text.split()
        if OPEN_END_PATTERN.fullmatch(end):
            if recording not in durations:
                durations[recording] = _read_duration_field(entries[recording])
            end = durations[recording]
        if end != "-1" and float(end) <= float(start):
            empty_ids.append(key)
            continue
        segments[key] = " ".join([recording, start, end, *channel])
        if channel or end == "-1":
            nonstandard_ids.append(key)
    tables.filter_keys(KeyType.UTTERANCE, segments)
    tables.set_mapping("segments", segments)
    if empty_ids:
        log.warning("%s: segments of zero duration are left out: %s", path, format_ids(empty_ids))
    if nonstandard_ids:
        log.warning(
            "%s: Kaldi's validate_data_dir.sh refuses a fifth field, and an end of -1 (add reco2dur to resolve it): %s",
            path / "segments",
            format_ids(nonstandard_ids),
        )


def _read_duration_field(entry: str) -> str:
    """Return the seconds in the header of `entry`, or "-1" if they are unknown. A command is not run."""
    return str(round(read_entry_duration(entry) or -1, 7))


def move_unused_recordings(
    tables: TableSet, used_recordings: set[str], failures: Mapping[str, str], path: Path
) -> None:
    """Move the recordings without utterances from wav.scp, where Kaldi forbids them, to the side tables.

    Args:
        used_recordings: the ids of the recordings that have utterances.
        failures: the reason for each meeting that is to be marked as failed.
    """
    meeting_by_recording = tables.map_recordings_to_meetings()
    entries = tables.get_mapping("wav.scp")
    unused = {key: meeting for key, meeting in meeting_by_recording.items() if key not in used_recordings}
    if not unused:
        return
    meetings_with_speech = {meeting_by_recording[recording] for recording in used_recordings}
    origins = parse_origins(tables, path)
    mics = tables.get_mapping("mics.scp")
    mic2meeting = tables.get_mapping("mic2meeting")
    statuses = tables.get_mapping("meeting2status")
    previous_mics = group_keys_by_value(mic2meeting)
    for meeting, recordings in group_keys_by_value(unused).items():
        origin = origins.get(meeting, Origin())
        if [entries[recording] for recording in recordings] == [origin.wav]:  # a stage's signal; its sources are known
            origins[meeting] = replace(origin, segments=compute_speech_digest([]), speech="given")
        else:
            for mic in previous_mics.get(meeting, ()) if origin.stage else ():  # the user has replaced them
                del mics[mic], mic2meeting[mic]
            mics |= {recording: entries[recording] for recording in recordings}
            mic2meeting |= dict.fromkeys(recordings, meeting)
            origins[meeting] = Origin("" if meeting in meetings_with_speech else origin.stage)
        statuses[meeting] = STATUS_OK if meeting in meetings_with_speech else STATUS_NO_SPEECH
    statuses |= {meeting: f"{STATUS_FAILED} {reason}" for meeting, reason in failures.items()}
    tables.set_mapping("mics.scp", mics)
    tables.set_mapping("mic2meeting", mic2meeting)
    tables.set_mapping("meeting2status", statuses)
    tables.set_mapping("meeting2origin", origins)
    for name in tables.keys() & {"wav.scp", "reco2meeting", *RECORDING_TABLES}:
        tables[name] = tables[name].select_keys(used_recordings)
    if "meeting2slivers" in tables:
        tables["meeting2slivers"] = tables["meeting2slivers"].select_keys(origins.keys() - unused.values())
    log.warning("%s: recordings without utterances move from wav.scp to the side tables: %s", path, format_ids(unused))


def parse_origins(tables: TableSet, path: Path) -> dict[str, Origin]:
    lines = enumerate(tables.get_mapping("meeting2origin").items(), 1)
    return {key: Origin.from_line(Line(path / "meeting2origin", number, text)) for number, (key, text) in lines}


def derive_tables(tables: TableSet) -> bool:
    """Rebuild spk2utt and reco2utt, and drop unused speakers. Return whether Kaldi's sort order is satisfied."""
    utt2spk = tables.get_mapping("utt2spk")
    is_sorted = has_kaldi_sort_order(utt2spk)
    if not is_sorted and _has_placeholder_speakers(tables, utt2spk):
        is_sorted = True
        utt2spk = {key: key for key in utt2spk}
        tables.set_mapping("utt2spk", utt2spk)
    tables.set_mapping("spk2utt", invert_table(utt2spk))
    if "reco2utt" in tables:
        tables.set_mapping("reco2utt", invert_table(tables.map_utterances_to_recordings()))
    tables.filter_keys(KeyType.SPEAKER, set(utt2spk.values()))
    return is_sorted


def _has_placeholder_speakers(tables: TableSet, utt2spk: Mapping[str, str]) -> bool:
    """Return whether each speaker is only a recording or utterance id, as before diarization, and may be renamed."""
    has_speaker_tables = any(table.key_type is KeyType.SPEAKER and name != "spk2utt" for name, table in tables.items())
    return not has_speaker_tables and all(
        utt2spk[key] in (key, recording) for key, recording in tables.map_utterances_to_recordings().items()
    )


def warn_of_speaker_order(path: Path) -> None:
    log.warning("%s: Kaldi's scripts need each utterance's id to begin with its speaker's; diarkit does not", path)
