"""Cepstral coefficients. With Kaldi's options they are those of `compute-mfcc-feats --dither=0`."""

import numpy as np
from scipy import fft

from diarkit.audio.blocks import Audio
from diarkit.config import FeatureSettings
from diarkit.features.spectrum import POWER_FLOOR, band_spectra, filterbank, window
from diarkit.timeline import Floats, Labels, Mask, to_samples


def compute_cepstra(
    audio: Audio, frame_mask: Mask, settings: FeatureSettings, output_frames: Labels | None = None
) -> Floats:
    """Return (frames, num_ceps) cepstra on the meeting's frame grid, with zeros outside `frame_mask`.

    If `output_frames` (ascending frame indices) is given, only those rows are held in memory and returned.
    """
    taper = window(settings.window_type, to_samples(settings.frame_length / 1000))
    bank = filterbank(len(taper), settings.num_mel_bins, settings.low_freq, settings.top_freq, settings.scale)
    transform = _build_dct_matrix(settings)
    if output_frames is None:
        output_frames = np.arange(len(frame_mask))
    features = np.zeros((len(output_frames), settings.num_ceps), np.float32)
    centred = not settings.snip_edges
    blocks = band_spectra(audio, frame_mask, taper, bank, settings.preemphasis_coefficient, centred)
    for rows, power, energy in blocks:
        block = np.log(np.maximum(power, POWER_FLOOR)) @ transform
        if settings.use_energy and not settings.skip_c0:
            block[:, 0] = np.log(np.maximum(energy, POWER_FLOOR))
        indices = output_frames.searchsorted(rows).clip(max=len(output_frames) - 1)
        is_output = output_frames[indices] == rows
        features[indices[is_output]] = block[is_output]
    return features


def _build_dct_matrix(settings: FeatureSettings) -> Floats:
    """Return the liftered (bands, num_ceps) DCT matrix."""
    orders = np.arange(settings.num_ceps) + settings.skip_c0
    transform = fft.dct(np.eye(settings.num_mel_bins), norm="ortho")[:, orders]
    lifter = settings.cepstral_lifter
    if lifter:
        transform *= 1 + lifter / 2 * np.sin(np.pi * orders / lifter)
    return transform.astype(np.float32)
