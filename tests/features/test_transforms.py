import numpy as np
from signals import RATE, synthesize_meeting

from diarkit.audio.blocks import audio_from_array
from diarkit.config import Settings
from diarkit.features.cepstra import compute_cepstra
from diarkit.features.spectrum import filterbank
from diarkit.features.transforms import append_deltas, standardize_segments
from diarkit.pipelines.lia import apply_post_normalization
from diarkit.sad.trained import extract_detector_features


def test_deltas_of_parabola_match_its_derivatives():
    time = np.arange(20, dtype="f")[:, None]
    np.testing.assert_allclose(append_deltas(time**2, 2)[4:-4], np.hstack([time**2, 2 * time, 2 + 0 * time])[4:-4])


def test_standardize_segments_gives_zero_mean_and_unit_variance():
    result = standardize_segments(np.arange(30, dtype="f")[:, None] ** 2, [(0, 10), (10, 30)])
    np.testing.assert_allclose(
        [(part.mean(), part.std()) for part in (result[:10], result[10:])], [(0, 1)] * 2, atol=1e-5
    )


def test_filterbank_is_evenly_spaced_on_linear_scale():
    assert filterbank(512, 7, 0, 8000, "linear").argmax(axis=0).tolist() == [32 * n for n in range(1, 8)]


def test_lfcc_variants_have_expected_dims():
    audio = audio_from_array(synthesize_meeting()[0][:, : 3 * RATE], RATE)
    region = np.ones(300, bool)
    plain = compute_cepstra(audio, region, Settings.from_options({"system": "lia"}).features)
    assert extract_detector_features(audio, region, "lia")[0].shape == (300, 39)
    assert plain.shape == (300, 21)
    assert apply_post_normalization(plain, np.arange(300) // 100).shape == (300, 34)
