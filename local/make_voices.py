#!/usr/bin/env python3
"""Turn LibriSpeech readers into the voice files that make_meetings.py takes."""

import shutil
import subprocess
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from console import print_message
from stamps import is_up_to_date, read_file_states, write_stamp
from typer import Argument, Option

from diarkit.cli import script
from diarkit.errors import DiarkitError, InputError, OutputError
from diarkit.formats.atomic import write_atomically
from diarkit.formats.text import read_lines
from diarkit.parallel.pool import parallel_map
from diarkit.simulation.voices import compute_long_term_spectrum, equalize_spectrum, read_reader_speech
from diarkit.timeline import SAMPLE_RATE, Floats


def find_readers(librispeech: Path, list_path: Path) -> list[Path]:
    """Return the directory of each listed reader, in `librispeech` or in one of its parts, such as train-clean-100."""
    reader_directories = []
    for line in read_lines(list_path, comments=("#",)):
        candidates = [librispeech / line.text, *sorted(librispeech.glob(f"*/{line.text}"))]
        matches = [path for path in candidates if any(path.rglob(f"{line.text}-*.flac"))]
        if not matches:
            raise line.make_error(
                f"reader {line.text} is not in {librispeech}; unpack the part of LibriSpeech that has it"
            )
        reader_directories.append(matches[0])
    if not reader_directories:
        raise InputError(f"{list_path}: no readers are listed")
    return list(dict.fromkeys(reader_directories))


def write_opus(path: Path, samples: Floats) -> None:
    with write_atomically(path) as temporary_path:
        input_options = ["-f", "f32le", "-ar", str(SAMPLE_RATE), "-i", "-"]
        output_options = ["-c:a", "libopus", "-b:a", "32k", "-f", "opus", str(temporary_path.absolute())]
        command = ["ffmpeg", "-y", "-v", "error", *input_options, *output_options]
        process = subprocess.run(command, input=samples.astype("<f4").tobytes(), capture_output=True)
        if process.returncode:
            raise OutputError(f"ffmpeg cannot write {path}: {process.stderr.decode(errors='replace').strip()}")


def measure_spectrum(reader: Path) -> Floats:
    return compute_long_term_spectrum(read_reader_speech(reader))


def write_voice(reader: Path, target_spectrum: Floats, output_directory: Path, inputs: object) -> None:
    path = output_directory / f"{reader.name}.opus"
    write_opus(path, equalize_spectrum(read_reader_speech(reader), target_spectrum))
    write_stamp(output_directory / f".{reader.name}.stamp", inputs, [path])


def main(
    librispeech: Annotated[Path, Argument(help="LibriSpeech, or one of its parts.")],
    out: Annotated[Path, Argument(help="Output directory: <reader>.opus.")],
    readers: Annotated[Path, Option(help="One reader a line.")] = Path(__file__).parent / "lists/bench.readers",
    nj: Annotated[int, Option(min=1, help="Number of parallel jobs.")] = 1,
) -> None:
    """Make dense, level-matched voices. Each is equalized towards the mean spectrum of all --readers."""
    if not shutil.which("ffmpeg"):
        raise DiarkitError("ffmpeg is needed to write Opus, and is not on PATH; install it")
    reader_directories = find_readers(librispeech, readers)
    inputs = [read_file_states(reader.rglob("*.flac")) for reader in reader_directories]
    pending = [
        reader
        for reader in reader_directories
        if not is_up_to_date(out / f".{reader.name}.stamp", inputs, [out / f"{reader.name}.opus"])
    ]
    if pending:
        out.mkdir(parents=True, exist_ok=True)
        # Two passes keep one voice in memory at a time; all the training voices would take gigabytes.
        target_spectrum = np.mean(list(parallel_map(measure_spectrum, reader_directories, nj)), 0)
        write = partial(write_voice, target_spectrum=target_spectrum, output_directory=out, inputs=inputs)
        list(parallel_map(write, pending, nj))
    print_message(f"{out}: {len(pending)} voices made, {len(reader_directories) - len(pending)} kept")


if __name__ == "__main__":
    script(main)
