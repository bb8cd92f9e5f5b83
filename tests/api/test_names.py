"""Enrolment, names from voiceprints, and linking, on synthetic talkers."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from signals import RATE, synthesize_meeting, write_audio_file, write_tables
from typer.testing import CliRunner

import diarkit
from diarkit import InputError, OutputError, Turn
from diarkit.audio.blocks import audio_from_array
from diarkit.cli import make_app
from diarkit.config import Settings
from diarkit.core.diarization import Diarization
from diarkit.formats.model_file import find_model, write_model
from diarkit.formats.rttm import format_rttm_lines, read_rttm
from diarkit.identification.voiceprints import read_voiceprints
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.pipelines.naming import assign_names

NAME = '=Zoë "Z" O\'Neil 李'
PATTERN = (("ann", 8), ("bob", 8), ("ann", 8), ("bob", 8))


def write_clip(directory, speaker, seed=5, seconds=15):
    return write_audio_file(
        directory / f"{speaker}{seed}.wav", synthesize_meeting(seed=seed, pattern=((speaker, seconds),))[0]
    )


def run_cli(*arguments):
    result = CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False)
    assert not result.exit_code, result.output
    return result.stdout


def count_turns(turns):
    """Return each speaker's speech duration, in units of the pattern's 8-second turns."""
    names = {turn.speaker for turn in turns}
    return {name: round(sum(turn.end - turn.start for turn in turns if turn.speaker == name) / 8) for name in names}


@pytest.fixture(scope="module")
def prints(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prints")
    diarkit.enrol(directory / "team", write_clip(directory, "ann"), name=NAME)
    return directory / "team"


@pytest.fixture
def meeting_audio(tmp_path):
    return write_audio_file(tmp_path / "m.wav", synthesize_meeting(pattern=PATTERN)[0])


@pytest.mark.parametrize("system", ["fusion", "icsi"])
def test_enrolled_speaker_is_named_and_unenrolled_speaker_is_not(prints, meeting_audio, system):
    result = diarkit.diarize(meeting_audio, voiceprints=prints, system=system)
    assert count_turns(result) == {NAME: 2, "spk01": 2} and result[0].speaker == NAME
    assert list(result.confidences) == [NAME] and 0.8 <= result.confidences[NAME] <= 1
    assert result.posteriors.shape[1] == 2


def test_track_is_named_by_its_voiceprint(prints):
    samples, turns = synthesize_meeting(pattern=PATTERN)
    tracks = 1e-4 * np.random.default_rng(0).standard_normal((2, samples.shape[1]))
    for start, end, speaker in turns:
        tracks[int(speaker == "ann"), int(start * RATE) : int(end * RATE)] = samples[
            0, int(start * RATE) : int(end * RATE)
        ]
    assert diarkit.diarize(tracks, sample_rate=RATE, tracks=True, voiceprints=prints).speakers == [NAME, "ch1"]


def test_name_is_escaped_in_every_output(prints, meeting_audio, tmp_path):
    fields = run_cli(
        "run", meeting_audio, "--voiceprints", prints, "--report", tmp_path / "m.html", "--no-audio"
    ).split()
    assert fields[7] == NAME.replace(" ", "_") and float(fields[8]) >= 0.8
    assert json.dumps(NAME).replace("'", "\\u0027") in (tmp_path / "m.html").read_text()
    run_cli("run", meeting_audio, "--voiceprints", prints, "-o", tmp_path / "m.json")
    turn = json.loads((tmp_path / "m.json").read_text())["recordings"]["m"][0]
    assert turn["speaker"] == NAME and turn["name_confidence"] >= 0.8

    hyp = diarkit.run_stage(
        "diarize", write_tables(tmp_path / "d", wav=[f"m {meeting_audio}"]), tmp_path / "h", voiceprints=prints
    )
    run_cli("validate", hyp.path)
    assert '"\'=Zoë ""Z"" O\'Neil 李"' in run_cli("convert", hyp.path, "--to", "csv")
    (tmp_path / "m.ctm").write_text("m 1 2.0 0.5 hello\n")
    assert NAME in run_cli("attribute", hyp.path, tmp_path / "m.ctm", "--to", "srt")


def test_changed_voiceprint_file_invalidates_the_cache(meeting_audio, tmp_path):
    prints = tmp_path / "team"
    diarkit.enrol(prints, write_clip(tmp_path, "ann"), name="Ann")
    arguments = "run", meeting_audio, "--voiceprints", prints, "--out-dir", tmp_path / "out"
    run_cli(*arguments)
    run_cli("voiceprints", "rename", prints, "Ann", "Anne Lee")
    run_cli(*arguments)
    assert " Anne_Lee " in (tmp_path / "out/m.rttm").read_text()


def test_enrol_takes_named_speakers_and_accumulates_recordings(meeting_audio, tmp_path, caplog):
    names = {"ann": "Ann_Lee", "bob": "spk02"}
    turns = [
        *(Turn(start, end, names[speaker]) for start, end, speaker in synthesize_meeting(pattern=PATTERN)[1]),
        Turn(1, 3, "Cy"),
    ]
    rttm = tmp_path / "m.rttm"
    rttm.write_text("\n".join(format_rttm_lines("m", turns)))
    prints = tmp_path / "team"
    for _ in range(2):
        assert diarkit.enrol(prints, meeting_audio, turns=rttm) == pytest.approx({"Ann_Lee": 14}, abs=0.2)
    assert "left out, with under 3 s of speech alone: Cy" in caplog.text
    diarkit.enrol(prints, write_clip(tmp_path, "ann"), name="Ann Lee")
    assert [person[:2] for person in diarkit.list_voiceprints(prints)] == [("Ann_Lee", 2)]
    data = write_tables(tmp_path / "data", wav=[f"m {meeting_audio}"], rttm=format_rttm_lines("m", turns))
    assert list(diarkit.enrol(tmp_path / "other", data)) == ["Ann_Lee"]


def test_enrol_rejects_invalid_input_without_creating_a_file(meeting_audio, tmp_path):
    for audio, options, message in [
        (write_clip(tmp_path, "ann", seconds=1), {"name": "Ann"}, "3 s are needed"),
        (meeting_audio, {"name": "Ann"}, "more than one voice"),
        (write_audio_file(tmp_path / "quiet.wav", np.zeros(5 * RATE)), {"name": "Ann"}, "no speech"),
        (meeting_audio, {"name": "spk01"}, "unknown speaker"),
        (meeting_audio, {"turns": [Turn(1, 9, "SPEAKER_00")]}, "no speaker in these turns has a name"),
        (meeting_audio, {}, "give --name"),
    ]:
        with pytest.raises(InputError, match=message):
            diarkit.enrol(tmp_path / "team", audio, **options)
    with pytest.raises(OutputError, match="is not a voiceprint file"):
        diarkit.enrol(meeting_audio, meeting_audio, name="Ann")
    assert not (tmp_path / "team").exists()


def test_concurrent_enrolments_are_stored_privately_and_removal_erases_the_vector(tmp_path):
    clips = {speaker: write_clip(tmp_path / "clips", speaker) for speaker in ("ann", "bob", "cy")}
    prints = tmp_path / "team"
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda speaker: diarkit.enrol(prints, clips[speaker], name=f"Dr {speaker}"), clips))
    assert [line.split("\t")[0] for line in run_cli("voiceprints", "list", prints).splitlines()] == [
        "Dr ann",
        "Dr bob",
        "Dr cy",
    ]
    assert stat.S_IMODE(prints.stat().st_mode) == 0o600
    voiceprints = read_voiceprints(prints)
    vector = voiceprints.vectors[voiceprints.owners == voiceprints.find_owner("Dr bob")].tobytes()
    assert vector in prints.read_bytes()
    with pytest.raises(InputError, match="cannot share a name"):
        diarkit.rename_voiceprint(prints, "Dr ann", "Dr_cy")
    run_cli("voiceprints", "remove", prints, "Dr bob")
    assert vector not in prints.read_bytes() and read_voiceprints(prints).names.count("Dr bob") == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clips", "team"]


def test_voiceprints_apply_with_another_system_embedding(prints, meeting_audio, tmp_path):
    model = find_model("fusion", "")
    reversed_arrays = {
        key: array[::-1] for key, array in model.arrays.items() if key.startswith("embedding/output_layer")
    }
    write_model(tmp_path / "own.npz", replace(model, arrays=model.arrays | reversed_arrays))
    assert count_turns(diarkit.diarize(meeting_audio, voiceprints=prints, model=tmp_path / "own.npz")) == {
        NAME: 2,
        "spk01": 2,
    }


@pytest.mark.slow
def test_link_gives_each_person_one_label_and_stores_no_voiceprint(tmp_path):
    participants = {"a": ("ann", "bob"), "b": ("bob", "ann"), "c": ("bob", "bob")}
    meetings = {
        key: synthesize_meeting(seed=seed, pattern=tuple((speaker, 8) for speaker in 2 * speakers))
        for seed, (key, speakers) in enumerate(participants.items())
    }
    wav = [f"{key} {write_audio_file(tmp_path / f'{key}.wav', samples)}" for key, (samples, _) in meetings.items()]
    data = write_tables(
        tmp_path / "data", wav=wav, rttm=[row for key in meetings for row in format_rttm_lines(key, meetings[key][1])]
    )
    hyp = diarkit.run_stage("diarize", data, tmp_path / "hyp")
    out = diarkit.link(hyp, tmp_path / "linked")
    per_meeting_der = diarkit.score(data, hyp).overall.der
    assert diarkit.score(data, hyp, linked=True).overall.der > per_meeting_der + 20
    assert diarkit.score(data, out, linked=True).overall.der == pytest.approx(per_meeting_der)
    assert "one mapping over all recordings" in run_cli("score", data, out.path, "--linked")
    assert [line.split()[0] for line in (out.path / "spk2utt").read_text().splitlines()] == ["spk01", "spk02"]
    assert not list(out.path.rglob("*.npy"))
    run_cli("validate", out.path)
    with pytest.raises(InputError, match="needs the audio too"):
        diarkit.link(hyp.path / "rttm", tmp_path / "other")


def test_naming_preserves_turn_boundaries(prints, tmp_path):
    audio = audio_from_array(synthesize_meeting(pattern=(("ann", 30),))[0], RATE)
    front_end = FrontEnd(MeetingInput(lambda: audio), Settings.from_options({"voiceprints": prints}))
    is_first_half = np.arange(front_end.frames) < front_end.frames // 2
    plain = Diarization.of(np.column_stack([is_first_half, ~is_first_half]))
    named = assign_names(front_end, plain, front_end.enrolled_speakers)
    assert [turn[:2] for turn in named] == [turn[:2] for turn in plain] and sorted(named.speakers) == [NAME, "spk01"]


def test_short_names_are_accepted_and_case_variants_rejected(tmp_path):
    path = tmp_path / "team"
    diarkit.enrol(path, write_clip(tmp_path, "ann"), name="Cho")
    diarkit.enrol(path, write_clip(tmp_path, "bob"), name="Chu")
    with pytest.raises(InputError, match="from the enrolled 'Cho'"):
        diarkit.enrol(path, write_clip(tmp_path, "ann", seed=6), name="cho")
    with pytest.raises(InputError, match="from the enrolled 'Cho'"):
        diarkit.rename_voiceprint(path, "Chu", "CHO")
    diarkit.rename_voiceprint(path, "Chu", "CHU")
    assert [person.name for person in diarkit.list_voiceprints(path)] == ["CHU", "Cho"]


def test_turns_beyond_the_audio_are_not_enrolled(meeting_audio, tmp_path):
    with pytest.raises(InputError, match=r"segment start 400\.00 s exceeds the audio duration"):
        diarkit.enrol(tmp_path / "team", meeting_audio, turns=[Turn(1, 9, "Ann"), Turn(400, 410, "Bo")])
    assert not (tmp_path / "team").exists()


def test_link_preserves_names_and_never_merges_two(tmp_path):
    samples, _ = synthesize_meeting(pattern=PATTERN)
    data = write_tables(
        tmp_path / "data", wav=[f"{key} {write_audio_file(tmp_path / f'{key}.wav', samples)}" for key in "ab"]
    )
    rttm = diarkit.run_stage("diarize", data, tmp_path / "hyp").path / "rttm"
    lines = rttm.read_text().splitlines()
    rttm.write_text("".join(line.replace("spk01", "Ann" if " a " in line else "Eve") + "\n" for line in lines))
    linked = (diarkit.link(tmp_path / "hyp", tmp_path / "linked").path / "rttm").read_text().splitlines()
    pairs = {(line.split()[1], line.split()[7]) for line in linked}
    assert pairs == {("a", "Ann"), ("a", "spk01"), ("b", "Eve"), ("b", "spk01")}


@pytest.mark.slow
def test_name_propagated_by_link_is_marked_automatic(tmp_path):
    wav = [
        f"{key} {write_audio_file(tmp_path / f'{key}.wav', synthesize_meeting(seed=seed, pattern=PATTERN)[0])}"
        for seed, key in enumerate("ab")
    ]
    rttm = diarkit.run_stage("diarize", write_tables(tmp_path / "data", wav=wav), tmp_path / "hyp").path / "rttm"
    lines = rttm.read_text().splitlines(keepends=True)
    rttm.write_text("".join(line.replace("spk01", "Ann") if " a " in line else line for line in lines))
    linked = read_rttm(diarkit.link(tmp_path / "hyp", tmp_path / "linked").path / "rttm")
    assert [linked[key].turns[0].speaker for key in "ab"] == ["Ann", "Ann"]
    assert linked["a"].turns[0].name_confidence is None and linked["b"].turns[0].name_confidence >= 0.8


def test_tracks_named_after_microphones_are_linked_by_voice(tmp_path):
    wav = []
    for seed, (key, speakers) in enumerate({"a": ("ann", "bob"), "b": ("bob", "ann")}.items()):
        samples, _ = synthesize_meeting(seed=seed, pattern=2 * tuple((speaker, 8) for speaker in speakers))
        wav.append(f"{key} {write_audio_file(tmp_path / f'{key}.wav', samples)}")
    rttm = diarkit.run_stage("diarize", write_tables(tmp_path / "data", wav=wav), tmp_path / "hyp").path / "rttm"
    rttm.write_text(rttm.read_text().replace("spk0", "mic"))
    linked = read_rttm(diarkit.link(tmp_path / "hyp", tmp_path / "linked").path / "rttm")
    assert [linked[key].turns[0].speaker for key in "ab"] == ["spk01", "spk02"]
