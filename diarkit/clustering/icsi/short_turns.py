"""A final Viterbi pass that allows turns shorter than the clustering's minimum duration."""

import numpy as np

from diarkit.clustering.icsi.clusters import Clusters, resegment_frames, retrain_models
from diarkit.config import BottomUpSettings, Bounds
from diarkit.models.gmm import Frames
from diarkit.timeline import Mask, to_frames

PAUSE_COST_FACTOR = 0.25  # on the cost of a change of speaker at a pause


def decode_short_turns(
    clusters: Clusters, frames: Frames, speech: Mask, bounds: Bounds, settings: BottomUpSettings
) -> Clusters:
    follows_pause = np.diff(np.flatnonzero(speech), prepend=-1) > 1
    costs = settings.switch_cost * np.where(follows_pause, PAUSE_COST_FACTOR, 1.0)
    min_frames = to_frames(settings.last_duration)
    clusters = retrain_models(
        resegment_frames(clusters, frames, min_frames, costs, min_clusters=bounds.least)[0], frames
    )
    return resegment_frames(clusters, frames, min_frames, costs, min_clusters=bounds.least)[0]
