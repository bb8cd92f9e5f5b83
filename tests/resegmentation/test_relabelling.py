"""The labels to which the resegmenter's second pass is fitted."""

import numpy as np

from diarkit.pipelines.back_end import relabel_frames


def test_only_frames_with_one_probable_speaker_are_labelled():
    posteriors = np.repeat([[0.9, 0.1], [0.1, 0.9], [0.9, 0.6], [0.6, 0.1], [0, 0]], 20, axis=0)
    assert relabel_frames(np.zeros(50, np.intp), posteriors)[::10].tolist() == [0, 1, -1, -1, -1]


def test_speaker_without_probable_frames_keeps_their_cluster():
    labels = np.repeat([0, 1], 10)
    assert relabel_frames(labels, np.tile([0.9, 0.1], (40, 1))).tolist() == labels.tolist()
