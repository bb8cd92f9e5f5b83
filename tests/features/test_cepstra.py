import subprocess

import numpy as np
import pytest
from outside import needs_executables
from signals import RATE, synthesize_meeting, write_audio_file

from diarkit.audio.blocks import audio_from_array
from diarkit.config import FeatureSettings
from diarkit.features.cepstra import compute_cepstra
from diarkit.formats.ark import read_matrix

KALDI_OPTIONS = {"skip_c0": False, "num_ceps": 13, "frame_length": 25, "num_mel_bins": 23, "snip_edges": True}


def compute_all_frames(samples, **options):
    audio = audio_from_array(samples, RATE)
    return compute_cepstra(audio, np.ones(audio.frames, bool), FeatureSettings(**options))


@needs_executables("compute-mfcc-feats")
@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"snip_edges": False, "frame_length": 30, "num_ceps": 20, "num_mel_bins": 40},
        {"use_energy": False, "window_type": "hamming", "low_freq": 40, "high_freq": -400, "cepstral_lifter": 0},
    ],
)
def test_cepstra_match_kaldi_with_kaldi_options(tmp_path, overrides):
    samples = synthesize_meeting()[0][:, : 9 * RATE + 37]
    (tmp_path / "wav.scp").write_text(f"m {write_audio_file(tmp_path / 'm.wav', samples)}\n")
    flags = [f"--{name.replace('_', '-')}={str(value).lower()}" for name, value in overrides.items()]
    output = f"ark,scp:{tmp_path}/x.ark,{tmp_path}/x.scp"
    subprocess.run(["compute-mfcc-feats", "--dither=0", *flags, f"scp:{tmp_path}/wav.scp", output], check=True)
    expected = read_matrix((tmp_path / "x.scp").read_text().split()[1])
    actual = compute_all_frames(samples, **KALDI_OPTIONS | overrides)[: len(expected)]
    assert np.abs(actual - expected).max() < 1e-3 * expected.std()


def test_cepstra_have_19_coefficients_invariant_to_gain_and_offset():
    samples = synthesize_meeting()[0][:, : 5 * RATE]
    assert compute_all_frames(samples).shape == (500, 19)
    np.testing.assert_allclose(compute_all_frames(samples / 10 + 0.01), compute_all_frames(samples), atol=0.02)


def test_cepstra_window_is_centred_on_its_frame():
    click = np.zeros(RATE)
    click[50 * 160 + 80] = 0.5
    assert compute_all_frames(click, skip_c0=False, use_energy=False)[:, 0].argmax() == 50


def test_cepstra_are_zero_outside_frame_mask():
    audio = audio_from_array(synthesize_meeting()[0][:, : 5 * RATE], RATE)
    frame_mask = np.arange(500) % 100 < 30
    masked = compute_cepstra(audio, frame_mask, FeatureSettings())
    np.testing.assert_allclose(
        masked[frame_mask], compute_all_frames(synthesize_meeting()[0][:, : 5 * RATE])[frame_mask], atol=1e-3
    )
    assert not masked[~frame_mask].any()
