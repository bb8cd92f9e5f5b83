"""Measure the figures of docs/separation.md, on meetings from recipes/bench/scripts/make_measured.py --images."""

import re
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
from scipy import fft, linalg, ndimage
from typer import Argument, Option

import diarkit
from diarkit.formats.rttm import read_rttm
from diarkit.simulation import directory
from diarkit.timeline import HOP_SAMPLES, SAMPLE_RATE, Floats, Turn, to_samples, turns_to_activity

FILTER_TAPS = 512  # of the distortion filter that BSS Eval allows between a source and its estimate
MIN_OVERLAP_RUN_FRAMES = 40
MIN_SPEAKER_OVERLAP_FRAMES = 300  # in total, for a speaker to be scored
TRANSCRIBED_TURN_SECONDS = 2, 30  # minimum and maximum


def compute_bss_eval(estimates: Floats, sources: Floats, target: int) -> Floats:
    """Return (2, estimates): SIR and SDR in dB of source `target` (Vincent, Gribonval and Fevotte, 2006).

    `estimates` is (estimates, samples), and `sources` is (speakers, samples).
    """
    active_indices = [target, *(index for index, source in enumerate(sources) if index != target and source.any())]
    fft_size = fft.next_fast_len(sources.shape[1] + FILTER_TAPS)
    source_spectra = fft.rfft(sources[active_indices], fft_size)
    estimate_spectra = fft.rfft(estimates, fft_size)
    correlations = fft.irfft(source_spectra.conj()[:, None] * source_spectra, fft_size)
    gram = np.block(
        [
            [linalg.toeplitz(lags[:FILTER_TAPS], np.append(lags[0], lags[:-FILTER_TAPS:-1])) for lags in row]
            for row in correlations
        ]
    )
    gram += 1e-9 * gram.diagonal().mean() * np.eye(len(gram))
    cross = fft.irfft(source_spectra.conj()[:, None] * estimate_spectra, fft_size)[..., :FILTER_TAPS]
    cross = cross.swapaxes(1, 2).reshape(len(gram), -1)
    target_energy, projected_energy = (
        (cross[:size] * linalg.solve(gram[:size, :size], cross[:size])).sum(axis=0) for size in (FILTER_TAPS, len(gram))
    )
    sir = target_energy / (projected_energy - target_energy)
    sdr = target_energy / ((estimates**2).sum(axis=1) - target_energy)
    return 10 * np.log10([sir, sdr])


def score_overlap(estimates: Sequence[Floats], sources: Floats, turns: list[Turn], speakers: list[str]) -> Floats:
    """Return SIR and SDR in overlapped speech, averaged over the speakers.

    Each speaker's estimates are (candidates, samples), and the best candidate is scored.
    """
    activity = turns_to_activity(turns, speakers, sources.shape[1] // HOP_SAMPLES)
    scores = []
    frame_counts = []
    for index, is_active in enumerate(activity.T):
        overlap = ndimage.binary_opening(is_active & (activity.sum(axis=1) > 1), np.ones(MIN_OVERLAP_RUN_FRAMES))
        if overlap.sum() > MIN_SPEAKER_OVERLAP_FRAMES:
            sample_indices = np.flatnonzero(overlap.repeat(HOP_SAMPLES))
            candidates = np.atleast_2d(estimates[index])[:, sample_indices]
            scores.append(compute_bss_eval(candidates, sources[:, sample_indices], index).max(axis=1))
            frame_counts.append(overlap.sum())
    return np.average(scores, axis=0, weights=frame_counts)


def count_word_errors(reference: list[str], hypothesis: list[str]) -> int:
    """Return the edit distance, capped at the length of `reference`."""
    row = list(range(len(hypothesis) + 1))
    for row_index, reference_word in enumerate(reference, 1):
        previous_row = row
        row = [row_index]
        for column, hypothesis_word in enumerate(hypothesis):
            substitution = previous_row[column] + (reference_word != hypothesis_word)
            row.append(min(previous_row[column + 1] + 1, row[column] + 1, substitution))
    return min(row[-1], len(reference))


def report_word_errors(
    transcribe: Callable[[Floats], str], clean: list[Floats], systems: dict[str, list[Floats]]
) -> str:
    """Compare the transcripts of each system's clips with those of the `clean` clips."""

    def transcribe_words(samples: Floats) -> list[str]:
        return re.findall(r"[\w']+", transcribe(samples).lower())

    references = list(map(transcribe_words, clean))
    word_count = sum(map(len, references))
    results = []
    for name, clips in systems.items():
        error_count = sum(map(count_word_errors, references, map(transcribe_words, clips)))
        results.append(f"{name} changes {100 * error_count / word_count:.1f}%")
    return f"of {word_count} words, {', '.join(results)}"


def load_whisper() -> Callable[[Floats], str]:
    from transformers import pipeline

    recognize = pipeline("automatic-speech-recognition", "openai/whisper-tiny")
    options = {"language": "en", "max_new_tokens": 120, "num_beams": 1}
    return lambda samples: recognize((0.05 * samples / samples.std()).astype(np.float32), generate_kwargs=options)[
        "text"
    ]


def main(
    meetings: Annotated[Path, Argument(help="The output of make_measured.py --images.")],
    peer: Annotated[Path | None, Option(help="A directory with another program's <speaker>.wav, to score too.")] = None,
    words: Annotated[int, Option(help="Turns of each meeting to give whisper-tiny; it needs transformers.")] = 0,
) -> None:
    """Print SIR and SDR in overlap, with the reference's turns and with fusion's, and the CPU time."""
    clean: list[Floats] = []
    system_clips: dict[str, list[Floats]] = {"separate": [], "beamform": []}
    for rttm in sorted(meetings.glob("*.rttm")):
        key = rttm.stem
        files = directory.list_microphone_files(meetings, rttm.stem)
        turns = read_rttm(rttm)[key].turns
        speakers = sorted({turn.speaker for turn in turns})
        sources = np.array([soundfile.read(meetings / f"voices/{speaker}.flac")[0] for speaker in speakers])
        signals = {"the best microphone": [np.array([soundfile.read(file)[0] for file in files])] * len(speakers)}
        hypothesis = diarkit.diarize(files)
        labels = diarkit.score(turns, hypothesis).mappings["recording"]
        for label, guide_turns, mapping in ("the reference's", turns, {}), ("fusion's", hypothesis, labels):
            with tempfile.TemporaryDirectory() as temp_directory:
                start_time = time.process_time()
                output_directory = diarkit.separate(meetings / key, guide_turns, Path(temp_directory, "out"))
                cpu_seconds_per_hour = (time.process_time() - start_time) * to_samples(3600) / sources.shape[1]
                paths = (output_directory / f"wav/{key}-{mapping.get(speaker, speaker)}.wav" for speaker in speakers)
                separated = [
                    soundfile.read(file)[0] if file.exists() else signals["the best microphone"][0][0] for file in paths
                ]
            signals[f"separate, with {label} turns, in {cpu_seconds_per_hour:.0f} CPU s an hour"] = separated
        if peer and (peer / f"{speakers[0]}.wav").exists():
            signals["the peer"] = [soundfile.read(peer / f"{speaker}.wav")[0] for speaker in speakers]
        for label, estimates in signals.items():
            sir, sdr = score_overlap(estimates, sources, turns, speakers)
            print(f"{key}: SIR {sir:.1f} dB, SDR {sdr:.1f} dB by {label}")
        beamformed = diarkit.beamform(files).samples
        min_seconds, max_seconds = TRANSCRIBED_TURN_SECONDS
        for start, end, speaker in [turn for turn in turns if min_seconds <= turn.end - turn.start <= max_seconds][
            :words
        ]:
            span = slice(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))
            clean.append(sources[speakers.index(speaker), span])
            system_clips["separate"].append(separated[speakers.index(speaker)][span])
            system_clips["beamform"].append(beamformed[span])
    if words:
        print(report_word_errors(load_whisper(), clean, system_clips))
