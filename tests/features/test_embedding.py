"""The shipped speaker embedding."""

import json

import numpy as np
import soundfile
from outside import SHARED, needs_shared
from signals import RATE, write_audio_file

from diarkit.audio.source import open_entry
from diarkit.features.frame_embeddings import embed_frames
from diarkit.features.levels import Levels
from diarkit.features.transforms import l2_normalize
from diarkit.formats.model_file import BUILTIN_MODEL_DIRECTORY
from diarkit.models.fusion_model import CALIBRATION_PATH, load_fusion_model


def test_calibration_matches_shipped_model_ids():
    model_ids = {part: network.model_id for part, network in load_fusion_model().networks.items()}
    assert json.loads(CALIBRATION_PATH.read_bytes())["model_ids"] == model_ids


def test_shipped_models_meet_size_and_lookahead_limits():
    assert sum(path.stat().st_size for path in BUILTIN_MODEL_DIRECTORY.iterdir()) < 5e6
    assert load_fusion_model().embedding.context_frames * 0.04 <= 0.5


def embed_two_second_windows(samples, path):
    audio = open_entry("m", str(write_audio_file(path, samples)))
    frames = embed_frames(Levels.from_audio(audio, np.ones(audio.frames // 2, bool)), load_fusion_model().embedding)
    return l2_normalize(frames.astype(np.float32).reshape(-1, 50, frames.shape[1]).sum(axis=1))


@needs_shared
def test_embedding_separates_ten_speakers_at_any_gain(tmp_path):
    files = sorted((SHARED / "meetings/voices").glob("*.opus"))[:10]
    samples = np.concatenate([soundfile.read(file, 12 * RATE, dtype="float32")[0] for file in files])
    vectors = embed_two_second_windows(samples, tmp_path / "a.wav")
    nearest = (vectors @ vectors.T - 2 * np.eye(60)).argmax(axis=1)
    assert (nearest // 6 == np.arange(60) // 6).mean() > 0.95
    assert (vectors * embed_two_second_windows(4 * samples / 9, tmp_path / "b.wav")).sum(axis=1).min() > 0.99
