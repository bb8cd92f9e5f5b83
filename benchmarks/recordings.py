"""Measure the figures of docs/recordings.md: tracks, separate recorders, formats and bad microphones."""

import logging
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import soundfile
from console import parse_names
from make_meetings import find_files, render_meeting_if_stale
from typer import Argument, Option

import diarkit
from diarkit.audio.programs import require_program
from diarkit.formats.rttm import read_rttm
from diarkit.formats.uem import read_uem
from diarkit.simulation import directory
from diarkit.simulation.meeting import MeetingSpec
from diarkit.simulation.scenes import SCENES
from diarkit.timeline import SAMPLE_RATE, Floats

MEASURES = ("tracks", "clocks", "formats", "microphones")
MEETING_SECONDS = 600.0
HUM_FILTER = "aeval=val(0)+0.02*sin(2*PI*50*t)+0.005*sin(2*PI*100*t)+0.005*sin(2*PI*150*t)"
FORMATS = {  # the file suffix and ffmpeg's output options
    "MP3, 64 kbit/s": (".mp3", "-ar 44100 -b:a 64k"),
    "M4A, 64 kbit/s": (".m4a", "-ar 44100 -b:a 64k"),
    "Opus, 32 kbit/s": (".opus", "-b:a 32k"),
    "48 kHz float": (".wav", "-ar 48000 -c:a pcm_f32le"),
    "-40 dB, float": (".wav", "-af volume=-40dB -c:a pcm_f32le"),
    "-40 dB, 16-bit": (".wav", "-af volume=-40dB"),
    "DC offset of 0.1": (".wav", "-af dcshift=0.1"),
    "hum at -37 dBFS": (".wav", f"-af {HUM_FILTER}"),
    "8 kHz µ-law": (".wav", "-ar 8000 -c:a pcm_mulaw"),
}
# Each maps the microphone's signal, another microphone's signal and white noise to a faulty signal.
FAULTS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "sound": lambda signal, other, noise: signal,
    "dead": lambda signal, other, noise: 0 * signal,
    "only noise": lambda signal, other, noise: 3 * signal.std() * noise,
    "noise 10 dB above the speech": lambda signal, other, noise: signal + 3.16 * signal.std() * noise,
    "noise as loud as the speech": lambda signal, other, noise: signal + signal.std() * noise,
    "clipped": lambda signal, other, noise: (signal / signal.std()).clip(-1, 1),
    "inverted": lambda signal, other, noise: -signal,
    "a copy": lambda signal, other, noise: other,
    "stops halfway": lambda signal, other, noise: signal[: len(signal) // 2],
}

Cases = dict[Path, list[Path]]  # the audio files of each reference RTTM


@dataclass(frozen=True)
class RobustnessBenchmark:
    voices: Path
    patterns: Path
    real: Path
    work_directory: Path
    seeds: list[int]
    options: dict[str, Any]

    def render_scene(self, scene: str, one_clock: bool = False) -> Cases:
        sources = find_files(self.voices, ".opus", None), find_files(self.patterns, ".rttm", None)
        cases = {}
        for seed in self.seeds:
            output_directory = self.work_directory / (f"seed{seed}-one-clock" if one_clock else f"seed{seed}")
            render_meeting_if_stale(
                MeetingSpec(scene, SCENES[scene], seed, MEETING_SECONDS, *sources, one_clock), output_directory
            )
            cases[output_directory / f"{scene}.rttm"] = directory.list_microphone_files(output_directory, scene)
        return cases

    def report_der(self, label: str, cases: Cases, tracks: bool = False) -> str:
        references = {}
        hypotheses = {}
        uem = {}
        for meeting_index, (rttm, audio) in enumerate(cases.items()):
            key = f"{meeting_index:03}"
            references[key] = read_rttm(rttm)[rttm.stem].turns
            uem[key] = read_uem(rttm.with_suffix(".uem"))[rttm.stem].regions
            hypotheses[key] = diarkit.diarize(audio, tracks=tracks, **self.options)
        scores = diarkit.score(references, hypotheses, uem=uem)
        line = f"{label}: DER {scores.overall.der:.1f}"
        if 0 < len(scores.recordings) <= 5:
            ders = " ".join(f"{score.der:.1f}" for score in scores.recordings.values())
            line += f" (each: {ders})"
        return line

    def measure_tracks(self) -> Iterator[str]:
        yield self.report_der("simulated lapels, --tracks", self.render_scene("conf_lapel_1"), tracks=True)

    def measure_clocks(self) -> Iterator[str]:
        phone_cases = self.render_scene("conf_phones_1")
        yield self.report_der("simulated phones, each on its own clock", phone_cases)
        yield self.report_der("on one clock", self.render_scene("conf_phones_1", one_clock=True))
        yield self.report_der("the first alone", {rttm: audio[:1] for rttm, audio in phone_cases.items()})

    def measure_formats(self) -> Iterator[str]:
        require_program("ffmpeg")
        clips = {clip.with_suffix(".rttm"): [clip] for clip in find_files(self.real, ".flac", None)}
        yield self.report_der("real clips, clean", clips)
        for label, (suffix, options) in FORMATS.items():
            with tempfile.TemporaryDirectory(dir=self.work_directory) as temp_directory:
                copies = {rttm: [Path(temp_directory, rttm.stem + suffix).absolute()] for rttm in clips}
                for (clip,), (copy,) in zip(clips.values(), copies.values(), strict=True):
                    subprocess.run(["ffmpeg", "-v", "error", "-i", clip.absolute(), *options.split(), copy], check=True)
                yield self.report_der(label, copies)

    def measure_microphones(self) -> Iterator[str]:
        table_cases = self.render_scene("conf_table_1")
        yield self.report_der(
            "simulated table, three microphones", {rttm: audio[:3] for rttm, audio in table_cases.items()}
        )
        for label, apply_fault in FAULTS.items():
            with tempfile.TemporaryDirectory(dir=self.work_directory) as temp_directory:
                cases = {}
                for meeting_index, (rttm, audio) in enumerate(table_cases.items()):
                    signal, other = (soundfile.read(audio[index], dtype="float32")[0] for index in (3, 1))
                    noise = np.random.default_rng(meeting_index).standard_normal(len(signal), np.float32)
                    path = Path(temp_directory, f"{meeting_index}.wav")
                    soundfile.write(path, apply_fault(signal, other, noise), SAMPLE_RATE)
                    cases[rttm] = [*audio[:3], path]
                yield self.report_der(f"and a fourth: {label}", cases)


def main(
    work: Annotated[Path, Argument(help="The directory that caches the rendered meetings.")],
    voices: Annotated[Path, Option(help="A directory of <reader>.opus, from make_voices.py.")],
    patterns: Annotated[Path, Option(help="A directory of RTTMs, one meeting each.")],
    real: Annotated[Path, Option(help="A directory of <clip>.flac, each with its .rttm and .uem.")],
    only: Annotated[str, Option(help=f"Some of: {' '.join(MEASURES)}; by default all.")] = "",
    seed: Annotated[list[int] | None, Option(min=0, help="May be repeated; by default 0, 20 and 21.")] = None,
    system: Annotated[str, Option(help="The system to measure.")] = "fusion",
    model: Annotated[Path | None, Option(help="A model from `diarkit train`.")] = None,
) -> None:
    """Print each figure: DER with no collar and overlap scored, within the UEM, pooled over the seeds or the clips."""
    work.mkdir(parents=True, exist_ok=True)
    logging.getLogger("diarkit").setLevel(logging.ERROR)
    benchmark = RobustnessBenchmark(
        voices, patterns, real, work, seed or [0, 20, 21], {"system": system, "model": model}
    )
    for name in parse_names(only, MEASURES, "measure"):
        for line in getattr(benchmark, f"measure_{name}")():
            print(line, flush=True)
