"""Batched acoustic simulation in torch: rooms, noise, microphones and codecs, from dry audio to log mel bands.

A scene is a circular signal, so every linear filter is a product of spectra. All shapes are static and nothing
synchronizes with the host, so a batch can be captured in a CUDA graph. Tensors are created on the default device.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from diarkit.features.bands import BAND_COUNT
from diarkit.features.spectrum import filterbank
from diarkit.models.fusion_model import BAND_SETTINGS
from diarkit.timeline import HOP_SAMPLES, SAMPLE_RATE

WINDOW_LENGTH = BAND_SETTINGS["window"]
FFT_SIZE = 1024
KNOT_FREQUENCIES = np.geomspace(20, SAMPLE_RATE / 2, 96)  # at which a filter's gain is specified
IMPULSE_RESPONSE_LENGTH = 20480
POSITION_COUNT = 4  # per room
SPEECH_RMS = 1500  # on the int16 scale, after the level normalization of `diarkit.features.bands`
TELEPHONE_PROBABILITY = 0.2


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def sample_log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return sample_uniform(math.log(low), math.log(high), *shape).exp()


def sample_bernoulli(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def convert_decibels(decibels: Tensor) -> Tensor:
    """Convert decibels to amplitude ratios."""
    return (decibels * (math.log(10) / 20)).exp()


def to_tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def build_impulse_responses(room_count: int) -> Tensor:
    """Return (rooms, positions, samples) unit-energy reflections without the direct path, with an RT60 per band."""
    time = torch.arange(IMPULSE_RESPONSE_LENGTH) / SAMPLE_RATE
    density = ((time / sample_uniform(0.02, 0.12, room_count, 1, 1)) ** 2).clamp(0.006, 1)
    density = density.expand(-1, POSITION_COUNT, -1)
    reflections = torch.randn_like(density) * (torch.rand_like(density) < density) / density.sqrt()
    reflections *= time > sample_uniform(0.0005, 0.008, room_count, POSITION_COUNT, 1)
    rt60 = sample_log_uniform(0.15, 1.2, room_count, 1, 1)
    bin_count = IMPULSE_RESPONSE_LENGTH // 2 + 1
    band_position = torch.linspace(0, 1, bin_count).sqrt() * 3
    spectra = torch.zeros(room_count, POSITION_COUNT, bin_count, dtype=torch.complex64)
    for band, (low, high) in enumerate(((0.8, 1.4), (0.9, 1.1), (0.7, 1.05), (0.4, 0.9))):
        decay = 10 ** (-3 * time / (rt60 * sample_uniform(low, high, room_count, 1, 1)))
        spectra += torch.fft.rfft(reflections * decay) * (1 - (band_position - band).abs()).relu()
    return torch.fft.irfft(spectra / spectra[..., : bin_count // 2].abs().square().mean(-1, keepdim=True).sqrt())


class AcousticSimulator:
    """Random channels for scenes of `frame_count` frames of 10 ms, in which speech has an RMS of 1."""

    def __init__(self, frame_count: int, room_count: int) -> None:
        self.frame_count = frame_count
        self.sample_count = frame_count * HOP_SAMPLES
        self.impulse_responses = build_impulse_responses(room_count)
        octaves = np.log2(KNOT_FREQUENCIES / 1000)
        bumps = np.exp(-0.5 * ((octaves[:, None] - octaves) / 0.35) ** 2)
        frequencies = np.fft.rfftfreq(self.sample_count, 1 / SAMPLE_RATE)
        interpolation = [np.interp(frequencies, KNOT_FREQUENCIES, row) for row in np.eye(len(octaves))]
        self.octaves = to_tensor(octaves)
        self.bumps = to_tensor(bumps / np.linalg.norm(bumps, axis=0))
        self.knot_frequencies = to_tensor(KNOT_FREQUENCIES)
        self.frequencies = to_tensor(frequencies)
        self.interpolation = to_tensor(np.array(interpolation))
        self.window = to_tensor(np.pad(np.hanning(WINDOW_LENGTH), (0, FFT_SIZE - WINDOW_LENGTH)))
        self.filterbank = to_tensor(
            filterbank(WINDOW_LENGTH, BAND_COUNT, BAND_SETTINGS["low_freq"], BAND_SETTINGS["high_freq"])
        )

    def sample_equalizer(self, slope: float, ripple: float, *shape: int) -> Tensor:
        """Return (*shape, knots) gains in dB: a tilt per octave and smooth bumps, with these standard deviations."""
        tilt = slope * torch.randn(*shape, 1) * self.octaves.clamp(min=-3)
        return tilt + ripple * torch.randn(*shape, len(self.octaves)) @ self.bumps

    def apply_room(self, spectra: Tensor, direct_ratio: Tensor) -> Tensor:
        """Sum (scenes, tracks, bins) `spectra` at one microphone.

        Each track has a position, a surface reflection and a directivity filter. `direct_ratio` is the (scenes, 1, 1)
        mean direct-to-reverberant ratio in dB.
        """
        scene_count, track_count = spectra.shape[:2]
        shape = scene_count, track_count, 1
        direct_share = torch.sigmoid((direct_ratio + 2.5 * torch.randn(shape)) * (math.log(10) / 10))
        rooms = torch.randint(len(self.impulse_responses), (scene_count, 1))
        positions = (torch.randint(POSITION_COUNT, (scene_count, 1)) + torch.arange(track_count)) % POSITION_COUNT
        reverberation = torch.fft.rfft(self.impulse_responses[rooms, positions], self.sample_count)
        reflection_gain = sample_uniform(0, 0.7, *shape) * sample_bernoulli(0.5, *shape)
        phase = self.frequencies * (-2 * math.pi * sample_log_uniform(0.0002, 0.004, *shape))
        direct = torch.polar((direct_share.sqrt() * reflection_gain).expand_as(phase), phase) + direct_share.sqrt()
        directivity = convert_decibels(self.sample_equalizer(0.7, 1.4, scene_count, track_count)) @ self.interpolation
        return (spectra * (direct + (1 - direct_share).sqrt() * reverberation) * directivity).sum(1)

    def sample_stationary_noise(self, level: Tensor) -> Tensor:
        """Return the (scenes, bins) spectra of coloured noise at the (scenes, 1) `level` in dB."""
        slope = sample_uniform(-7, 0, len(level), 1) * self.octaves.clamp(min=-3.3)
        gains = convert_decibels(self.sample_equalizer(0, 3.5, len(level)) + slope) @ self.interpolation
        gains = gains * (convert_decibels(level) * (self.sample_count / gains.square().mean(-1, keepdim=True)).sqrt())
        return gains * torch.randn(gains.shape, dtype=torch.complex64)

    def apply_microphone(self, spectra: Tensor) -> Tensor:
        """Equalize and band-limit (scenes, bins) `spectra`, then compress and clip. Return samples with an RMS of 1."""
        count = len(spectra)
        channel_type = torch.rand(count, 1)
        is_telephone = channel_type < TELEPHONE_PROBABILITY
        cutoff = sample_uniform(4500, 7800, count, 1).where(channel_type < TELEPHONE_PROBABILITY + 0.12, 12000)
        cutoff = sample_uniform(3300, 3900, count, 1).where(is_telephone, cutoff)
        attenuation = (1 + (self.knot_frequencies / cutoff) ** sample_log_uniform(8, 90, count, 1)).clamp(max=1e9)
        high_pass = sample_log_uniform(20, 250, count, 1)
        high_pass = sample_uniform(150, 350, count, 1).where(channel_type < 0.7 * TELEPHONE_PROBABILITY, high_pass)
        attenuation = attenuation * (1 + (high_pass / self.knot_frequencies) ** sample_uniform(2, 14, count, 1))
        decibels = sample_uniform(0.3, 1.5, count, 1) * self.sample_equalizer(1.3, 2.8, count)
        gains = convert_decibels(decibels - 10 * attenuation.log10()) @ self.interpolation
        samples = torch.fft.irfft(spectra * gains).view(count, self.frame_count, HOP_SAMPLES)
        power = functional.avg_pool1d(samples.square().mean(-1)[:, None], 15, 1, 7)
        mean_power = power.mean(-1, keepdim=True).clamp(min=1e-12)
        exponent = sample_uniform(-0.35, 0.2, count, 1, 1) * sample_bernoulli(0.3, count, 1, 1)
        gain = (power / mean_power + sample_log_uniform(0.003, 0.3, count, 1, 1)) ** exponent * mean_power.rsqrt()
        samples = (samples * functional.interpolate(gain, self.sample_count, mode="linear").view_as(samples)).flatten(1)
        limit = sample_uniform(1.5, 5, count, 1).where(sample_bernoulli(0.08, count, 1), 1e4)
        return (samples / limit).tanh() * limit

    def compute_magnitudes(self, samples: Tensor, centres: Tensor) -> Tensor:
        """Return the pre-emphasized (scenes, frames, bins) magnitudes around the sample indices `centres`."""
        emphasized = samples - 0.97 * samples.roll(1, 1)
        frames = torch.cat([emphasized, emphasized[:, :FFT_SIZE]], 1).unfold(1, FFT_SIZE, 1)
        starts = (centres - WINDOW_LENGTH // 2) % samples.shape[1]
        return torch.fft.rfft(frames[torch.arange(len(samples))[:, None], starts] * self.window).abs()

    def compute_bands(self, power: Tensor) -> Tensor:
        """Return the log mel bands of (scenes, frames, bins) `power`."""
        return torch.log1p(power @ self.filterbank * SPEECH_RMS**2)

    def compute_distorted_bands(self, power: Tensor) -> Tensor:
        """Return log mel bands after noise suppression and codec-like spectral holes in some scenes."""
        shape = len(power), 1, 1
        floor = (power + 1e-12).log().mean(1, keepdim=True).exp() * sample_log_uniform(0.1, 1.5, *shape)
        suppression = (power / (power + floor * sample_bernoulli(0.12, *shape) + 1e-12)).square()
        has_codec = sample_bernoulli(0.2, *shape)
        hole_threshold = power.mean(-1, keepdim=True) * sample_log_uniform(1e-3, 5e-2, *shape) * has_codec
        bands = self.compute_bands(power * suppression * (power >= hole_threshold))
        return (bands + torch.randn_like(bands) * (sample_uniform(0, 0.4, *shape) * has_codec)).relu()


def compute_percentile(bands: Tensor, percent: int) -> Tensor:
    """Return a (scenes, 1, bands) percentile over the frames of `bands`."""
    return bands.sort(1).values[:, bands.shape[1] * percent // 100, None]


def sample_band_mask(scene_count: int) -> Tensor:
    """Return a (scenes, 1, bands) mask that drops up to 7 adjacent bands in a third of the scenes."""
    offset = torch.arange(BAND_COUNT) - torch.randint(BAND_COUNT, (scene_count, 1, 1))
    return (offset < 0) | (offset >= torch.randint(-12, 8, (scene_count, 1, 1)))
