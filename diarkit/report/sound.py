"""The audio data of a page: the waveform's peaks, and the delays and weights of the microphones."""

import base64
import re
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from diarkit.audio.blocks import Audio, Samples
from diarkit.report.speaker_statistics import COLOURS
from diarkit.timeline import SAMPLE_RATE, Floats

PEAK_RATE = 50  # per second
TARGET_LEVEL = 0.7  # of loud speech in playback, relative to full scale
MAX_GAIN = 30.0
MAX_CHART_VALUES = 400_000  # of delays, and of weights


class BeamformerChannels(NamedTuple):
    """The microphones' names, and the fields of a `Beam`."""

    names: list[str]
    delays: Floats
    weights: Floats
    reference: int
    step: float


class AudioSummary(NamedTuple):
    seconds: float
    peaks: Floats
    channels: BeamformerChannels | None  # None for one microphone
    warnings: list[str]  # about microphones that were time-shifted or excluded


def compute_peaks(signal: Audio) -> Floats:
    """Return half the peak-to-peak amplitude of every 20 ms, which is invariant to a DC offset."""
    window_samples = SAMPLE_RATE // PEAK_RATE
    block_peaks = [np.zeros(0, np.float32)]
    for block in signal:
        block_peaks.append(
            np.ptp(block[0, : block.shape[1] // window_samples * window_samples].reshape(-1, window_samples), axis=1)
            / 2
        )
    return np.concatenate(block_peaks)


def normalize_loudness(signal: Audio, peaks: Floats) -> Iterator[Samples]:
    """Amplify `signal` to `TARGET_LEVEL`, as distant microphones are too quiet, and soft-clip the rare higher peaks."""
    gain = np.float32(TARGET_LEVEL / _estimate_peak_level(peaks))
    return (np.tanh(gain * block) for block in signal)


def serialize_audio_summary(summary: AudioSummary) -> dict[str, Any]:
    """Return the JSON for the page's script. Peak heights are compressed, so that quiet speakers are visible."""
    heights = np.minimum(summary.peaks / _estimate_peak_level(summary.peaks), 1) ** 0.7
    channels = summary.channels and _serialize_channels(summary.channels)
    return {"peaks": _encode_base64(np.rint(255 * heights).astype("u1")), "peakRate": PEAK_RATE, "channels": channels}


def compute_delay_range(channels: BeamformerChannels) -> float:
    """Return the half range of the delay chart in milliseconds, which covers all delays except outliers."""
    used_delays = channels.delays[:, channels.weights.any(axis=0)]
    return max(float(np.ceil(11000 * np.percentile(np.abs(used_delays), 98))) / 10, 0.2)


def shorten_channel_names(channels: BeamformerChannels) -> list[str]:
    """Return the channel names without their common prefix, such as the meeting's id."""
    names = [name for name in channels.names if name != "left out"]
    prefixes = (names[0][: match.end()] for match in re.finditer("[-_]", names[0]))
    common_prefix = max(
        (prefix for prefix in prefixes if all(name.startswith(prefix) for name in names)), key=len, default=""
    )
    return [name.removeprefix(common_prefix) for name in channels.names]


def _serialize_channels(channels: BeamformerChannels) -> dict[str, Any]:
    stride = -(-channels.delays.size // MAX_CHART_VALUES)
    return {
        "names": channels.names,
        "colours": list(islice(cycle(COLOURS[6:] + COLOURS[:6]), len(channels.names))),  # unlike the first speakers'
        "used": np.flatnonzero(channels.weights.any(axis=0)).tolist(),
        "step": channels.step * stride,
        "delays": _encode_base64(np.rint(channels.delays[::stride] * SAMPLE_RATE).astype("<i2")),
        "delayUnit": 1000 / SAMPLE_RATE,
        "delayRange": compute_delay_range(channels),
        "weights": _encode_base64(np.rint(channels.weights[::stride] * 10_000).astype("<i2")),
        "weightUnit": 1 / 10_000,
    }


def _estimate_peak_level(peaks: Floats) -> float:
    return max(float(np.percentile(peaks, 99.7)) if len(peaks) else 0.0, TARGET_LEVEL / MAX_GAIN)


def _encode_base64(values: NDArray[Any]) -> str:
    return base64.b64encode(values.tobytes()).decode()
