"""Delays between channels as features (LIA, section 5), in milliseconds after a reference channel."""

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.config import DelaySettings
from diarkit.multichannel.gcc_phat import GccWindows, find_gcc_peaks
from diarkit.timeline import HOP_SAMPLES, SAMPLE_RATE, Floats, Mask, Span, to_frames, to_samples

TRIAL_WINDOW_COUNT = 100
SEGMENT_FRAME_SAMPLES = 2048


def choose_reference_channel(mics: Audio, speech: Mask, max_lag: int, settings: DelaySettings) -> int:
    """Return channel 0, or the channel whose GCC peaks against all the others are highest, as `settings` selects."""
    if settings.delay_reference == "first":
        return 0
    frames = np.flatnonzero(speech)
    trial_mask = speech & False
    trial_mask[frames[:: max(1, len(frames) // TRIAL_WINDOW_COUNT)]] = True
    polarity = np.ones(mics.channels)
    windows = _make_sliding_windows(settings)

    def sum_peak_heights(channel: int) -> float:
        return find_gcc_peaks(mics, channel, polarity, trial_mask, windows, max_lag, 1).heights.sum()

    return max(range(mics.channels), key=sum_peak_heights)


def compute_delay_features(mics: Audio, speech: Mask, max_lag: int, settings: DelaySettings) -> Floats:
    """Return (frames, channels - 1) delays on the meeting's frame grid, median filtered over the speech frames.

    Each value is the lag of the highest GCC-PHAT peak in a window round the frame.

    Args:
        mics: (channels, samples), with two channels or more.
        speech: (frames,), the frames to compute; the other rows are 0.
        max_lag: the largest delay looked for, either way, in samples.
        settings: the reference channel, and the lengths of the window and of the filter.
    """
    from scipy import ndimage

    reference = choose_reference_channel(mics, speech, max_lag, settings)
    windows = _make_sliding_windows(settings)
    lags = find_gcc_peaks(mics, reference, np.ones(mics.channels), speech, windows, max_lag, 1).lags
    delays = _convert_to_milliseconds(lags[..., 0], reference)
    for column in delays.T:
        column[speech] = ndimage.median_filter(column[speech], to_frames(settings.delay_median) | 1, mode="nearest")
    return delays


def estimate_segment_delays(mics: Audio, reference: int, span: Span, max_lag: int) -> Floats:
    """Return the (channels - 1,) delays, estimated once over the frames of `span`."""
    start = span[0] * HOP_SAMPLES
    stop = span[1] * HOP_SAMPLES
    part_count = max(1, (stop - start) // SEGMENT_FRAME_SAMPLES)
    centre = (start + stop) // 2
    window = GccWindows(part_count * SEGMENT_FRAME_SAMPLES, SEGMENT_FRAME_SAMPLES, part_count, first=centre)
    lags = find_gcc_peaks(mics, reference, np.ones(mics.channels), np.ones(1, bool), window, max_lag, 1).lags
    return _convert_to_milliseconds(lags[..., 0], reference)[0]


def _make_sliding_windows(settings: DelaySettings) -> GccWindows:
    return GccWindows(to_samples(settings.delay_window), HOP_SAMPLES, first=HOP_SAMPLES // 2)


def _convert_to_milliseconds(lags: np.ndarray, reference: int) -> Floats:
    return np.delete(lags, reference, axis=0).T * np.float32(1000 / SAMPLE_RATE)
