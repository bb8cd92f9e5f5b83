"""Training the speech and overlap detector on scenes that pass through a random room, microphone and codec."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from diarkit.features.bands import BAND_COUNT, TARGET_RMS
from diarkit.features.bands import GAIN_PERCENTILE as GAIN_PERCENT
from diarkit.features.levels import LOUD_PERCENTILE, NOISE_PERCENTILE, is_sounding
from diarkit.features.spectrum import INT16_SCALE
from diarkit.sad.overlap import normalize_to_levels
from diarkit.timeline import HOP_SAMPLES, SUBSAMPLING
from diarkit.training.architectures import COUNT_CLASSES, DetectorNetwork
from diarkit.training.audio.acoustics import (
    SPEECH_RMS,
    AcousticSimulator,
    compute_percentile,
    convert_decibels,
    sample_band_mask,
    sample_bernoulli,
    sample_uniform,
)
from diarkit.training.audio.conversations import IGNORED, SCENE_FRAME_COUNT, SceneSampler
from diarkit.training.optimization import DEVICE, IS_CUDA, Optimizer, TrainingRun, configure_torch, enable_bfloat16

SCENE_COUNT = 48 if IS_CUDA else 1  # rendered in each step
# Rendering is slow on a CPU, so a batch there has excerpts of the scenes of earlier steps.
BUFFER_SCENE_COUNT = 256
EXCERPT_COUNT = 10
EXCERPT_FRAMES = 400  # of 20 ms
ROOM_COUNT = 2048 if IS_CUDA else 128
SHORT_CLIP_FRAMES = 200  # 20 ms frames from which the levels of a short recording are estimated


class BatchDataset(torch.utils.data.Dataset[list[Tensor]]):
    """The batch of each step, which depends only on the index of that step."""

    def __init__(self, sampler: SceneSampler) -> None:
        self.sampler = sampler

    def __getitem__(self, step: int) -> list[Tensor]:
        rng = np.random.default_rng([0, step])
        scenes = [self.sampler.sample_scene(rng) for _ in range(SCENE_COUNT)]
        return [torch.from_numpy(np.stack(column)) for column in zip(*scenes, strict=True)]

    def iterate_from(self, first_step: int, worker_count: int) -> Iterator[list[Tensor]]:
        generator = torch.Generator()  # keeps the loader from drawing on the global one
        return iter(
            torch.utils.data.DataLoader(
                self, None, sampler=count(first_step), num_workers=worker_count, generator=generator
            )
        )


class SceneBuffer:
    """The network's inputs and targets for the scenes of the latest steps."""

    def __init__(self) -> None:
        shape = BUFFER_SCENE_COUNT, SCENE_FRAME_COUNT // SUBSAMPLING
        self.inputs = torch.zeros(*shape, 2 * BAND_COUNT, dtype=torch.float16)
        self.targets = torch.zeros(shape, dtype=torch.long)

    def exchange(self, step: int, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Store the one scene of this `step`, and return a batch of random excerpts."""
        self.inputs[step % BUFFER_SCENE_COUNT] = inputs[0]
        self.targets[step % BUFFER_SCENE_COUNT] = targets[0]
        scenes = torch.randint(min(step + 1, BUFFER_SCENE_COUNT), (EXCERPT_COUNT, 1))
        frames = torch.randint(targets.shape[1] - EXCERPT_FRAMES, (EXCERPT_COUNT, 1)) + torch.arange(EXCERPT_FRAMES)
        return self.inputs[scenes, frames].float(), self.targets[scenes, frames]


def train_detector(sampler: SceneSampler, initial: DetectorNetwork | None, run: TrainingRun) -> nn.Module:
    """Fine-tune `initial`, or train a new network if it is None."""
    with configure_torch(run.thread_count):
        optimizer = Optimizer(initial or DetectorNetwork(), is_fine_tuning=initial is not None)
        frame_arrays = sampler.get_frame_arrays()
        frames = torch.cat([torch.from_numpy(array).to(DEVICE) for array in frame_arrays])
        with DEVICE:
            acoustics = AcousticSimulator(SCENE_FRAME_COUNT, ROOM_COUNT)
        data = [*(array[::100] for array in frame_arrays), *sampler.meeting_counts, *sampler.patterns]
        buffer = SceneBuffer()
        batches = None
        for step, _ in optimizer.iterate_steps(run, data, [] if IS_CUDA else [buffer.inputs, buffer.targets]):
            if batches is None:
                batches = BatchDataset(sampler).iterate_from(step, run.thread_count if IS_CUDA else 0)
            frame_indices, gains, speaker_counts, channels = (tensor.to(DEVICE) for tensor in next(batches))
            with torch.no_grad(), DEVICE:
                bands = render_bands(acoustics, frames[frame_indices], gains, channels)
                is_unmuted = sample_unmuted_frames(*bands.shape[:2])
                inputs = normalize_scenes(bands * is_unmuted[..., None])
            targets = speaker_counts[:, ::SUBSAMPLING].clamp(max=COUNT_CLASSES - 1) * is_unmuted
            if not IS_CUDA:
                inputs, targets = buffer.exchange(step, inputs, targets)
            with enable_bfloat16():
                logits = optimizer.network(inputs)
            losses = functional.cross_entropy(logits.mT, targets.where(targets >= 0, IGNORED), reduction="none")
            optimizer.step(losses.mean())
    return optimizer.average


def render_bands(acoustics: AcousticSimulator, frames: Tensor, gains: Tensor, channels: Tensor) -> Tensor:
    """Map (scenes, tracks, frames, HOP) dry audio to (scenes, 20 ms frames, bands) log mel bands."""
    scene_count = len(frames)
    dry = frames.flatten(2) * functional.interpolate(gains, acoustics.sample_count, mode="linear")
    spectra = acoustics.apply_room(torch.fft.rfft(dry), channels[:, 0, None, None])
    samples = acoustics.apply_microphone(spectra + acoustics.sample_stationary_noise(channels[:, 1:]))
    samples += torch.randn_like(samples) * convert_decibels(sample_uniform(-110, -45, scene_count, 1))  # quantization
    samples *= sample_gain_steps(scene_count, acoustics.sample_count)
    frame_powers = samples.view(scene_count, -1, SUBSAMPLING * HOP_SAMPLES).square().mean(-1, keepdim=True)
    power_gain = (TARGET_RMS * INT16_SCALE / SPEECH_RMS) ** 2 / compute_percentile(frame_powers, GAIN_PERCENT)
    centres = torch.arange(HOP_SAMPLES, acoustics.sample_count, SUBSAMPLING * HOP_SAMPLES)[None]
    power = acoustics.compute_magnitudes(samples, centres).square() * power_gain
    # Vocal tract length perturbation: a piecewise linear warp of the frequency axis.
    bins = torch.arange(power.shape[-1], dtype=torch.float32)
    warp = (0.07 * torch.randn(scene_count, 1, 1)).clamp(-0.16, 0.16)
    positions = (bins + warp * torch.minimum(bins, 3 * (bins[-1] - bins))).clamp(0, power.shape[-1] - 1.001)
    lower = positions.long().expand_as(power)
    power = torch.lerp(power.gather(-1, lower), power.gather(-1, lower + 1), positions.frac())
    return acoustics.compute_distorted_bands(power)


def sample_gain_steps(scene_count: int, sample_count: int) -> Tensor:
    """Return (scenes, samples) gains that attenuate one end of some scenes, as where recordings are joined."""
    is_before = torch.arange(sample_count) < sample_uniform(0.2, 0.8, scene_count, 1) * sample_count
    is_attenuated = (is_before ^ sample_bernoulli(0.5, scene_count, 1)) & sample_bernoulli(0.15, scene_count, 1)
    return convert_decibels(sample_uniform(-48, -10, scene_count, 1) * is_attenuated)


def sample_unmuted_frames(scene_count: int, frame_count: int) -> Tensor:
    """Return a (scenes, frames) mask that leaves a stretch of digital silence in some scenes, as a mute button does."""
    half_length = sample_uniform(0.02, 0.45, scene_count, 1) * sample_bernoulli(0.25, scene_count, 1)
    return (torch.linspace(0, 1, frame_count) - torch.rand(scene_count, 1)).abs() >= half_length


def normalize_scenes(bands: Tensor) -> Tensor:
    """Return the network's inputs, with perturbed levels. Some scenes get the levels of a short recording."""
    shape = len(bands), 1, 1
    is_short = sample_bernoulli(0.1, *shape)
    is_silent = ~is_sounding(bands)[..., None]
    levels = []
    for percent, deviation in (NOISE_PERCENTILE, 0.25), (LOUD_PERCENTILE, 0.6):
        is_excluded = is_silent | (is_short & (torch.arange(bands.shape[1]) >= SHORT_CLIP_FRAMES)[:, None])
        level = bands.masked_fill(is_excluded, torch.nan).nanquantile(percent / 100, 1, True).nan_to_num()
        levels.append(
            level + deviation * (torch.randn(shape) + 0.5 * torch.randn(shape) * torch.linspace(-1, 1, BAND_COUNT))
        )
    mask = sample_band_mask(len(bands))
    return torch.cat([view * mask for view in normalize_to_levels(bands, *levels)], -1)
