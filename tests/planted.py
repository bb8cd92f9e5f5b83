"""Planted features for the back end: each speaker is a direction, and each frame adds noise."""

import numpy as np

from diarkit.features.frame_features import FrameFeatures
from diarkit.features.transforms import l2_normalize

TURN_FRAMES = 100
PAUSE_FRAMES = 13
VOICES = l2_normalize(np.random.default_rng(0).standard_normal((25, 128))).astype(np.float32)
CEPSTRA = 0.6 * np.random.default_rng(1).standard_normal((25, 19)).astype(np.float32)


def plant_features(speaker_order, noise=0.5, seed=0):
    """Return the features of turns of 4 s by these speakers, and the speaker of each frame or -1."""
    rng = np.random.default_rng(seed)
    speakers = np.concatenate([[speaker] * TURN_FRAMES + [-1] * PAUSE_FRAMES for speaker in speaker_order])
    speech = speakers >= 0
    phonetic_noise = rng.standard_normal((len(speakers) // 5 + 1, 128), np.float32).repeat(5, axis=0)[: len(speakers)]
    embeddings = (VOICES[speakers] + noise * phonetic_noise / 3) * speech[:, None]
    cepstra = (CEPSTRA[speakers] + rng.standard_normal((len(speakers), 19), np.float32)) * speech[:, None]
    counts = np.float32(0.97) * np.eye(3, dtype=np.float32)[speech.astype(int)] + np.float32(0.01)
    loudness = np.outer(speech, np.full(4, 5, np.float32))
    spatial = np.zeros((len(speakers), 0), np.float32)
    return FrameFeatures(speech, np.stack([counts, counts], axis=1), loudness, embeddings, cepstra, spatial), speakers


def count_label_pairs(labels, reference):
    """Count distinct (label, speaker) pairs: the cluster count if all are pure, the speaker count if none is split."""
    return len(set(zip(labels, reference, strict=True)))
