"""`diarkit subset`: copy selected whole meetings of a data directory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from diarkit.audio.source import estimate_entry_duration
from diarkit.datadir.conform import derive_tables, load_normalized_tables, warn_of_speaker_order
from diarkit.datadir.output_directory import lock_output_directory
from diarkit.datadir.reader import DataDir
from diarkit.datadir.table_set import KeyType, TableSet, format_ids
from diarkit.errors import InputError, SettingsError
from diarkit.formats.text import read_lines


@dataclass(frozen=True)
class SubsetOptions:
    """Selects the meetings that pass every filter, or with `invert` the others; one count may then limit them."""

    meetings: Sequence[str] = ()
    meeting_list: Path | None = None
    utt_list: Path | None = None
    spk_list: Path | None = None
    subdomains: Sequence[str] = ()
    status: str | None = None
    invert: bool = False
    first: int | None = None
    last: int | None = None
    shortest: int | None = None
    spread: int | None = None

    def __post_init__(self) -> None:
        counts = [count for count in (self.first, self.last, self.shortest, self.spread) if count is not None]
        if len(counts) > 1 or min(counts, default=1) < 1:
            raise SettingsError("give only one of --first, --last, --shortest and --spread, with a value of at least 1")


def subset_data_dir(source: Path, output_directory: Path, options: SubsetOptions) -> list[str]:
    """Write the selected meetings of `source` to `output_directory`. Return their ids."""
    data, tables = load_normalized_tables(source)
    meeting_ids = _limit_count(_filter_meetings(data, tables, options), data, options)
    (part,) = tables.split_by_meetings([meeting_ids])
    if not derive_tables(part):
        warn_of_speaker_order(output_directory)
    with lock_output_directory(output_directory, "subset", [source]) as output:
        output.publish_tables(part.to_lines())
    return meeting_ids


def estimate_durations(data: DataDir) -> dict[str, float]:
    """Return the seconds of each meeting: from its UEM, else reco2dur, else its last segment's end, else its files."""
    ends = dict.fromkeys(data.recordings, 0.0)
    for recording, end in zip(data.segments.recordings, data.segments.ends, strict=True):
        if end > ends[recording]:
            ends[recording] = end
    duration_table = data.table("reco2dur" if data.has_segments or (data.path / "reco2dur").exists() else "utt2dur")
    ends |= {recording: float(text) for recording, text in duration_table.iter_pairs()}
    seconds = dict.fromkeys(data.meeting_metadata, 0.0)
    for recording, entry in data.recordings.iter_pairs():
        duration = ends[recording] if 0 < ends[recording] < math.inf else estimate_entry_duration(entry)
        meeting_id = data.get_meeting_id(recording)
        seconds[meeting_id] = max(seconds[meeting_id], duration)
    for key, meeting in data.meeting_metadata.items():
        if meeting.uem is not None and seconds[key]:
            seconds[key] = min(seconds[key], sum(end - start for start, end in meeting.uem))
    return seconds


def _filter_meetings(data: DataDir, tables: TableSet, options: SubsetOptions) -> list[str]:
    meetings = data.meeting_metadata
    matching_ids = set(meetings)
    if options.meetings or options.meeting_list:
        unknown = set(options.meetings) - matching_ids
        if unknown:
            raise InputError(f"{data.path} has no meeting {format_ids(unknown)}; it has {format_ids(matching_ids)}")
        matching_ids &= {*options.meetings, *_read_id_list(options.meeting_list, matching_ids, "a meeting", data)}
    if options.utt_list or options.spk_list:
        meeting_by_utterance = tables.map_ids_to_meetings(meetings)[KeyType.UTTERANCE]
        utt2spk = tables.get_mapping("utt2spk")
        if options.utt_list:
            utterances = _read_id_list(options.utt_list, set(meeting_by_utterance), "an utterance", data)
            matching_ids &= {meeting_by_utterance[key] for key in utterances}
        if options.spk_list:
            speakers = _read_id_list(options.spk_list, set(utt2spk.values()), "a speaker", data)
            matching_ids &= {meeting_by_utterance[key] for key, speaker in utt2spk.items() if speaker in speakers}
    if options.subdomains:
        subdomains = {meeting.subdomain for meeting in meetings.values() if meeting.subdomain}
        unknown = set(options.subdomains) - subdomains
        if unknown:
            available = format_ids(subdomains) or "none"
            raise InputError(f"{data.path} has no subdomain {format_ids(unknown)}; it has {available}")
        matching_ids = {key for key in matching_ids if meetings[key].subdomain in options.subdomains}
    if options.status:
        matching_ids = {key for key in matching_ids if meetings[key].status == options.status}
    selected_ids = [key for key in meetings if (key in matching_ids) != options.invert]
    if not selected_ids:
        list_paths = filter(None, [options.meeting_list, options.utt_list, options.spk_list])
        empty_list_hints = "".join(f"; {path} is empty" for path in list_paths if not read_lines(path))
        raise InputError(f"no meeting of {data.path} matches the options{empty_list_hints}")
    return selected_ids


def _read_id_list(path: Path | None, known_ids: set[str], description: str, data: DataDir) -> set[str]:
    """Return the first field of each line, so that any table can serve as a list. Each must be in `known_ids`."""
    keys = set()
    for line in read_lines(path) if path else ():
        key = line.text.split()[0]
        if key not in known_ids:
            raise line.make_error(f"{key!r} is not {description} of {data.path}; correct the id, or remove the line")
        keys.add(key)
    return keys


def _limit_count(keys: list[str], data: DataDir, options: SubsetOptions) -> list[str]:
    count = options.first or options.last or options.shortest or options.spread or len(keys)
    if count > len(keys):
        raise InputError(f"{count} meetings were requested, but {data.path} has only {len(keys)} that match")
    if options.shortest:
        return sorted(sorted(keys, key=estimate_durations(data).__getitem__)[:count])
    if options.spread:
        return [keys[index * len(keys) // count] for index in range(count)]
    return keys[-count:] if options.last else keys[:count]
