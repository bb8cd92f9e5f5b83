"""The two detectors with trained GMMs: ICSI's (section 2.2) and LIA's (section 2.1)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.config import FeatureSettings, SadSettings
from diarkit.features.cepstra import compute_cepstra
from diarkit.features.levels import group_frames_by_minute
from diarkit.features.transforms import append_deltas
from diarkit.formats.model_file import find_model
from diarkit.models.gmm import Frames, Gmm, accumulate_statistics, adapt_means, compute_log_likelihoods, expand_frames
from diarkit.models.viterbi import decode_viterbi
from diarkit.sad.hearing import Hearing
from diarkit.timeline import Floats, Mask, split_range

# 12 coefficients and c0 for the energy.
_CEPSTRUM_SETTINGS = FeatureSettings(num_ceps=13, skip_c0=False, use_energy=False, num_mel_bins=24, low_freq=100.0)
DETECTOR_FEATURE_SETTINGS = {
    "hmm": replace(_CEPSTRUM_SETTINGS, cepstral_lifter=0.0),
    "lia": replace(_CEPSTRUM_SETTINGS, cepstral_lifter=0.0, scale="linear", frame_length=20.0, high_freq=4000.0),
}
CLASS_NAMES = ("other", "speech")

NOISE_PERCENTILE = 5
MAX_C0_RANGE = 35.0  # from the noise to the 99th percentile
SILENT_C0 = -40.0  # digital silence gives -78, and the rounding to 16 bits alone about 10
DERIVATIVE_CONTEXT_FRAMES = 8  # on each side: about a syllable in all
MAX_LOG_RATIO = 3.0  # nats; limits the weight of one frame against its neighbours
HMM_STATES_PER_CLASS = 3
SWITCH_COST = 30.0
ADAPTATION_PASS_COUNT = 3
RELEVANCE_FRAMES = 1000.0
BLOCK_FRAMES = 1 << 14


def extract_detector_features(signal: Audio, region: Mask, detector: str) -> tuple[Floats, Mask]:
    """Return cepstra with two derivatives for the frames in `region` that are not digital silence, and their mask.

    The energy is relative to each minute's noise, so that the gain cancels.
    """
    static = compute_cepstra(signal, region, DETECTOR_FEATURE_SETTINGS[detector])
    frame_mask = region & (static[:, 0] > SILENT_C0)
    for minute in group_frames_by_minute(frame_mask):
        noise_c0, peak_c0 = np.percentile(static[minute, 0], [NOISE_PERCENTILE, 99])
        static[minute, 0] -= max(noise_c0, peak_c0 - MAX_C0_RANGE)
    if not frame_mask.any():
        return np.zeros((0, 3 * static.shape[1]), np.float32), frame_mask
    return append_deltas(static[frame_mask], 2, DERIVATIVE_CONTEXT_FRAMES), frame_mask


def detect_by_hmm(meeting: Hearing, settings: SadSettings) -> Mask:
    """Decode two classes once, each as a chain of three states."""
    features, speech = extract_detector_features(meeting.signal, meeting.region, "hmm")
    speech[speech] = _decode_speech(_load_class_models("hmm", settings), features, settings, HMM_STATES_PER_CLASS)
    return speech


def detect_by_adaptation(meeting: Hearing, settings: SadSettings) -> Mask:
    """Alternate between decoding two states and adapting their models to the recording."""
    features, speech = extract_detector_features(meeting.signal, meeting.region, "lia")
    prior_models = _load_class_models("lia", settings)
    is_speech = _decode_speech(prior_models, features, settings)
    for _ in range(ADAPTATION_PASS_COUNT):
        models = [_adapt_model(gmm, features[is_speech == state]) for state, gmm in enumerate(prior_models)]
        is_speech = _decode_speech(models, features, settings)
    speech[speech] = is_speech
    return speech


def _adapt_model(gmm: Gmm, features: Floats) -> Gmm:
    block_sums = (accumulate_statistics(gmm, frames) for frames in _expand_blocks(features))
    return adapt_means(gmm, sum(block_sums, np.zeros(gmm.coefficients.shape)), RELEVANCE_FRAMES)


def _load_class_models(detector: str, settings: SadSettings) -> list[Gmm]:
    model = find_model("sad", settings.sad_model)
    return [
        Gmm(**model.get_part(f"{detector}_{name}", vars(DETECTOR_FEATURE_SETTINGS[detector]))) for name in CLASS_NAMES
    ]


def _expand_blocks(features: Floats) -> Iterator[Frames]:
    return (expand_frames(features[start:stop]) for start, stop in split_range(0, len(features), BLOCK_FRAMES))


def _score_frames(gmm: Gmm, features: Floats) -> Floats:
    return np.concatenate([np.zeros(0), *(compute_log_likelihoods(gmm, frames) for frames in _expand_blocks(features))])


def _decode_speech(models: list[Gmm], features: Floats, settings: SadSettings, min_frames: int = 1) -> Mask:
    non_speech_scores, speech_scores = (_score_frames(gmm, features) for gmm in models)
    log_ratios = np.clip(speech_scores - non_speech_scores, -MAX_LOG_RATIO, MAX_LOG_RATIO) + settings.speech_bias
    return decode_viterbi(np.stack([0 * log_ratios, log_ratios], axis=1), min_frames, SWITCH_COST) == 1
