"""ICSI's energy detector (section 4.2). It needs no training."""

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.config import SadSettings
from diarkit.features.levels import group_frames_by_minute
from diarkit.features.spectrum import band_spectra, get_bin_frequencies, get_fft_size, window
from diarkit.sad.hearing import Hearing
from diarkit.timeline import Floats, Mask, find_spans

WINDOW_SAMPLES = 256
PEAK_FRAME_COUNT = 50  # whose mean is a minute's peak level
OUTLIER_FRAME_COUNT = 10  # the highest, which are skipped for it
LOW_CUTOFF_HZ = 100.0
HIGH_CUTOFF_HZ = 4000.0
BUTTERWORTH_ORDER = 3
SMOOTHING_FRAMES = 5
MIN_ONSET_FRAMES = 10  # above the upper threshold, in a segment of speech
NOISE_PERCENTILE = 3
DIGITAL_SILENCE_DB = -60.0  # the rounding to 16 bits alone gives more


def detect_by_energy(meeting: Hearing, settings: SadSettings) -> Mask:
    region = meeting.region
    levels = compute_filtered_levels(meeting.signal, region)
    snr = np.full(len(region), -np.inf, np.float32)
    for minute in group_frames_by_minute(region & (levels > DIGITAL_SILENCE_DB)):
        snr[minute] = levels[minute] - estimate_noise_level(levels[minute], settings)
    speech = np.zeros_like(region)
    for start, stop in find_spans(snr > min(settings.energy_off, settings.energy_on)):  # the double threshold
        speech[start:stop] = (snr[start:stop] > settings.energy_on).sum() >= MIN_ONSET_FRAMES
    return speech


def estimate_noise_level(levels: Floats, settings: SadSettings) -> float:
    """Return the level in dB to which a minute's thresholds are relative.

    It is the noise floor, raised if need be so that the lower threshold is within `energy_range` of the peak level.
    """
    peak_level = np.sort(levels)[::-1][: PEAK_FRAME_COUNT + OUTLIER_FRAME_COUNT][-PEAK_FRAME_COUNT:].mean()
    return float(max(np.percentile(levels, NOISE_PERCENTILE), peak_level - settings.energy_range - settings.energy_off))


def compute_filtered_levels(signal: Audio, region: Mask) -> Floats:
    """Return each frame's energy in dB, with the Butterworth and the matched filter applied to its spectrum."""
    hertz = np.maximum(get_bin_frequencies(WINDOW_SAMPLES), 1)
    high_pass_loss = 1 + (LOW_CUTOFF_HZ / hertz) ** (2 * BUTTERWORTH_ORDER)
    low_pass_loss = 1 + (hertz / HIGH_CUTOFF_HZ) ** (2 * BUTTERWORTH_ORDER)
    butterworth = 1 / (high_pass_loss * low_pass_loss)
    matched = np.abs(np.fft.rfft(design_matched_filter(), get_fft_size(WINDOW_SAMPLES))) ** 2
    gains = (butterworth * matched / matched.max()).astype(np.float32)
    energies = np.zeros(len(region) + SMOOTHING_FRAMES)
    for rows, power, _ in band_spectra(signal, region, window("hanning", WINDOW_SAMPLES), gains):
        energies[rows] = power
    smoothed = np.convolve(energies, np.full(SMOOTHING_FRAMES, 1 / SMOOTHING_FRAMES), "same") * (energies > 0)
    return 10 * np.log10(smoothed[: len(region)] + 1e-30)


def design_matched_filter(half_width: int = 15) -> Floats:
    """Return the 2 * `half_width` + 1 taps of Li's edge filter, which smooths and differentiates at once."""
    x = np.arange(-half_width, 1) * (7 / half_width)
    angle = 0.41 * x
    left_taps = (
        np.exp(angle) * (1.583 * np.sin(angle) + 1.468 * np.cos(angle))
        + np.exp(-angle) * (-0.078 * np.sin(angle) - 0.036 * np.cos(angle))
        - 0.872
        - 0.56 * np.exp(x)
    )
    return np.concatenate([left_taps, -left_taps[-2::-1]])
