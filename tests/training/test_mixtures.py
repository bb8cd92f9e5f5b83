import json
import pickle
from functools import partial

import numpy as np
import pytest
from signals import RATE, synthesize_meeting, write_tables

import diarkit
from diarkit import DataDir, DiarkitError, InputError, run_stage
from diarkit.config import Settings
from diarkit.formats.model_file import BUILTIN_MODEL_DIRECTORY, FORMAT_VERSION, read_model
from diarkit.parallel.runner import JobConfig
from diarkit.stages.plan import Planner
from diarkit.stages.train import train_model
from diarkit.training.corpus import sample_frames


def test_trained_detector_follows_the_reference_labels(mono, tmp_path, cli):
    lines = [line for line in (mono / "rttm").read_text().splitlines() if "ann" in line]
    cli("train", "sad", write_tables(mono, rttm=lines), tmp_path / "ann.npz")
    samples, turns = synthesize_meeting(seed=3)
    for detector in "hmm", "lia":
        hypothesis = diarkit.diarize(samples, sample_rate=RATE, system="icsi", sad=detector, model=tmp_path / "ann.npz")
        assert diarkit.score([turn for turn in turns if turn.speaker == "ann"], hypothesis).overall.speech_error < 15

    sad = run_stage("sad", mono, tmp_path / "sad", system="lia", model=tmp_path / "ann.npz")
    assert Planner("diarize", sad, {"system": "lia"}).plan_task(sad.meetings["m"]).speech
    train_model("sad", DataDir(mono), tmp_path / "ann.npz", {}, JobConfig())
    assert Planner("diarize", sad, {"system": "lia"}).plan_task(sad.meetings["m"]).speech is None


def test_ubm_rejects_other_feature_settings(mono, tmp_path):
    model = tmp_path / "ubm.npz"
    train_model("ubm", DataDir(mono), model, {"num_ceps": 18}, JobConfig())
    diarize = partial(diarkit.diarize, tmp_path / "audio/m.wav", system="lia")
    assert diarize(model=model, num_ceps=18)
    with pytest.raises(InputError, match="trained with --num-ceps=18"):
        diarize(model=model)
    with pytest.raises(InputError, match="trained with --num-ceps=21"):
        diarize(num_ceps=18)


def test_sample_frames_is_bounded(data):
    frames = sample_frames(
        DataDir(data), Settings.from_options({"system": "lia"}), lambda front_end: {"x": front_end.features}, 500, nj=1
    )
    assert frames["x"].shape == (500, 21)


def test_training_needs_labels_and_overwrites_only_a_model(mono, tmp_path):
    with pytest.raises(DiarkitError, match="is not a model"):
        train_model("sad", DataDir(mono), mono / "rttm", {}, JobConfig())
    write_tables(mono, rttm=["SPEAKER m 1 1 2 <NA> <NA> ann <NA> <NA>"])
    with pytest.raises(InputError, match="too little to train on"):
        train_model("ubm", DataDir(mono), tmp_path / "x.npz", {}, JobConfig())
    (mono / "rttm").unlink()
    with pytest.raises(InputError, match="needs the reference"):
        train_model("sad", DataDir(mono), tmp_path / "x.npz", {}, JobConfig())
    assert not (tmp_path / "x.npz").exists()


def test_read_model_rejects_pickles_and_later_formats(tmp_path):
    header = {"version": 1, "kind": "sad", "features": {}}
    (tmp_path / "a.npz").write_bytes(pickle.dumps(header))
    np.savez(tmp_path / "b.npz", header=json.dumps(header), x=np.array([{}], object))
    np.savez(tmp_path / "c.npz", header=json.dumps(header | {"version": FORMAT_VERSION + 1}))
    for name, message in ("a", "not a model"), ("b", "not a model"), ("c", "later diarkit"):
        with pytest.raises(InputError, match=message):
            read_model(tmp_path / f"{name}.npz")


def test_shipped_gmms_are_under_2_mb():
    assert sum((BUILTIN_MODEL_DIRECTORY / f"{kind}.npz").stat().st_size for kind in ("sad", "ubm")) < 2e6
