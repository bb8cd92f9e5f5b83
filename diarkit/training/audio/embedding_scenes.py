"""The embedding's training examples: 4 s of two speakers in one room, each scene at one of five speeds."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from diarkit.features.frame_embeddings import normalize_bands
from diarkit.features.levels import LOUD_PERCENTILE
from diarkit.timeline import FRAME_RATE, HOP_SAMPLES
from diarkit.training.audio.acoustics import (
    AcousticSimulator,
    compute_percentile,
    convert_decibels,
    sample_band_mask,
    sample_bernoulli,
    sample_log_uniform,
    sample_uniform,
    to_tensor,
)

SCENE_SECONDS = 4
SCENE_FRAME_COUNT = SCENE_SECONDS * FRAME_RATE
BIN_COUNT = SCENE_FRAME_COUNT * HOP_SAMPLES // 2 + 1
SOURCE_FRAME_COUNTS = (324, 360, 400, 441, 486)  # resampled to the scene's: speeds 0.81 to 1.215, each a separate class
SPEED_SHARES = (2, 3, 5, 4, 2)  # in sixteenths of a batch
POOLED_FRAME_COUNT = 100  # 40 ms output frames
MARGIN_FRAME_COUNT = 6  # 40 ms output frames that are discarded at each end
SOURCE_BANDWIDTH_HZ = 7300  # after slowing down, the spectrum above this is filled with a copy of the range below it
PITCH_BIN_COUNT = 128


class SceneSimulator:
    """`scene_count` is a multiple of 16. `noise_frames` is (frames, HOP) with an RMS of about 1."""

    def __init__(self, scene_count: int, noise_frames: Tensor, room_count: int) -> None:
        self.scene_count = scene_count
        self.noise_frames = noise_frames
        self.acoustics = AcousticSimulator(SCENE_FRAME_COUNT, room_count)
        self.speed_counts = [share * scene_count // 16 for share in SPEED_SHARES]
        self.speed_indices = torch.tensor(np.repeat(np.arange(len(SPEED_SHARES)), self.speed_counts))
        bins = np.arange(PITCH_BIN_COUNT)
        smoothing = np.cos(np.pi / 2 * np.clip((bins[:, None] - bins) / 22, -1, 1)) ** 2
        self.envelope_smoothing = to_tensor(smoothing / smoothing.sum(axis=0))

    def simulate_scenes(self, sources: Tensor) -> tuple[Tensor, Tensor]:
        """Map (scenes, 2, 486, HOP) dry audio to network inputs and (scenes, 2, 100) pooling weights."""
        count = self.scene_count
        gains, pooling = self.sample_turns()
        is_far = sample_bernoulli(0.6, count, 1, 1)
        direct_ratio = sample_uniform(-8, 9, count, 1, 1).where(is_far, sample_uniform(9, 35, count, 1, 1))
        spectra = self.acoustics.apply_room(self.resample_sources(sources, gains), direct_ratio)
        samples = self.acoustics.apply_microphone(self.add_noise(spectra))
        frame_indices = torch.arange(-2 * MARGIN_FRAME_COUNT, 2 * (POOLED_FRAME_COUNT + MARGIN_FRAME_COUNT))
        offsets = (frame_indices + 0.5 - POOLED_FRAME_COUNT) * sample_log_uniform(0.9, 1.2, count, 1) * 2 * HOP_SAMPLES
        centres = (offsets + samples.shape[1] / 2).long() % samples.shape[1]
        magnitudes = self.shift_pitch(self.acoustics.compute_magnitudes(samples, centres))
        bands = self.acoustics.compute_distorted_bands(magnitudes.square())
        loud_level = compute_percentile(bands, LOUD_PERCENTILE) + 0.1 + 0.9 * torch.randn(count, 1, 1)
        pooled_centres = centres[:, None, 2 * MARGIN_FRAME_COUNT + 1 : -2 * MARGIN_FRAME_COUNT : 2] // HOP_SAMPLES
        inputs = normalize_bands(bands, loud_level) * sample_band_mask(count)
        return inputs, pooling.gather(-1, pooled_centres.expand(-1, 2, -1))

    def compute_dry_inputs(self, samples: Tensor) -> Tensor:
        """Map (rows, samples) audio to network inputs, without augmentation."""
        centres = torch.arange(HOP_SAMPLES, samples.shape[1], 2 * HOP_SAMPLES)[None]
        bands = self.acoustics.compute_bands(self.acoustics.compute_magnitudes(samples, centres).square())
        return normalize_bands(bands, compute_percentile(bands, LOUD_PERCENTILE))

    def sample_turns(self) -> tuple[Tensor, Tensor]:
        """Return (scenes, 2, 400) gains and pooling weights at 10 ms, for two consecutive turns that may overlap."""
        shape = self.scene_count, 2, 1
        time = (torch.arange(SCENE_FRAME_COUNT) + 0.5) / FRAME_RATE
        boundary = sample_uniform(0.6, SCENE_SECONDS - 0.6, self.scene_count, 1, 1)
        centres = torch.cat([boundary / 2, (boundary + SCENE_SECONDS) / 2], 1)
        half_lengths = torch.cat([boundary / 2, (SCENE_SECONDS - boundary) / 2], 1)
        overlap = sample_uniform(0.1, 0.6, *shape) * sample_bernoulli(0.12, *shape)
        half_lengths = (half_lengths + overlap + sample_uniform(-0.15, 0.12, *shape)).clamp(min=0.25)
        depth = half_lengths - ((time - centres + SCENE_SECONDS / 2) % SCENE_SECONDS - SCENE_SECONDS / 2).abs()
        activity = (depth / 0.04 + 0.5).clamp(0, 1)
        pause_half_lengths = sample_uniform(0.05, 0.3, *shape) * half_lengths * sample_bernoulli(0.25, *shape)
        pause_centres = centres + sample_uniform(-1, 1, *shape) * half_lengths
        pause_gain = (((time - pause_centres).abs() - pause_half_lengths) / 0.04 + 1).clamp(0, 1)
        interference = convert_decibels(sample_uniform(-22, -7, *shape)) * sample_bernoulli(0.1, *shape)
        drift = 2 * torch.randn(shape) * torch.sin(time * sample_uniform(1, 5, *shape) + 9 * centres)
        level = convert_decibels(2.5 * torch.randn(shape).clamp(-2, 2) + drift)
        gains = torch.maximum(activity * pause_gain, interference) * level
        return gains, activity / activity.sum(1, keepdim=True).clamp(min=1)

    def resample_sources(self, sources: Tensor, gains: Tensor) -> Tensor:
        """Map (scenes, 2, frames, HOP) dry audio to (scenes, 2, bins) spectra, each scene at its speed."""
        spectra = []
        groups = zip(SOURCE_FRAME_COUNTS, sources.split(self.speed_counts), gains.split(self.speed_counts), strict=True)
        for frame_count, frames, gain in groups:
            gain = functional.interpolate(gain, frame_count, mode="linear") * (SCENE_FRAME_COUNT / frame_count)
            spectrum = torch.fft.rfft((frames[:, :, :frame_count] * gain[..., None]).flatten(2))
            if frame_count < SCENE_FRAME_COUNT:
                top = SOURCE_BANDWIDTH_HZ * frame_count // FRAME_RATE
                spectrum = torch.cat([spectrum[..., :top], 0.7 * spectrum[..., 2 * top - BIN_COUNT : top]], -1)
            spectra.append(spectrum[..., :BIN_COUNT])
        return torch.cat(spectra)

    def add_noise(self, spectra: Tensor) -> Tensor:
        """Add stationary noise, recorded noise or music, and babble from other scenes of the batch."""
        count = self.scene_count
        stationary = self.acoustics.sample_stationary_noise(sample_uniform(-42, -7, count, 1))
        frame_indices = torch.randint(len(self.noise_frames), (count, 1)) + torch.arange(SCENE_FRAME_COUNT)
        recorded = self.noise_frames[frame_indices % len(self.noise_frames)].flatten(1).float()
        level = convert_decibels(sample_uniform(-25, -4, count, 1)) * sample_bernoulli(0.4, count, 1)
        recorded = torch.fft.rfft(recorded * (level / recorded.std(-1, keepdim=True).clamp(min=0.5)))
        level = convert_decibels(sample_uniform(-27, -14, count, 1)) * sample_bernoulli(0.12, count, 1)
        babble = level * (spectra.roll(1, 0) + spectra.roll(5, 0) + spectra.roll(count // 2, 0))
        return spectra + stationary + recorded + babble

    def shift_pitch(self, magnitudes: Tensor) -> Tensor:
        """Scale the harmonic structure below 1.5 kHz by a slowly varying ratio, and keep the spectral envelope."""
        count, frame_count = magnitudes.shape[:2]
        low_bins = magnitudes[..., :PITCH_BIN_COUNT]
        bins = torch.arange(PITCH_BIN_COUNT)
        envelope = low_bins @ self.envelope_smoothing + 1e-6
        contour = functional.interpolate(torch.randn(count, 1, 5), frame_count, mode="linear").transpose(1, 2)
        log_ratio = 0.084 * (0.2 + contour.clamp(-2.5, 2.5)) * sample_bernoulli(0.6, count, 1, 1)
        position = (bins * (-log_ratio).exp()).clamp(max=PITCH_BIN_COUNT - 1.01)
        harmonics = low_bins / envelope
        lower = position.long()
        shifted = torch.lerp(harmonics.gather(-1, lower), harmonics.gather(-1, lower + 1), position - lower) * envelope
        crossfaded = torch.lerp(low_bins, shifted, ((104 - bins) / 24).clamp(0, 1))
        return torch.cat([crossfaded, magnitudes[..., PITCH_BIN_COUNT:]], -1)
