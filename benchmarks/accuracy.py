"""DER, its parts, JER and speaker counts on sets of labelled recordings, with oracle rows for error analysis."""

import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from typer import Argument, Option

import diarkit
from diarkit.audio.blocks import Audio, InMemoryAudio
from diarkit.audio.source import make_wav_entry, open_microphones
from diarkit.clustering.clusterer import OracleClusterer
from diarkit.config import Bounds
from diarkit.features.frame_features import pair_frames
from diarkit.formats.rttm import read_rttm
from diarkit.formats.uem import read_uem
from diarkit.parallel.pool import parallel_map
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.dispatch import run_system
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.fusion import Pipeline
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.resegmentation.resegmenter import NearestSegmentResegmenter
from diarkit.sad.segmenter import Segmentation
from diarkit.scoring.tally import Tally, pool_tallies
from diarkit.stages.recordings import resolve_audio_settings
from diarkit.timeline import SAMPLE_RATE, Region, Turn, mask_to_regions, split_range, to_samples
from diarkit.training.corpus import compute_reference_activity

HEADER = "set", "row", "DER", "miss", "FA", "conf", "JER", "speakers", "right count", "CPU s/h"


class LabelledRecording(NamedTuple):
    audio: Audio
    reference: list[Turn]
    uem: list[Region]


class Condition(NamedTuple):
    first_channel: bool
    telephone: bool
    clip_seconds: float


def read_recordings(rttm_path: Path, condition: Condition) -> Iterator[LabelledRecording]:
    """Yield the recording beside `rttm_path`: a file of the same stem, or a directory of microphones."""
    stem = rttm_path.with_suffix("")
    files = sorted(stem.glob("*.wav")) or [
        path for path in stem.parent.glob(f"{stem.name}.*") if path.suffix in (".wav", ".flac")
    ]
    audio = open_microphones(
        {path.stem: make_wav_entry(path) for path in (files[:1] if condition.first_channel else files)}
    )
    reference = [turn for annotation in read_rttm(rttm_path).values() for turn in annotation.turns]
    uem = [region for excerpt in read_uem(rttm_path.with_suffix(".uem")).values() for region in excerpt.regions]
    if condition.telephone:
        audio = apply_telephone_channel(audio)
    if not condition.clip_seconds:
        yield LabelledRecording(audio, reference, uem)
        return
    for start, stop in split_range(0, audio.samples, to_samples(condition.clip_seconds)):
        offset = start / SAMPLE_RATE
        seconds = (stop - start) / SAMPLE_RATE
        turns = [Turn(max(turn.start - offset, 0), min(turn.end - offset, seconds), turn.speaker) for turn in reference]
        turns = [turn for turn in turns if turn.end > turn.start]
        if turns:
            yield LabelledRecording(InMemoryAudio(audio.read(start, stop)), turns, [(0, seconds)])


def apply_telephone_channel(audio: Audio) -> Audio:
    """Band-pass the first channel to 300-3400 Hz, and encode it as 8 kHz mu-law, with SoX."""
    encode = f"sox -V1 -R -t f32 -r {SAMPLE_RATE} -c 1 - -r 8000 -t ul - sinc 300-3400 norm -6"
    decode = f"sox -V1 -t ul -r 8000 -c 1 - -t f32 -r {SAMPLE_RATE} -"
    data = audio.read(0, audio.samples)[0].tobytes()
    for command in encode, decode:
        data = subprocess.run(command.split(), input=data, capture_output=True, check=True).stdout
    return InMemoryAudio(np.frombuffer(data, np.float32)[None])


def run_oracles(meeting: FrontEnd) -> Iterator[tuple[str, list[Turn]]]:
    """Yield the result with each step in turn removed, or replaced by the reference."""
    reference = compute_reference_activity(meeting)
    pipeline = Pipeline.from_settings(meeting)
    oracle_clusterer = OracleClusterer(pair_frames(reference)[:, 0])
    yield "no resegmentation", replace(pipeline, resegmenter=NearestSegmentResegmenter()).diarize(meeting, Bounds())
    yield "oracle clustering", replace(pipeline, clusterer=oracle_clusterer).diarize(meeting, Bounds())
    counts = np.eye(3, dtype=np.float32)[reference.sum(axis=1).clip(max=2)]
    speech = mask_to_regions(reference.any(axis=1).repeat(2)[: meeting.frames])
    meeting = meeting.replace_input(
        speech=speech,
        is_speech_given=True,
        aligned_mics=meeting.mics,
        signal=meeting.signal,
        streams=meeting.cache.get_computed_streams(),
    )
    pipeline = replace(pipeline, segmenter=lambda meeting: Segmentation(counts))
    yield "oracle speech and overlap", pipeline.diarize(meeting, Bounds())
    yield "both oracles", replace(pipeline, clusterer=oracle_clusterer).diarize(meeting, Bounds())


def score_file(
    rttm_path: Path, options: dict[str, Any], condition: Condition, with_oracles: bool
) -> tuple[dict[str, list[Tally]], float, float]:
    """Return the tallies of each row, the system's CPU seconds, and the seconds of audio."""
    tallies = defaultdict(list)
    cpu_seconds = 0.0
    audio_seconds = 0.0
    settings = resolve_audio_settings(options)
    for audio, reference, uem in read_recordings(rttm_path, condition):
        meeting = FrontEnd(MeetingInput(partial(lambda audio: audio, audio), uem), settings)
        with limit_threads():
            start_time = time.process_time()
            results: dict[str, list[Turn]] = {settings.system.system: run_system(meeting, Bounds())}
            cpu_seconds += time.process_time() - start_time
            if with_oracles and meeting.speech.any():
                results |= run_oracles(
                    meeting.replace_input(reference=reference, streams=meeting.cache.get_computed_streams())
                )
        audio_seconds += audio.samples / SAMPLE_RATE
        for row, turns in results.items():
            tallies[row].append(diarkit.score(reference, turns, uem=uem).overall)
    return tallies, cpu_seconds, audio_seconds


def format_row(name: str, row: str, tallies: list[Tally], cpu_seconds_per_hour: float | None) -> str:
    total = pool_tallies(tallies)
    rates = total.der, total.miss, total.false_alarm, total.confusion, total.jer
    correct_count = sum(tally.reference_speakers == tally.hypothesis_speakers for tally in tallies)
    counts = f"{total.hypothesis_speakers} for {total.reference_speakers}", f"{correct_count} of {len(tallies)}"
    cpu = "" if cpu_seconds_per_hour is None else f"{cpu_seconds_per_hour:.0f}"
    return format_cells(name, row, *(f"{rate or 0:.1f}" for rate in rates), *counts, cpu)


def format_cells(*cells: str) -> str:
    return "{:16} {:26} {:>5} {:>5} {:>5} {:>5} {:>5} {:>12} {:>12} {:>8}".format(*cells).rstrip()


def main(
    sets: Annotated[list[Path], Argument(help="Directories of <id>.rttm, .uem, and .wav, .flac or <id>/*.wav.")],
    system: Annotated[str, Option(help="As for `diarkit run`.")] = "fusion",
    embedding_model: Annotated[str | None, Option(help="As for `diarkit run`.")] = None,
    model: Annotated[Path | None, Option(help="From `diarkit train fusion`.")] = None,
    oracles: Annotated[bool, Option(help="Add the rows that show which step is at fault.")] = True,
    first_channel: Annotated[bool, Option("--first-channel", help="Use only the first microphone.")] = False,
    telephone: Annotated[bool, Option("--telephone", help="Pass the audio through a telephone channel.")] = False,
    clip_seconds: Annotated[float, Option(help="Cut the recordings into clips of this length.")] = 0,
    nj: Annotated[int, Option(min=1, help="Recordings at a time.")] = 1,
) -> None:
    """No collar; overlap is scored; pooled over each set, whose recordings may lie in subdirectories."""
    options = {"system": system, "embedding_model": embedding_model, "fusion_model": model}
    options["embedding_model"] = resolve_audio_settings(options).embeddings.embedding_model
    condition = Condition(first_channel, telephone, clip_seconds)
    with_oracles = oracles and system in ("fusion", "neural")
    print(format_cells(*HEADER))
    for directory in sets:
        paths = sorted(directory.rglob("*.rttm"))
        if not paths:
            raise diarkit.InputError(f"{directory}: no RTTM files")
        score_one_file = partial(score_file, options=options, condition=condition, with_oracles=with_oracles)
        file_tallies, cpu_seconds, audio_seconds = zip(*parallel_map(score_one_file, paths, nj), strict=True)
        for row in dict.fromkeys(row for tallies in file_tallies for row in tallies):
            cpu = 3600 * sum(cpu_seconds) / sum(audio_seconds) if row == system else None
            row_tallies = [tally for tallies in file_tallies for tally in tallies[row]]
            print(format_row(directory.name, row, row_tallies, cpu), flush=True)
