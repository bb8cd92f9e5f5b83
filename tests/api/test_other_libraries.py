"""Interoperability with other libraries, tested against their real classes."""

import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from outside import ROOT
from signals import synthesize_meeting

import diarkit
from diarkit import Turn

TURNS = [Turn(0.0, 2.0, "Ann"), Turn(1.5, 2.0, "Bob"), Turn(2.0, 4.0, "Bob")]
WORDS = [(0.2, 0.9, " Good"), (0.9, 1.4, " morning."), (2.5, 3.0, " Hello.")]
EXPECTED_SEGMENTS = [("Ann", "Good morning."), ("Bob", "Hello.")]


def test_turns_round_trip_through_pyannote():
    core = pytest.importorskip("pyannote.core")
    turns = [*TURNS, Turn(2.0, 4.0, "Cy")]
    annotation = diarkit.to_annotation(turns, uri="m")
    assert isinstance(annotation, core.Annotation) and annotation.uri == "m"
    assert annotation.label_duration("Bob") == 2.5 and diarkit.from_annotation(annotation) == turns
    assert diarkit.score(annotation, turns).overall.der == diarkit.score({"m": annotation}, turns).overall.der == 0
    result = diarkit.diarize(synthesize_meeting()[0], sample_rate=16000, speech=annotation.get_timeline())
    assert (result[0].start, result[-1].end) == (0, 4)


def get_speaker_texts(result):
    assert all(word["speaker"] == segment["speaker"] for segment in result.segments for word in segment["words"])
    return [(segment["speaker"], segment["text"]) for segment in result.segments]


def test_attribute_accepts_whisperx_result_with_numpy_times_and_an_unaligned_word():
    words = [
        {"start": np.float32(start), "end": np.float64(end), "word": word.strip(), "score": np.float32(1)}
        for start, end, word in WORDS
    ]
    words.insert(1, {"word": "2"})
    result = {"segments": [{"start": 0.2, "end": 3.0, "text": " Good 2 morning. Hello.", "words": words}]}
    assert get_speaker_texts(diarkit.attribute(TURNS, result)) == [("Ann", "Good 2 morning."), ("Bob", "Hello.")]
    assert "speaker" not in result["segments"][0]


def test_attribute_accepts_faster_whisper_segments():
    classes = pytest.importorskip("faster_whisper.transcribe")
    words = [classes.Word(np.float64(start), np.float64(end), text, np.float64(0.9)) for start, end, text in WORDS]
    segment = classes.Segment(1, 0, 0.2, 3.0, " Good morning. Hello.", [1], -0.1, 1.0, 0.0, words, 0.0)
    for transcript in [segment], iter([segment]), (iter([segment]), object()):
        assert get_speaker_texts(diarkit.attribute(TURNS, transcript)) == EXPECTED_SEGMENTS


def test_attribute_rejects_a_list_of_strings():
    with pytest.raises(diarkit.InputError, match="must be a list of objects"):
        diarkit.attribute(TURNS, ["Good morning."])


def test_documented_example_replaces_the_whisperx_diarizer(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyannote.audio", SimpleNamespace(Pipeline=None))  # for the replaced part
    whisperx = pytest.importorskip("whisperx.diarize")
    example = re.search(r"```python\n(import pandas.*?)```", (ROOT / "docs/service.md").read_text(), re.DOTALL)[1]
    segments = [
        {"start": start, "end": end, "text": "x", "words": [{"start": start, "end": end}]}
        for start, end, _ in synthesize_meeting()[1]
    ]
    namespace = {
        "diarkit": diarkit,
        "whisperx": whisperx,
        "audio": synthesize_meeting()[0][0],
        "result": {"segments": segments},
    }
    exec(example, namespace)
    assert [segment["words"][0]["speaker"] for segment in namespace["result"]["segments"]] == ["spk01", "spk02"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("step", ["diarize", "utterances", "link", "separate"])
def test_lhotse_imports_the_output_unchanged(data, tmp_path, step):
    lhotse = pytest.importorskip("lhotse")
    out = tmp_path / "exp"
    output = diarkit.run_stage("diarize", data, out)
    if step != "diarize":
        inputs = [data, out] if step == "separate" else [out]
        getattr(diarkit, step)(*inputs, tmp_path / step)
        output = diarkit.DataDir(tmp_path / step)
    if step == "diarize":
        subprocess.run(["lhotse", "kaldi", "import", output.path, "16000", tmp_path / "manifests"], check=True)
    recordings, supervisions, _ = lhotse.load_kaldi_data_dir(output.path, 16000)
    lhotse.validate_recordings_and_supervisions(recordings, supervisions)
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions).trim_to_supervisions().to_eager()
    assert sorted(cuts.ids) == output.segments.ids and next(iter(cuts)).load_audio().any()
