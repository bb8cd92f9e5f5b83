"""A model that diarkit 0.3.0 adapted to the real clip ES2002a_spliced, and its voiceprint of the synthetic `ann`."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from outside import SHARED, needs_shared
from signals import RATE, synthesize_meeting, write_audio_file

import diarkit
from diarkit.audio.blocks import audio_from_array
from diarkit.features.frame_embeddings import embed_frames
from diarkit.features.levels import Levels
from diarkit.formats.model_file import EMBEDDER, read_model, write_model
from diarkit.identification.enrolled_speakers import EnrolledSpeakers
from diarkit.identification.voiceprints import read_voiceprints
from diarkit.models.fusion_model import CLUSTERING, GENERIC_CLUSTERING, load_fusion_model

STORED = Path(__file__).parent / "samples/v0.3.0"
SAMPLES, TURNS = synthesize_meeting()


def compute_der(turns):
    return diarkit.score({"m": TURNS}, turns).overall.der


@needs_shared
def test_adapted_model_keeps_its_detector_and_scores_no_worse():
    path = STORED / "fusion.npz"
    content = path.read_bytes()
    clip = SHARED / "meetings/real/ES2002a_spliced.flac"
    results = {clip.stem: diarkit.diarize(clip, model=path)}, STORED / "fusion.rttm"
    der, released_der = (diarkit.score(clip.with_suffix(".rttm"), result).overall.der for result in results)
    assert der <= released_der
    model = load_fusion_model(str(path))
    assert np.array_equal(model.detector.arrays["kernel0"], read_model(path).arrays["listener/kernel0"])
    assert model.embedding.model_id == load_fusion_model().embedding.model_id
    assert path.read_bytes() == content


def test_user_trained_embedding_is_kept_with_the_generic_calibration(tmp_path):
    stored = read_model(STORED / "fusion.npz")
    reversed_outputs = {key: stored.arrays[key][..., ::-1] for key in (f"{EMBEDDER}/kernel7", f"{EMBEDDER}/bias7")}
    write_model(tmp_path / "model.npz", replace(stored, arrays=stored.arrays | reversed_outputs))
    model = load_fusion_model(str(tmp_path / "model.npz"))
    assert np.array_equal(model.embedding.arrays["bias7"], reversed_outputs[f"{EMBEDDER}/bias7"])
    assert model.constants[CLUSTERING] == model.constants[GENERIC_CLUSTERING]
    assert compute_der({"m": diarkit.diarize(SAMPLES, sample_rate=RATE, model=tmp_path / "model.npz")}) < 5


def test_stored_network_reproduces_its_embeddings():
    levels = Levels.from_audio(audio_from_array(SAMPLES[:, : 4 * RATE], RATE), np.ones(200, bool))
    embeddings = embed_frames(
        levels, EnrolledSpeakers.from_voiceprints(read_voiceprints(STORED / "team.prints")).network
    )
    np.testing.assert_allclose(embeddings[::10], np.load(STORED / "embeddings.npy"), atol=0.02)


@pytest.mark.parametrize("model", [None, STORED / "fusion.npz"])
def test_stored_voiceprints_identify_and_accept_new_enrolments(tmp_path, model):
    path = shutil.copy(STORED / "team.prints", tmp_path)
    assert diarkit.diarize(SAMPLES, sample_rate=RATE, voiceprints=path).speakers == ["Ann", "spk01"]
    diarkit.enrol(
        path,
        write_audio_file(tmp_path / "bob.wav", synthesize_meeting(seed=5, pattern=(("bob", 15),))[0]),
        name="Bob",
        model=model,
    )
    assert diarkit.diarize(SAMPLES, sample_rate=RATE, voiceprints=path).speakers == ["Ann", "Bob"]
