"""Data directories, archives and models written by diarkit 0.2.0 can be read, and later stages can use them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from signals import synthesize_meeting

import diarkit
from diarkit.datadir.validate import load_consistent_data_dir
from diarkit.formats.ark import read_matrix
from diarkit.formats.model_file import FORMAT_VERSION, read_model, write_model
from diarkit.models.fusion_model import load_fusion_model
from diarkit.stages.plan import Planner

STORED = Path(__file__).parent / "samples/v0.2.0"
ORIGINAL_DIRECTORY = "/tmp/v0.2.0"
STAGES = ["prepared", "beamform", "sad", "features", "diarize"]


@pytest.fixture
def stored(tmp_path):
    """A copy of the stored directories, with the paths in their tables rewritten to its location."""
    copy = shutil.copytree(STORED, tmp_path / "stored", ignore=shutil.ignore_patterns("models"))
    for table in [*copy.glob("*/*.scp"), *copy.glob("*/meeting2origin")]:
        table.write_text(table.read_text().replace(ORIGINAL_DIRECTORY, str(copy)))
    return copy


def compute_der(rttm):
    """Return the DER against the output of 0.2.0, which used different networks."""
    return diarkit.score(STORED / "diarize/rttm", rttm).overall.der


@pytest.mark.parametrize("stage", STAGES)
def test_diarize_continues_from_each_stored_stage(stored, stage):
    load_consistent_data_dir(stored / stage)
    diarkit.run_stage("diarize", stored / stage, stored / "out")
    assert (stored / "out/rttm").read_text() == diarkit.to_rttm(diarkit.diarize(STORED / "m.flac"), "m")
    assert compute_der(stored / "out/rttm") < 5


def test_stage_reruns_into_stored_output_with_stored_settings(stored):
    diarkit.run_stage("diarize", stored / "features", stored / "diarize", config=STORED / "diarize/settings.conf")
    assert (stored / "diarize/rttm").read_text() == diarkit.to_rttm(diarkit.diarize(STORED / "m.flac"), "m")


def test_stored_signal_is_reused_but_not_the_old_detector_output(monkeypatch):
    states = json.loads((STORED / "file_states.json").read_text())
    data = diarkit.DataDir(STORED / "features")
    planner = Planner("diarize", data, {})
    monkeypatch.setattr(planner, "stat_file", states.get)
    task = planner.plan_task(data.meetings["m"])
    assert task.wav and task.speech is None and not task.streams


def test_stored_archives_have_the_expected_shapes(stored):
    shapes = {
        scp.stem: read_matrix(scp.read_text().split()[1]).shape
        for scp in [*stored.glob("features/*.scp"), *stored.glob("beamform/*.scp")]
        if scp.with_suffix(".ark").exists()
    }
    assert shapes.pop("heard") == (450, 35) and shapes.pop("space") == (450, 48)
    assert {name: shape[1] for name, shape in shapes.items()} == {"feats": 19, "delays": 2, "weights": 2}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("sad", {"system": "icsi", "sad": "hmm"}),
        # The expected RTTM also depends on the speech detector model and speech_bias default of 0.2.0.
        (
            "ubm",
            {"system": "lia", "num_speakers": 2, "sad_model": STORED / "models/shipped_sad.npz", "speech_bias": 0.25},
        ),
    ],
)
def test_stored_gmms_reproduce_their_turns(kind, options, tmp_path):
    old_path = STORED / f"models/{kind}.npz"
    new_path = tmp_path / "new.npz"
    write_model(new_path, read_model(old_path))
    assert [read_format_version(old_path), read_format_version(new_path)] == [1, FORMAT_VERSION]
    for model in old_path, new_path:
        turns = diarkit.diarize(STORED / "m.flac", model=model, **options)
        assert diarkit.to_rttm(turns, "m") == old_path.with_suffix(".rttm").read_text()


def test_stored_fusion_model_keeps_its_detector_and_scores_no_worse(tmp_path, caplog):
    old_path = STORED / "models/fusion.npz"
    _, reference = synthesize_meeting(pattern=(("ann", 3), ("bob", 3)))
    write_model(tmp_path / "new.npz", read_model(old_path))
    turns = diarkit.diarize(STORED / "m.flac", model=old_path)
    assert "the shipped model is used with its detector" in caplog.text
    assert turns == diarkit.diarize(STORED / "m.flac", model=tmp_path / "new.npz")
    ders = [
        diarkit.score({"m": reference}, hypothesis).overall.der
        for hypothesis in ({"m": turns}, old_path.with_suffix(".rttm"))
    ]
    assert ders[0] <= ders[1]
    with np.load(old_path) as arrays:
        assert np.array_equal(load_fusion_model(str(old_path)).detector.arrays["kernel0"], arrays["listener/kernel0"])


def read_format_version(path):
    with np.load(path) as archive:
        return json.loads(str(archive["header"]))["version"]
