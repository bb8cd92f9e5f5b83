"""Training the resegmenter on what the clustering itself produces, so that it learns to correct its errors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import nn
from torch.nn import functional

from diarkit.clustering.clusterer import Clusterer
from diarkit.config import Bounds
from diarkit.pipelines.back_end import embed_with_builtin
from diarkit.resegmentation.resegmenter import select_speakers
from diarkit.resegmentation.speaker_models import INPUT_DIMS, SpeakerModels
from diarkit.timeline import Floats, Labels, Mask, split_range
from diarkit.training.architectures import ResegmenterNetwork
from diarkit.training.labelled_features import LabelledFeatures
from diarkit.training.optimization import DEVICE, Optimizer, TrainingRun, configure_torch, enable_bfloat16

EXAMPLE_FRAMES = 300  # of 40 ms
MAX_EXCERPT_EXAMPLES = 100
BATCH_SPEAKER_COUNT = 32
ONLINE_PROBABILITY = 0.12  # of an example whose frames the speaker models have not seen, as in a stream


class Example(NamedTuple):
    inputs: Floats  # (speakers, frames, INPUT_DIMS) in float16
    targets: Mask  # (speakers, 2 * frames)
    weight: float


def collect_examples(meeting: LabelledFeatures, clusterer: Clusterer, rng: Generator) -> Iterator[Example]:
    """Cluster `meeting`, and yield some of its blocks. One time in twenty, too many speakers are asked for."""
    embedded = embed_with_builtin(meeting.features)
    segment_labels = clusterer.cluster_segments(embedded, Bounds())
    if rng.random() < 0.05:
        segment_labels = clusterer.cluster_segments(embedded, Bounds(int(segment_labels.max()) + 2))
    labels = embedded.segments.label_frames(segment_labels)
    targets = assign_targets(labels, meeting.reference)
    blocks = list(split_range(0, len(labels), EXAMPLE_FRAMES))
    blocks = [blocks[index] for index in rng.permutation(len(blocks))[:MAX_EXCERPT_EXAMPLES]]
    is_online = rng.random(len(blocks)) < ONLINE_PROBABILITY
    fitted_labels = labels.copy()
    for block in np.array(blocks)[is_online]:
        fitted_labels[slice(*block)] = -1
    if len(np.unique(fitted_labels[fitted_labels >= 0])) <= labels.max():
        fitted_labels = labels
    models = SpeakerModels(meeting.features, fitted_labels)
    for start, stop in blocks:
        features = meeting.features[start:stop]
        scores = models.score_frames(features, start)
        speakers = select_speakers(scores, fitted_labels[start:stop])
        inputs = models.compute_inputs(features, scores, fitted_labels[start:stop], speakers)
        block_targets = targets[start:stop, :, speakers].reshape(-1, len(speakers)).T
        yield Example(inputs.astype(np.float16), block_targets, meeting.weight * (stop - start))


def assign_targets(labels: Labels, reference: Mask) -> Mask:
    """Return the (frames, 2, clusters) activity of the reference speaker of each cluster.

    Where several clusters are one speaker, the one with more segments nearby gets a frame. A speaker who has no
    cluster gives the frames in which nobody else speaks to the nearest cluster: a confusion is no worse than a miss.
    """
    membership = (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float32)
    speakers = (membership.T @ reference[:, 0]).argmax(axis=1)
    nearness = membership + ndimage.uniform_filter1d(membership, 25, axis=0)
    nearness += 0.1 * ndimage.uniform_filter1d(membership, 151, axis=0) + 1e-3 * membership.mean(axis=0)
    is_lost = reference.any(axis=2) & ~reference[:, :, speakers].any(axis=2)
    targets = np.zeros((*reference.shape[:2], len(speakers)), bool)
    for cluster, speaker in enumerate(speakers):
        is_nearest = (nearness * (speakers == speaker)).argmax(axis=1) == cluster
        targets[:, :, cluster] = reference[:, :, speaker] & is_nearest[:, None]
        targets[:, :, cluster] |= is_lost & (nearness.argmax(axis=1) == cluster)[:, None]
    return targets


def train_resegmenter(examples: Sequence[Example], initial: ResegmenterNetwork | None, run: TrainingRun) -> nn.Module:
    """Fine-tune `initial`, or train a new network if it is None."""
    cumulative_weights = np.cumsum([example.weight for example in examples])
    with configure_torch(run.thread_count):
        optimizer = Optimizer(initial or ResegmenterNetwork(INPUT_DIMS), is_fine_tuning=initial is not None)
        for step, _ in optimizer.iterate_steps(run, [example.inputs[:, ::50] for example in examples]):
            batch = sample_batch(examples, cumulative_weights, np.random.default_rng([0, step]))
            inputs, targets, weights, is_same_meeting = (torch.from_numpy(array).to(DEVICE) for array in batch)
            with enable_bfloat16():
                logits = optimizer.network(inputs, is_same_meeting)
            optimizer.step(functional.binary_cross_entropy_with_logits(logits, targets, weights))
    return optimizer.average


def sample_batch(examples: Sequence[Example], cumulative_weights: Floats, rng: Generator) -> list[Floats]:
    """Return the inputs, the targets, their weights, and which rows are of one example. Spare rows have no weight."""
    inputs = np.zeros((BATCH_SPEAKER_COUNT, EXAMPLE_FRAMES, INPUT_DIMS), np.float32)
    targets, weights = np.zeros((2, BATCH_SPEAKER_COUNT, 2 * EXAMPLE_FRAMES), np.float32)
    is_same_meeting = np.eye(BATCH_SPEAKER_COUNT, dtype=np.float32)
    first_row = 0
    for index in np.searchsorted(cumulative_weights, rng.random(BATCH_SPEAKER_COUNT) * cumulative_weights[-1]):
        example = examples[index]
        speaker_count, frame_count = example.inputs.shape[:2]
        rows = slice(first_row, first_row + speaker_count)
        if rows.stop <= BATCH_SPEAKER_COUNT:
            inputs[rows, :frame_count] = example.inputs
            targets[rows, : 2 * frame_count] = example.targets
            weights[rows, : 2 * frame_count] = 1
            is_same_meeting[rows, rows] = 1
            first_row = rows.stop
    return [inputs, targets, weights, is_same_meeting]
