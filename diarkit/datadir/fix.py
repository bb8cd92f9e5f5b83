"""`diarkit fix`: make a directory's tables consistent, in place, by sorting them and dropping lines."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from diarkit.datadir.conform import (
    add_utt2spk,
    derive_tables,
    move_unused_recordings,
    normalize_segments,
    parse_origins,
    warn_of_speaker_order,
)
from diarkit.datadir.in_place import TableEditor
from diarkit.datadir.reader import DataDir, check_is_data_dir, is_side_table_only, parse_segment
from diarkit.datadir.table_set import KEEP_EMPTY_PATTERNS, KeyType, TableSet, format_ids, matches_any
from diarkit.datadir.validate import RECORDING_TABLES, SPEAKER_TABLES, UTTERANCE_TABLES, load_consistent_data_dir
from diarkit.errors import InputError
from diarkit.formats.origin import Origin
from diarkit.formats.text import Line, join_lines, read_bytes

log = logging.getLogger(__name__)

MEETING_TABLES = {
    "rttm",
    "ref.rttm",
    "uem",
    "reco2num_spk",
    "meeting2subdomain",
    "meeting2layout",
    "meeting2unlabelled",
}


def fix_data_dir(path: Path) -> tuple[DataDir, Path | None]:
    """Return the repaired directory, and the backup directory of the tables that changed (None if none did)."""
    editor = TableEditor(path)
    check_is_data_dir(path)
    tables = TableSet.from_directory(path)
    for name in {*VALUE_VALIDATORS, *MEETING_TABLES, "reco2meeting", "text"} - tables.keys():
        if (path / name).is_file():  # if it were ignored, valid lines would be dropped from the other tables
            raise InputError(f"{path / name}:1: not UTF-8 text; save the file as UTF-8. Nothing was changed")
    before = TableSet(tables)
    _drop_duplicate_keys(tables, path)
    _drop_malformed_lines(tables, path)
    meetings = _reconcile_tables(tables, path)
    for key_type, meeting_by_key in tables.map_ids_to_meetings(meetings).items():
        tables.filter_keys(key_type, {key for key, meeting in meeting_by_key.items() if meeting in meetings})
    _filter_strictly_keyed_tables(tables, meetings)
    if not derive_tables(tables):
        warn_of_speaker_order(path)
    for name in "rttm", "ref.rttm":
        if name in before and before[name].keys and not tables[name].keys and not _has_known_meeting_ids(before, name):
            raise InputError(
                f"{path / name}: none of its ids, such as {before[name].keys[0]!r}, is a meeting here; "
                "correct them, or remove the file. Nothing was changed"
            )
    _write_changed_tables(editor, before, tables)
    return load_consistent_data_dir(path), editor.backup


def _has_known_meeting_ids(before: TableSet, name: str) -> bool:
    """Return whether all ids of the table `name` are in meeting2status, and so are meetings that the user removed."""
    return set(before[name].keys) <= before.get_mapping("meeting2status").keys()


def _drop_duplicate_keys(tables: TableSet, path: Path) -> None:
    for name, table in tables.items():
        duplicates = [key for key, count in Counter(table.keys).items() if count > 1] if table.unique else []
        if duplicates:
            log.warning("%s: only the first line is kept of %s", path / name, format_ids(duplicates))
    tables.sort_tables()


def _is_valid_segment(text: str) -> bool:
    try:
        parse_segment("", Line(Path(), 0, text))
    except InputError:
        return False
    return True


def _is_valid_duration(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False


VALUE_VALIDATORS: dict[str, Callable[[str], object]] = {
    "segments": _is_valid_segment,
    "utt2spk": lambda text: len(text.split()) == 1,
    **dict.fromkeys(["utt2dur", "utt2num_frames", "reco2dur"], _is_valid_duration),
    **dict.fromkeys(["wav.scp", "feats.scp", "vad.scp", "cmvn.scp"], bool),
}


def _drop_malformed_lines(tables: TableSet, path: Path) -> None:
    has_recordings = bool(tables["wav.scp"].keys)
    for name, table in list(tables.items()):
        if name in VALUE_VALIDATORS:
            valid_keys = {key for key, text in table.to_mapping().items() if VALUE_VALIDATORS[name](text)}
            malformed_keys = set(table.keys) - valid_keys
            if malformed_keys:
                log.warning("%s: the lines of %s are malformed", path / name, format_ids(malformed_keys))
                tables[name] = table.select_keys(valid_keys)
        # An empty optional table is removed, or intersecting with it would drop every utterance.
        is_optional = not matches_any(name, KEEP_EMPTY_PATTERNS) or (
            has_recordings and name in ("utt2spk", "feats.scp")
        )
        if not table.lines and table.key_type is not KeyType.OPAQUE and is_optional:
            del tables[name]


def _reconcile_tables(tables: TableSet, path: Path) -> set[str]:
    """Keep the utterances that every table lists. Return the ids of the remaining meetings."""
    entries = tables.get_mapping("wav.scp")
    meeting_by_recording = tables.map_recordings_to_meetings()
    unassigned_recordings = entries.keys() - tables.get_mapping("reco2meeting").keys()
    if "reco2meeting" in tables and unassigned_recordings:
        raise InputError(
            f"{path / 'reco2meeting'}: no line for {format_ids(unassigned_recordings)}; add the meeting id of each"
        )
    if "segments" in tables:
        ids_with_audio = {
            key for key, recording in tables.map_utterances_to_recordings().items() if recording in entries
        }
        tables["segments"] = tables["segments"].select_keys(ids_with_audio)
        normalize_segments(tables, path)
    if "utt2spk" not in tables:
        add_utt2spk(tables)
    recording_by_utterance = tables.map_utterances_to_recordings()
    unlisted = _find_unlisted_utterances(tables, set(recording_by_utterance), path)
    kept_ids = recording_by_utterance.keys() - unlisted.keys()
    if entries and not kept_ids:
        raise InputError(
            f"{path}: no utterance is in all of {', '.join(sorted({'segments', *unlisted.values()} & tables.keys()))} "
            "and has a recording in wav.scp; remove the tables that are out of date. Nothing was changed"
        )

    # A meeting that the user removed from utt2spk is dropped. One that another table lacks is failed, not silent.
    with_speech = {meeting_by_recording[recording_by_utterance[key]] for key in kept_ids}
    causes = {meeting_by_recording[recording_by_utterance[key]]: name for key, name in unlisted.items()}
    removed = {meeting for meeting, name in causes.items() if name == "utt2spk" and meeting not in with_speech}
    failed_ids = sorted(causes.keys() - with_speech - removed)
    failures = {key: f"no utterance of it was in {causes[key]}" for key in failed_ids}
    meetings = (set(meeting_by_recording.values()) | _find_side_table_meetings(tables, path)) - removed
    if not meetings:
        raise InputError(f"{path / 'wav.scp'}:1: the table is empty; list one recording a line")
    for meeting, reason in failures.items():
        log.warning("%s is marked as failed: %s", meeting, reason)
    tables["wav.scp"] = tables["wav.scp"].select_keys({key for key in entries if meeting_by_recording[key] in meetings})
    tables.filter_keys(KeyType.UTTERANCE, kept_ids)
    move_unused_recordings(tables, {recording_by_utterance[key] for key in kept_ids}, failures, path)
    return meetings


def _find_unlisted_utterances(tables: TableSet, utterances: set[str], path: Path) -> dict[str, str]:
    """Map each utterance that one of Kaldi's tables lacks to the name of the first such table."""
    table_by_utterance: dict[str, str] = {}
    utt2spk = tables.get_mapping("utt2spk")
    for name in "utt2spk", *UTTERANCE_TABLES, *SPEAKER_TABLES:
        if name in tables:
            listed_ids = set(tables[name].keys)
            if name in SPEAKER_TABLES:
                listed_ids = {key for key, speaker in utt2spk.items() if speaker in listed_ids}
            missing_ids = sorted(utterances - listed_ids - table_by_utterance.keys())
            if missing_ids:
                log.warning("%s has no line for %s", path / name, format_ids(missing_ids))
                table_by_utterance |= dict.fromkeys(missing_ids, name)
    return table_by_utterance


def _find_side_table_meetings(tables: TableSet, path: Path) -> set[str]:
    """Return the silent and failed meetings, which are listed only in the side tables."""
    origins = parse_origins(tables, path)
    return {
        meeting
        for meeting, status in tables.get_mapping("meeting2status").items()
        if is_side_table_only(status.partition(" ")[0], origins.get(meeting, Origin()))
    }


def _filter_strictly_keyed_tables(tables: TableSet, meetings: set[str]) -> None:
    """Filter the standard tables by their exact key type. A user's table may mix meeting and recording ids."""
    recordings = set(tables["wav.scp"].keys)
    for name in tables.keys() & {"reco2meeting", *RECORDING_TABLES}:
        tables[name] = tables[name].select_keys(recordings)
        if len(tables[name].keys) < len(recordings):  # drop the incomplete table, not the recording
            del tables[name]
    for name in tables.keys() & MEETING_TABLES:
        tables[name] = tables[name].select_keys(meetings)


def _write_changed_tables(editor: TableEditor, before: TableSet, after: TableSet) -> None:
    path = editor.path
    tables = after.to_lines()
    changed = [
        name for name in sorted({*before, *tables}) if _is_table_changed(path / name, before, after, tables.get(name))
    ]
    editor.replace_tables({name: tables.get(name) for name in changed}, input_names=before)
    for name in changed:
        log.warning("%s: %s", path / name, _describe_change(name, before, after) if name in tables else "removed")


def _is_table_changed(file: Path, before: TableSet, after: TableSet, lines: list[str] | None) -> bool:
    if lines is None or file.name not in before:
        return True
    if not before[file.name].unique:  # Kaldi does not check it, so its formatting is preserved
        return before[file.name].lines != after[file.name].lines
    return read_bytes(file) != join_lines(lines).encode(errors="surrogateescape")


def _describe_change(name: str, before: TableSet, after: TableSet) -> str:
    if name not in before:
        return "written"
    dropped = set(before[name].keys).difference(after[name].keys)
    if dropped:
        return f"kept {len(after[name].keys)} of {len(before[name].keys)} lines; dropped {format_ids(dropped)}"
    return "sorted or rewritten"
