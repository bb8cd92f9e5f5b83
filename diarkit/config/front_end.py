"""Settings of the stages before clustering. Times are in seconds, except in settings with Kaldi's names."""

import math
from dataclasses import dataclass
from typing import Literal

from diarkit.config.catalogue import DETECTORS
from diarkit.config.setting import allow_plugin, make_field, make_model_field, make_paper_field
from diarkit.errors import SettingsError


@dataclass(frozen=True)
class SignalSettings:
    """Several microphones into one signal"""

    signal: Literal["beam", "sum", "best", "first"] = make_paper_field(
        "beam", "Delay-and-sum, the plain sum, the microphone with the best SNR, or the first."
    )
    weights: Literal["equal", "snr", "correlation", "snr+correlation"] = make_paper_field(
        "snr+correlation", "Channel weights. With snr in the name the best channel is the reference, else the first."
    )
    gcc_window: float = make_paper_field(0.5, "Length of the windows, which overlap by half.", 0.1, 4)
    gcc_split: bool = make_field(True, "Sum each window's cross-spectrum over its quarters, which is twice as fast.")
    gcc_peaks: int = make_paper_field(8, "Peaks of GCC-PHAT kept in each window.", 1, 64)
    max_delay: float = make_field(0.03, "Maximum absolute delay to search.", 0.001, 0.05)
    noise_threshold: float = make_field(0.0, "A window with a lower GCC-PHAT peak keeps the previous delay.", 0, 1)
    noise_percent: float = make_field(
        10.0, "Percentage of windows, those with the lowest peaks, that keep the previous delay.", 0, 99
    )
    continuity: float = make_field(0.5, "Cost of a jump in delay, as a fraction of a window's highest peak.")
    weight_rate: float = make_paper_field(0.05, "Adaptation rate of the correlation weights (alpha in eq. 6).", 0, 1)


@dataclass(frozen=True)
class SadSettings:
    """Speech detection"""

    sad: str = allow_plugin(
        make_paper_field(
            "energy", "".join(f"{name}: {spec.summary}; " for name, spec in DETECTORS.items()) + "or a plugin."
        ),
        DETECTORS,
    )
    sad_model: str = make_field("", "A model from `diarkit train sad`, in place of the built-in one.")
    fusion_model: str = make_field("", "A model from `diarkit train fusion`, in place of the built-in one.")
    segmentation_model: str = make_model_field(
        "Neural: a directory, file or hub name, in place of pyannote's segmentation-3.0."
    )
    window_layers: int = make_field(
        2, "Neural: the number of windows that cover each frame. The model's cost grows with it.", 1, 10
    )
    speech_bias: float = make_field(0.5, "Trained detectors: nats added to each frame's speech score.", -math.inf)
    energy_on: float = make_field(6.0, "Energy: speech starts this many dB above the noise.")
    energy_off: float = make_field(3.0, "Energy: speech ends below this many dB above the noise.")
    energy_range: float = make_field(30.0, "Energy: speech lies within this many dB of the minute's peaks.")
    min_speech: float = make_field(0.2, "Shorter speech is dropped.", 0, 60)
    min_silence: float = make_field(1.0, "Shorter pauses are bridged.", 0, 60)
    padding: float = make_field(0.02, "Added at both ends of speech.", 0, 60)


@dataclass(frozen=True)
class FeatureSettings:
    """Cepstra"""

    scale: Literal["mel", "linear"] = make_paper_field("mel", "Spacing of the filters: MFCC or LFCC.")
    num_ceps: int = make_paper_field(19, "Coefficients in each frame.", 1, 127)
    skip_c0: bool = make_paper_field(True, "Start at the first coefficient, so that loudness is left out.")
    use_energy: bool = make_field(True, "Unless it is skipped, c0 is replaced by the log energy, as in Kaldi.")
    frame_length: float = make_paper_field(30.0, "Window length, in milliseconds.", 10, 100)
    window_type: Literal["povey", "hamming", "hanning"] = make_field("povey", "Shape of the window.")
    preemphasis_coefficient: float = make_field(0.97, "Pre-emphasis coefficient.", 0, 1)
    num_mel_bins: int = make_field(40, "Number of triangular filters.", 3, 128)
    low_freq: float = make_field(20.0, "Lower edge of the filters, in Hz.", 0, 7000)
    high_freq: float = make_field(0.0, "Upper edge, in Hz; if 0 or negative, an offset from 8000.", -math.inf, 8000)
    cepstral_lifter: float = make_field(22.0, "Liftering; 0 for none.")
    snip_edges: bool = make_field(False, "Start each window at its frame, as Kaldi does, rather than centre it there.")

    @property
    def top_freq(self) -> float:
        return self.high_freq if self.high_freq > 0 else 8000 + self.high_freq

    def __post_init__(self) -> None:
        if self.num_ceps + self.skip_c0 > self.num_mel_bins:
            raise SettingsError(f"--num-ceps={self.num_ceps} needs more filters; raise --num-mel-bins")
        if self.top_freq <= self.low_freq:
            raise SettingsError(f"--high-freq must lie above --low-freq={self.low_freq:g}; got {self.top_freq:g} Hz")


@dataclass(frozen=True)
class DelaySettings:
    """Delay features in the lia system"""

    delay_weight: float = make_paper_field(
        0.0, "Weight of the delays against the cepstra: 0.1 combines them, 1 is delays alone.", 0, 1
    )
    delay_reference: Literal["first", "correlated"] = make_paper_field(
        "correlated", "The first channel (the SDM), or the one best correlated with the others."
    )
    delay_window: float = make_paper_field(0.2, "Length of the frames.", 0.1, 4)
    delay_median: float = make_field(0.5, "Length of the median filter.", 0, 10)
