"""The clustering, part by part, on planted features."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from planted import count_label_pairs, plant_features

from diarkit.clustering import initialization
from diarkit.clustering.clusterer import OracleClusterer, VbxClusterer
from diarkit.clustering.pair_score import compute_log_odds
from diarkit.clustering.segments import Segments
from diarkit.clustering.statistics import ClusterStatistics
from diarkit.clustering.vbx import VbxConfig, refine_with_vbx, run_forward_backward
from diarkit.config import Bounds
from diarkit.features.transforms import l2_normalize
from diarkit.models.fusion_model import CLUSTERING, GENERIC_CLUSTERING, load_fusion_model
from diarkit.pipelines.back_end import embed_with_builtin


@pytest.fixture
def constants():
    return load_fusion_model().constants[CLUSTERING]


def plant_segments(speaker_order, **options):
    features, speakers = plant_features(speaker_order, **options)
    embedded = embed_with_builtin(features)
    return embedded, np.array([speakers[frames[0]] for frames in embedded.segments.list_frames()])


def test_groups_are_split_into_equal_segments_in_time_order():
    groups = np.repeat([7, -1, 2, 7, 5], [20, 5, 12, 20, 3])
    segments = Segments.from_groups(groups, 20)
    assert [(frames[0], frames[-1]) for frames in segments.list_frames()] == [(0, 19), (25, 36), (37, 56)]
    assert segments.gaps.tolist() == [np.inf, 0.2, 0]
    assert segments.sum_frames(np.ones((60, 1))).ravel().tolist() == [20, 12, 20]
    assert len(Segments.from_groups(groups, 20, min_count=9)) >= 9


def test_initial_clusters_are_pure_and_outnumber_the_speakers():
    embedded, speakers = plant_segments([0, 1, 2] * 6)
    labels = initialization.find_initial_clusters(embedded)
    assert count_label_pairs(labels, speakers) == len(set(labels)) > 3


@pytest.mark.parametrize("speaker_count", [1, 2, 5])
def test_vbx_drops_spare_clusters_and_corrects_labels(constants, speaker_count):
    embedded, speakers = plant_segments(list(range(speaker_count)) * (20 // speaker_count))
    labels = initialization.find_initial_clusters(embedded)
    labels[::9] = 0
    labels = refine_with_vbx(embedded, np.unique(labels, return_inverse=True)[1], VbxConfig.from_constants(constants))
    assert count_label_pairs(labels, speakers) == len(set(labels)) == speaker_count


def test_forward_backward_equals_the_sum_over_all_paths():
    rng = np.random.default_rng(0)
    likelihoods = rng.random((5, 3))
    priors = np.array([0.5, 0.3, 0.2])
    loop = rng.random(5)
    expected = np.zeros((5, 3))
    for path in itertools.product(range(3), repeat=5):
        moves = [loop[t] * (path[t] == path[t - 1]) + (1 - loop[t]) * priors[path[t]] for t in range(1, 5)]
        expected[range(5), path] += priors[path[0]] * np.prod(moves) * likelihoods[range(5), path].prod()
    assert np.allclose(run_forward_backward(likelihoods, priors, loop), expected / expected[0].sum())


def test_log_odds_are_positive_only_for_halves_of_one_speaker(constants):
    embedded, speakers = plant_segments([0, 1] * 10)
    is_late = np.arange(len(speakers)) >= len(speakers) // 2
    log_odds = compute_log_odds(ClusterStatistics.from_labels(embedded, speakers + 2 * is_late), constants)
    assert log_odds[[0, 1], [2, 3]].min() > 0 > log_odds[[0, 0], [1, 3]].max()


@pytest.mark.parametrize(("bounds", "count"), [(Bounds(), 2), (Bounds(3, 3), 3), (Bounds(1, 1), 1), (Bounds(20), 20)])
def test_merging_stops_at_even_odds_or_at_a_bound(constants, bounds, count):
    assert len(set(VbxClusterer(constants).cluster_segments(plant_segments([0, 1] * 10)[0], bounds))) == count


@pytest.mark.parametrize(
    "speaker_order",
    [[0, 1] * 8 + [2] + [0, 1] * 8, list(range(25)) * 8, [0, 1] * 150 + [2, 1] * 150 + [0, 3, 2] * 50],
    ids=["one turn", "25 speakers", "several blocks"],
)
def test_every_speaker_gets_one_cluster(constants, speaker_order):
    embedded, speakers = plant_segments(speaker_order)
    labels = VbxClusterer(constants).cluster_segments(embedded, Bounds())
    assert count_label_pairs(labels, speakers) == len(set(labels)) == len(set(speakers))


@pytest.mark.parametrize("speaker_count", [1, 3])
def test_generic_calibration_ignores_a_common_offset(speaker_count):
    embedded, speakers = plant_segments(list(range(speaker_count)) * 8)
    clusterer = VbxClusterer(load_fusion_model().constants[GENERIC_CLUSTERING])
    labels = clusterer.cluster_segments(replace(embedded, voice=l2_normalize(embedded.voice + 2)), Bounds())
    assert count_label_pairs(labels, speakers) == len(set(labels)) == speaker_count


def test_oracle_follows_the_reference_and_not_the_voice():
    features, speakers = plant_features([0] * 4)
    is_late = np.arange(len(speakers)) >= len(speakers) // 2
    labels = OracleClusterer(np.stack([~is_late, is_late], axis=1)).cluster_segments(
        embed_with_builtin(features), Bounds()
    )
    assert labels.tolist() == [0] * 4 + [1] * 4
