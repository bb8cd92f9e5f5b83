"""A directory of rendered meetings: `<id>/<id>_d01.wav ...`, `<id>.uem`, and `<id>.rttm`, which is written last."""

import glob
import shutil
from pathlib import Path

import soundfile

from diarkit.errors import OutputError
from diarkit.formats.text import write_lines
from diarkit.simulation.meeting import Rendering
from diarkit.timeline import SAMPLE_RATE


def list_microphone_files(directory: Path, name: str) -> list[Path]:
    return sorted((directory / name).glob(f"{glob.escape(name)}_d[0-9][0-9].wav"))


def list_rendered_files(directory: Path, name: str) -> list[Path]:
    return [directory / f"{name}.rttm", directory / f"{name}.uem", *list_microphone_files(directory, name)]


def save_meeting(directory: Path, name: str, rendering: Rendering) -> None:
    """Write a meeting. An existing meeting of that `name` is kept until all the new audio is on disk."""
    staging_directory = directory / f".{name}.part"
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(parents=True)
    try:
        for number, channel in enumerate(rendering.channels, 1):
            soundfile.write(staging_directory / f"{name}_d{number:02}.wav", channel, SAMPLE_RATE, "PCM_16")
        for path in list_rendered_files(directory, name):
            path.unlink(missing_ok=True)
        staging_directory.replace(directory / name)
    except (OSError, soundfile.SoundFileError) as error:
        raise OutputError(f"cannot write {directory / name}: {getattr(error, 'strerror', error)}") from None
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    write_lines(directory / f"{name}.uem", [f"{name} 1 0.00 {rendering.seconds:.2f}"])
    rttm_lines = (
        f"SPEAKER {name} 1 {start:.2f} {end - start:.2f} <NA> <NA> {speaker} <NA> <NA>"
        for start, end, speaker in rendering.turns
    )
    write_lines(directory / f"{name}.rttm", rttm_lines)
