"""The outputs of the stages, and what each reuses from the one before."""

import shutil
import subprocess
import sys

import kaldiio
import numpy as np
import pytest
import soundfile as sf
import soxr
from signals import RATE, synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit import DataDir, InputError, run_stage
from diarkit.config import STAGE_GROUPS
from diarkit.formats.rttm import read_rttm
from diarkit.stages.pipeline import PipelineStage
from diarkit.stages.plan import Planner
from diarkit.stages.registry import STAGES


def run_stages(data, directory, *stages, **options):
    for stage in stages:
        data = run_stage(stage, data, directory / stage, **options)
    return data


def read_rounded_turns(data, key):
    return [
        (round(start, 2), round(end, 2), speaker) for start, end, speaker in read_rttm(data.path / "rttm")[key].turns
    ]


def plan_first_task(data, **options):
    return Planner("diarize", data, options).plan_task(next(iter(data.meetings.values())))


def test_stage_groups_match_registered_pipeline_stages():
    assert STAGE_GROUPS.keys() == {name for name, stage in STAGES.items() if issubclass(stage, PipelineStage)}


def test_planning_does_not_import_numba(mono):
    code = (
        "import sys; from diarkit.stages.stage import DataDir, Planner; data = DataDir(sys.argv[1]); "
        "Planner('diarize', data, {}).plan_task(data.meetings['m']); print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, mono], text=True) == "False\n"


@pytest.mark.slow
def test_staged_direct_and_api_runs_give_same_turns(data, tmp_path):
    staged = run_stages(data, tmp_path, "beamform", "sad", "features", "diarize", nj=2)
    direct = run_stage("diarize", data, tmp_path / "direct")
    assert (staged.path / "rttm").read_bytes() == (direct.path / "rttm").read_bytes()
    assert read_rounded_turns(direct, "m1") == diarkit.diarize(list(DataDir(data).meetings["m1"].mics.values()))
    assert read_rounded_turns(direct, "m1") == diarkit.diarize(synthesize_meeting(3)[0], sample_rate=RATE)
    assert diarkit.score(data, staged).overall.der < 5
    task = plan_first_task(DataDir(tmp_path / "features"))
    assert task.wav and task.speech and task.feats  # so the last stage recomputed nothing

    assert (tmp_path / "beamform/wav.scp").read_text().split()[1::2] == [
        f"{tmp_path}/beamform/wav/m1.wav",
        f"{tmp_path}/audio/m10.wav",
    ]
    info = sf.info(tmp_path / "beamform/wav/m1.wav")
    assert (info.samplerate, info.channels, info.subtype, info.frames) == (
        RATE,
        1,
        "PCM_16",
        synthesize_meeting(3)[0].shape[1],
    )
    assert kaldiio.load_scp(f"{tmp_path}/beamform/delays.scp")["m1"].shape[1] == 3
    feats = dict(kaldiio.load_ark(f"{tmp_path}/features/feats.ark"))
    lengths = {key: int(line.text) for key, line in DataDir(tmp_path / "features").table("utt2num_frames").items()}
    assert {key: matrix.shape for key, matrix in feats.items()} == {key: (n, 19) for key, n in lengths.items()}
    assert staged.meetings["m1"].mics == DataDir(data).meetings["m1"].mics
    assert (staged.path / "ref.rttm").read_text() == (data / "rttm").read_text()
    assert not (staged.path / "feats.scp").exists()
    assert len(staged.table("spk2utt")) == 4


def test_stages_give_same_turns_for_quiet_resampled_source(tmp_path):
    path = write_audio_file(
        tmp_path / "m.wav", soxr.resample(synthesize_meeting()[0][0] / 100, RATE, 44100), 44100, "FLOAT"
    )
    staged = run_stages(write_tables(tmp_path / "data", wav=[f"m {path}"]), tmp_path, "sad", "features", "diarize")
    assert read_rounded_turns(staged, "m") == diarkit.diarize(path)
    assert sf.info(staged.table("wav.scp")["m"].text).samplerate == RATE


def test_given_speech_is_clipped_union_of_segments(mono, tmp_path):
    write_tables(mono, segments=["a m 1 8", "b m 2 2.5", "c m 40 99"])
    for result in (
        run_stage("diarize", mono, tmp_path / "a"),
        run_stages(mono, tmp_path, "beamform", "features", "diarize"),
    ):
        assert result.meetings["m"].regions == [(1, 8), (40, 47)]
        assert diarkit.score(mono, result).protocol.speech == "given"
    detected = run_stage("diarize", mono, tmp_path / "b", speech="detect")
    assert len(detected.meetings["m"].regions) == 6


def test_reference_speech_is_limited_to_uem(mono, tmp_path):
    write_tables(mono, uem=["m 1 5 20"], reco2num_spk=["m 1"])
    result = run_stage("diarize", mono, tmp_path / "out", speech="reference")
    assert read_rounded_turns(result, "m") == [(5, 8, "spk01"), (9.5, 15.5, "spk01"), (17, 20, "spk01")]
    assert result.meetings["m"].origin.bounded
    assert "speech: reference" in (result.path / "log/diarize.m.log").read_text()


def test_diarize_ignores_audio_outside_uem():
    samples = synthesize_meeting(3)[0].copy()
    expected = diarkit.diarize(samples, sample_rate=RATE, uem=[(0, 32)])
    samples[:, 33 * RATE :] = np.random.default_rng(0).normal(0, 0.3, samples[:, 33 * RATE :].shape)
    assert diarkit.diarize(samples, sample_rate=RATE, uem=[(0, 32)]) == expected


def test_result_is_not_used_as_reference_or_given_speech(mono, tmp_path):
    (mono / "rttm").unlink()
    first = run_stage("diarize", mono, tmp_path / "first")
    assert first.meetings["m"].reference is None
    assert plan_first_task(first).speech is None
    with pytest.raises(InputError, match="needs the reference"):
        run_stage("diarize", first, tmp_path / "second", speech="reference")


@pytest.mark.slow
def test_planner_reuses_outputs_unless_inputs_or_options_change(data, tmp_path):
    beam = run_stage("beamform", data, tmp_path / "beam", weights="equal")
    feats = run_stage("features", beam, tmp_path / "feats", padding=0.2, num_ceps=12)

    def list_reused(**options):
        task = plan_first_task(DataDir(feats.path), **options)
        return [name for name in ("wav", "speech", "feats") if getattr(task, name)]

    assert list_reused() == ["wav", "speech"]
    assert list_reused(num_ceps=12) == list_reused(use_feats=True) == ["wav", "speech", "feats"]
    assert list_reused(num_ceps=12, padding=0.1) == ["wav"]
    assert list_reused(num_ceps=12, weights="snr") == []
    write_audio_file(tmp_path / "audio/m1_2.wav", synthesize_meeting(3, seed=5)[0][2])
    assert list_reused(num_ceps=12) == []


@pytest.mark.slow
def test_planner_respects_user_edits_to_output(data, tmp_path):
    sad = run_stage("sad", data, tmp_path / "sad").path
    write_tables(sad, wav=[f"m1 {tmp_path}/audio/m1_1.wav"], segments=["u m1 1 8"])
    edited = DataDir(sad)
    assert list(edited.meetings) == ["m1"]
    task = plan_first_task(edited)
    assert (task.mics, task.wav, task.speech_source) == ({"m1": f"{tmp_path}/audio/m1_1.wav"}, None, "given")


@pytest.mark.slow
def test_beamformed_audio_is_used_if_microphones_are_missing(data, tmp_path, caplog):
    beam = run_stage("beamform", data, tmp_path / "beam", system="icsi")
    expected = read_rounded_turns(run_stage("diarize", beam, tmp_path / "a", system="icsi"), "m1")
    spatial = run_stage("beamform", data, tmp_path / "spatial")
    for path in tmp_path.glob("audio/m1_*"):
        path.unlink()
    assert read_rounded_turns(run_stage("diarize", beam, tmp_path / "b", system="icsi"), "m1") == expected
    assert read_rounded_turns(run_stage("diarize", spatial, tmp_path / "c"), "m1")
    assert caplog.text.count("m1: its microphones are gone") == 1


@pytest.mark.slow
def test_silent_meetings_are_listed_only_in_side_tables(mono, tmp_path, caplog):
    lines = [
        f"{key} {write_audio_file(tmp_path / f'{key}.wav', np.zeros((2, n)))}"
        for key, n in [("zeros", RATE * 5), ("empty", 0)]
    ]
    write_tables(mono, wav=[*lines, f"m {tmp_path}/audio/m.wav"])
    result = run_stages(mono, tmp_path, "beamform", "sad", "features", "diarize", nj=2)
    assert {m.id: m.status for m in result.meetings.values()} == {"empty": "no-speech", "m": "ok", "zeros": "no-speech"}
    assert list(result.table("wav.scp")) == ["m"]
    assert "zeros: no speech found" in caplog.text


def test_use_feats_reads_external_features(mono, tmp_path):
    write_tables(mono, segments=["u m 0 40"], frame_shift=["0.02"])
    matrix = np.random.default_rng(0).normal(size=(1999, 5)) + 9 * (np.arange(1999) >= 500)[:, None]
    kaldiio.save_ark(f"{tmp_path}/f.ark", {"u": matrix}, scp=f"{mono}/feats.scp", compression_method=2)
    result = run_stage("diarize", mono, tmp_path / "out", system="icsi", use_feats=True, num_speakers=2)
    assert read_rounded_turns(result, "m") == [(0, 10, "spk01"), (10, 40, "spk02")]
    (mono / "frame_shift").unlink()
    with pytest.raises(diarkit.FailedMeetings, match="do not fill an utterance"):
        run_stage("diarize", mono, tmp_path / "out", use_feats=True)


def test_copied_output_still_reuses_features(mono, tmp_path):
    feats = run_stage("features", mono, tmp_path / "feats")
    assert plan_first_task(DataDir(shutil.copytree(feats.path, tmp_path / "copy"))).feats
