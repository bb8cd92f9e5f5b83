"""Build the tables that diarkit writes to a data directory, as lines by file name."""

import re
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

from diarkit.audio.source import ARK_OFFSET, is_pipe
from diarkit.formats.datadir import CONFIDENCE_TABLE, LAYOUT_TRACKS, NAME_TABLE, Meeting, Utterance
from diarkit.formats.rttm import sanitize_field
from diarkit.formats.table import format_table_lines
from diarkit.formats.uem import format_uem_lines
from diarkit.timeline import SAMPLE_RATE, Region, Turn, to_frames

TableLines = dict[str, list[str]]

ID_SEPARATOR = "--"  # sorts before letters, digits and `_`, so utterances sort as their speakers do
MIN_UTTERANCE_FRAMES = 11  # Kaldi's extract-segments skips anything up to 0.1 s
BASH_SYNTAX_PATTERN = re.compile(r"[<>]\(|\$'|\[\[|&>|\|&|<<<|\{[^}]*(,|\.\.)[^}]*\}")


def is_kaldi_readable(entry: str) -> bool:
    """Return whether Kaldi's programs can open `entry`, a wav.scp entry that diarkit has read as 16-bit PCM.

    They run commands with sh, not bash, parse `|` and a final `]` in a path as syntax, and check the header more
    strictly. The header that a command outputs is not checked here.
    """
    if is_pipe(entry):
        return not BASH_SYNTAX_PATTERN.search(entry)
    if "|" in entry or entry.endswith("]") or entry.startswith("~"):
        return False
    match = ARK_OFFSET.fullmatch(entry)
    name, offset = match.groups() if match else (entry, 0)
    with Path(name).open("rb") as file:
        file.seek(int(offset) + 12)
        while len(header := file.read(8)) == 8 and header[:4] != b"data":
            size = int.from_bytes(header[4:], "little")
            body = file.read(size)
            if size % 2:  # Kaldi does not skip the padding byte of an odd-sized chunk
                return False
            if header[:4] == b"fmt " and struct.unpack_from("<IHH", body, 8) != (2 * SAMPLE_RATE, 2, 16):
                return False
    return True


def make_utterance(speaker: str, recording: str, region: Region) -> Utterance:
    """Return an utterance with the id `<speaker>--<start>-<end>`. Eight digits of centiseconds cover 11 days."""
    start, end = region
    return Utterance(f"{speaker}{ID_SEPARATOR}{to_frames(start):08}-{to_frames(end):08}", recording, start, end)


def make_turn_id(meeting: str, turn: Turn) -> str:
    """Return the id of the utterance that `diarize` writes for `turn`."""
    return make_utterance(f"{meeting}{ID_SEPARATOR}{sanitize_field(turn.speaker)}", meeting, turn[:2]).id


def build_confidence_table(turns_by_meeting: Mapping[str, Iterable[Turn]]) -> TableLines:
    """Return the table of confidences by utterance, or no table if no turn has a confidence."""
    confidences = {
        make_turn_id(meeting_id, turn): turn.confidence
        for meeting_id, turns in turns_by_meeting.items()
        for turn in turns
        if turn.confidence is not None
    }
    return {CONFIDENCE_TABLE: format_table_lines(confidences)} if confidences else {}


def format_segments(utterances: Iterable[Utterance]) -> list[str]:
    return format_table_lines({key: f"{recording} {start:.2f} {end:.2f}" for key, recording, start, end in utterances})


def format_durations(utterances: Iterable[Utterance]) -> list[str]:
    return format_table_lines({key: round(end - start, 7) for key, _, start, end in utterances})


def build_segment_tables(speaker_by_utterance: Mapping[Utterance, str]) -> TableLines:
    """Return segments, utt2spk, spk2utt, utt2dur and `text`, which has no words but which lhotse and Kaldi expect."""
    return build_speaker_tables({utterance.id: speaker for utterance, speaker in speaker_by_utterance.items()}) | {
        "segments": format_segments(speaker_by_utterance),
        "utt2dur": format_durations(speaker_by_utterance),
        "text": sorted(utterance.id for utterance in speaker_by_utterance),
    }


def group_keys_by_value(table: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the keys that have each value, in the table's order."""
    keys: dict[str, list[str]] = {}
    for key, value in table.items():
        keys.setdefault(value, []).append(key)
    return keys


def invert_table(table: Mapping[str, str]) -> dict[str, str]:
    """Return the sorted, space-separated keys of each value, as spk2utt is derived from utt2spk."""
    return {value: " ".join(sorted(keys)) for value, keys in group_keys_by_value(table).items()}


def has_kaldi_sort_order(utt2spk: Mapping[str, str]) -> bool:
    """Return whether utt2spk, sorted by utterance, is also sorted by speaker, as Kaldi requires."""
    speakers = [utt2spk[utterance] for utterance in sorted(utt2spk)]
    return speakers == sorted(speakers)


def build_speaker_tables(utt2spk: Mapping[str, str]) -> TableLines:
    """Return utt2spk and spk2utt. If ids such as `a` and `a+b` break Kaldi's order, each utterance is a speaker."""
    if not has_kaldi_sort_order(utt2spk):
        utt2spk = {utterance: utterance for utterance in utt2spk}
    return {"utt2spk": format_table_lines(utt2spk), "spk2utt": format_table_lines(invert_table(utt2spk))}


def build_name_table(names: Iterable[str]) -> TableLines:
    """Return the table of names from voiceprints, keyed by their RTTM spelling, or no table if there are none."""
    lines = format_table_lines({sanitize_field(name): name for name in names})
    return {NAME_TABLE: lines} if lines else {}


def build_label_tables(meetings: list[Meeting], reference_name: str) -> TableLines:
    """Return the tables of prior information: reference, UEM, speaker counts, subdomains and layouts."""
    optional = {
        "uem": [
            line
            for meeting in meetings
            if meeting.uem is not None
            for line in format_uem_lines(meeting.id, meeting.uem)
        ],
        "reco2num_spk": format_table_lines(
            {meeting.id: meeting.num_speakers for meeting in meetings if meeting.num_speakers}
        ),
        "meeting2subdomain": format_table_lines(
            {meeting.id: meeting.subdomain for meeting in meetings if meeting.subdomain}
        ),
        "meeting2layout": format_table_lines({meeting.id: LAYOUT_TRACKS for meeting in meetings if meeting.tracks}),
    }
    tables = {name: lines for name, lines in optional.items() if lines}
    if any(meeting.reference for meeting in meetings):
        tables[reference_name] = [
            line.text for meeting in meetings if meeting.reference for line in meeting.reference.lines
        ]
        unlabelled = {meeting.id: "no-reference" for meeting in meetings if meeting.reference is None}
        if unlabelled:
            tables["meeting2unlabelled"] = format_table_lines(unlabelled)  # an RTTM cannot tell these from silent ones
    return tables


def build_side_tables(meetings: list[Meeting]) -> TableLines:
    """Return the tables with the status, the origin and the original microphones of every meeting."""
    slivers = {
        meeting.id: " ".join(f"{start:.2f} {end:.2f}" for start, end in meeting.slivers)
        for meeting in meetings
        if meeting.slivers
    }
    return ({"meeting2slivers": format_table_lines(slivers)} if slivers else {}) | {
        "mics.scp": format_table_lines(
            {recording: entry for meeting in meetings for recording, entry in meeting.mics.items()}
        ),
        "mic2meeting": format_table_lines(
            {recording: meeting.id for meeting in meetings for recording in meeting.mics}
        ),
        "meeting2status": format_table_lines(
            {meeting.id: " ".join([meeting.status, *meeting.reason.split()]) for meeting in meetings}
        ),
        "meeting2origin": format_table_lines({meeting.id: meeting.origin for meeting in meetings}),
    }
