"""Labels that do not fit the audio: those of another recording, and those that run past its end."""

import json
import re
from pathlib import Path

import pytest
from outcomes import write_diarization_result
from signals import RATE, synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit import InputError, to_rttm, write_report

SAMPLES = synthesize_meeting(pattern=(("ann", 2), ("bob", 2)))[0][:, : 5 * RATE]
HYPOTHESIS = [(1, 3, "a"), (4, 5, "b")]
REFERENCE = [(1, 3, "ann"), (4, 7, "bob"), (8, 9, "eve")]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio_file(tmp_path / "a.wav", SAMPLES)
    for name, text in {
        "hyp.rttm": to_rttm(HYPOTHESIS, "a"),
        "ref.rttm": to_rttm(REFERENCE, "a"),
        "other.rttm": to_rttm(HYPOTHESIS, "other"),
        "other.uem": "other 1 0 3\n",
        "other.ctm": "other 1 1 1 word\n",
    }.items():
        Path(name).write_text(text)


def test_report_accepts_another_id_only_with_meeting_option(cli):
    arguments = "report", "a.wav", "other.rttm", "-o", "x.html", "--no-audio"
    stderr = cli(*arguments, status=1).stderr
    assert "other.rttm:1: no id" in stderr and "--meeting other" in stderr and not Path("x.html").exists()
    cli(*arguments, "--meeting", "other")
    page = Path("x.html").read_text()
    assert re.search(r'"id": ?"other"', page) and re.search(r"\[1.0, ?3.0, ?null", page)


def test_diarize_accepts_another_uem_id_only_with_meeting_argument():
    with pytest.raises(InputError, match=r"other.uem:1: no id"):
        diarkit.diarize("a.wav", uem="other.uem")
    assert diarkit.diarize("a.wav", uem="other.uem", meeting="other") == diarkit.diarize("a.wav", uem=[(0, 3)])


def test_attribute_accepts_another_ctm_id_only_with_meeting_argument():
    with pytest.raises(InputError, match=r"other.ctm:1: no id .* --meeting a"):
        diarkit.attribute("hyp.rttm", "other.ctm")
    for turns, options in ("hyp.rttm", {"meeting": "a"}), (HYPOTHESIS, {}):
        ((cue,),) = diarkit.attribute(turns, "other.ctm", **options).values()
        assert cue.speaker == "a"


def write_data_dir(**tables):
    return write_tables(Path("data"), wav=["a a.wav"], rttm=to_rttm(REFERENCE, "a").splitlines(), **tables)


@pytest.mark.parametrize(
    "make_inputs",
    [
        lambda: ("ref.rttm", write_diarization_result(Path("exp"), {"a": HYPOTHESIS}, reco2dur=["a 5"])),
        lambda: (write_data_dir(), "hyp.rttm"),
        lambda: (write_data_dir(uem=["a 1 0 6", "a 1 8 9"]), HYPOTHESIS),
    ],
)
def test_labels_are_clipped_if_the_duration_is_known(make_inputs, caplog):
    scores = diarkit.score(*make_inputs())
    assert (scores.overall.der, scores.overall.jer, scores.overall.reference_speakers) == (0, 0, 2)
    assert "clipped to the audio" in str(scores.protocol) and "so it is clipped: a at 5.00 s" in caplog.text


def test_score_command_and_report_state_the_clipping(cli):
    assert json.loads(cli("score", write_data_dir(), "hyp.rttm", "--json").stdout)["protocol"]["clipped"] is True
    page = write_report("a.wav", "hyp.rttm", "x.html", reference="ref.rttm", audio="none").page.read_text()
    assert "no UEM, labels clipped to the audio" in page and "<dd>0.00" in page.partition('data-figure="der"')[2][:200]


def test_labels_are_not_clipped_if_the_duration_is_uncertain(monkeypatch, caplog):
    assert diarkit.score("ref.rttm", "hyp.rttm").overall.der == 50
    assert not diarkit.score(write_data_dir(), HYPOTHESIS, uem=[(0, 5.005)]).protocol.clipped
    monkeypatch.setattr("diarkit.stages.label_sets.read_entry_duration", lambda _: 2.0)
    assert not diarkit.score("data", HYPOTHESIS, uem=[(0, 5)]).protocol.clipped
    write_tables(Path("data"), wav=["a a.wav", "b a.wav"], reco2meeting=["a a", "b a"], reco2dur=["a 5", "b 5"])
    assert diarkit.score("data", HYPOTHESIS).overall.der == 50 and not caplog.text
