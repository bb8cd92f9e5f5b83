"""Voices for the renderer: a LibriSpeech reader's speech, with short pauses and a common level and spectrum."""

from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from scipy import ndimage, signal

from diarkit.errors import AudioError
from diarkit.timeline import HOP_SAMPLES, SAMPLE_RATE, Floats

MAX_VOICE_SAMPLES = 330 * SAMPLE_RATE


def read_speech(path: Path) -> Floats:
    try:
        audio, rate = soundfile.read(path)
    except soundfile.LibsndfileError as error:
        raise AudioError(f"{path}: {error.error_string}") from None
    if rate != SAMPLE_RATE or audio.ndim != 1 or len(audio) < HOP_SAMPLES:
        raise AudioError(f"{path}: expected speech on one channel at {SAMPLE_RATE} Hz")
    return audio


def shorten_pauses(audio: Floats) -> Floats:
    """Shorten every pause to at most 0.16 s."""
    frames = audio[: len(audio) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    level = 10 * np.log10(np.mean(np.diff(frames) ** 2, 1) + 1e-12)
    low, high = np.percentile(level, [5, 95])
    is_speech = ndimage.binary_opening(level > max(low + 8, high - 32), np.ones(3))
    return frames[ndimage.binary_dilation(is_speech, np.ones(17))].ravel()


def parse_chapter(file: Path) -> str:
    """Return the chapter in a LibriSpeech filename, `<reader>-<chapter>-<number>.flac`."""
    return file.stem.partition("-")[2].partition("-")[0]


def read_reader_speech(directory: Path) -> Floats:
    """Return the speech in a reader's `directory` with its pauses shortened, longest chapter first."""
    files = list(directory.rglob("*.flac"))
    chapter_sizes = Counter(map(parse_chapter, files))
    utterances: list[Floats] = []
    for file in sorted(files, key=lambda file: (-chapter_sizes[parse_chapter(file)], file.name)):
        utterances.append(shorten_pauses(read_speech(file)))
        if sum(map(len, utterances)) > MAX_VOICE_SAMPLES:
            break
    if sum(map(len, utterances)) < SAMPLE_RATE:
        raise AudioError(f"{directory}: its FLAC files hold less than a second of speech")
    return np.concatenate(utterances)[:MAX_VOICE_SAMPLES]


def compute_long_term_spectrum(audio: Floats) -> Floats:
    """Return the smoothed long-term spectrum in dB."""
    db = 10 * np.log10(signal.welch(audio, nperseg=512)[1] + 1e-14)
    db = ndimage.gaussian_filter1d(db, 12, mode="nearest")
    return db - db[5:128].mean()


def equalize_spectrum(audio: Floats, target: Floats) -> Floats:
    """Filter `audio` most of the way to the `target` spectrum, since a reader's microphone would identify them."""
    gain = 10 ** (np.clip(0.7 * (target - compute_long_term_spectrum(audio)), -12, 12) / 20)
    audio = signal.oaconvolve(audio, signal.firwin2(129, np.linspace(0, 1, 257), gain), "same")
    return np.clip(0.04 * audio / audio.std(), -1, 1)
