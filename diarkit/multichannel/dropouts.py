"""Imputation of the spatial stream during a dropout of one of its microphones.

A missing microphone changes the features of every position, so every talker looks like a new speaker. Speech in a
dropout therefore gets the features of the most similar voice from the frames with all microphones present.
"""

from collections.abc import Callable

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.features.transforms import compute_running_mean, l2_normalize
from diarkit.multichannel.channel_stats import ChannelStats
from diarkit.multichannel.envelope import FRAME_SAMPLES
from diarkit.timeline import SUBSAMPLING, Floats, Labels, Mask, split_range

# Frames are of 20 ms.
BLOCK_FRAMES = 500
DILATION_FRAMES = 7  # the width of the window in which a dropout disturbs the stream
POOLING_OFFSETS = np.arange(-20, 21, 4)  # the frames over which an embedding is summed
MAX_CANDIDATE_FRAMES = 6000
NEIGHBOUR_COUNT = 30


def find_dropouts(mics: Audio, stats: ChannelStats | None) -> Mask | None:
    """Return the mask of 20 ms frames in which some but not all of the stream's microphones are silent, or None.

    Silence is digital silence. `stats` are the channel statistics of `mics`, or None if it has one channel.
    """

    if not stats or stats.speech_levels is not None:
        return None
    channels = stats.get_spatial_channels()
    if len(channels) < 2 or stats.presence[channels].min() == 1:
        return None
    dropouts = np.zeros(-(-mics.frames // SUBSAMPLING), bool)
    for start, stop in split_range(0, len(dropouts), BLOCK_FRAMES):
        samples = mics.read(start * FRAME_SAMPLES, stop * FRAME_SAMPLES)[channels]
        is_present = np.count_nonzero(samples.reshape(len(channels), -1, FRAME_SAMPLES), axis=2) > 0
        dropouts[start:stop] = is_present.any(axis=0) & ~is_present.all(axis=0)
    return compute_running_mean(1.0 * dropouts[:, None], DILATION_FRAMES)[:, 0] > 0


def impute_dropouts(
    stream: Floats, dropouts: Mask, speech: Mask, is_single_speaker: Mask, embed: Callable[[Labels], Floats]
) -> Floats:
    """Impute `stream` in the dropouts, in place, from the k nearest neighbours by cosine similarity of the embeddings.

    Args:
        stream: (frames, dims), the spatial stream. All arguments have a row for each 20 ms frame.
        dropouts: the frames to impute, from `find_dropouts`.
        speech: the frames of speech.
        is_single_speaker: the frames in which one person speaks, from which the neighbours are taken.
        embed: maps frame indices to their speaker embeddings.
    """

    def pool_embeddings(frames: Labels) -> Floats:
        context_frames = (frames + POOLING_OFFSETS[:, None]).clip(0, len(speech) - 1)
        return np.sum([embed(row) * speech[row, None] for row in context_frames], axis=0)

    stream[dropouts] = 0
    candidates = np.flatnonzero(speech & is_single_speaker & ~dropouts)
    targets = np.flatnonzero(speech & dropouts)
    candidates = candidates[:: len(candidates) // MAX_CANDIDATE_FRAMES + 1]
    if len(candidates) > NEIGHBOUR_COUNT and stream.size:
        embeddings = l2_normalize(pool_embeddings(candidates))
        vectors = stream[candidates]
        for start, stop in split_range(0, len(targets), BLOCK_FRAMES):
            rows = targets[start:stop]
            similarities = pool_embeddings(rows) @ embeddings.T
            nearest = np.argpartition(similarities, -NEIGHBOUR_COUNT, axis=1)[:, -NEIGHBOUR_COUNT:]
            stream[rows] = vectors[nearest].mean(axis=1)
    return stream
