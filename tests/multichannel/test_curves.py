import numpy as np
from signals import RATE

from diarkit.audio.blocks import audio_from_array
from diarkit.multichannel.gcc_curves import (
    LEVEL_BAND_COUNT,
    MAX_LAGS,
    WINDOW_SAMPLES,
    GccCurveExtractor,
    _build_inverse_dft,
)


def test_gcc_curve_peaks_at_planted_delay():
    bursts = np.random.default_rng(0).standard_normal(4 * RATE) * (np.arange(4 * RATE) % 3200 < 800) / 10 + 1e-4
    curves = GccCurveExtractor(
        audio_from_array(np.array([np.roll(bursts, 7), bursts / 2]), RATE), [0, 1], [(0, 48), (48, 96)]
    )
    values = curves.extract_features((10, 190))
    assert values.shape == (180, MAX_LAGS + 2 * LEVEL_BAND_COUNT)
    mean = values.mean(axis=0)
    assert np.array_equal(curves.transform[mean[:MAX_LAGS].argmax()], _build_inverse_dft()[7 % WINDOW_SAMPLES])
    assert (mean[MAX_LAGS:][:LEVEL_BAND_COUNT] > 0).all() and (mean[-LEVEL_BAND_COUNT:] < 0).all()
