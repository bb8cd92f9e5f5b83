"""Speaker activity on tracks with crosstalk.

Each track's power is compared, band by band, with that predicted from its noise and the other tracks. The crosstalk is
estimated from the meeting, as ratios between tracks, so neither gains nor geometry need be known. Frames are of 20 ms
throughout.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.features.spectrum import filterbank
from diarkit.features.transforms import compute_running_mean
from diarkit.multichannel.crosstalk.leakage import JITTER_FRAMES, MIN_ISOLATION, Leaks, add_reverberation
from diarkit.multichannel.envelope import (
    NOISE_FLOOR_RATIO,
    SILENCE_POWER,
    Envelope,
    compute_band_powers,
    slice_with_padding,
)
from diarkit.parallel.compiled import compiled
from diarkit.timeline import Floats, Labels, Mask, Span, split_range

BAND_COUNT = 64  # narrow enough to resolve one voice between the harmonics of another
FILTERBANK = filterbank(1024, BAND_COUNT, 100, 7000)
BLOCK_FRAMES = 1000
SAMPLE_BLOCK_FRAMES = 50
MAX_SAMPLE_BLOCKS = 60  # of each speaker, for estimating the gains
REVERB_FRAMES = 10  # in which the reverberation decays
MIN_LOG_EXCESS = 1.0  # of a track's power over its predicted power, for the initial labels
MIN_FIT_FRAMES = 15
LOG_EXCESS_RANGE = (2.1, 4.1)  # the log ratios between which a band goes from explained to unexplained


class Coupling(NamedTuple):
    """The crosstalk gains in a span of frames in which no leak changes."""

    span: Span
    gains: Floats  # (track, source, bands): the fraction of the source's power that reaches the track


def estimate_direct_speech(
    tracks: Sequence[Audio], envelopes: Sequence[Envelope], leaks: Leaks, recorded: Mask
) -> Floats:
    """Return (frames, tracks), from 0 to 1: the fraction of a track's spectrum that is neither noise nor crosstalk.

    In band b, the power expected on track i is E_i = N_i + sum over j of G_ij R_j(t - L_ij), where N is the noise, G
    the crosstalk gains, L the echo's lags, and R each track's power with its reverberation. The result is the mean over
    the bands of log(P_i / E_i), mapped from `LOG_EXCESS_RANGE` to 0 to 1 and clipped.

    Args:
        tracks: one channel for each speaker, on one clock.
        envelopes: those of the tracks.
        leaks: from `find_leaks`. The gains are estimated again wherever one of them changes.
        recorded: (tracks, frames), whether each track's recorder was running. Other frames are not used in estimates.
    """
    lags = np.zeros((len(tracks),) * 2, np.intp)
    noise = np.array(list(map(_estimate_noise, tracks, envelopes, recorded)))
    for pair, leak in leaks.items():
        lags[pair] = leak.lag
    fractions = np.zeros((len(envelopes[0].total_power), len(tracks)), np.float32)
    speakers = assign_initial_speakers(envelopes, leaks)
    for span, gains in _iterate_couplings(tracks, leaks, lags, noise, speakers, recorded):
        for start, stop in split_range(*span, BLOCK_FRAMES):
            power = _compute_track_powers(tracks, start, stop, lags)
            fractions[start:stop] = _compute_unexplained_fraction(power, lags, gains, noise, *LOG_EXCESS_RANGE)
    return fractions


def assign_initial_speakers(envelopes: Sequence[Envelope], leaks: Leaks) -> Labels:
    """Return the track of each frame's speaker, or -1 where there is no speaker or more than one."""
    noise = np.array([envelope.noise.sum() for envelope in envelopes])
    power = np.stack([envelope.total_power for envelope in envelopes])
    explained = np.repeat(noise[:, None], power.shape[1], axis=1)
    reverberant = add_reverberation(power.T.copy()).T
    frame_count = len(power.T)
    for (track, source), leak in leaks.items():
        undelayed = leak.expand_gains(frame_count) * reverberant[source]
        leaked = slice_with_padding(undelayed, -leak.lag, frame_count - leak.lag)
        np.maximum(explained[track], leaked, out=explained[track])
    excess = _smooth_rows(np.log(power / explained + 0.1).clip(max=8), 15)
    snr = _smooth_rows(np.log(power / noise[:, None] + 0.1).clip(max=8), 15)
    # With a single speaker each track explains the other, so the one with the higher SNR is chosen.
    speakers = (np.maximum(excess, MIN_LOG_EXCESS / 2) + 0.01 * snr).argmax(axis=0)
    is_active = np.stack([envelope.is_active for envelope in envelopes])[speakers, np.arange(len(speakers))]
    return np.where(is_active & ((excess > MIN_LOG_EXCESS).sum(axis=0) <= 1), speakers, -1)


def _iterate_couplings(
    tracks: Sequence[Audio], leaks: Leaks, lags: Labels, noise: Floats, speakers: Labels, recorded: Mask
) -> Iterator[Coupling]:
    frame_counts = np.bincount(speakers[speakers >= 0], minlength=len(tracks)) - np.arange(len(tracks)) / len(tracks)

    @cache
    def estimate_span_gains(source: int, start: int, stop: int) -> Floats:
        source_frames = speakers == source
        source_frames[:start] = False
        source_frames[stop:] = False
        return _estimate_gains(tracks, source, source_frames, lags, noise, recorded)

    boundaries = sorted({0, len(speakers), *(start for leak in leaks.values() for start in leak.starts)})
    for span in pairwise(boundaries):
        gains = np.zeros((len(tracks), len(tracks), BAND_COUNT), np.float32)
        for (track, source), leak in leaks.items():
            edges = [*leak.starts, len(speakers)]
            index = np.searchsorted(leak.starts, span[0], "right")
            gains[track, source] = estimate_span_gains(source, edges[index - 1], edges[index])[track]
        # Two tracks that are not isolated from each other have one speaker; the track with more speech is kept.
        is_same_speaker = np.median(gains * gains.transpose(1, 0, 2), axis=2) * MIN_ISOLATION**2 > 1
        gains[is_same_speaker & (frame_counts[:, None] > frame_counts)] = 0
        yield Coupling(span, gains)


def _estimate_gains(
    tracks: Sequence[Audio], source: int, source_frames: Mask, lags: Labels, noise: Floats, recorded: Mask
) -> Floats:
    """Return the (tracks, bands) gains from `source`: the median power ratio in the mask `source_frames`."""
    received = []
    emitted = []
    lead_frames = REVERB_FRAMES + int(lags.max())
    is_running = recorded[:, source_frames].sum(axis=1) >= MIN_FIT_FRAMES
    common_frames = source_frames & recorded[is_running].all(axis=0)
    if common_frames.sum() >= MIN_FIT_FRAMES:
        source_frames = common_frames
    for start, stop in _choose_dense_blocks(source_frames):
        power = _compute_track_powers(tracks, start, stop + lead_frames - REVERB_FRAMES, lags)
        frames = np.flatnonzero(source_frames[start:stop])
        emitted.append(add_reverberation(power[source])[lead_frames + frames])
        received.append(power[np.arange(len(tracks))[:, None], lead_frames + frames + lags[:, source, None]])
    if sum(map(len, emitted)) < MIN_FIT_FRAMES:
        return np.zeros_like(noise)
    reverberant = np.concatenate(emitted)
    loudest_frames = np.argsort(reverberant, axis=0, kind="stable")[len(reverberant) // 2 :]
    above_noise = np.maximum(np.concatenate(received, axis=1) - noise[:, None], noise[:, None] / 100)
    ratios = above_noise / (reverberant + noise[source])
    gains = np.median(np.take_along_axis(ratios, loudest_frames[None], axis=1), axis=1)
    return np.exp(_smooth_rows(np.log(gains + 1e-12), 5))


def _smooth_rows(rows: Floats, width: int) -> Floats:
    """Return the moving average along each row."""
    return compute_running_mean(rows.T.astype(np.float64), width, "edge").T.astype(np.float32, order="C")


def _choose_dense_blocks(frame_mask: Mask) -> list[tuple[int, int]]:
    """Return blocks with many frames of `frame_mask`, spread evenly over the meeting."""
    counts = np.add.reduceat(frame_mask, np.arange(0, len(frame_mask), SAMPLE_BLOCK_FRAMES), dtype=int)
    dense = np.flatnonzero(counts > counts.max() // 2)
    starts = dense[np.linspace(0, len(dense) - 1, min(len(dense), MAX_SAMPLE_BLOCKS), dtype=int)] * SAMPLE_BLOCK_FRAMES
    return [(start, min(start + SAMPLE_BLOCK_FRAMES, len(frame_mask))) for start in starts.tolist()]


def _estimate_noise(track: Audio, envelope: Envelope, recorded: Mask) -> Floats:
    recorded = recorded | ~recorded.any()
    is_quiet = recorded & (envelope.total_power <= np.percentile(envelope.total_power[recorded], 15))
    blocks = _choose_dense_blocks(is_quiet)
    power = np.concatenate(
        [compute_band_powers(track, *block, FILTERBANK)[is_quiet[slice(*block)]] for block in blocks]
    )
    return np.maximum(power.mean(axis=0), max(NOISE_FLOOR_RATIO * envelope.level / BAND_COUNT, SILENCE_POWER))


def _compute_track_powers(tracks: Sequence[Audio], start: int, stop: int, lags: Labels) -> Floats:
    """Return (tracks, frames, bands) powers, starting `REVERB_FRAMES` and the longest lag before `start`."""
    first = start - REVERB_FRAMES - int(lags.max())
    return np.stack([compute_band_powers(track, first, stop, FILTERBANK) for track in tracks])


@compiled(fastmath=True, error_model="numpy")
def _compute_unexplained_fraction(
    power: Floats, lags: Labels, gains: Floats, noise: Floats, low: float, high: float
) -> Floats:
    track_count, frame_count, band_count = power.shape
    lead_frames = REVERB_FRAMES + lags.max()
    min_ratio = np.exp(low)
    reverberant = np.empty_like(power)
    explained = np.empty(band_count, np.float32)
    for track in range(track_count):
        reverberant[track] = add_reverberation(power[track])
    dilated = reverberant.copy()
    for shift in range(1, JITTER_FRAMES + 1 if lags.max() > JITTER_FRAMES else 0):
        dilated[:, shift:] = np.maximum(dilated[:, shift:], reverberant[:, :-shift])
        dilated[:, :-shift] = np.maximum(dilated[:, :-shift], reverberant[:, shift:])
    out = np.zeros((frame_count - lead_frames, track_count), np.float32)
    for t in range(lead_frames, frame_count):
        for track in range(track_count):
            explained[:] = noise[track]
            for source in range(track_count):
                gain = gains[track, source]
                delayed = t - lags[track, source]
                is_echo = lags[track, source] > JITTER_FRAMES
                source_power = dilated[source, delayed] if is_echo else reverberant[source, delayed]
                for band in range(band_count):
                    explained[band] += gain[band] * source_power[band]
            total = 0.0
            for band in range(band_count):
                ratio = power[track, t, band] / explained[band]
                if ratio > min_ratio:
                    total += min((np.log(ratio) - low) / (high - low), 1.0)
            out[t - lead_frames, track] = total / band_count
    return out
