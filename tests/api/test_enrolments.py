"""What an enrolment replaces, which names and turns it accepts, and external embeddings in voiceprints."""

import shutil

import numpy as np
import pytest
import soundfile
from outside import SHARED, needs_shared
from signals import RATE, synthesize_meeting, write_audio_file, write_tables
from typer.testing import CliRunner

import diarkit
from diarkit import InputError, Turn
from diarkit.cli import make_app
from diarkit.formats.exports import EXPORTS
from diarkit.identification.voiceprints import read_voiceprints
from diarkit.timeline import RatedTurn

PATTERN = (("ann", 8), ("bob", 8), ("ann", 8), ("bob", 8))
NAMES = {"ann": "Ann Lee", "bob": "Bo"}
REAL_MEETINGS = SHARED / "meetings/real"
PLUGIN = """
import numpy as np

def embed_pitch(samples):
    frames = np.resize(samples, (len(samples) // 640 + 1, 640))
    cepstra = np.fft.irfft(np.log(np.abs(np.fft.rfft(frames)) + 1e-6))
    return np.bincount(cepstra[:, 60:180].argmax(axis=1) // 10, minlength=12)

def embed_constant(samples):
    return np.ones(8)
"""


def run_cli(*arguments):
    result = CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False)
    assert not result.exit_code, result.output
    return result.stdout


def rename_turns(names):
    return [
        Turn(start, end, names[speaker])
        for start, end, speaker in synthesize_meeting(pattern=PATTERN)[1]
        if speaker in names
    ]


def list_sources(path):
    return [(enrolment.name, enrolment.source) for enrolment in diarkit.list_enrolments(path)]


@pytest.fixture
def audio(tmp_path):
    return write_audio_file(tmp_path / "m.wav", synthesize_meeting(pattern=PATTERN)[0])


@pytest.fixture
def later_audio(tmp_path):
    return write_audio_file(tmp_path / "later/m.wav", synthesize_meeting(seed=3, pattern=PATTERN)[0])


@pytest.fixture
def prints(tmp_path):
    return tmp_path / "team.prints"


def test_corrected_turns_replace_the_earlier_enrolment_of_a_renamed_file(audio, later_audio, prints, tmp_path):
    swapped_turns = rename_turns({"ann": "Bo", "bob": "Ann Lee"})
    diarkit.enrol(prints, audio, turns=[turn._replace(end=turn.end - 2) for turn in swapped_turns])
    diarkit.enrol(prints, shutil.copy(audio, tmp_path / "copy.wav"), turns=rename_turns(NAMES))
    assert list_sources(prints) == [("Ann Lee", "copy"), ("Bo", "copy")]
    assert diarkit.diarize(later_audio, voiceprints=prints).speakers == ["Ann Lee", "Bo"]
    diarkit.enrol(prints, audio, turns=rename_turns({"ann": "Ann Lee", "bob": "spk01"}))
    assert list_sources(prints) == [("Ann Lee", "m")]


def test_other_speech_and_other_audio_with_the_same_id_replace_nothing(audio, later_audio, prints):
    for speaker, name in NAMES.items():
        diarkit.enrol(prints, audio, turns=rename_turns({speaker: name}))
    diarkit.enrol(prints, later_audio, turns=rename_turns(NAMES))
    assert [person[:2] for person in diarkit.list_voiceprints(prints)] == [("Ann Lee", 2), ("Bo", 2)]
    rows = [line.split("\t") for line in run_cli("voiceprints", "list", prints, "--enrolments").splitlines()]
    assert [row[1:] for row in rows] == 2 * [["Ann Lee", "m", "16 s"]] + 2 * [["Bo", "m", "16 s"]]
    run_cli("voiceprints", "remove", prints, "--enrolments", *(row[0] for row in rows[1:]))
    assert [enrolment.id for enrolment in diarkit.list_enrolments(prints)] == [rows[0][0]]
    with pytest.raises(InputError, match="has no enrolment 'f00'"):
        diarkit.remove_enrolment(prints, "f00")


@pytest.mark.parametrize("export", EXPORTS)
def test_automatic_name_survives_each_format_and_is_enrolled_only_once_confirmed(audio, prints, tmp_path, export):
    turns = [RatedTurn.from_turn(turn, None, 0.91 if turn.speaker == "Bo" else None) for turn in rename_turns(NAMES)]
    path = tmp_path / f"m{EXPORTS[export].suffix}"
    path.write_text(diarkit.convert({"m": turns}, export))
    assert diarkit.convert(path, "rttm") == diarkit.to_rttm(turns, "m") and " Bo 0.910 " in diarkit.to_rttm(turns, "m")
    assert [name[:3] for name in diarkit.enrol(prints, audio, turns=path)] == ["Ann"]
    run_cli("enrol", prints, audio, "--turns", path, "--confirm", "Bo")
    assert len(diarkit.list_voiceprints(prints)) == 2
    diarkit.enrol(prints, audio, turns=path)
    assert len(diarkit.list_voiceprints(prints)) == 2


def test_results_with_only_automatic_names_are_refused(audio, later_audio, prints, tmp_path):
    diarkit.enrol(prints, audio, turns=rename_turns(NAMES))
    data = write_tables(tmp_path / "data", wav=[f"m {later_audio}"])
    run_cli("run", later_audio, "--voiceprints", prints, "--out-dir", tmp_path / "run")
    live = diarkit.Live(voiceprints=prints)
    for turns in (
        list(diarkit.diarize(later_audio, voiceprints=prints)),
        diarkit.run_stage("diarize", data, tmp_path / "hyp", voiceprints=prints).path,
        diarkit.link(tmp_path / "hyp", tmp_path / "linked").path,
        tmp_path / "run",
        live.push(soundfile.read(later_audio)[0]),
    ):
        with pytest.raises(InputError, match=r"is automatic, and none is confirmed: Ann.Lee"):
            diarkit.enrol(prints, later_audio, turns=turns)
    with pytest.raises(InputError, match="--confirm 'Cy': the turns have no such name"):
        diarkit.enrol(prints, later_audio, turns=tmp_path / "run", confirm=["Cy"])


def test_labels_without_an_id_are_enrolled_only_if_they_follow_the_speech(audio, prints, tmp_path):
    path = tmp_path / "Labels 1.txt"
    path.write_text(diarkit.convert([(2, 15, "Cy"), (16, 19, "Di"), (20, 33, "Cy")], "audacity"))
    with pytest.raises(InputError, match=r"do not follow the speech of m; .* add --meeting m"):
        diarkit.enrol(prints, audio, turns=path)
    assert not prints.exists() and list(diarkit.enrol(tmp_path / "other", audio, turns=path, meetings=["m"]))
    path.write_text(diarkit.convert(rename_turns(NAMES), "audacity"))
    assert list(diarkit.enrol(prints, audio, turns=path)) == ["Ann Lee", "Bo"]


@pytest.mark.slow
def test_external_embedding_is_stored_and_used_only_with_the_same_model(
    audio, later_audio, prints, tmp_path, monkeypatch
):
    (tmp_path / "voice_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    pitch = "voice_plugin:embed_pitch"
    constant = "voice_plugin:embed_constant"
    diarkit.enrol(prints, audio, turns=rename_turns(NAMES), embedding_model=pitch)
    assert read_voiceprints(prints).external_vectors.shape == (2, 12)
    with pytest.raises(InputError, match="holds embeddings of 'voice_plugin:embed_pitch'"):
        diarkit.enrol(prints, later_audio, turns=rename_turns(NAMES), embedding_model=constant)
    for model in pitch, None:
        assert diarkit.diarize(later_audio, voiceprints=prints, embedding_model=model).speakers == ["Ann Lee", "Bo"]
    live = diarkit.Live(voiceprints=prints, embedding_model=pitch)
    live.push(soundfile.read(later_audio)[0])
    assert [name.name for name in live.names.values()] == ["Ann Lee", "Bo"]
    data = write_tables(tmp_path / "data", wav=[f"a {audio}", f"b {later_audio}"])
    hypothesis = diarkit.run_stage("diarize", data, tmp_path / "hyp")
    for index, model in enumerate([pitch, constant]):
        run_cli("link", hypothesis.path, tmp_path / f"linked{index}", "--embedding-model", model)
        assert len((tmp_path / f"linked{index}/spk2utt").read_text().splitlines()) == 2


@pytest.mark.slow
@needs_shared
def test_unenrolled_real_speakers_are_neither_named_nor_linked(prints, tmp_path):
    diarkit.enrol(prints, REAL_MEETINGS / "trn05.flac", turns=REAL_MEETINGS / "trn05.rttm")
    samples = soundfile.read(REAL_MEETINGS / "ES2002a_spliced.flac", 40 * RATE, dtype=np.float32)[0]
    assert diarkit.diarize(samples, sample_rate=RATE, voiceprints=prints).confidences == {}
    live = diarkit.Live(voiceprints=prints)
    assert live.push(samples) and live.names == {}
    (tmp_path / "trn05.txt").write_text(diarkit.convert(REAL_MEETINGS / "trn05.rttm", "audacity"))
    with pytest.raises(InputError, match="do not follow the speech of trn03"):
        diarkit.enrol(prints, REAL_MEETINGS / "trn03.flac", turns=tmp_path / "trn05.txt")

    keys = ["ES2002a_spliced", "trn05", "trn06", "trn08", "trn09"]
    data = write_tables(tmp_path / "data", wav=[f"{key} {REAL_MEETINGS / key}.flac" for key in keys])
    linked = diarkit.link(diarkit.run_stage("diarize", data, tmp_path / "hyp"), tmp_path / "linked")
    people = {}
    for key in keys:
        for person, label in diarkit.score(REAL_MEETINGS / f"{key}.rttm", linked.path / "rttm").mappings[key].items():
            people.setdefault(label, set()).add(person)
    assert all(len(names) == 1 for names in people.values())
