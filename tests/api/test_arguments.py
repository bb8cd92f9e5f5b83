"""A Python argument of the wrong type is an InputError that names it."""

from pathlib import Path

import numpy as np
import pytest
from signals import RATE

import diarkit

TURNS = [diarkit.Turn(0, 1, "a")]
SAMPLES = {"audio": np.zeros(9), "sample_rate": RATE}
VALID_ARGUMENTS = {
    "diarize": SAMPLES,
    "beamform": SAMPLES,
    "run_stage": {"name": "sad", "data": "data", "out": "out"},
    "to_rttm": {"turns": TURNS, "recording": "m"},
    "score": {"reference": TURNS, "hypothesis": TURNS},
    "convert": {"hypothesis": TURNS, "to": "csv"},
    "write_report": {"data": "m.wav", "hypothesis": TURNS, "output": "m.html"},
    "attribute": {"hypothesis": TURNS, "transcript": "m.srt"},
    "to_transcript": {"transcripts": {}},
    "DataDir": {"path": "data"},
}
INVALID_ARGUMENTS = {
    "diarize": [
        ("sample_rate", "16000"), ("sample_rate", True), ("nj", "2"), ("nj", 1.5), ("nj", None), ("uem", 5),
        ("uem", (0, 30)), ("tracks", "false"), ("config", 5), ("model", 5), ("model", [5]), ("audio", None),
        ("audio", 5), ("audio", {1.5}), ("audio", ["a.wav", 5]), ("audio", [[0.0], [0.0, 0.0]]),
        ("system", np.arange(2)),
    ],
    "beamform": [("sample_rate", "16000"), ("nj", "2")],
    "run_stage": [("name", ["sad"]), ("data", 5), ("out", None), ("nj", "2"), ("cmd", ["run.pl"])],
    "to_rttm": [("turns", 5), ("turns", [5]), ("turns", "m.rttm"), ("recording", 5)],
    "score": [("collar", "x"), ("collar", None), ("skip_overlap", "no"), ("uem", 5), ("reference", 5)],
    "convert": [("to", 5), ("meetings", 5), ("meetings", "m1"), ("meetings", [1])],
    "write_report": [("data", 5), ("output", None), ("collar", "x"), ("nj", "2"), ("note", 5), ("unscored", 5)],
    "attribute": [("transcript", 5), ("meeting", 5)],
    "to_transcript": [("transcripts", 5), ("transcripts", {"m": [5]}), ("to", ["srt"])],
    "DataDir": [("path", None)],
}  # fmt: skip


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [(key, *case) for key in INVALID_ARGUMENTS for case in INVALID_ARGUMENTS[key]],
    ids=str,
)
def test_type_error_names_the_parameter(function, name, value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(diarkit.InputError, match=rf"^(--)?{name} (takes|is one of) "):
        getattr(diarkit, function)(**VALID_ARGUMENTS[function] | {name: value})
    assert not list(Path().iterdir())


def test_integer_model_is_not_treated_as_a_filename():
    with pytest.raises(diarkit.InputError, match="--fusion-model takes a path, not 5"):
        diarkit.diarize(**SAMPLES, fusion_model=5)


def test_numpy_scalars_plain_tuples_and_iterators_are_accepted():
    for uem in np.array([[0, 1]]), [[0, 1]], iter([(0, 1)]):
        assert diarkit.diarize([0.0] * 9, sample_rate=np.float32(RATE), nj=np.int64(1), tracks=np.False_, uem=uem) == []
    assert diarkit.score({"m": [(0, 1, "a")]}, iter(TURNS), collar=0, skip_overlap=1).overall.der == 0
    assert diarkit.to_rttm(iter([(0, 1, "a")]), "m") == diarkit.to_rttm(TURNS, "m") != ""
