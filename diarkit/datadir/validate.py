"""`diarkit validate`: check a data directory as far as possible without decoding audio or running a command."""

import logging
import math
import operator
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path

from diarkit.audio.files import get_file_state
from diarkit.audio.source import check_header, list_entry_paths
from diarkit.datadir.reader import DataDir, check_ids
from diarkit.errors import AudioError, InputError
from diarkit.formats.ark import get_archive_path
from diarkit.formats.table import KaldiTable, check_keys

log = logging.getLogger(__name__)

# Optional tables in which Kaldi requires every key, with the number of fields after the key.
UTTERANCE_TABLES = {
    "text": None, "feats.scp": None, "vad.scp": None, "utt2dur": 1, "utt2num_frames": 1, "utt2lang": None,
    "utt2uniq": None, "utt2warp": 1,
}  # fmt: skip
SPEAKER_TABLES = {"cmvn.scp": None, "spk2gender": 1, "spk2warp": 1}
RECORDING_TABLES = {"reco2dur": 1, "reco2file_and_channel": 2}
DURATION_TABLES = ("utt2dur", "utt2num_frames", "reco2dur")


def validate_data_dir(path: Path) -> DataDir:
    """Raise InputError if the directory is invalid. Log a warning if diarkit accepts it but Kaldi would not."""
    data = DataDir(path)
    for recording, entry in data.recordings.iter_pairs():
        try:
            check_header(entry)
        except AudioError as error:
            raise data.recordings[recording].make_error(f"{list_entry_paths(entry)[0]}: {error}") from None
    violations = list(_find_kaldi_violations(data))
    for table, missing_keys_message in _iter_checked_tables(data):
        if table.path.name in ("feats.scp", "vad.scp", "cmvn.scp"):
            _check_archives(table)
        if missing_keys_message:
            violations.append(missing_keys_message)
        if not table.is_canonical:
            violations.append(f"{table.path.name} is not sorted, or has irregular formatting")
    if violations:
        log.warning("Kaldi's scripts would refuse %s: %s. Run `diarkit fix`.", path, "; ".join(violations))
    for key, reason in data.failed.items():
        log.warning("%s failed in an earlier stage: %s", key, reason)
    return data


def load_consistent_data_dir(path: Path) -> DataDir:
    """Read the directory, and check that its tables agree. The audio and the archives need not exist."""
    data = DataDir(path)
    for _, missing_keys_message in _iter_checked_tables(data):
        if missing_keys_message:
            raise InputError(f"{path}: {missing_keys_message}; complete or remove that table, or run `diarkit fix`")
    return data


def _iter_checked_tables(data: DataDir) -> Iterator[tuple[KaldiTable, str]]:
    """Check and yield each of Kaldi's tables, with a message if it lacks keys.

    Tables are read one at a time, for cache locality.
    """
    utt2spk, spk2utt = _read_speaker_tables(data)
    segment_tables = [data.utterances] if data.has_segments else []
    yield from ((table, "") for table in (data.recordings, *segment_tables, utt2spk, spk2utt))
    for field_counts, known_ids, description in (
        (UTTERANCE_TABLES, data.utterances, f"an utterance of {data.utterances.path.name}"),
        (SPEAKER_TABLES, spk2utt or dict.fromkeys(utt2spk.texts), "a speaker of utt2spk"),
        (RECORDING_TABLES, data.recordings, "a recording of wav.scp"),
    ):
        for name, field_count in field_counts.items():
            if (data.path / name).exists():
                table = data.table(name, field_count, free_text=name == "text")
                check_ids(table, known_ids, description)
                if name in DURATION_TABLES:
                    _check_durations(table)
                missing = [key for key in known_ids if key not in table] if len(table) < len(known_ids) else []
                yield table, f"{name} lacks {len(missing)} of its ids, such as {missing[0]!r}" if missing else ""


def _read_speaker_tables(data: DataDir) -> tuple[KaldiTable, KaldiTable]:
    """Read and check utt2spk and spk2utt. diarkit needs neither, but Kaldi does, so they must be right if present."""
    utt2spk = data.read_utterance_table("utt2spk", 1)
    spk2utt = data.table("spk2utt")
    if utt2spk:
        check_keys(data.utterances, utt2spk, "in utt2spk", "add it there, or have `diarkit fix` drop it")
        if spk2utt and not _is_exact_inverse(spk2utt, utt2spk):
            _check_spk2utt(spk2utt, utt2spk)
            if utt2spk.texts != sorted(utt2spk.texts):
                log.warning("%s: for Kaldi, each utterance's id must begin with its speaker's", utt2spk.path)
    return utt2spk, spk2utt


def _is_exact_inverse(spk2utt: KaldiTable, utt2spk: KaldiTable) -> bool:
    speakers = chain.from_iterable(repeat(speaker, text.count(" ") + 1) for speaker, text in spk2utt.iter_pairs())
    return " ".join(spk2utt.texts) == " ".join(utt2spk.ids) and list(speakers) == utt2spk.texts


def _check_spk2utt(spk2utt: KaldiTable, utt2spk: KaldiTable) -> None:
    speaker_by_utterance = {utterance: speaker for speaker, text in spk2utt.iter_pairs() for utterance in text.split()}
    for utterance, speaker in utt2spk.iter_pairs():
        if speaker_by_utterance.pop(utterance, None) != speaker:
            raise utt2spk[utterance].make_error(
                f"spk2utt does not list {utterance!r} under {speaker!r}; `diarkit fix` rewrites it"
            )
    for utterance, speaker in speaker_by_utterance.items():
        raise spk2utt[speaker].make_error(f"{utterance!r} is not in utt2spk; `diarkit fix` rewrites spk2utt")


def _find_kaldi_violations(data: DataDir) -> Iterator[str]:
    segments = data.segments
    yield from (f"it has no {name}" for name in ("utt2spk", "spk2utt") if not (data.path / name).exists())
    if data.has_segments:
        unused_count = len(data.recordings) - len(set(segments.recordings))
        if unused_count:
            yield f"{unused_count} of the recordings have no segment"
        if math.inf in segments.ends or any(map(operator.eq, segments.starts, segments.ends)):
            yield "a segment is empty, or ends at -1"


def _check_durations(table: KaldiTable) -> None:
    with suppress(ValueError):
        if all(0 <= length < math.inf for length in map(float, set(table.texts))):
            return
    for line in table.values():
        line.parse_seconds(line.text, "length")


def _check_archives(scp: KaldiTable) -> None:
    """Check that the archives of `scp` exist. Entries that differ only in their offsets are checked once."""
    stems = set(map(str.rstrip, scp.texts, repeat("0123456789")))
    with suppress(InputError):
        if all(stem.endswith(":") and get_file_state(get_archive_path(f"{stem}0")) for stem in stems):
            return
    checked_archives = set()
    for index, entry in enumerate(scp.texts):
        try:
            archive = get_archive_path(entry)
        except InputError as error:
            raise scp.get_line(index).make_error(str(error)) from None
        if archive not in checked_archives and not get_file_state(archive):
            raise scp.get_line(index).make_error(f"{archive}: no such file")
        checked_archives.add(archive)
