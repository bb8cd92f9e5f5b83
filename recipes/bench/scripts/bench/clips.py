"""The audio files that timing and peers need: short clips, and plain WAVs."""

from dataclasses import replace
from pathlib import Path

from corpus import write_data_dir

from diarkit.audio.blocks import write_wav
from diarkit.audio.source import make_wav_entry, open_entry, open_microphones
from diarkit.audio.views import concatenate_excerpts
from diarkit.formats.datadir import Meeting
from diarkit.formats.rttm import format_rttm_lines, read_rttm
from diarkit.formats.text import write_lines
from diarkit.timeline import SAMPLE_RATE, Turn, to_samples


def read_duration(meeting: Meeting) -> float:
    return open_microphones(meeting.mics).samples / SAMPLE_RATE


def write_clip(data_path: Path, meeting: Meeting, seconds: float) -> float:
    """Write a data directory with an excerpt of every microphone, and return its duration, at most `seconds`.

    The excerpt starts just before the longest turn: on silence, a program would exit before loading everything.
    """
    turns = meeting.reference.turns if meeting.reference else []
    meeting_seconds = read_duration(meeting)
    seconds = min(seconds, meeting_seconds)
    onset = max(turns, key=lambda turn: turn.end - turn.start).start if turns else 0
    start = max(0, min(onset - 1, meeting_seconds - seconds))
    data_path.mkdir(parents=True)
    sample_range = to_samples(start), to_samples(start + seconds)
    mics = {}
    for number, (recording, entry) in enumerate(meeting.mics.items(), 1):
        wav_path = data_path / f"{number:02}.wav"
        write_wav(wav_path, concatenate_excerpts(open_entry(recording, entry), [sample_range]))
        mics[recording] = make_wav_entry(wav_path)
    shifted = [Turn(max(0, turn.start - start), min(seconds, turn.end - start), turn.speaker) for turn in turns]
    write_lines(data_path / "rttm", format_rttm_lines(meeting.id, (turn for turn in shifted if turn.end > turn.start)))
    reference = read_rttm(data_path / "rttm").get(meeting.id)
    (data_path / "rttm").unlink()  # otherwise it would be backed up as a user's file
    write_data_dir(data_path, [replace(meeting, mics=mics, uem=None, reference=reference)])
    return seconds


def prepare_mono_wavs(meeting: Meeting, output_directory: Path) -> list[Path]:
    """Return a 16 kHz 16-bit mono WAV for each channel: the source if it is one, else a copy in `output_directory`."""
    paths = []
    for recording, entry in meeting.mics.items():
        audio = open_entry(recording, entry)
        if audio.kaldi_ready and Path(entry).is_file():
            paths.append(Path(entry).absolute())
            continue
        output_directory.mkdir(parents=True, exist_ok=True)
        for index in range(audio.channels):
            paths.append(output_directory.absolute() / f"{recording}-{index + 1}.wav")
            write_wav(paths[-1], audio.select_channel(index))
    return paths
