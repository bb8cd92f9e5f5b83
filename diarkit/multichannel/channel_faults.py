"""Detect faulty channels, and whether the other channels record one room or one speaker each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.audio.views import StackedAudio
from diarkit.features.transforms import compute_running_mean
from diarkit.multichannel.envelope import ACTIVITY_RATIO, NOISE_FLOOR_RATIO, Envelope, are_envelopes_synchronous
from diarkit.timeline import HOP_SAMPLES, SUBSAMPLING, Floats, Mask, Span, find_spans, split_range, to_frames

COPY_SIMILARITY = 0.98  # microphones even a centimetre apart are less similar
MIN_ENVELOPE_CORRELATION = 0.45  # microphones in one room exceed this
MAX_CLIPPED_FRACTION = 0.005  # of the samples, at the peak value
NOISY_SNR_RATIO = 20.0  # a channel is noisy if its SNR is this factor below the best, and below 0 dB
BLOCK_FRAMES = 500
MIN_GOOD_CHANNELS = 2  # a clipped or noisy channel is excluded only if this many good ones remain
MIN_SPEECH_FRAMES = to_frames(0.3)
SPEECH_POSTERIOR_THRESHOLD = 0.97  # music is often detected as speech, but seldom with such a posterior
MIN_SPEECH_FRACTION = 0.2  # of a channel's active frames; with less speech, it is mostly music or noise
MIN_RESIDUAL_FRACTION = 0.1  # of a frame's power; quantization and codecs leave less residual in a copy
MIN_UNIQUE_FRACTION = 0.2  # of a channel's speech, that must be absent from the other channels
FAULT_CLIPPED = "is clipped"
FAULT_NOISY = "is mostly noise"
FAULT_UNRELATED = "shares no sound with the others"
FAULT_NO_SPEECH = "shares no sound with the speech, and holds none"

# Maps one channel to the speech posterior of each frame, which is 0 outside speech.
SpeechDetector = Callable[[Audio], Floats]
ChannelDetector = Callable[[int], Floats]  # the same, from a channel index


class ChannelMeasurements(NamedTuple):
    """Per-channel measurements from the excerpts. The last two are relative to `best_channel`."""

    best_channel: int
    rms: Floats
    snr: Floats
    similarity: Floats  # (channels, channels): the cosine similarity of the first differences of the samples
    clipping: Floats  # the fraction of the samples at the peak value
    envelope_correlation: Floats
    is_coherent: Mask  # whether GCC-PHAT finds a delay


def has_speech(frames: Floats | Mask) -> bool:
    return bool(np.count_nonzero(frames) >= MIN_SPEECH_FRAMES)


def find_shared_file_channels(mics: Audio) -> Mask:
    """Return a mask of the channels of multichannel files. Alignment has already compared separate files."""
    files = mics.parts if isinstance(mics, StackedAudio) and mics.names else [mics]
    return np.array([file.channels > 1 for file in files for _ in range(file.channels)])


def find_faults(
    mics: Audio,
    measurements: ChannelMeasurements,
    speech: Floats | None = None,
    detect_in_channel: ChannelDetector | None = None,
) -> tuple[list[str], Floats | None]:
    """Return each channel's fault ("" if it is usable); and the speech levels if each has its own speaker, or None.

    Args:
        mics: (channels, samples).
        measurements: of the channels of `mics`.
        speech: (channels, frames) posteriors from a `SpeechDetector`, if it has been run on all channels.
        detect_in_channel: runs the detector on one channel. It is called only for near copies.
    """
    faults = [""] * mics.channels
    has_separate_speakers = False
    shares_file = find_shared_file_channels(mics)
    best = measurements.best_channel
    is_uncorrelated = measurements.envelope_correlation < MIN_ENVELOPE_CORRELATION
    uncorrelated = [c for c in range(mics.channels) if c != best and is_uncorrelated[c]]
    # The excerpts may have missed a speaker with little speech, so these channels are measured in full.
    envelopes = {c: Envelope(mics.select_channel(c)) for c in [best, *uncorrelated]} if uncorrelated else {}
    if envelopes and not any(envelope.has_activity for envelope in envelopes.values()):
        uncorrelated = [c for c in uncorrelated if not envelopes[c].is_nonsilent.any()]
    for c in uncorrelated:
        if not envelopes[c].has_activity:
            faults[c] = "holds only a steady noise" if envelopes[c].is_nonsilent.any() else "is silent"
        elif speech is not None and not has_speech(speech[c]) and not _is_two_sided_call(envelopes, mics):
            faults[c] = FAULT_NO_SPEECH
        elif envelopes[c].alternates_with(envelopes[best]):
            has_separate_speakers = True
        elif not measurements.is_coherent[c]:
            is_speech_channel = speech is not None and shares_file[c]
            is_independent = is_speech_channel and not are_envelopes_synchronous(
                mics.select_channel(c), mics.select_channel(best)
            )
            if mics.channels - len(uncorrelated) >= MIN_GOOD_CHANNELS and not is_independent:
                faults[c] = FAULT_UNRELATED
            else:
                has_separate_speakers = True
    has_separate_speakers |= _mark_copies(mics, measurements, faults, detect_in_channel)
    poor_channels = _find_poor_channels(measurements, faults)
    if speech is not None:
        good_channels = [c for c in _list_usable_channels(faults) if c not in poor_channels]
        is_speech = speech > SPEECH_POSTERIOR_THRESHOLD
        has_separate_speakers |= any(
            shares_file[c] and _has_unique_speech(is_speech[c], is_speech[good_channels]) for c in poor_channels
        )
    if has_separate_speakers:
        measured = (envelopes.get(c) or Envelope(mics.select_channel(c)) for c in range(mics.channels))
        return faults, np.array([envelope.level for envelope in measured])
    return [poor_channels.get(c, fault) for c, fault in enumerate(faults)], None


def find_music_gates(mics: Audio, speech: Floats, eligible: Mask, best: int) -> dict[int, list[Span]]:
    """Return the frame spans of speech, with a margin, of each channel not `eligible` that is mostly music or noise.

    A channel that alternates with the `best` one is not gated: it masks nothing, and may be a caller with low speech
    posteriors.
    """
    is_speech = {c: speech[c] > SPEECH_POSTERIOR_THRESHOLD for c in np.flatnonzero(~eligible).tolist()}
    envelopes = {c: Envelope(mics.select_channel(c)) for c in [best, *is_speech]} if is_speech else {}
    return {
        c: find_spans(_dilate_mask(frames))
        for c, frames in is_speech.items()
        if frames.sum() < MIN_SPEECH_FRACTION * SUBSAMPLING * envelopes[c].is_active.sum()
        and not envelopes[c].alternates_with(envelopes[best])
    }


def _is_two_sided_call(envelopes: dict[int, Envelope], mics: Audio) -> bool:
    return mics.channels == 2 and envelopes[0].alternates_with(envelopes[1])


def _dilate_mask(frames: Mask) -> Mask:
    return compute_running_mean(1.0 * frames[:, None], 2 * MIN_SPEECH_FRAMES + 1)[:, 0] > 0


def _find_poor_channels(measurements: ChannelMeasurements, faults: list[str]) -> dict[int, str]:
    """Return the faults of the clipped or noisy channels, by index; none unless enough good channels remain."""
    is_noisy = (measurements.snr < 1) & (NOISY_SNR_RATIO * measurements.snr < measurements.snr.max())
    is_clipped = measurements.clipping > MAX_CLIPPED_FRACTION
    usable = _list_usable_channels(faults)
    poor = {c: FAULT_CLIPPED if is_clipped[c] else FAULT_NOISY for c in usable if is_clipped[c] or is_noisy[c]}
    return poor if len(usable) - len(poor) >= MIN_GOOD_CHANNELS else {}


def _has_unique_speech(speech: Mask, other_speech: Mask) -> bool:
    """Return whether too much of `speech` is absent from `other_speech` (channels, frames) to be a false alarm."""
    unique = speech & ~_dilate_mask(other_speech.sum(axis=0) > 0)
    return has_speech(unique) and unique.sum() >= MIN_UNIQUE_FRACTION * speech.sum()


def _list_usable_channels(faults: list[str]) -> list[int]:
    return [c for c, fault in enumerate(faults) if not fault]


def _mark_copies(
    mics: Audio, measurements: ChannelMeasurements, faults: list[str], detect_in_channel: ChannelDetector | None
) -> bool:
    """Record duplicate channels in `faults`. Return whether two near copies have unique speech, so must be mixed.

    The first copy is kept, unless it is clipped, stops early or lacks some speech and another copy is complete.
    """
    kept_channels: list[int] = []
    must_mix = False

    def adds_speech(channel: int, frames: Mask, others: list[int]) -> bool:
        if not detect_in_channel or not has_speech(frames):
            return False
        speech = (detect_in_channel(channel) > SPEECH_POSTERIOR_THRESHOLD) & _dilate_mask(frames)
        other_speech = np.any([detect_in_channel(c) > SPEECH_POSTERIOR_THRESHOLD for c in others], axis=0)
        return has_speech(speech & ~_dilate_mask(other_speech))

    is_clipped = measurements.clipping > MAX_CLIPPED_FRACTION
    has_low_snr = 2 * measurements.snr < measurements.snr.max()
    for c in sorted(_list_usable_channels(faults), key=lambda c: (is_clipped[c], has_low_snr[c])):
        similarity = measurements.similarity[c]
        original = next((other for other in kept_channels if abs(similarity[other]) > COPY_SIMILARITY), None)
        if original is None:
            kept_channels.append(c)
            continue
        extra_frames, missing_frames = _find_unshared_frames(mics.select_channel(c), mics.select_channel(original))
        other_channels = [other for other in kept_channels if other != original]
        if not adds_speech(c, extra_frames, kept_channels):
            faults[c] = f"is a copy of {mics.get_channel_name(original)}"
        elif not adds_speech(original, missing_frames, [c, *other_channels]):
            faults[original] = f"is a copy of {mics.get_channel_name(c)}"
            kept_channels = [*other_channels, c]
        else:
            kept_channels.append(c)
            must_mix |= bool(similarity[original] > 0)  # a mix would cancel an inverted copy; the beamformer flips it
    return must_mix


def _find_unshared_frames(first: Audio, second: Audio) -> tuple[Mask, Mask]:
    """Return, for each of two near copies, the mask of the frames in which it has a sound that the other lacks.

    In those frames the residual x - g y, with one least-squares gain g for all the audio, is well above its noise.
    """
    blocks = list(split_range(0, first.frames, BLOCK_FRAMES))
    powers = np.zeros((3, first.frames))
    if all(
        np.array_equal(first.read(a * HOP_SAMPLES, b * HOP_SAMPLES), second.read(a * HOP_SAMPLES, b * HOP_SAMPLES))
        for a, b in blocks
    ):
        return np.zeros(first.frames, bool), np.zeros(first.frames, bool)  # dual mono, which is common
    for start, stop in blocks:
        x, y = (
            np.diff(audio.read(start * HOP_SAMPLES, stop * HOP_SAMPLES).reshape(-1, HOP_SAMPLES))
            for audio in (first, second)
        )
        powers[:, start:stop] = [np.einsum("tn,tn->t", a, b) for a, b in ((x, x), (x, y), (y, y))]
    gain = powers[1].sum() / max(powers[2].sum(), 1e-60)
    xx, xy, yy = powers * np.array([[1], [gain], [gain**2]])
    residual = xx - 2 * xy + yy
    floor = max(ACTIVITY_RATIO * np.percentile(residual, 10), NOISE_FLOOR_RATIO * np.percentile(xx, 99))
    is_unshared = residual > np.maximum(MIN_RESIDUAL_FRACTION * np.maximum(xx, yy), floor)
    return is_unshared & (xx > yy), is_unshared & (yy > xx)
