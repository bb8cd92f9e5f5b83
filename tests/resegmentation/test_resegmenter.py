"""The shipped resegmenter on planted features, and the steps after it."""

import numpy as np
import pytest
from planted import CEPSTRA, PAUSE_FRAMES, TURN_FRAMES, VOICES, plant_features

from diarkit.config import DecisionSettings
from diarkit.models.fusion_model import load_fusion_model
from diarkit.resegmentation import resegmenter
from diarkit.resegmentation.binarization import binarize_posteriors, remove_short_segments
from diarkit.resegmentation.local_speakers import group_by_local_speaker, interpolate_local_speakers
from diarkit.sad.segmenter import Window


def compute_posteriors(features, labels):
    return resegmenter.TargetSpeakerResegmenter(load_fusion_model().resegmenter).compute_posteriors(features, labels)


def find_activity(features, labels):
    return binarize_posteriors(compute_posteriors(features, labels), DecisionSettings())[::2]


def test_mislabelled_turn_is_corrected():
    features, speakers = plant_features([0, 1] * 8)
    labels = speakers.copy()
    labels[:TURN_FRAMES] = 1
    is_correct = (find_activity(features, labels) == (speakers[:, None] == [0, 1])).all(axis=1)
    assert is_correct[:TURN_FRAMES].mean() > 0.9 and is_correct[speakers >= 0].mean() > 0.97


def test_both_speakers_of_an_overlap_are_found():
    features, speakers = plant_features([0, 1, 2] * 6)
    start = 3 * (TURN_FRAMES + PAUSE_FRAMES) + 25
    overlap = slice(start, start + 50)
    features.embeddings[overlap] += VOICES[2] - VOICES[0] / 3
    features.cepstra[overlap][np.arange(50) % 4 < 2] += CEPSTRA[2] - CEPSTRA[0]
    features.counts[overlap] = 0.01, 0.04, 0.95
    speakers[overlap] = -1
    assert (find_activity(features, speakers)[overlap] == [True, False, True]).all(axis=1).mean() > 0.8


def test_block_size_changes_no_posterior(monkeypatch):
    features, speakers = plant_features([0, 1, 2] * 3)
    expected = compute_posteriors(features, speakers)
    monkeypatch.setattr(resegmenter, "BLOCK_FRAMES", 170)
    np.testing.assert_allclose(compute_posteriors(features, speakers), expected, atol=0.01)


def test_shallow_dips_are_bridged_and_edges_are_not_extended():
    posteriors = np.array([0.3, 0.9, 0.3, 0.3, 0.9, 0.3, 0.1, 0.9, 0.3])[:, None]
    assert binarize_posteriors(posteriors, DecisionSettings()).ravel().tolist() == [0, 1, 1, 1, 1, 0, 0, 1, 0]


def test_binarization_honours_exclusive_and_given_speech():
    posteriors = np.array([[0.1, 0.05], [0.3, 0.4], [0.9, 0.8]])
    settings = DecisionSettings()
    assert binarize_posteriors(posteriors, settings).tolist() == [[0, 0], [0, 1], [1, 1]]
    assert binarize_posteriors(posteriors, settings, exclusive=True).tolist() == [[0, 0], [0, 1], [1, 0]]
    speech = np.array([True, False, False])
    assert binarize_posteriors(posteriors, settings, speech=speech).tolist() == [[1, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize(("keep_speech", "isolated_frame_count"), [(False, 0), (True, 5)])
def test_short_segment_goes_to_the_adjacent_turn(keep_speech, isolated_frame_count):
    activity = np.repeat([0, 1, -1, 1], [20, 5, 20, 5])[:, None] == [0, 1]
    remove_short_segments(activity, keep_speech)
    assert activity.sum(axis=0).tolist() == [25, isolated_frame_count]


def test_local_speakers_are_mapped_to_the_speakers_that_agree_with_them():
    windows = [Window(slice(0, 100), np.repeat(np.eye(3, dtype=np.float32)[[2, 0]], 50, axis=0))]
    posteriors = np.repeat(np.array([[0.01, 0.6], [0.7, 0.01]], np.float32), 50, axis=0)
    mapped = interpolate_local_speakers(windows, posteriors, 1.0)
    np.testing.assert_allclose(mapped[::50], [[0, 1], [1, 0]], atol=0.02)
    np.testing.assert_allclose(interpolate_local_speakers(windows, posteriors, 0.5), (mapped + posteriors) / 2, 1e-5)
    assert group_by_local_speaker(windows, np.arange(50) < 40)[[0, 30, 45]].tolist() == [2, 0, -1]
