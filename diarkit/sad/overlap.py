"""The speech and overlap detector: a network that counts the speakers in each 20 ms frame."""

import numpy as np
from scipy import special

from diarkit.features.frame_embeddings import STRIDE, Array
from diarkit.features.levels import Levels
from diarkit.models.frame_network import FrameNetwork
from diarkit.models.viterbi import decode_viterbi
from diarkit.timeline import Floats, Labels, Mask

COUNT_CLASSES = 3  # no speaker, one speaker, overlap
BLOCK_FRAMES = 1500  # of 40 ms


def normalize_to_levels(bands: Array, noise_level: Array, loud_level: Array) -> tuple[Array, Array]:
    """Return the log `bands` relative to the level of the noise and to that of loud speech, band by band."""
    return (bands - noise_level).clip(-2, 14) / 3 - 0.7, (bands - loud_level).clip(-14, 6) / 3 + 1


def run_detector(levels: Levels, region: Mask, network: FrameNetwork) -> Floats:
    """Return the (frames, 3) posteriors of the speaker count. Nobody speaks outside `region` or in silence."""

    def get_inputs(frames: Labels) -> Floats:
        frames = frames.clip(max=len(region) - 1)
        bands = levels.bands[frames].astype(np.float32)
        return np.hstack(normalize_to_levels(bands, levels.noise[levels.minute_indices[frames]], levels.loud))

    logits = np.empty((-(-len(region) // STRIDE), STRIDE * COUNT_CLASSES), np.float32)
    network.run_in_blocks(logits, BLOCK_FRAMES, get_inputs, "detector")
    counts = special.softmax(logits.reshape(-1, COUNT_CLASSES)[: len(region)], axis=1)
    counts[~(region & levels.bands.any(axis=1))] = 1, 0, 0
    return counts


def decode_speech(counts: Floats, switch_cost: float) -> Mask:
    """Return the frames of speech: the Viterbi path through its log odds, where a change costs `switch_cost` nats."""
    log_odds = special.logit((1 - counts[:, 0]).clip(0.01, 0.99))
    return decode_viterbi(np.stack([np.zeros_like(log_odds), log_odds], axis=1), switch_cost=switch_cost) == 1
