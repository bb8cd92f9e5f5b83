import numpy as np
import pytest

from diarkit.clustering.icsi.bottom_up import cluster_bottom_up, initialize_clusters
from diarkit.clustering.icsi.clusters import Clusters, resegment_frames
from diarkit.clustering.icsi.purification import purify_clusters
from diarkit.config import BottomUpSettings, Bounds
from diarkit.models.gmm import expand_frames, fit_gmm, standardise
from diarkit.timeline import find_label_runs

PAPER_SETTINGS = BottomUpSettings(
    initial_clusters=10,
    min_duration=3,
    frame_step=1,
    shortlist=0,
    merge_frames=0,
    purify_segments=0,
    purify_threshold=-50,
)


def plant_frames(speaker_order, turn_frames=600):
    """Return expanded frames and their labels. Each speaker has the same 30 phones, with an offset."""
    rng = np.random.default_rng(0)
    phones = rng.normal(0, 2, (30, 10))
    offsets = rng.normal(0, 2.5, (5, 10))
    labels = np.repeat(speaker_order, turn_frames)
    features = phones[rng.integers(30, size=len(labels))] + offsets[labels] + rng.normal(size=(len(labels), 10))
    return expand_frames(standardise(features.astype("f"))), labels


def compute_purity(labels, reference):
    return sum(np.bincount(reference[labels == index]).max() for index in np.unique(labels)) / len(reference)


@pytest.mark.parametrize("settings", [BottomUpSettings(), PAPER_SETTINGS])
def test_planted_speakers_are_found(settings):
    frames, reference = plant_frames([0, 0, 0, 1, 1, 1, 2, 2, 2] * 3)
    clusters = cluster_bottom_up(frames, Bounds(), settings)
    assert len(clusters) == 3
    assert compute_purity(clusters.labels, reference) > 0.99


@pytest.mark.parametrize(("bounds", "count"), [((2, 2), 2), ((5, 5), 5), ((1, 2), 2), ((4, 9), 4), ((14, 14), 14)])
def test_bounds_are_met(bounds, count):
    frames, _ = plant_frames([0, 0, 1, 1, 2, 2] * 2)
    assert len(set(cluster_bottom_up(frames, Bounds(*bounds), BottomUpSettings()).labels)) == count


@pytest.mark.parametrize("length", [1, 2, 7, 100])
@pytest.mark.parametrize("min_speakers", [1, 3])
def test_short_input_is_labelled_and_meets_the_lower_bound(length, min_speakers):
    clusters = cluster_bottom_up(plant_frames([0], length)[0], Bounds(min_speakers), BottomUpSettings())
    assert len(clusters.labels) == length
    assert len(clusters) >= min(min_speakers, length)


def test_initial_clusters_are_equal_segments_of_five_gaussians():
    clusters = initialize_clusters(plant_frames([0, 1])[0], 4, 5)
    assert find_label_runs(clusters.labels) == [(0, 300), (300, 600), (600, 900), (900, 1200)]
    assert [len(gmm) for gmm in clusters.models] == [5] * 4


def test_resegmentation_keeps_the_minimum_duration():
    frames, reference = plant_frames([0, 1] * 6, 100)
    clusters = Clusters([fit_gmm(frames[reference == index], 5, 5) for index in (0, 1)], reference)
    assert (
        min(stop - start for start, stop in find_label_runs(resegment_frames(clusters, frames, 250)[0].labels)) >= 250
    )


def test_purification_moves_a_mislabelled_segment_to_a_new_cluster():
    frames, reference = plant_frames([0, 1, 0, 1, 2, 1, 0])
    mixed = reference % 2
    pure = reference[: 4 * 600]
    purified = purify_clusters(
        Clusters([fit_gmm(frames[mixed == index], 5, 5) for index in (0, 1)], mixed), frames, PAPER_SETTINGS
    )
    assert purified.labels.tolist() == reference.tolist()
    models = [fit_gmm(frames[: len(pure)][pure == index], 5, 5) for index in (0, 1)]
    assert len(purify_clusters(Clusters(models, pure), frames[: len(pure)], PAPER_SETTINGS)) == 2
