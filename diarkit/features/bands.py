"""Log mel bands every 20 ms, the input of the speech and overlap detector."""

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.features.spectrum import band_spectra, filterbank, window
from diarkit.models.fusion_model import BAND_SETTINGS
from diarkit.timeline import HOP_SAMPLES, SUBSAMPLING, Floats, Mask, split_range

BAND_COUNT = BAND_SETTINGS["bands"]
TARGET_RMS = 0.1
GAIN_PERCENTILE = 99  # the percentile of the frame levels that is scaled to the target RMS
BLOCK_FRAMES = 500


def estimate_frame_powers(signal: Audio, frame_mask: Mask) -> Floats:
    """Return the power of each 20 ms frame in `frame_mask`, estimated from every eighth sample."""
    frame_samples = SUBSAMPLING * HOP_SAMPLES
    powers = [np.zeros(0)]
    for start, stop in split_range(0, len(frame_mask), BLOCK_FRAMES):
        if frame_mask[start:stop].any():
            frames = signal.read(start * frame_samples, stop * frame_samples).reshape(-1, frame_samples)
            powers.append(frames[frame_mask[start:stop], ::8].var(axis=1))
    return np.concatenate(powers)


def compute_gain(powers: Floats) -> float:
    """Return the power gain that normalizes the frame `powers`, so that a fixed floor is equally far below any file."""
    nonsilent_powers = powers[powers > 1e-24]
    return TARGET_RMS**2 / float(np.percentile(nonsilent_powers, GAIN_PERCENTILE)) if len(nonsilent_powers) else 1.0


def measure_gain(signal: Audio, frame_mask: Mask) -> float:
    return compute_gain(estimate_frame_powers(signal, frame_mask))


def compute_log_bands(signal: Audio, frame_mask: Mask, gain: float | None = None) -> Floats:
    """Return (frames, bands) log powers; 0 outside `frame_mask` and for digital silence.

    `gain` defaults to that of the frames in `frame_mask`, which makes the result independent of the recording level.
    """
    taper = window("hanning", BAND_SETTINGS["window"])
    bank = filterbank(len(taper), BAND_COUNT, BAND_SETTINGS["low_freq"], BAND_SETTINGS["high_freq"])
    bands = np.zeros((len(frame_mask), BAND_COUNT), np.float16)
    bank = bank * np.float32(gain or measure_gain(signal, frame_mask))
    for rows, power, _ in band_spectra(signal, frame_mask, taper, bank, 0.97, step=SUBSAMPLING):
        bands[rows] = np.log1p(power)
    return bands
