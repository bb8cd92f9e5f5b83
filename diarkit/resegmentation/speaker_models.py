"""The resegmenter's inputs: each frame's scores for each speaker, from models that are fitted to the clustering.

The ridge regressions are fitted by cross-validation, so no frame is scored by a model that was fitted on it.
"""

import numpy as np
from scipy import linalg

from diarkit.clustering.segments import FRAME_SECONDS, sum_by_label
from diarkit.features.frame_features import FrameFeatures
from diarkit.features.transforms import compute_running_mean, l2_normalize
from diarkit.timeline import Floats, Labels

FOLD_COUNT = 4
FOLD_FRAMES = 50
MAX_SAMPLE_FRAMES = 16_000  # on which the models are fitted
MAX_ANCHOR_COUNT = 128
MIN_ANCHOR_FRAMES = 20
POOLING_FRAMES = 3
RIDGE = 0.03  # relative to the mean eigenvalue
SCORE_COUNT = 4  # the centroid and the ridge regression, of the voice and of the spatial features
INPUT_DIMS = 44


class SpeakerModels:
    """Models of the speakers in `labels`, which has the speaker of each frame of `features`, or -1."""

    def __init__(self, features: FrameFeatures, labels: Labels) -> None:
        frame_counts = np.bincount(labels + 1)[1:]
        self.speaker_count = len(frame_counts)
        self.seconds = frame_counts * FRAME_SECONDS
        self.fold_frames = min(FOLD_FRAMES, len(features) // (2 * FOLD_COUNT) + 1)  # a short clip has every fold
        frames = sample_frames(labels, frame_counts)
        labels = labels[frames]
        sample = features[frames]
        embeddings = sample.embeddings.astype(np.float32)
        self.embedding_scale = np.linalg.norm(embeddings, axis=1).mean() + 1e-9
        self.spatial_scale = np.linalg.norm(sample.spatial, axis=1).mean() + 1e-9
        self.cepstral_mean = sample.cepstra.mean(axis=0, dtype=np.float32)
        self.cepstral_scale = (sample.cepstra.std(axis=0, dtype=np.float32) + 1e-6) * embeddings.shape[1] ** 0.5
        self.voice_centroids = l2_normalize(self.average_by_speaker(embeddings, labels))
        self.spatial_centroids = l2_normalize(self.average_by_speaker(sample.spatial, labels))
        self.loudness = self.average_by_speaker(sample.loudness, labels)
        anchor_count = int(np.clip(len(frames) // MIN_ANCHOR_FRAMES, 1, MAX_ANCHOR_COUNT))
        anchor_parts = np.array_split(sample.spatial[np.argsort(labels, kind="stable")], anchor_count)
        self.anchors = l2_normalize(np.array([part.sum(axis=0) for part in anchor_parts]))
        bases = self.compute_bases(sample)
        folds = self.get_folds(frames)
        targets = np.eye(self.speaker_count, dtype=np.float32)[labels]
        self.ridge_weights = [fit_ridge_regressions(basis, targets, folds) for basis in bases]
        scores = self.compute_scores(sample, folds, bases)
        flat_scores = scores.reshape(len(scores), -1)
        shape = self.speaker_count, self.speaker_count, SCORE_COUNT  # true speaker, scored speaker, score type
        self.score_means = self.average_by_speaker(flat_scores, labels).reshape(shape)
        variances = self.average_by_speaker(flat_scores**2, labels).reshape(shape) - self.score_means**2
        self.score_deviations = np.sqrt(variances.clip(0)) + 0.05

    def average_by_speaker(self, rows: Floats, labels: Labels) -> Floats:
        frame_counts = np.bincount(labels, minlength=self.speaker_count).clip(1).astype(np.float32)
        return sum_by_label(rows, labels, self.speaker_count) / frame_counts[:, None]

    def get_folds(self, frames: Labels) -> Labels:
        return frames // self.fold_frames % FOLD_COUNT

    def compute_bases(self, features: FrameFeatures) -> list[Floats]:
        """Return the (frames, dims) regressors of the voice, and of the spatial features if there are any."""
        embeddings = features.embeddings.astype(np.float32) / self.embedding_scale
        cepstra = (features.cepstra - self.cepstral_mean) / self.cepstral_scale * features.speech[:, None]
        voice = np.hstack([embeddings, cepstra, np.full((len(features), 1), 0.3, np.float32)])
        if not features.has_spatial:
            return [voice]
        # A linear map of each frame's similarity to the anchors follows a head that moves.
        similarities = (l2_normalize(compute_running_mean(features.spatial, POOLING_FRAMES)) @ self.anchors.T).clip(0)
        spatial = features.spatial / self.spatial_scale
        return [voice, np.hstack([similarities * similarities * similarities, spatial / 2])]

    def compute_scores(self, features: FrameFeatures, folds: Labels, bases: list[Floats]) -> Floats:
        """Return the (frames, speakers, SCORE_COUNT) scores. Those of absent spatial features are 0."""
        scores = np.zeros((len(features), self.speaker_count, SCORE_COUNT), np.float32)
        scores[..., 0] = bases[0][:, : self.voice_centroids.shape[1]] @ self.voice_centroids.T
        scores[..., 2] = features.spatial @ self.spatial_centroids.T / self.spatial_scale
        for index, (basis, weights) in enumerate(zip(bases, self.ridge_weights, strict=True)):
            fold_scores = (basis @ weights).reshape(len(basis), FOLD_COUNT, self.speaker_count)
            scores[..., 2 * index + 1] = fold_scores[np.arange(len(basis)), folds]
        return scores.clip(-3, 5)

    def score_frames(self, features: FrameFeatures, first_frame: int = 0) -> Floats:
        """Return the scores of consecutive frames, of which the first has the index `first_frame` in the meeting."""
        folds = self.get_folds(first_frame + np.arange(len(features)))
        return self.compute_scores(features, folds, self.compute_bases(features))

    def compute_inputs(self, features: FrameFeatures, scores: Floats, labels: Labels, speakers: Labels) -> Floats:
        """Return the (speakers, frames, INPUT_DIMS) inputs of the network, for the indices `speakers`.

        Each score is given for the target speaker and for the best competitor in that frame, and then as z-scores.
        `labels` are those of the clustering, or -1.
        """
        frame_count = len(features)
        total_scores = compute_running_mean(scores[..., 1] + scores[..., 3] + scores[..., 0] / 2, 5)
        order = np.argsort(-total_scores, axis=1, kind="stable")[:, :2]
        shared = np.column_stack(
            [
                np.log(features.counts.reshape(frame_count, -1) + 0.005) / 2 + 1,
                features.loudness.mean(axis=1) / 2 - 1,
                np.linalg.norm(features.embeddings.astype(np.float32), axis=1) / self.embedding_scale - 1,
                (np.linalg.norm(features.spatial, axis=1) / self.spatial_scale).clip(max=5),
                scores[..., 3].sum(axis=1),
                np.full(frame_count, features.has_spatial),
                np.full(frame_count, self.speaker_count == 1),
                labels >= 0,
            ]
        )
        inputs = np.zeros((len(speakers), frame_count, INPUT_DIMS), np.float32)
        for target_inputs, speaker in zip(inputs, speakers, strict=True):
            competitor = np.where(order[:, 0] == speaker, order[:, -1], order[:, 0])
            target_scores = scores[:, speaker]
            competitor_scores = scores[np.arange(frame_count), competitor]
            target_mean = self.score_means[speaker, speaker]
            impostor_mean = self.score_means[competitor, speaker]
            impostor_deviation = self.score_deviations[competitor, speaker]
            z_scores = [
                (target_scores - target_mean) / self.score_deviations[speaker, speaker],
                (competitor_scores - self.score_means[speaker, competitor])
                / self.score_deviations[speaker, competitor],
                (target_scores - impostor_mean) / impostor_deviation,
                (target_mean - impostor_mean) / impostor_deviation,
            ]
            target_inputs[:] = np.column_stack(
                [
                    shared,
                    target_scores,
                    competitor_scores,
                    np.hstack(z_scores).clip(-8, 8) / 3,
                    (features.loudness - self.loudness[speaker]) / 2,
                    np.full(frame_count, np.log(self.seconds[speaker] + 0.2) / 2 - 1.5),
                    np.full(frame_count, self.seconds[speaker] / self.seconds.sum()),
                    labels == speaker,
                ]
            )
        return inputs


def sample_frames(labels: Labels, frame_counts: Labels) -> Labels:
    """Return about MAX_SAMPLE_FRAMES labelled frames at most, in runs. Only the largest speakers are subsampled."""
    limits = np.linspace(1, frame_counts.max(), 200)
    limit = limits[np.minimum.outer(limits, frame_counts).sum(axis=1) <= MAX_SAMPLE_FRAMES].max(initial=1)
    frames = np.flatnonzero(labels >= 0)
    keep_rates = (limit / frame_counts.clip(1))[labels[frames]]
    return frames[frames // MIN_ANCHOR_FRAMES * 0.618034 % 1 < keep_rates]  # a low-discrepancy sequence


def fit_ridge_regressions(basis: Floats, targets: Floats, folds: Labels) -> Floats:
    """Return the (dims, folds * speakers) weights (X'X + ridge I)^-1 X'Y, each fitted on the frames of other folds."""
    parts = [(basis[folds == fold], targets[folds == fold]) for fold in range(FOLD_COUNT)]
    grams = np.array([inputs.T @ inputs for inputs, _ in parts], np.float64)
    products = np.array([inputs.T @ outputs for inputs, outputs in parts], np.float64)
    total_gram = grams.sum(axis=0)
    ridge = (RIDGE * total_gram.trace() / len(total_gram) + 2) * np.eye(len(total_gram))
    weights = [
        linalg.solve(total_gram - gram + ridge, products.sum(axis=0) - product, assume_a="pos", check_finite=False)
        for gram, product in zip(grams, products, strict=True)
    ]
    return np.hstack(weights).astype(np.float32)
