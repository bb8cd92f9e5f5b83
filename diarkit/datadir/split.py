"""`diarkit split`: write DATA/splitN/1 to N in Kaldi's layout, with whole meetings and balanced durations."""

import logging
import os
from pathlib import Path

from diarkit.datadir.conform import derive_tables, load_normalized_tables, warn_of_speaker_order
from diarkit.datadir.output_directory import has_foreign_files, hash_tables, lock_output_directory
from diarkit.datadir.subset import estimate_durations
from diarkit.errors import SettingsError
from diarkit.formats.output_files import create_backup_directory
from diarkit.parallel.array import partition_by_cost

log = logging.getLogger(__name__)

MIN_MEETING_SECONDS = 0.01


def split_data_dir(path: Path, part_count: int) -> list[Path]:
    """Write at most `part_count` parts, and return their paths."""
    if part_count < 1:
        raise SettingsError(f"the number of parts must be a whole number of at least 1; got {part_count}")
    data, tables = load_normalized_tables(path)
    # Kaldi rejects a part without utterances, so meetings with utterances are assigned first and limit the part count.
    with_utterances = set(tables.map_recordings_to_meetings().values()) or set(data.meeting_metadata)
    seconds = {
        key: max(duration, MIN_MEETING_SECONDS) if key in with_utterances else 0.0
        for key, duration in estimate_durations(data).items()
    }
    if part_count > len(with_utterances):
        log.warning("%s has only %d meetings with utterances, so it gets as many parts", path, len(with_utterances))
        part_count = len(with_utterances)
    parts = tables.split_by_meetings(partition_by_cost(seconds, part_count))
    split_directory = path / f"split{part_count}"
    is_sorted = [derive_tables(part) for part in parts]
    if not all(is_sorted):
        warn_of_speaker_order(path)
    part_paths = [split_directory / str(number) for number in range(1, part_count + 1)]
    if any(map(has_foreign_files, part_paths)):
        target = create_backup_directory(path) / split_directory.name
        split_directory.rename(target)
        log.warning("%s was not written by diarkit; it is now %s", split_directory, target)
    tables_by_path = {part_path: part.to_lines() for part_path, part in zip(part_paths, parts, strict=True)}
    # Invalidate all parts first: otherwise an old part and a new one could both contain a meeting.
    for part_path, part_tables in tables_by_path.items():
        with lock_output_directory(part_path, "split", [path]) as output:
            if not output.is_up_to_date(hash_tables(part_tables)):
                output.invalidate_outputs()
    for part_path, part_tables in tables_by_path.items():
        with lock_output_directory(part_path, "split", [path]) as output:
            output.publish_tables(part_tables)
        for name in part_tables:
            os.utime(part_path / name)
    # Kaldi's scripts split again, by speaker, unless the parts are newer than the directory's tables.
    os.utime(split_directory)
    return part_paths
