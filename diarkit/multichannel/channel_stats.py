"""Each channel's level, polarity, A-weighted SNR (ICSI 4.1) and faults, from excerpts spread over the meeting."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from diarkit.audio.blocks import Audio
from diarkit.features.spectrum import filterbank, get_bin_frequencies, window
from diarkit.multichannel.channel_faults import (
    FAULT_CLIPPED,
    FAULT_NOISY,
    MAX_CLIPPED_FRACTION,
    MIN_ENVELOPE_CORRELATION,
    SPEECH_POSTERIOR_THRESHOLD,
    ChannelDetector,
    ChannelMeasurements,
    SpeechDetector,
    find_faults,
    find_music_gates,
    find_shared_file_channels,
    has_speech,
)
from diarkit.multichannel.gcc_phat import probe_delays
from diarkit.timeline import HOP_SAMPLES, Floats, Mask, Span

FRAME_SAMPLES = 512
EXCERPT_FRAMES = 16  # half a second
EXCERPT_COUNT = 200
BAND_COUNT = 16
ACTIVE_BAND_RATIO = 4.0  # a band is active at this multiple of its stationary level
MIN_ACTIVE_BANDS = 4  # for a frame to count as speech
PROBE_COUNT = 12  # of the loudest excerpts, in which each channel is correlated with the best one
MIN_INVERTED_FRACTION = 0.8  # of the significant GCC-PHAT peaks, that are negative in an inverted channel
MIN_RELATIVE_SPEECH = 0.5  # for the best channel, relative to the channel with the most speech
SILENCE_POWER = 1e-16
MIN_PRESENCE = 0.95  # with more dropouts, a channel makes one voice and one position look like two
MIN_SECOND_CHANNEL_PRESENCE = 0.85  # above this, it is still better than having only one channel


class ChannelStats(NamedTuple):
    """One value for each channel."""

    rms: Floats  # over its nonsilent time; 0 for a channel of digital silence
    snr: Floats  # as a ratio of powers
    polarity: Floats  # -1 for a channel that would cancel the best one, else 1
    presence: Floats  # its nonsilent fraction of the time in which any channel is nonsilent
    faults: list[str]  # why a channel is excluded; "" if it is usable
    speech_levels: Floats | None  # the speech power, if each channel has its own speaker
    rank: Floats  # by SNR, but with clipped channels after the others
    is_suspect: Mask  # its envelope is uncorrelated with the best channel's, or it is excluded as clipped or noisy
    gate_spans: dict[int, list[Span]]  # for channels that are mostly music or noise: the frames to mix in

    @property
    def usable(self) -> Mask:
        return np.array([not fault for fault in self.faults])

    @property
    def continuous(self) -> Mask:
        """The usable channels with no dropouts, or else the fewest. The others only fill the dropouts in these."""
        min_presence = MIN_PRESENCE * self.presence[self.usable].max() if self.speech_levels is None else 0
        return self.usable & (self.presence >= min_presence)

    @property
    def best_channel(self) -> int:
        return int(np.where(self.continuous, self.rank, -2).argmax())

    def get_spatial_channels(self) -> list[int]:
        """Return the channels for spatial features: the continuous ones, and more if there is only one of those."""
        is_chosen = self.continuous
        if is_chosen.sum() == 1:
            is_chosen = is_chosen | (self.usable & (self.presence >= MIN_SECOND_CHANNEL_PRESENCE))
        return np.flatnonzero(is_chosen).tolist()


def compute_a_weighting(hertz: Floats) -> Floats:
    """Return the power gain of the A-weighting curve of IEC 61672."""
    f2 = hertz**2
    gain = 12194**2 * f2**2 / ((f2 + 20.6**2) * np.sqrt((f2 + 107.7**2) * (f2 + 737.9**2)) * (f2 + 12194**2))
    return (1.2589 * gain) ** 2


def compute_channel_stats(mics: Audio, region: Mask, detect: SpeechDetector | None = None) -> ChannelStats:
    """Measure the channels, and decide which of them to use.

    Args:
        mics: (channels, samples), on one clock.
        region: (frames,), the frames from which the excerpts are taken.
        detect: a speech detector. It runs only on channels that might otherwise be left out with their speech.
    """
    detect_in_channel = cache(lambda c: detect(mics.select_channel(c))) if detect else None
    stats = _measure_channels(mics, region, detect_in_channel)
    # If the channels of a file disagree, most may be music, so detected speech decides instead of a majority.
    if detect_in_channel and (stats.is_suspect & find_shared_file_channels(mics)).any():
        speech = np.array([detect_in_channel(c) for c in range(mics.channels)])
        if any(map(has_speech, speech)):
            return _measure_channels(mics, region, detect_in_channel, speech)
    return stats


def _measure_channels(
    mics: Audio, region: Mask, detect_in_channel: ChannelDetector | None, speech: Floats | None = None
) -> ChannelStats:
    taper = window("hanning", FRAME_SAMPLES)
    a_weights = compute_a_weighting(get_bin_frequencies(FRAME_SAMPLES))
    filters = np.column_stack([a_weights, filterbank(FRAME_SAMPLES, BAND_COUNT, 100, 6000)]).astype(np.float32)
    covariance, delta_covariance = np.zeros((2, mics.channels, mics.channels))
    excerpt_powers = []
    starts = np.array(_choose_excerpt_starts(region))
    extremes = []
    for start in starts.tolist():
        samples = mics.read(start, start + EXCERPT_FRAMES * FRAME_SAMPLES)
        magnitudes = np.abs(samples[:, ::8])
        peaks = magnitudes.max(axis=1)
        extremes.append((peaks, np.count_nonzero(magnitudes > 0.98 * peaks[:, None], axis=1) / magnitudes.shape[1]))
        samples -= samples.mean(axis=1, keepdims=True)
        covariance += samples @ samples.T / samples.shape[1]
        deltas = np.diff(samples)
        delta_covariance += deltas @ deltas.T
        spectra = fft.rfft(samples.reshape(mics.channels, EXCERPT_FRAMES, FRAME_SAMPLES) * taper)
        excerpt_powers.append(np.abs(spectra) ** 2 @ filters)
    powers = np.concatenate(excerpt_powers, axis=1)
    rms = np.sqrt(covariance.diagonal() / len(excerpt_powers))
    delta_energies = delta_covariance.diagonal()
    similarity = delta_covariance / (np.sqrt(np.outer(delta_energies, delta_energies)) + 1e-30)
    peaks, peak_fractions = np.array(extremes).transpose(1, 0, 2)
    # A resampler or a codec blurs the clipping level.
    clipping = (peak_fractions * (peaks > 0.7 * peaks.max(axis=0))).mean(axis=0)
    eligible = np.ones(mics.channels, bool)
    if speech is not None:
        speech_frame_counts = (speech > SPEECH_POSTERIOR_THRESHOLD).sum(axis=1)
        eligible = speech_frame_counts >= MIN_RELATIVE_SPEECH * speech_frame_counts.max()
    snr = _estimate_snr(powers[..., 0], powers[..., 1:], eligible)
    is_nonsilent = powers[..., 0] > SILENCE_POWER
    presence = is_nonsilent.sum(axis=1) / max(is_nonsilent.any(axis=0).sum(), 1)
    rank = np.where(rms > 0, snr / (1 + snr) + (clipping <= MAX_CLIPPED_FRACTION) * (snr > 1), -1)
    rank = np.where(eligible, rank, -1.5)

    best = int(rank.argmax())
    excerpt_energies = powers[best, :, 0].reshape(len(starts), -1).sum(axis=1)
    probe_starts = starts[np.sort(np.argsort(excerpt_energies)[-PROBE_COUNT:])]
    channels = [mics.select_channel(c) for c in range(mics.channels)]
    heights = np.array([probe_delays(channel, channels[best], probe_starts, probe_starts)[1] for channel in channels])
    peak_counts = np.count_nonzero(heights, axis=1)
    is_coherent = peak_counts >= max(len(probe_starts) / 4, 2)
    is_inverted = covariance[best] / len(excerpt_powers) < -0.5 * rms * rms[best]
    is_inverted |= is_coherent & ((heights < 0).sum(axis=1) >= MIN_INVERTED_FRACTION * peak_counts)
    correlation = _correlate_envelopes(powers[..., 1:].sum(axis=2), is_nonsilent, best)
    measurements = ChannelMeasurements(best, rms, snr, similarity, clipping, correlation, is_coherent)
    faults, speech_levels = find_faults(mics, measurements, speech, detect_in_channel)
    levels = rms / np.sqrt(np.maximum(presence, 1e-3))
    is_suspect = (correlation < MIN_ENVELOPE_CORRELATION) & (rms > 0) & (np.arange(mics.channels) != best)
    is_suspect |= np.isin(faults, [FAULT_CLIPPED, FAULT_NOISY])
    gate_spans = {} if speech is None or speech_levels is None else find_music_gates(mics, speech, eligible, best)
    polarity = np.where(is_inverted, -1.0, 1.0)
    return ChannelStats(levels, snr, polarity, presence, faults, speech_levels, rank, is_suspect, gate_spans)


def _correlate_envelopes(powers: Floats, is_nonsilent: Mask, best: int) -> Floats:
    """Return each channel's amplitude correlation with the `best`, over the frames in which both are nonsilent.

    `powers` and `is_nonsilent` are (channels, frames).
    """
    correlation = np.zeros(len(powers))
    for channel, frames in enumerate(is_nonsilent & is_nonsilent[best]):
        if frames.sum() > EXCERPT_FRAMES:
            amplitudes = np.sqrt(powers[[channel, best]][:, frames], dtype=np.float64)
            x, y = (row - row.mean() for row in amplitudes)
            correlation[channel] = x @ y / (np.sqrt((x @ x) * (y @ y)) + 1e-60)
    return correlation


def _choose_excerpt_starts(region: Mask) -> list[int]:
    frames = np.flatnonzero(region)
    stride = max(EXCERPT_FRAMES * FRAME_SAMPLES // HOP_SAMPLES + 1, len(frames) // EXCERPT_COUNT)
    return (frames[: max(1, len(frames) - stride + 1) : stride] * HOP_SAMPLES).tolist() or [0]


def _estimate_snr(weighted: Floats, bands: Floats, voters: Mask) -> Floats:
    """Return each channel's SNR from A-`weighted` (channels, frames) and subband (channels, frames, bands) powers.

    Speech frames are chosen by a vote of the `voters` channels, so that the clicks of a broken microphone do not count
    as signal. Digital silence is penalized; it does not count as low noise.
    """
    is_nonsilent = weighted > SILENCE_POWER
    votes = np.zeros(weighted.shape, bool)
    for channel in np.flatnonzero(is_nonsilent.any(axis=1)):
        stationary = np.percentile(bands[channel, is_nonsilent[channel]], 20, axis=0)
        votes[channel] = (bands[channel] > ACTIVE_BAND_RATIO * stationary).sum(axis=1) >= MIN_ACTIVE_BANDS
    speech = 2 * votes[voters].sum(axis=0) >= np.maximum(is_nonsilent[voters].sum(axis=0), 1)

    def compute_mean_power(frames: Mask) -> Floats:
        return (weighted * frames).sum(axis=1) / np.maximum(frames.sum(axis=1), 1)

    noisy = compute_mean_power(is_nonsilent & speech)
    noise = compute_mean_power(is_nonsilent & ~speech)
    snr = np.maximum((noisy - noise) / np.maximum(noise, 1e-6 * noisy + 1e-20), 0)
    return snr * is_nonsilent.mean(axis=1) ** 4
