"""Combine microphones into one signal: weighted delay-and-sum (ICSI 2.1 and 4.1), a plain sum, or one channel."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from diarkit.audio.blocks import Audio, Samples, quantize_to_int16
from diarkit.audio.views import SplicedAudio, SplicedSegment, StackedAudio
from diarkit.config import SignalSettings
from diarkit.multichannel.channel_stats import ChannelStats, compute_channel_stats
from diarkit.multichannel.gcc_phat import GccWindows, Lags, find_gcc_peaks, track_delays
from diarkit.multichannel.mixing import amplify_if_faint, compute_int16_gain, mix_channels
from diarkit.parallel.compiled import compiled
from diarkit.parallel.threads import map_threads
from diarkit.timeline import HOP_SAMPLES, SAMPLE_RATE, Floats, Labels, Mask, split_range, to_samples

log = logging.getLogger(__name__)

BLOCK_WINDOWS = 48
TARGET_RMS = 0.015  # of each channel: 36 dB below clipping, and 65 dB above the 16-bit quantization noise


class Beam(NamedTuple):
    """A beamformer's output. Row `w` of `delays` and `weights` belongs to the time `w * step`, in seconds."""

    signal: Audio
    delays: Floats  # (windows, channels), in seconds after the reference channel
    weights: Floats  # (windows, channels); each row sums to 1
    reference: int
    step: float

    @property
    def samples(self) -> Floats:
        """The whole signal as an array."""
        return self.signal.read(0, self.signal.samples)[0]


def beamform(mics: Audio, region: Mask, settings: SignalSettings, stats: ChannelStats | None = None) -> Beam:
    """Beamform by weighted delay-and-sum (ICSI eq. 3): y[n] = sum over the channels m of W_m x_m[n + d_m].

    The delays d_m come from GCC-PHAT against a reference channel, whose clock the signal keeps. The weights W_m follow
    each channel's correlation with that one (eq. 6). Channels that hold one person each are mixed instead.

    Args:
        mics: (channels, samples), on one clock.
        region: (frames,), the frames in which delays are estimated.
        settings: `settings.signal` may ask for the plain sum or for one channel instead.
        stats: the channel statistics of `mics` in `region`. Without them they are measured, with no speech detector.
    """
    if mics.channels == 1:
        return make_zero_delay_beam(amplify_if_faint(mics), np.ones(1), settings)
    stats = stats or compute_channel_stats(mics, region)
    _log_channel_faults(mics, stats, settings)
    if stats.speech_levels is not None and settings.signal in ("beam", "sum"):
        mixed = mix_channels(_apply_gates(mics, stats), stats.speech_levels * stats.usable)
        return make_zero_delay_beam(mixed, 1.0 * stats.usable, settings)

    hop, window_count = _get_window_grid(mics, settings)
    delays = np.zeros((window_count, mics.channels), np.int16)
    weights = np.ones((window_count, mics.channels), np.float32)
    reference = _choose_reference(stats, settings)
    if settings.signal == "beam" and stats.continuous.sum() > 1:
        window_mask = np.zeros(window_count, bool)
        window_mask[(np.flatnonzero(region) * HOP_SAMPLES + hop // 2) // hop] = True
        framing = GccWindows(2 * hop, hop, 4 if settings.gcc_split else 1)
        max_lag = to_samples(settings.max_delay)
        polarity = stats.polarity * stats.continuous
        peaks = find_gcc_peaks(mics, reference, polarity, window_mask, framing, max_lag, settings.gcc_peaks)
        delays = track_delays(peaks, settings.noise_threshold, settings.noise_percent, settings.continuity)
    weights[0] = _compute_initial_weights(stats, reference, settings)
    is_adaptive = settings.signal == "beam" and "correlation" in settings.weights
    adaptation_rate = settings.weight_rate if is_adaptive else 0.0
    backup_priorities = (stats.rank + 2) * stats.usable * (settings.signal in ("beam", "sum"))
    gains = _compute_gains(mics, stats, reference, settings)
    blocks = _delay_and_sum(mics, gains, delays, weights, backup_priorities, reference, hop, adaptation_rate)
    return Beam(quantize_to_int16(blocks), delays / np.float32(SAMPLE_RATE), weights, reference, hop / SAMPLE_RATE)


def make_zero_delay_beam(signal: Audio, weights: Floats, settings: SignalSettings) -> Beam:
    """Wrap a `signal` that was mixed with no delays and with constant (channels,) `weights`."""
    hop, window_count = _get_window_grid(signal, settings)
    rows = np.tile(weights / weights.sum(), (window_count, 1)).astype(np.float32)
    return Beam(signal, 0 * rows, rows, int(weights.argmax()), hop / SAMPLE_RATE)


def _apply_gates(mics: Audio, stats: ChannelStats) -> Audio:
    """Silence each music channel outside its speech, since the music would mask the other channels' speech."""
    if not stats.gate_spans:
        return mics
    channels = [mics.select_channel(index) for index in range(mics.channels)]
    for index, gate_spans in stats.gate_spans.items():
        parts = [
            SplicedSegment(start * HOP_SAMPLES, channels[index], start * HOP_SAMPLES, stop * HOP_SAMPLES)
            for start, stop in gate_spans
        ]
        channels[index] = SplicedAudio(parts, 1, mics.samples)
    return StackedAudio(channels)


def _get_window_grid(audio: Audio, settings: SignalSettings) -> tuple[int, int]:
    """Return the hop between windows, in samples, and the window count."""
    hop = 2 * to_samples(settings.gcc_window / 4)
    return hop, -(-audio.samples // hop) + 1


def _log_channel_faults(mics: Audio, stats: ChannelStats, settings: SignalSettings) -> None:
    if (settings.signal == "first" and stats.rms[0]) or not stats.rms.any():
        return
    if stats.speech_levels is not None:
        action = "only one of them is used" if settings.signal == "best" else "they are mixed"
        log.warning("the channels have different speakers, and %s; if each has one speaker, use --tracks", action)
    for channel, fault in enumerate(stats.faults):
        name = mics.get_channel_name(channel)
        if not name:
            continue
        if fault:
            is_dual_mono = mics.channels == 2 and "copy" in fault and stats.polarity.min() > 0
            log.log(logging.INFO if is_dual_mono else logging.WARNING, "%s is left out: it %s", name, fault)
        elif stats.speech_levels is None:
            majority_polarity = np.sign(stats.polarity[stats.usable].sum() + stats.polarity[0] / 2)
            if stats.polarity[channel] * majority_polarity < 0:
                log.warning("%s has inverted polarity, which is corrected", name)
            if not stats.continuous[channel]:
                silent_percent = 100 * (1 - stats.presence[channel])
                log.warning("%s is silent for about %.0f%% of the time, so it is only a backup", name, silent_percent)


def _choose_reference(stats: ChannelStats, settings: SignalSettings) -> int:
    if settings.signal == "first":
        return int((stats.rms > 0).argmax())
    by_snr = settings.signal != "beam" or "snr" in settings.weights
    return stats.best_channel if by_snr or not stats.continuous[0] else 0


def _compute_initial_weights(stats: ChannelStats, reference: int, settings: SignalSettings) -> Floats:
    if settings.signal in ("best", "first") or not stats.rms.any():
        return np.eye(len(stats.rms))[reference]
    by_snr = settings.signal == "beam" and settings.weights == "snr" and stats.snr[stats.continuous].any()
    weights = (np.sqrt(stats.snr) if by_snr else 1.0) * stats.continuous
    return weights / weights.sum()


def _compute_gains(mics: Audio, stats: ChannelStats, reference: int, settings: SignalSettings) -> Floats:
    """Return each channel's gain. Beamforming equalizes the channels' levels; a plain sum keeps their ratios."""
    rms = np.where(stats.rms > 0, stats.rms, stats.rms.max() or TARGET_RMS)
    if stats.continuous.sum() == 1:  # as in dual mono: the samples are unchanged, unless 16 bits cannot hold them
        gains = compute_int16_gain(mics.select_channel(reference)) * rms[reference] / rms
    elif settings.signal == "beam":
        gains = TARGET_RMS / rms
    else:
        gains = TARGET_RMS / (rms.max() if settings.signal == "sum" else rms[reference])
    is_used = stats.usable | (np.arange(len(rms)) == reference)
    return (gains * is_used * stats.polarity * stats.polarity[reference]).astype(np.float32)


def _delay_and_sum(
    mics: Audio,
    gains: Floats,
    delays: Lags,
    weights: Floats,
    backup_priorities: Floats,
    reference: int,
    hop: int,
    adaptation_rate: float,
) -> Iterator[Samples]:
    """Yield the output of eq. 3, block by block. Fill in the rows of `weights` after the first, by eq. 6."""
    margin = int(np.abs(delays).max())
    smoothed_weights = weights[0].astype(np.float64) * TARGET_RMS**2  # W of eq. 6, in units of power
    initial_weights = weights[0].copy()
    blocks = list(split_range(0, len(delays) - 1, BLOCK_WINDOWS))
    block_samples = map_threads(lambda block: mics.read(block[0] * hop - margin, block[1] * hop + margin), blocks)
    for (first, last), samples in zip(blocks, block_samples, strict=True):
        starts = delays[first : last + 1].astype(np.intp) + margin
        block_weights = weights[first : last + 1]
        unpadded = samples[:, margin : samples.shape[1] - margin]
        if adaptation_rate:
            active_gains = gains * (initial_weights > 0)
            _adapt_weights(
                samples, active_gains, starts, reference, hop, adaptation_rate, smoothed_weights, block_weights
            )
        else:
            block_weights[1:] = initial_weights
        _reweight_dropouts(
            unpadded, hop, initial_weights, backup_priorities, block_weights[1:] if first else block_weights
        )
        yield _cross_fade(samples, starts, block_weights * gains, hop)[None, : mics.samples - first * hop]


def _reweight_dropouts(
    samples: Samples, hop: int, initial_weights: Floats, backup_priorities: Floats, weights: Floats
) -> None:
    """Redistribute the `weights` of digitally silent channels to the others, in place, to keep the output level.

    If all weighted channels are silent, the present channel with the highest of `backup_priorities` is used. Each row
    of `weights` depends on the hop that ends at it.
    """
    hop_count = samples.shape[1] // hop
    decimated = samples[:, : hop_count * hop].reshape(len(samples), hop_count, hop)[..., :: hop // 32]
    is_present = np.count_nonzero(decimated, axis=2).T > 0
    if not is_present[:, initial_weights > 0].all():
        is_present = is_present[np.arange(hop_count - len(weights), hop_count).clip(0)]
        new_weights = (weights + 1e-6 * initial_weights) * is_present
        backups = backup_priorities * is_present
        new_weights[np.arange(len(new_weights)), backups.argmax(axis=1)] += 1e-12 * backups.any(axis=1)
        totals = new_weights.sum(axis=1, keepdims=True)
        np.divide(new_weights, totals, out=weights, where=totals > 0)


@compiled(fastmath=True)
def _adapt_weights(
    samples: Samples,
    gains: Floats,
    starts: Labels,
    reference: int,
    hop: int,
    adaptation_rate: float,
    smoothed_weights: Floats,
    out: Floats,
) -> None:
    """Update each weight from the correlation of the delay-compensated channel with the reference (eq. 6)."""
    for w in range(1, len(starts)):
        anchor = samples[reference, starts[w, reference] + (w - 1) * hop :][:hop]
        for channel in range(len(samples)):
            aligned = samples[channel, starts[w, channel] + (w - 1) * hop :][:hop]
            product = np.float32(0)
            aligned_sum = np.float32(0)
            anchor_sum = np.float32(0)
            for n in range(hop):
                product += aligned[n] * anchor[n]
                aligned_sum += aligned[n]
                anchor_sum += anchor[n]
            correlation = (product - aligned_sum * anchor_sum / hop) / hop * gains[channel] * gains[reference]
            if product:  # digital silence leaves the weight unchanged
                smoothed_weights[channel] += adaptation_rate * (max(correlation, 0.0) - smoothed_weights[channel])
        total = smoothed_weights.sum()
        for channel in range(len(samples)):
            out[w, channel] = smoothed_weights[channel] / total if total > 1e-30 else out[w - 1, channel]


@compiled(fastmath=True)
def _cross_fade(samples: Samples, starts: Labels, weights: Floats, hop: int) -> Floats:
    """Return the weighted sum, cross-faded linearly from each window's delays and weights to the next window's."""
    out = np.zeros((len(starts) - 1) * hop, np.float32)
    for w in range(len(starts) - 1):
        part = out[w * hop : (w + 1) * hop]
        for channel in range(len(samples)):
            old = samples[channel, starts[w, channel] + w * hop :]
            new = samples[channel, starts[w + 1, channel] + w * hop :]
            old_weight = weights[w, channel]
            new_weight = weights[w + 1, channel]
            for n in range(hop):
                fade = np.float32(n) / np.float32(hop)
                part[n] += old_weight * old[n] + fade * (new_weight * new[n] - old_weight * old[n])
    return out
