import tracemalloc

import numpy as np
import pytest
from signals import RATE, get_delay_samples, synthesize_meeting

import diarkit
from diarkit.audio.blocks import Audio, audio_from_array
from diarkit.config import SignalSettings
from diarkit.multichannel.beamforming import beamform
from diarkit.multichannel.channel_stats import compute_a_weighting, compute_channel_stats


def measure_snr(signal, clean):
    target = clean * (signal @ clean) / (clean @ clean)
    return 10 * np.log10((target**2).sum() / ((signal - target) ** 2).sum())


def make_noisy_meeting(levels):
    clean = synthesize_meeting(len(levels), noise=0)[0]
    return clean + np.array(levels)[:, None] * np.random.default_rng(0).standard_normal(clean.shape), clean


@pytest.mark.parametrize("weights", ["equal", "snr", "correlation", "snr+correlation"])
def test_beamform_gains_nearly_6_db_with_four_channels(weights):
    noisy, clean = make_noisy_meeting([0.01] * 4)
    beam = diarkit.beamform(noisy, sample_rate=RATE, weights=weights)
    assert measure_snr(beam.samples, clean[beam.reference]) > measure_snr(noisy[0], clean[0]) + 5
    np.testing.assert_allclose(beam.weights.sum(axis=1), 1, rtol=1e-5)
    for start, end, name in synthesize_meeting(4)[1]:
        delays = beam.delays[round((start + end) / 2 / beam.step)] * RATE
        np.testing.assert_allclose(
            delays, [get_delay_samples(name, c) - get_delay_samples(name, beam.reference) for c in range(4)], atol=1.01
        )


@pytest.mark.parametrize("weights", ["snr", "snr+correlation"])
def test_snr_selects_reference_and_downweights_noisy_channel(weights):
    beam = diarkit.beamform(make_noisy_meeting([0.01, 0.003, 0.1])[0], sample_rate=RATE, weights=weights)
    assert beam.reference == 1
    assert beam.weights[40:, 2].mean() < 0.6 * beam.weights[40:, 1].mean()


def test_correlation_weights_follow_equation_6():
    noisy = make_noisy_meeting([0.01, 0.05])[0].astype("f")
    beam = diarkit.beamform(noisy, sample_rate=RATE, weights="correlation")
    scaled = (
        noisy / compute_channel_stats(audio_from_array(noisy, RATE), np.ones(noisy.shape[1] // 160, bool)).rms[:, None]
    )
    expected_weights = np.full(2, 0.5)
    for w in range(1, 100):
        aligned = [np.roll(scaled[c], -round(beam.delays[w, c] * RATE))[(w - 1) * 4000 : w * 4000] for c in (0, 1)]
        expected_weights = 0.95 * expected_weights + 0.05 * np.maximum(np.cov(aligned, bias=True)[0], 0)
        np.testing.assert_allclose(beam.weights[w], expected_weights / expected_weights.sum(), atol=2e-3)


def test_cross_fade_preserves_signal_between_windows():
    samples = synthesize_meeting()[0][0, : 10 * RATE + 123]
    out = diarkit.beamform([samples, samples], sample_rate=RATE).samples
    assert len(out) == len(samples)
    assert measure_snr(out, samples) > 55


@pytest.mark.parametrize("signal", ["beam", "sum", "best"])
@pytest.mark.parametrize("gain", [-1, 0])
def test_beamform_keeps_signal_with_inverted_or_silent_channel(signal, gain):
    samples = synthesize_meeting()[0][0]
    assert (
        measure_snr(diarkit.beamform([gain * samples, samples], sample_rate=RATE, signal=signal).samples, samples) > 30
    )


def test_reference_is_not_a_channel_that_stops_early():
    noisy = make_noisy_meeting([0.002, 0.004])[0]
    noisy[0, 20 * RATE :] = 0
    assert diarkit.beamform(noisy, sample_rate=RATE).reference == 1


def test_a_weighting_matches_iec_61672():
    np.testing.assert_allclose(
        10 * np.log10(compute_a_weighting(np.array([100, 1000, 4000.0]))), [-19.1, 0, 1], atol=0.06
    )


class LoopedAudio(Audio):
    def __init__(self, seconds):
        self.channels = 2
        self.samples = seconds * RATE

    def _fill_buffer(self, out, start):
        out[:] = synthesize_meeting(2)[0].take(np.arange(start, start + out.shape[1]), axis=1, mode="wrap")


def test_beamform_memory_is_independent_of_duration():
    def measure_peak_memory(seconds):
        tracemalloc.start()
        beamform(LoopedAudio(seconds), np.ones(seconds * 100, bool), SignalSettings())
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(1)
    assert measure_peak_memory(600) < measure_peak_memory(120) + 1e6  # the extra audio is 60 MB
