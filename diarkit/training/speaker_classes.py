"""The embedding's training classes: a sampler over them, and pseudo-speakers for clips that have no speaker id."""

import logging
from collections import Counter, defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from diarkit.errors import InputError
from diarkit.timeline import FRAME_RATE, Labels, Mask, encode_labels
from diarkit.training.audio.clips import ANONYMOUS, TALK, VoiceSet
from diarkit.training.optimization import DEVICE

log = logging.getLogger(__name__)

MAX_RUN_GAP = 2  # between the upload indices of one run of clips
MAX_SESSION_GAP = 100
MIN_CLASS_SECONDS = 1.5
MAX_WEIGHTED_SECONDS = 200
DURATION_EXPONENT = 0.7
TALK_WEIGHT = 5  # speakers of spontaneous speech are sampled this much more often
FALSE_MERGE_COST = 2.0  # relative to a split speaker, when the clustering threshold is calibrated


def label_chains(keys: Labels, indices: Labels, max_gap: int) -> Labels:
    """Label the chains of clips that have equal `keys` and consecutive `indices` at most `max_gap` apart."""
    order = np.lexsort((indices, keys))
    labels = np.empty(len(keys), np.intp)
    labels[order] = np.r_[0, np.cumsum((np.diff(keys[order]) != 0) | (np.diff(indices[order]) > max_gap))]
    return labels


class SpeakerClasses:
    """All speech on the device, and a sampler over its current classes.

    A group is a set of clips that is known to have one speaker. A class is a set of groups. Classes of one family may
    be the same speaker, so the loss does not use them as negatives of each other.
    """

    def __init__(self, voices: VoiceSet) -> None:
        self.voices = voices
        self.frames = torch.from_numpy(voices.clips.frames).to(DEVICE)
        is_anonymous = voices.kinds == ANONYMOUS
        is_indexed = voices.upload_indices >= 0
        self.clip_groups = label_chains(voices.speakers, voices.upload_indices, MAX_RUN_GAP)
        first_clips = np.unique(self.clip_groups, return_index=True)[1]
        self.group_speakers = np.where(is_anonymous, -1, voices.speakers)[first_clips]
        self.is_clustered_group = (is_anonymous | is_indexed)[first_clips]
        session_keys = np.where(is_indexed, -1, voices.speakers)
        self.group_sessions = label_chains(session_keys, voices.upload_indices, MAX_SESSION_GAP)[first_clips]
        self.capacity = -(-len(first_clips) // 8) * 8
        self.frame_order = torch.zeros(len(self.frames), dtype=torch.long, device=DEVICE)
        self.group_classes = torch.zeros(len(first_clips), dtype=torch.long, device=DEVICE)
        self.class_starts = torch.zeros(self.capacity, dtype=torch.long, device=DEVICE)
        self.class_lengths = torch.zeros_like(self.class_starts)
        self.families = torch.zeros_like(self.class_starts)
        self.cumulative_weights = torch.zeros(self.capacity, device=DEVICE)
        self.assign_classes(np.arange(len(first_clips)), self.group_sessions, np.ones(len(is_indexed), bool))

    def get_state(self) -> list[Tensor]:
        tables = [self.class_starts, self.class_lengths, self.families, self.cumulative_weights]
        return [self.frame_order, self.group_classes, *tables]

    def assign_classes(self, group_classes: Labels, group_families: Labels, is_used_clip: Mask) -> None:
        """Update the sampling tables in place, because a captured CUDA graph holds their addresses."""
        clip_classes = group_classes[self.clip_groups]
        clips = np.flatnonzero(is_used_clip)
        clips = clips[np.argsort(clip_classes[clips], kind="stable")]
        lengths = self.voices.clips.lengths[clips]
        shifts = torch.from_numpy(self.voices.clips.starts[clips] - (lengths.cumsum() - lengths)).to(DEVICE)
        order = shifts.repeat_interleave(torch.from_numpy(lengths).to(DEVICE))
        self.frame_order[: len(order)] = order + torch.arange(len(order), device=DEVICE)
        class_lengths = np.bincount(clip_classes[clips], lengths, self.capacity).astype(np.int64)
        seconds = class_lengths / FRAME_RATE
        families = np.full(self.capacity, -1)
        families[group_classes] = group_families
        families[seconds < MIN_CLASS_SECONDS] = -1
        if (families >= 0).sum() < 2:
            raise InputError(f"the embedding needs at least 2 speakers with {MIN_CLASS_SECONDS} s of speech each")
        weights = np.minimum(seconds, MAX_WEIGHTED_SECONDS) ** DURATION_EXPONENT * (families >= 0)
        weights[np.unique(clip_classes[self.voices.kinds == TALK])] *= TALK_WEIGHT
        weights /= np.bincount(families + 1)[families + 1] ** 0.3
        self.group_classes.copy_(torch.from_numpy(group_classes))
        self.class_starts.copy_(torch.from_numpy((class_lengths.cumsum() - class_lengths) * (class_lengths > 0)))
        self.class_lengths.copy_(torch.from_numpy(class_lengths.clip(1)))
        self.families.copy_(torch.from_numpy(families))
        self.cumulative_weights.copy_(torch.from_numpy(weights.cumsum() / weights.sum()))
        log.info("%d speaker classes, %.1f hours", (families >= 0).sum(), seconds.sum() / 3600)

    def sample_sources(self, scene_count: int, frame_count: int) -> tuple[Tensor, Tensor]:
        """Return (scenes, 2, frames, HOP) dry audio and the (scenes, 2) classes."""
        classes = torch.searchsorted(self.cumulative_weights, torch.rand(scene_count, 2).clamp(1e-7, 1 - 1e-6))
        return self.read_frames(classes, torch.randint(1 << 30, classes.shape), frame_count), classes

    def read_frames(self, classes: Tensor, starts: Tensor, frame_count: int) -> Tensor:
        """Return (*classes.shape, frames, HOP) dry audio from the frame `starts`, which wraps around within a class."""
        offsets = starts[..., None] + torch.arange(frame_count)
        return self.frames[
            self.frame_order[self.class_starts[classes, None] + offsets % self.class_lengths[classes, None]]
        ]

    def cluster_groups(self, clip_embeddings: Tensor) -> None:
        """Assign pseudo-speaker classes, with a threshold that is calibrated on the runs of labelled speakers."""
        clip_groups = torch.from_numpy(self.clip_groups).to(DEVICE)
        clips = functional.normalize(clip_embeddings, dim=1)
        clips = functional.normalize(clips - clips.mean(0), dim=1)
        group_remainders = functional.normalize(sum_by_label(clips, clip_groups)[clip_groups] - clips, dim=1)
        impostor_threshold = (clips * group_remainders[torch.randperm(len(clips))]).sum(1).quantile(0.97)
        is_outlier = (clips * group_remainders).sum(1) < impostor_threshold
        is_outlier &= clip_groups.bincount()[clip_groups] > 2
        is_outlier &= torch.from_numpy(self.is_clustered_group).to(DEVICE)[clip_groups]
        selected = np.flatnonzero(self.is_clustered_group)
        vectors = functional.normalize(sum_by_label(clips * (1 - 0.99 * is_outlier[:, None]), clip_groups), dim=1)
        speakers = self.group_speakers[selected]
        clusters, coarse_clusters = cluster_embeddings(vectors[selected], self.group_sessions[selected], speakers)
        cluster_speakers = defaultdict(list)
        for cluster, speaker in zip(clusters[speakers >= 0], speakers[speakers >= 0], strict=True):
            cluster_speakers[cluster].append(speaker)
        first_new_label = len(self.clip_groups)
        cluster_labels = first_new_label + np.arange(clusters.max() + 1)
        for cluster, members in cluster_speakers.items():
            cluster_labels[cluster] = Counter(members).most_common(1)[0][0]
        classes = self.group_speakers.copy()
        families = self.group_speakers.copy()
        classes[selected] = np.where(speakers >= 0, speakers, cluster_labels[clusters])
        families[selected] = first_new_label + coarse_clusters
        self.assign_classes(encode_labels(classes), encode_labels(families), ~is_outlier.cpu().numpy())


def sum_by_label(vectors: Tensor, labels: Tensor) -> Tensor:
    return vectors.new_zeros(int(labels.max()) + 1, vectors.shape[1]).index_add_(0, labels, vectors)


def cluster_embeddings(vectors: Tensor, sessions: Labels, speakers: Labels) -> tuple[Labels, Labels]:
    """Cluster unit `vectors` at the threshold that best recovers the known `speakers` (-1 if unknown).

    Return those labels, and the labels at a slightly lower threshold.
    """
    session_threshold = float((vectors * vectors[torch.randperm(len(vectors))]).sum(1).quantile(0.985))
    labels = torch.arange(len(vectors), device=DEVICE)
    labels = merge_clusters(vectors, labels, session_threshold, torch.from_numpy(sessions).to(DEVICE))
    is_known = speakers >= 0
    candidates = []
    costs = []
    for threshold in np.arange(0.9, 0.2, -0.025):
        labels = merge_clusters(vectors, labels, float(threshold))
        clusters = labels.cpu().numpy()
        pair_count = len(set(zip(clusters[is_known], speakers[is_known], strict=True)))
        false_merge_count = pair_count - len(set(clusters[is_known]))
        costs.append(FALSE_MERGE_COST * false_merge_count + pair_count - len(set(speakers[is_known])))
        candidates.append(clusters)
    best_index = int(np.argmin(costs))
    return candidates[best_index], candidates[min(best_index + 3, len(candidates) - 1)]


def merge_clusters(vectors: Tensor, labels: Tensor, threshold: float, sessions: Tensor | None = None) -> Tensor:
    """Continue average-linkage clustering from `labels` by merging reciprocal nearest neighbours above `threshold`.

    If `sessions` is given, only clusters of one session are merged.
    """
    while True:
        means = sum_by_label(vectors, labels) / labels.bincount()[:, None]
        similarities = (means @ means.T).fill_diagonal_(-1)
        indices = torch.arange(len(means), device=DEVICE)
        if sessions is not None:
            cluster_sessions = torch.zeros_like(indices).scatter_(0, labels, sessions)
            similarities.masked_fill_(cluster_sessions[:, None] != cluster_sessions, -1)
        best_similarities, neighbours = similarities.max(1)
        is_merged = (neighbours[neighbours] == indices) & (best_similarities > threshold) & (neighbours < indices)
        if not is_merged.any():
            return labels
        labels = torch.where(is_merged, neighbours, indices)[labels].unique(return_inverse=True)[1]
