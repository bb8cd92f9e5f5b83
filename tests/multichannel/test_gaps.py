import numpy as np
from signals import RATE, synthesize_meeting

from diarkit.audio.blocks import audio_from_array
from diarkit.multichannel.channel_stats import compute_channel_stats
from diarkit.multichannel.dropouts import find_dropouts, impute_dropouts


def detect_dropouts(samples):
    mics = audio_from_array(samples, RATE)
    return find_dropouts(mics, compute_channel_stats(mics, np.ones(mics.frames, bool)))


def test_dropout_requires_some_but_not_all_channels_silent():
    samples = synthesize_meeting(2)[0].copy()
    samples[:, 30 * RATE : 32 * RATE] = 0
    assert detect_dropouts(samples) is None
    samples[1, : 5 * RATE] = 0
    assert np.flatnonzero(detect_dropouts(samples)).tolist() == list(range(253))


def test_imputation_uses_position_of_most_similar_voice():
    speakers = np.arange(2000) // 200 % 2
    rng = np.random.default_rng(0)
    positions = np.eye(2)[speakers]
    dropouts = np.arange(2000) < 400
    speech = np.ones(2000, bool)
    embeddings = np.eye(8)[speakers] + 0.5 * rng.standard_normal((2000, 8))
    imputed = impute_dropouts(
        np.where(dropouts[:, None], 9, positions), dropouts, speech, speech, embeddings.__getitem__
    )
    np.testing.assert_array_equal(imputed[~dropouts], positions[~dropouts])
    assert (imputed[dropouts].argmax(axis=1) == speakers[dropouts]).mean() > 0.95
