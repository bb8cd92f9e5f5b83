"""`diarkit combine`: merge data directories, provided that the interpretation of no meeting changes."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from diarkit.datadir.conform import derive_tables, load_normalized_tables, warn_of_speaker_order
from diarkit.datadir.output_directory import lock_output_directory
from diarkit.datadir.reader import DataDir
from diarkit.datadir.table_set import KeyedTable, KeyType, TableSet, format_ids
from diarkit.datadir.tables import has_kaldi_sort_order
from diarkit.datadir.validate import RECORDING_TABLES, SPEAKER_TABLES, UTTERANCE_TABLES
from diarkit.errors import InputError
from diarkit.formats.ark import read_matrix
from diarkit.formats.text import read_lines
from diarkit.timeline import to_seconds

log = logging.getLogger(__name__)

COMPLETE_TABLES = {*UTTERANCE_TABLES, *SPEAKER_TABLES, *RECORDING_TABLES}


class InputDirectory(NamedTuple):
    data: DataDir
    tables: TableSet

    @property
    def has_utterances(self) -> bool:
        return bool(self.tables["wav.scp"].keys)


def combine_data_dirs(output_directory: Path, paths: Sequence[Path]) -> list[str]:
    """Write the union of the data directories `paths` to `output_directory`. Return its meeting ids."""
    sources = [InputDirectory(*load_normalized_tables(path)) for path in paths]
    _check_unique_ids(sources)
    _check_compatible(sources)
    _add_identity_tables(sources)
    merged = TableSet()
    for name in sorted({name for source in sources for name in source.tables} - {"spk2utt"}):
        table = _merge_table(name, sources)
        if table:
            merged[name] = table
    if not derive_tables(merged):
        if all(has_kaldi_sort_order(source.tables.get_mapping("utt2spk")) for source in sources):
            raise InputError(
                "the combined utterances would not sort in the order of their speakers, which Kaldi requires; "
                "begin each utterance's id with its speaker's and `--`"
            )
        warn_of_speaker_order(output_directory)
    with lock_output_directory(output_directory, "combine", paths) as output:
        output.publish_tables(merged.to_lines())
    return sorted(key for source in sources for key in source.data.meeting_metadata)


def _check_unique_ids(sources: list[InputDirectory]) -> None:
    id_getters: dict[str, Callable[[DataDir], Iterable[str]]] = {
        "meeting": lambda data: data.meeting_metadata,
        "recording": lambda data: chain(data.recordings, *(meeting.mics for meeting in data.meeting_metadata.values())),
        "utterance": lambda data: data.utterances,
    }
    for id_kind, get_ids in id_getters.items():
        path_by_id: dict[str, Path] = {}
        for data, _ in sources:
            ids = dict.fromkeys(get_ids(data), data.path)
            duplicate_ids = ids.keys() & path_by_id.keys()
            if duplicate_ids:
                raise InputError(
                    f"{path_by_id[min(duplicate_ids)]} and {data.path} both have the {id_kind} "
                    f"{format_ids(duplicate_ids)}; rename it in one, or leave it out with `diarkit subset --invert`"
                )
            path_by_id |= ids


def _check_compatible(sources: list[InputDirectory]) -> None:
    with_utterances = [source for source in sources if source.has_utterances]
    with_features = [source for source in with_utterances if source.tables.keys() & {"feats.scp", "vad.scp"}]
    _check_same_description(
        sources, _describe_role, "a result would be treated as a reference; combine the inputs, or diarize both"
    )
    _check_same_description(
        sources, _describe_reference, "meetings without one would be scored as silence; add the reference, or remove it"
    )
    _check_same_description(
        with_utterances,
        _describe_segments,
        "meetings without them would be treated as all speech; run `diarkit sad` first",
    )
    _check_same_description(
        with_features, _describe_frame_shift, "a directory has a single frame shift; recompute the features"
    )
    if all("feats.scp" in source.tables for source in with_utterances):
        with suppress(_UnreadableArchiveError):
            _check_same_description(
                with_utterances,
                _describe_feature_dims,
                "a directory has a single feature dimension; recompute the features",
            )


def _check_same_description(
    sources: list[InputDirectory], describe: Callable[[InputDirectory], str], advice: str
) -> None:
    """Raise InputError, ending in `advice`, unless `describe` returns the same text for all `sources`."""
    paths = {describe(source): source.data.path for source in reversed(sources)}
    if len(paths) > 1:
        differences = ", and ".join(f"{path} {description}" for description, path in reversed(paths.items()))
        raise InputError(f"{differences}: {advice}")


def _describe_role(source: InputDirectory) -> str:
    return "is a result of `diarize`" if source.data.is_diarized else "is not diarized"


def _describe_reference(source: InputDirectory) -> str:
    name = "ref.rttm" if source.data.is_diarized else "rttm"
    return "has a reference" if name in source.tables else "has no reference"


def _describe_segments(source: InputDirectory) -> str:
    return "has segments" if source.data.has_segments else "has no segments"


def _describe_frame_shift(source: InputDirectory) -> str:
    lines = read_lines(source.data.path / "frame_shift") if "frame_shift" in source.tables else []
    shift_seconds = lines[0].parse_seconds(lines[0].text, "frame shift") if lines else to_seconds(1)
    return f"has a frame shift of {shift_seconds} s"


class _UnreadableArchiveError(Exception):
    """Raised to skip the check of feature dimensions: the archives need not be on this machine."""


def _describe_feature_dims(source: InputDirectory) -> str:
    try:
        matrix = read_matrix(source.tables["feats.scp"].lines[0].split(None, 1)[1])
    except InputError:
        raise _UnreadableArchiveError from None
    return f"has features of {matrix.shape[-1]} columns"


def _add_identity_tables(sources: list[InputDirectory]) -> None:
    """Write out reco2meeting and utt2uniq where only some sources have them. If absent, they are the identity."""
    for name, key_table_name in ("reco2meeting", "wav.scp"), ("utt2uniq", "utt2spk"):
        if any(name in source.tables for source in sources):
            for _, tables in sources:
                if name not in tables:
                    tables.set_mapping(name, {key: key for key in tables[key_table_name].keys})


def _merge_table(name: str, sources: list[InputDirectory]) -> KeyedTable | None:
    """Merge the tables called `name`. Return None if they cannot be merged, and so are not copied."""
    tables = [source.tables[name] for source in sources if name in source.tables]
    missing_from = [str(data.path) for data, tables in sources if name not in tables and tables["wav.scp"].keys]
    if name in COMPLETE_TABLES and missing_from:
        log.warning(
            "%s is left out, since Kaldi requires every key and it is missing from %s", name, format_ids(missing_from)
        )
        return None
    if name == "segments" and missing_from:  # it is empty, and comes from a directory without speech
        return None
    if any(table.key_type is KeyType.OPAQUE for table in tables):
        if name == "frame_shift":  # only directories with features count, and their shifts are equal
            feature_shifts = (
                table_set[name]
                for _, table_set in sources
                if name in table_set and table_set.keys() & {"feats.scp", "vad.scp"}
            )
            return next(feature_shifts, tables[0])
        if any(table.lines != tables[0].lines for table in tables):
            log.warning("%s is left out, since it is not a table and differs between the directories", name)
            return None
        return tables[0]
    merged = replace(
        max(tables, key=lambda table: len(table.keys)),
        keys=[*chain.from_iterable(table.keys for table in tables)],
        lines=[*chain.from_iterable(table.lines for table in tables)],
        comments=list(dict.fromkeys(chain.from_iterable(table.comments for table in tables))),
    )
    if merged.key_type is KeyType.SPEAKER:
        return _merge_speaker_table(name, merged, tables)
    return merged.sort_by_key()


def _merge_speaker_table(name: str, merged: KeyedTable, tables: list[KeyedTable]) -> KeyedTable | None:
    """Merge a table keyed by speaker. A speaker may recur, as after a split, if all their values are equal."""
    value_by_speaker: dict[str, str] = {}
    conflicts = {
        key
        for table in tables
        for key, text in table.to_mapping().items()
        if value_by_speaker.setdefault(key, text) != text
    }
    if conflicts and name == "cmvn.scp":
        log.warning("cmvn.scp is left out, since it differs for %s; recompute it", format_ids(conflicts))
        return None
    if conflicts:
        raise InputError(
            f"the directories' {name} differ on {format_ids(conflicts)}; rename them if they are not one person"
        )
    if merged.unique:
        return merged.sort_by_key()
    keys = dict(zip(merged.lines, merged.keys, strict=True))
    return replace(merged, keys=list(keys.values()), lines=list(keys))
