"""Embedders that read the audio: ONNX models of the WeSpeaker or 3D-Speaker kind, and the user's functions."""

import copy
import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from diarkit.audio.blocks import INT16_SCALE, Audio, InMemoryAudio
from diarkit.audio.files import get_file_state
from diarkit.config.catalogue import PLUGIN_NAME_PATTERN
from diarkit.config.clustering import BUILTIN_EMBEDDING
from diarkit.config.plugins import load_plugin
from diarkit.embedding.embedder import SpeakerEmbedder
from diarkit.errors import InputError
from diarkit.features.bands import measure_gain
from diarkit.features.spectrum import POWER_FLOOR, band_spectra, filterbank, window
from diarkit.formats.onnx_model import OnnxModel, locate_model
from diarkit.parallel.progress import track_progress
from diarkit.parallel.threads import map_threads
from diarkit.timeline import HOP_SAMPLES, Floats, Labels, Mask, subsample

EXPECTED_SIGNATURE = "a speaker embedding model, from (batch, frames, 80) filterbanks to (batch, dims)"
BAND_COUNT = 80
WINDOW_SAMPLES = 400
MIN_FRAMES = 100  # shorter inputs are repeated
PROBE_FRAME_COUNTS = MIN_FRAMES, 150
NAMED_EMBEDDINGS = {
    "campplus": "csukuangfj/speaker-embedding-models/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
    "@0743f301363dec56491a490f6d6cbc9d67f9a3bf"
}
WESPEAKER_INPUT_NAMES = "feats", "input_features"  # in its own export, and in that for Transformers.js


class AudioEmbedder(SpeakerEmbedder):
    """Embeds the samples of each set of frames, joined end to end, at a level that is normalized over `region`."""

    signal: Audio
    region: Mask

    @property
    def fingerprint(self) -> str:
        """What identifies the model in a voiceprint file."""
        return self.model_id

    def bind_audio(self, signal: Audio, region: Mask) -> "AudioEmbedder":
        """Return a copy that embeds the frames of `signal`."""
        embedder = copy.copy(self)
        embedder.signal = signal
        embedder.region = region
        return embedder

    @abstractmethod
    def embed_samples(self, samples: Floats) -> Floats:
        """Return the vector of 16 kHz float32 `samples`."""

    def embed(self, frame_sets: Sequence[Labels]) -> Floats:
        gain = np.float32(measure_gain(self.signal, subsample(self.region)) ** 0.5)

        def embed_frames(frames: Labels) -> Floats:
            samples = self.signal.read(int(frames[0]) * HOP_SAMPLES, (int(frames[-1]) + 1) * HOP_SAMPLES)[0]
            return self.embed_samples(gain * samples.reshape(-1, HOP_SAMPLES)[frames - frames[0]].ravel())

        vectors = list(map_threads(embed_frames, track_progress("xvectors", frame_sets)))
        for vector in vectors:
            if vector.shape != (self.dimension,) or not np.isfinite(vector).all():
                raise InputError(
                    f"--embedding-model {self.model_id} must return {self.dimension} finite values for every segment; "
                    f"got shape {vector.shape} with {np.count_nonzero(~np.isfinite(vector))} NaN or infinite"
                )
        return np.array(vectors, np.float32).reshape(-1, self.dimension)


class OnnxEmbedder(AudioEmbedder):
    """Gives the model at `path` Kaldi's log mel filterbanks, mean-normalized, as in the model's training."""

    def __init__(self, path: str) -> None:
        self.model_id = Path(path).name
        self.model = OnnxModel(path, EXPECTED_SIGNATURE)
        shapes = [self.model(np.zeros((1, count, BAND_COUNT), np.float32)).shape for count in PROBE_FRAME_COUNTS]
        if len(shapes[0]) != 2 or shapes[0][1] < 2 or shapes[0] != shapes[1]:
            raise self.model.make_error(f"inputs of {PROBE_FRAME_COUNTS} frames give the shapes {shapes}")
        self.dimension = shapes[0][1]
        default_framework = "wespeaker" if self.model.input_name in WESPEAKER_INPUT_NAMES else ""
        self.is_wespeaker = self.model.metadata.get("framework", default_framework) == "wespeaker"  # sherpa-onnx's key

    @property
    def fingerprint(self) -> str:
        return f"onnx-{hashlib.sha256(Path(self.model.path).read_bytes()).hexdigest()[:12]}"

    def compute_inputs(self, samples: Floats) -> Floats:
        """WeSpeaker uses Hamming's window on the int16 scale; 3D-Speaker uses Povey's on samples in [-1, 1]."""
        audio = InMemoryAudio(samples[None] if self.is_wespeaker else samples[None] / np.float32(INT16_SCALE))
        banks = compute_filterbanks(audio, np.ones(audio.frames, bool), "hamming" if self.is_wespeaker else "povey")
        return np.resize(banks - banks.mean(axis=0), (max(len(banks), MIN_FRAMES), BAND_COUNT))

    def embed_samples(self, samples: Floats) -> Floats:
        return self.model(self.compute_inputs(samples)[None])[0]


class PluginEmbedder(AudioEmbedder):
    """Calls `module:function` with the samples of each segment."""

    def __init__(self, name: str) -> None:
        self.model_id = name
        self.function = load_plugin(name)
        probe = self.embed_samples(0.1 * np.random.default_rng(0).standard_normal(MIN_FRAMES * HOP_SAMPLES, np.float32))
        if probe.ndim != 1 or probe.size < 2:
            raise InputError(f"--embedding-model {name} must return a vector of 2 or more numbers; got {probe.shape}")
        self.dimension = probe.size

    def embed_samples(self, samples: Floats) -> Floats:
        result = self.function(samples)
        try:
            return np.asarray(result, np.float32).squeeze()
        except (TypeError, ValueError):
            raise InputError(
                f"--embedding-model {self.model_id} must return a vector of numbers; got {type(result).__name__}"
            ) from None


def locate_embedding(name: str) -> str:
    """Return the path of the model `name`, or the name of a plugin, after checking that it gives embeddings."""
    if name == BUILTIN_EMBEDDING:
        return name
    if Path(name).exists() or not PLUGIN_NAME_PATTERN.fullmatch(name):
        name = str(locate_model(name if Path(name).exists() else NAMED_EMBEDDINGS.get(name, name), "--embedding-model"))
    load_embedder(name)
    return name


def load_embedder(name: str) -> AudioEmbedder:
    """Load `module:function` or the path of an ONNX model, and check what it returns."""
    return (
        PluginEmbedder(name) if PLUGIN_NAME_PATTERN.fullmatch(name) else _load_onnx_embedder(name, get_file_state(name))
    )


@lru_cache(maxsize=2)
def _load_onnx_embedder(path: str, state: object) -> OnnxEmbedder:
    return OnnxEmbedder(path)


def open_embedder(signal: Audio, region: Mask, name: str) -> AudioEmbedder:
    return load_embedder(name).bind_audio(signal, region)


def compute_filterbanks(signal: Audio, frame_mask: Mask, window_type: str) -> Floats:
    """Return (frames, 80), as `compute-fbank-feats --dither=0 --num-mel-bins=80 --snip-edges=false` does."""
    bank = filterbank(WINDOW_SAMPLES, BAND_COUNT, 20, 8000)
    blocks = band_spectra(signal, frame_mask, window(window_type, WINDOW_SAMPLES), bank, 0.97)
    return np.concatenate([np.log(np.maximum(power, POWER_FLOOR)) for _, power, _ in blocks])
