"""The inputs of speed.py and scale.py. Audio is made of the user's meetings; tables are drawn at random."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle, pairwise
from pathlib import Path

import numpy as np

from diarkit.audio.blocks import Audio, write_wav
from diarkit.audio.source import make_wav_entry, open_microphones
from diarkit.audio.views import SplicedAudio, SplicedSegment
from diarkit.datadir.prepare import prepare_data_dir
from diarkit.datadir.tables import TableLines, build_speaker_tables, format_segments, make_utterance
from diarkit.errors import InputError
from diarkit.formats.datadir import Meeting
from diarkit.formats.rttm import format_rttm_lines
from diarkit.formats.table import format_table_lines
from diarkit.formats.text import write_lines
from diarkit.timeline import SAMPLE_RATE, Turn, to_samples

TURN_INTERVAL_SECONDS = 6.0  # mean interval between turn starts
WORDS_PER_TURN = 15  # 150 words a minute
TURN_TEXT = " ".join(["word"] * WORDS_PER_TURN)
KALDI_MFCC_OPTIONS = "--system=icsi --skip-c0=false --num-ceps=13 --frame-length=25 --num-mel-bins=23 --snip-edges=true"


def write_audio(directory: Path, meetings: Sequence[Meeting], seconds: float) -> None:
    """Write `seconds` of audio by concatenating the meetings, repeated if necessary.

    All microphones go to mics/ and the data directory `array`. The first goes to one/, to the data directory `mono`,
    and as a single segment to `whole`.
    """
    audio = concatenate_recordings([open_microphones(meeting.mics) for meeting in meetings], seconds)
    for name in "mics", "one":
        (directory / name).mkdir(parents=True)
    for index in range(audio.channels):
        write_wav(directory / f"mics/d{index + 1:02}.wav", audio.select_channel(index))
    (directory / "one/m.wav").hardlink_to(directory / "mics/d01.wav")
    write_lines(directory / "one/m.rttm", format_rttm_lines("m", chain(*iterate_references(audio, meetings))))
    prepare_data_dir(directory / "mics", directory / "array", "mics")
    prepare_data_dir(directory / "one", directory / "mono", "files")
    _write_tables(directory / "whole", {"wav.scp": [f"m {directory}/one/m.wav"], "segments": [f"m m 0 {seconds}"]})
    write_lines(directory / "mfcc.conf", KALDI_MFCC_OPTIONS.split())


def write_corpus(directory: Path, wav: Path, meeting_count: int, seconds: float) -> None:
    """Write the tables of `meeting_count` four-speaker meetings, each with `wav` as its audio.

    corpus/ has what diarkit needs, and hyp.rttm is a hypothesis for it. kaldi/ has the tables of an ASR recipe, which
    half1/ and half2/ partition. utils/ and path.sh are for Kaldi's scripts.
    """
    rng = np.random.default_rng(0)
    turns_by_meeting = {f"m{index:05}": _draw_turns(rng, seconds, 4) for index in range(meeting_count)}
    (directory / "utils").symlink_to(Path(os.environ.get("KALDI_ROOT", ""), "egs/wsj/s5/utils").absolute())
    write_lines(directory / "path.sh", ["export PATH=$PWD/utils:$PATH LC_ALL=C"])
    rttm = [line for key, turns in turns_by_meeting.items() for line in format_rttm_lines(key, turns)]
    uem = [f"{key} 1 0 {seconds}" for key in turns_by_meeting]
    _write_tables(
        directory / "corpus",
        {"wav.scp": format_table_lines(dict.fromkeys(turns_by_meeting, wav)), "rttm": rttm, "uem": uem},
    )
    hypothesis = (
        line for key, turns in turns_by_meeting.items() for line in format_rttm_lines(key, _perturb_turns(rng, turns))
    )
    write_lines(directory / "hyp.rttm", hypothesis)
    (directory / "feats.ark").touch()
    tables = _build_kaldi_tables(turns_by_meeting, wav, directory / "feats.ark")
    _write_tables(directory / "kaldi", tables)
    first_half_ids = set(list(turns_by_meeting)[: meeting_count // 2])
    for name, is_first_half in ("half1", True), ("half2", False):  # every id starts with that of its meeting
        half_tables = {
            table: [line for line in lines if (line[:6] in first_half_ids) == is_first_half]
            for table, lines in tables.items()
        }
        _write_tables(directory / name, half_tables)


def write_long_meeting(directory: Path, seconds: float, speaker_count: int) -> None:
    """Write long.wav by repeating one/m.wav, with a reference, a hypothesis and a CTM transcript."""
    rng = np.random.default_rng(0)
    audio = open_microphones({"m": make_wav_entry(directory / "one/m.wav")})
    write_wav(directory / "long.wav", concatenate_recordings([audio], seconds))
    turns = _draw_turns(rng, seconds, speaker_count)
    write_lines(directory / "long.ref", format_rttm_lines("long", turns))
    write_lines(directory / "long.rttm", format_rttm_lines("long", _perturb_turns(rng, turns)))
    times = [np.linspace(start, end, WORDS_PER_TURN + 1).round(2).tolist() for start, end, _ in turns]
    times = np.sort(np.ravel(times)).reshape(-1, WORDS_PER_TURN + 1).tolist()  # a recogniser gives one word at a time
    ctm = (f"long 1 {start} {end - start:.2f} word" for boundaries in times for start, end in pairwise(boundaries))
    write_lines(directory / "long.ctm", ctm)


def concatenate_recordings(recordings: Sequence[Audio], seconds: float) -> SplicedAudio:
    """Concatenate `recordings` cyclically to a length of `seconds`."""
    pieces: list[SplicedSegment] = []
    sources = cycle(recordings)
    sample_count = to_samples(seconds)
    while (start := pieces[-1].stop if pieces else 0) < sample_count:
        audio = next(sources)
        pieces.append(SplicedSegment(start, audio, 0, min(audio.samples, sample_count - start)))
    return SplicedAudio(pieces, recordings[0].channels, sample_count)


def iterate_references(joined: SplicedAudio, meetings: Iterable[Meeting]) -> Iterator[list[Turn]]:
    """Yield the reference turns of each piece of `joined`, in the time base of the concatenated audio."""
    for piece, meeting in zip(joined.segments, cycle(meetings)):
        offset = piece.start / SAMPLE_RATE
        length = piece.source_stop / SAMPLE_RATE
        if meeting.reference is None:
            raise InputError(f"meeting {meeting.id} has no reference; the data directory needs an `rttm`")
        turns = [turn for turn in meeting.reference.turns if turn.start < length]
        yield [Turn(offset + start, offset + min(end, length), speaker) for start, end, speaker in turns]


def _draw_turns(rng: np.random.Generator, seconds: float, speaker_count: int) -> list[Turn]:
    """Draw turns, of which about one in seven overlaps the next."""
    turn_count = int(seconds // TURN_INTERVAL_SECONDS) - 1
    starts = (
        TURN_INTERVAL_SECONDS * np.arange(turn_count) + rng.uniform(0, TURN_INTERVAL_SECONDS / 2, turn_count)
    ).round(2)
    ends = (starts + rng.uniform(0.5, 1.1 * TURN_INTERVAL_SECONDS, turn_count)).round(2)
    labels = (f"p{index:02}" for index in rng.integers(speaker_count, size=turn_count))
    return list(map(Turn, starts.tolist(), ends.tolist(), labels))


def _perturb_turns(rng: np.random.Generator, turns: Sequence[Turn]) -> list[Turn]:
    """Delay every boundary by up to 0.3 s, and give one turn in ten the previous turn's speaker."""
    delays = rng.uniform(0, 0.3, (len(turns), 2)).tolist()
    is_confused = (rng.random(len(turns)) < 0.1).tolist()
    return [
        Turn(
            turn.start + delays[index][0], turn.end + delays[index][1], f"s{turns[index - is_confused[index]].speaker}"
        )
        for index, turn in enumerate(turns)
    ]


def _build_kaldi_tables(turns_by_meeting: dict[str, list[Turn]], wav: Path, archive: Path) -> TableLines:
    segments = [
        (f"{key}--{speaker}", key, (start, end))
        for key, turns in turns_by_meeting.items()
        for start, end, speaker in turns
    ]
    utterances = [make_utterance(*segment) for segment in segments]
    utt2spk = {utterance.id: speaker for utterance, (speaker, *_) in zip(utterances, segments, strict=True)}
    return build_speaker_tables(utt2spk) | {
        "wav.scp": format_table_lines(dict.fromkeys(turns_by_meeting, wav)),
        "segments": format_segments(utterances),
        "utt2dur": format_table_lines({key: f"{end - start:.2f}" for key, _, start, end in utterances}),
        "feats.scp": format_table_lines({key: f"{archive}:{5000 * index}" for index, key in enumerate(utt2spk)}),
        "text": format_table_lines(dict.fromkeys(utt2spk, TURN_TEXT)),
    }


def _write_tables(directory: Path, tables: TableLines) -> None:
    directory.mkdir()
    for name, lines in tables.items():
        write_lines(directory / name, lines)
