import numpy as np

from diarkit.clustering.edges import snap_to_pauses
from diarkit.timeline import regions_to_mask

SPEECH = regions_to_mask([(0, 1), (2, 3), (4, 5)], 500)


def test_change_next_to_a_pause_moves_into_it():
    snapped = snap_to_pauses(np.repeat([0, 1, 2], [97, 105, 98]), SPEECH)
    assert snapped.tolist() == np.repeat([0, 1, 2], 100).tolist()


def test_snapping_keeps_distant_changes_and_every_speaker():
    for lengths in [90, 60, 150], [96, 8, 196]:
        labels = np.repeat([0, 1, 2], lengths)
        assert snap_to_pauses(labels, SPEECH).tolist() == labels.tolist()
