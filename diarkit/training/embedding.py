"""Training a speaker embedding from scratch, with an additive-margin softmax (Wang et al., 2018).

A large teacher is trained first, and clusters the clips that have no speaker id into pseudo-speakers.
It is then distilled into a student.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from diarkit.training.architectures import EMBEDDING_DIMS, STUDENT, TEACHER, EmbeddingNetwork
from diarkit.training.audio.clips import NoiseSet, VoiceSet
from diarkit.training.audio.embedding_scenes import MARGIN_FRAME_COUNT, SOURCE_FRAME_COUNTS, SceneSimulator
from diarkit.training.optimization import (
    DEVICE,
    IS_CUDA,
    Optimizer,
    TrainingRun,
    capture_graph,
    compile_function,
    configure_torch,
    enable_bfloat16,
    get_decay_factor,
)
from diarkit.training.speaker_classes import SpeakerClasses

SCENE_COUNT = 256 if IS_CUDA else 16  # per batch
ROOM_COUNT = 4096 if IS_CUDA else 128
SPEED_COUNT = len(SOURCE_FRAME_COUNTS)
CLUSTERING_PROGRESS = (0.13, 0.33, 0.6)  # fractions of a run without a teacher
LOGIT_SCALE = 30
MARGIN = 0.22
CENTROID_RATE = 0.25
TURN_DISTILLATION_WEIGHT = 25
WINDOW_DISTILLATION_WEIGHT = 15
WINDOW_FRAME_COUNT = 10


def train_embedding(voices: VoiceSet, noises: NoiseSet, run: TrainingRun) -> nn.Module:
    """Train a teacher and then a student, each for the length of `run`."""
    with configure_torch(run.thread_count):
        classes = SpeakerClasses(voices)
        noise_frames = torch.cat([torch.from_numpy(clips.frames) for clips in noises]).to(DEVICE)
        with DEVICE:
            simulator = SceneSimulator(SCENE_COUNT, noise_frames, ROOM_COUNT)
        teacher = EmbeddingTrainer(EmbeddingNetwork(TEACHER), classes, simulator)
        teacher.train(run)
        torch.manual_seed(0)  # the student starts alike whether or not the teacher was resumed
        teacher.update_classes()
        student = EmbeddingTrainer(EmbeddingNetwork(STUDENT), classes, simulator, teacher)
        student.train(run)
    return student.optimizer.average


def compute_margin_loss(
    embeddings: Tensor, centroids: Tensor, classes: Tensor, speeds: Tensor, families: Tensor, margins: Tensor
) -> Tensor:
    """Return the additive-margin softmax loss of each turn, over (speeds, classes, dims) unit `centroids`."""
    cosines = (embeddings @ centroids.flatten(0, 1).T).unflatten(1, centroids.shape[:2])
    is_same_speed = torch.arange(SPEED_COUNT, device=DEVICE)[:, None] == speeds[:, None, None]
    is_ignored = (families < 0) | (is_same_speed & (families == families[classes, None, None]))
    negatives = (LOGIT_SCALE * cosines).masked_fill(is_ignored, -1e4).flatten(1).logsumexp(1)
    return functional.softplus(negatives - LOGIT_SCALE * ((embeddings * centroids[speeds, classes]).sum(1) - margins))


def compute_distillation_loss(outputs: Tensor, targets: Tensor, pooling: Tensor) -> Tensor:
    """Return cosine distances to the teacher: of each turn's sum, and of a scene's sequence of short-window sums."""
    turn_loss = 1 - functional.cosine_similarity(pooling @ outputs, pooling @ targets, dim=-1).mean()
    output_windows, target_windows = (
        vectors.unflatten(1, (-1, WINDOW_FRAME_COUNT)).sum(2).flatten(1) for vectors in (outputs, targets)
    )
    window_loss = 1 - functional.cosine_similarity(output_windows, target_windows, dim=-1).mean()
    return TURN_DISTILLATION_WEIGHT * turn_loss + WINDOW_DISTILLATION_WEIGHT * window_loss


class EmbeddingTrainer:
    """One network with its optimizer and its class centroids."""

    def __init__(
        self,
        network: EmbeddingNetwork,
        classes: SpeakerClasses,
        simulator: SceneSimulator,
        teacher: "EmbeddingTrainer | None" = None,
    ) -> None:
        self.classes = classes
        self.simulator = simulator
        self.optimizer = Optimizer(network, is_fine_tuning=False)
        self.run_network = compile_function(network)
        self.run_teacher = compile_function(teacher.optimizer.average) if teacher else None
        self.compute_margin_loss = compile_function(compute_margin_loss)
        shape = SPEED_COUNT, classes.capacity, network.dims
        centroids = teacher.centroids.detach() if teacher else torch.randn(shape, device=DEVICE)
        self.centroids: Tensor = functional.normalize(centroids, dim=-1).requires_grad_()
        self.centroid_rate = torch.zeros((), device=DEVICE)
        self.margin = torch.zeros((), device=DEVICE)

    def train(self, run: TrainingRun) -> None:
        clustering_count = torch.zeros((), dtype=torch.long)
        state = [self.centroids, clustering_count, *self.classes.get_state()]
        clips = self.classes.voices.clips
        has_teacher = self.run_teacher is not None
        run_step = capture_graph(self.compute_step)
        for step, progress in self.optimizer.iterate_steps(run, [clips.lengths, clips.frames[::100]], state):
            if not has_teacher and sum(progress >= due for due in CLUSTERING_PROGRESS) > clustering_count:
                self.update_classes()
                clustering_count += 1
            centroid_factor = 0.2 if has_teacher else max(0.5, 1 - 2 * progress) + 3 * 0.998**step
            self.centroid_rate.fill_(CENTROID_RATE * get_decay_factor(progress) * centroid_factor)
            self.margin.fill_(MARGIN * (1 if has_teacher else min(1, progress / 0.4)))
            run_step()

    def compute_step(self) -> None:
        with torch.no_grad(), DEVICE:
            sources, classes = self.classes.sample_sources(self.simulator.scene_count, max(SOURCE_FRAME_COUNTS))
            bands, pooling = self.simulator.simulate_scenes(sources)
        pooled_frames = slice(MARGIN_FRAME_COUNT, -MARGIN_FRAME_COUNT)
        with enable_bfloat16():
            outputs = self.run_network(bands)[:, pooled_frames]
        seconds = pooling.sum(-1).flatten() / 25
        embeddings = functional.normalize((pooling @ outputs).flatten(0, 1), dim=-1)
        speeds = self.simulator.speed_indices[:, None].expand(-1, 2).flatten()
        margins = self.margin * (seconds / 2).clamp(max=1)
        families = self.classes.families
        losses = self.compute_margin_loss(embeddings, self.centroids, classes.flatten(), speeds, families, margins)
        loss = (losses * seconds.clamp(max=1)).mean()
        if self.run_teacher:
            with torch.no_grad(), enable_bfloat16():
                targets = self.run_teacher(bands)[:, pooled_frames]
            loss = loss + compute_distillation_loss(outputs, targets, pooling)
        self.centroids.grad = None
        self.optimizer.step(loss)
        with torch.no_grad():
            assert self.centroids.grad is not None
            self.centroids.addcmul_(self.centroids.grad, self.centroid_rate, value=-len(embeddings) / LOGIT_SCALE)
            self.centroids.div_(self.centroids.norm(dim=-1, keepdim=True).clamp(min=1e-9))

    @torch.no_grad()
    def update_classes(self) -> None:
        """Cluster the groups again, and start each new class at the mean of its groups' centroids."""
        if self.classes.is_clustered_group.sum() < 2:
            return
        group_centroids = self.centroids[:, self.classes.group_classes]
        self.classes.cluster_groups(self.embed_clips())
        self.centroids.mul_(1e-3).index_add_(1, self.classes.group_classes, group_centroids)
        self.centroids.div_(self.centroids.norm(dim=-1, keepdim=True))

    @torch.no_grad()
    def embed_clips(self) -> Tensor:
        """Return the sum of the frame embeddings of each clip, without augmentation."""
        row_length = 1000  # 10 ms frames
        row_count = self.simulator.scene_count // 2
        frames = self.classes.frames
        with DEVICE:
            clip_starts = torch.tensor(self.classes.voices.clips.starts)
            sums = torch.zeros(len(clip_starts), EMBEDDING_DIMS)
            for start in range(0, len(frames), row_length * row_count):
                indices = torch.arange(start, start + row_length * row_count)
                inputs = self.simulator.compute_dry_inputs(frames[indices % len(frames)].view(row_count, -1).float())
                with enable_bfloat16():
                    outputs = self.optimizer.average(inputs)
                indices = indices[2::4].contiguous()
                clips = torch.searchsorted(clip_starts, indices, right=True) - 1
                sums.index_add_(0, clips, outputs.flatten(0, 1) * (indices < len(frames))[:, None])
        return sums
