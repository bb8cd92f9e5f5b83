import numpy as np
import pytest
from scipy import stats

from diarkit.clustering.lia.oracle import assign_nearest_speakers
from diarkit.clustering.lia.presegmentation import compute_log_glr, find_initial_segments
from diarkit.clustering.lia.speaker_hmm import SpeakerHmm, WeightedStream
from diarkit.clustering.lia.top_down import (
    add_speakers,
    find_seed_candidates,
    resegment_speakers,
    select_seed,
    tie_to_meeting_ubm,
)
from diarkit.config import Bounds, TopDownSettings
from diarkit.models.gmm import expand_frames, standardise

RNG = np.random.default_rng(0)
REFERENCE = np.repeat([0, 1, 2] * 4, 600)
FEATURES = standardise((RNG.normal(0, 1, (3, 12))[REFERENCE] + RNG.normal(size=(len(REFERENCE), 12))).astype("f"))
SEGMENTS = [(start, start + 600) for start in range(0, len(REFERENCE), 600)]
BLOCK_STARTS = np.arange(0, len(REFERENCE), 30)


@pytest.fixture(scope="module")
def streams():
    return [WeightedStream(tie_to_meeting_ubm(FEATURES, 128), 1.0)]


def compute_purity(labels):
    return sum(np.bincount(REFERENCE[labels == index]).max() for index in np.unique(labels)) / len(REFERENCE)


def test_log_glr_equals_its_definition():
    def score_gaussian(features):
        return stats.norm.logpdf(features, features.mean(axis=0), features.std(axis=0)).sum()

    first = FEATURES[500:600]
    second = FEATURES[600:650]
    expected = score_gaussian(FEATURES[500:650]) - score_gaussian(first) - score_gaussian(second)
    assert compute_log_glr(expand_frames(first).sum(axis=0), expand_frames(second).sum(axis=0)) == pytest.approx(
        expected, rel=1e-3
    )


def test_turn_detection_finds_the_changes_and_local_clustering_joins_the_rest():
    segments = find_initial_segments(FEATURES, TopDownSettings(local_threshold=-200))
    np.testing.assert_allclose(segments, SEGMENTS, atol=10)
    assert len(find_initial_segments(FEATURES, TopDownSettings(local_threshold=0, peak_height=0))) > 3 * len(SEGMENTS)
    assert find_initial_segments(FEATURES, TopDownSettings(local_threshold=-1e9)) == [(0, len(REFERENCE))]


def test_meeting_ubm_has_128_gaussians(streams):
    assert len(streams[0].frames.ubm) == 128


def test_seed_candidates_are_available_and_three_seconds_long():
    is_available = (np.arange(1200) < 500) | (np.arange(1200) >= 1000)
    assert find_seed_candidates([(0, 100), (100, 700), (700, 1200)], is_available, 300) == [(100, 500)]


def test_maximum_and_median_selection(streams):
    hmm = SpeakerHmm(streams, BLOCK_STARTS)
    labels = (REFERENCE != 0).astype(np.intp)
    l0_span = 0, 600
    mixed_span = 300, 900
    other_span = 600, 1200
    assert select_seed(hmm, labels, [other_span, l0_span, mixed_span], "maximum") == l0_span
    assert select_seed(hmm, labels, [other_span, l0_span, mixed_span], "median") == mixed_span


def test_adapt_and_decode_extends_a_seed_to_its_speaker(streams):
    seeded = np.zeros(len(REFERENCE), np.intp)
    seeded[600:1200] = 1
    assert (SpeakerHmm(streams, BLOCK_STARTS).adapt_and_decode(seeded, 10) == (REFERENCE == 1)).mean() > 0.99


@pytest.mark.parametrize("selection", ["maximum", "median"])
def test_speakers_are_added_until_no_seed_is_left(streams, selection):
    labels = add_speakers(streams, SEGMENTS, Bounds(), TopDownSettings(selection=selection, patience=0))
    labels = resegment_speakers(streams, labels, Bounds(), 8, 0.4)
    assert labels.max() == 2 and compute_purity(labels) > 0.99


def test_validation_rejects_a_speaker_with_too_few_frames(streams):
    assert not add_speakers(streams, SEGMENTS, Bounds(), TopDownSettings(min_new_speaker=30)).any()


def test_resegmentation_moves_boundaries_and_removes_small_or_doubled_speakers(streams):
    initial_labels = np.roll(REFERENCE, 40)
    initial_labels[100:400] = 3
    initial_labels[2400:3000] = 4
    initial_labels[4200:4800] = 4
    labels = resegment_speakers(streams, initial_labels, Bounds(), 8, 0.4)
    assert labels.max() == 2 and compute_purity(labels) > 0.995


def test_oracle_assigns_the_nearest_median():
    delays = np.array([[0.0], [0.1], [9], [5], [5.2]])
    assert assign_nearest_speakers(delays, np.array([0, 0, 0, 1, 1])).tolist() == [0, 0, 1, 1, 1]
