"""Fine-tuning a speaker embedding on real meetings, with simulated scenes of single voices so that it stays general."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from diarkit.clustering.segments import FRAME_SECONDS
from diarkit.errors import InputError
from diarkit.training.architectures import CompactEmbeddingNetwork, EmbeddingNetwork
from diarkit.training.audio.clips import LabelledAudio, NoiseSet, VoiceSet
from diarkit.training.audio.embedding_scenes import (
    MARGIN_FRAME_COUNT,
    SCENE_FRAME_COUNT,
    SOURCE_FRAME_COUNTS,
    SceneSimulator,
)
from diarkit.training.audio.meeting_excerpts import MeetingExcerpts, build_speed_warps
from diarkit.training.embedding import LOGIT_SCALE, ROOM_COUNT, SCENE_COUNT, SPEED_COUNT, compute_margin_loss
from diarkit.training.optimization import DEVICE, Optimizer, TrainingRun, configure_torch, get_decay_factor
from diarkit.training.speaker_classes import SpeakerClasses

EXCERPT_COUNT = 4 * SCENE_COUNT  # per batch
INITIAL_EXCERPT_COUNT = 8  # per centroid
FULL_WEIGHT_SECONDS = 1.5
LEARNING_RATE = 4e-4
MARGIN = 0.1
CENTROID_RATE = 0.08
FINE_TUNED_SHARE = 0.6  # of 0.4, 0.6, 0.8 and 1, it has the lowest mean equal error rate on the dev sets


class Batch(NamedTuple):
    inputs: Tensor  # (scenes, 20 ms frames, bands)
    pooling: Tensor  # (scenes, turns, 40 ms frames)
    speeds: Tensor  # (scenes, turns), as are the classes
    classes: Tensor


class ExampleSource(Protocol):
    """A kind of training example, with classes of its own."""

    families: Tensor  # (classes,), as in `SpeakerClasses`

    def sample_batch(self) -> Batch: ...

    def embed_classes(self, network: nn.Module) -> Tensor:
        """Return (speeds, classes, dims) embeddings, from which the centroids start."""


class SceneSource:
    def __init__(self, voices: VoiceSet, noises: NoiseSet) -> None:
        self.classes = SpeakerClasses(voices)
        self.families = self.classes.families
        noise_frames = torch.cat([torch.from_numpy(clips.frames) for clips in noises]).to(DEVICE)
        self.simulator = SceneSimulator(SCENE_COUNT, noise_frames, ROOM_COUNT)

    def sample_batch(self) -> Batch:
        sources, classes = self.classes.sample_sources(SCENE_COUNT, max(SOURCE_FRAME_COUNTS))
        inputs, pooling = self.simulator.simulate_scenes(sources)
        pooling = functional.pad(pooling, (MARGIN_FRAME_COUNT, MARGIN_FRAME_COUNT))
        return Batch(inputs, pooling, self.simulator.speed_indices[:, None].expand(-1, 2), classes)

    def embed_classes(self, network: nn.Module) -> Tensor:
        warps = build_speed_warps()
        parts = []
        for classes in torch.arange(len(self.families)).split(SCENE_COUNT):
            samples = self.classes.read_frames(classes, torch.zeros_like(classes), SCENE_FRAME_COUNT).flatten(1)
            inputs = self.simulator.compute_dry_inputs(samples.float())
            parts.append(torch.stack([network(inputs @ warp).sum(1) for warp in warps]))
        return torch.cat(parts, 1)


class ExcerptSource:
    def __init__(self, meetings: Sequence[LabelledAudio]) -> None:
        self.excerpts = MeetingExcerpts(meetings)
        self.families = torch.arange(self.excerpts.speaker_count)

    def sample_batch(self) -> Batch:
        speakers = self.excerpts.sample_speakers(EXCERPT_COUNT)
        speeds = torch.randint(SPEED_COUNT, (EXCERPT_COUNT,))
        return Batch(*self.excerpts.sample_excerpts(speakers, speeds), speeds[:, None], speakers[:, None])

    def embed_classes(self, network: nn.Module) -> Tensor:
        speeds = torch.arange(SPEED_COUNT).repeat_interleave(INITIAL_EXCERPT_COUNT)
        parts = []
        for speaker in self.families:
            inputs, pooling = self.excerpts.sample_excerpts(speaker.expand_as(speeds), speeds)
            parts.append((pooling @ network(inputs)).view(SPEED_COUNT, INITIAL_EXCERPT_COUNT, -1).sum(1))
        return torch.stack(parts, 1)


def adapt_embedding(
    network: EmbeddingNetwork | CompactEmbeddingNetwork,
    meetings: Sequence[LabelledAudio],
    voices: VoiceSet | None,
    noises: NoiseSet,
    run: TrainingRun,
) -> nn.Module:
    """Fine-tune `network` by an additive-margin softmax over the speakers of `meetings` and of `voices`.

    The result lies between the initial and the fine-tuned weights, which keeps the accuracy on other domains (Wortsman
    et al., "Robust fine-tuning of zero-shot models", 2022).
    """
    with configure_torch(run.thread_count), DEVICE:
        sources: list[ExampleSource] = [ExcerptSource(meetings), *([SceneSource(voices, noises)] if voices else [])]
        sources = [source for source in sources if len(source.families) >= 2]
        if not sources:
            raise InputError("the embedding needs at least 2 speakers who each talk alone for 4 s")
        optimizer = Optimizer(network, is_fine_tuning=True)
        initial_weights = copy.deepcopy(network.state_dict())
        optimizer.peak_learning_rate = LEARNING_RATE
        with torch.no_grad():
            tables = [functional.normalize(source.embed_classes(optimizer.average), dim=-1) for source in sources]
        data = [meeting.frames[::100] for meeting in meetings] + ([voices.clips.frames[::100]] if voices else [])
        for _, progress in optimizer.iterate_steps(run, data, tables):
            centroids = [table.detach().requires_grad_() for table in tables]
            losses = torch.cat([compute_losses(network, *pair) for pair in zip(sources, centroids, strict=True)])
            optimizer.step(losses.mean())
            rate = CENTROID_RATE * get_decay_factor(progress) * len(losses) / LOGIT_SCALE
            for table, leaf in zip(tables, centroids, strict=True):
                assert leaf.grad is not None
                table.copy_(functional.normalize(table - rate * leaf.grad, dim=-1))
    for name, tensor in optimizer.average.state_dict().items():
        if tensor.is_floating_point():
            tensor.lerp_(initial_weights[name], 1 - FINE_TUNED_SHARE)
    return optimizer.average


def compute_losses(network: nn.Module, source: ExampleSource, centroids: Tensor) -> Tensor:
    """Return the loss of each turn of a new batch, weighted by its duration."""
    batch = source.sample_batch()
    embeddings = functional.normalize((batch.pooling @ network(batch.inputs)).flatten(0, 1), dim=-1)
    seconds = batch.pooling.sum(-1).flatten() * FRAME_SECONDS
    classes = batch.classes.flatten()
    margin = torch.tensor(MARGIN)
    losses = compute_margin_loss(embeddings, centroids, classes, batch.speeds.flatten(), source.families, margin)
    return losses * (seconds / FULL_WEIGHT_SECONDS).clamp(max=2)
