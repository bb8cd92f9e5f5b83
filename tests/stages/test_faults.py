"""Inject faults at the critical moments, which random trials would seldom hit."""

import os
import shutil
from pathlib import Path

import pytest
from signals import synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit import DataDir, FailedMeetings, InputError
from diarkit.datadir import output_directory, reader
from diarkit.datadir.fix import fix_data_dir
from diarkit.datadir.prepare import prepare_data_dir
from diarkit.datadir.split import split_data_dir
from diarkit.datadir.subset import SubsetOptions, subset_data_dir
from diarkit.formats.rttm import format_rttm_lines
from diarkit.parallel import task
from diarkit.stages import merge
from diarkit.stages.plan import Planner
from diarkit.training.corpus import get_labelled_meetings

ICSI = {"system": "icsi"}
TABLES = {"wav": ["c c.wav", "b b.wav", "a a.wav"], "segments": ["b1 b 0 2", "a1 a 0 9", "c1 c 0 3"]}


def inject_before_call(monkeypatch, owner, name, action, call_number=1):
    """Call `action` just before the `call_number`th call of `owner.name`."""
    original = getattr(owner, name)
    calls = []

    def wrapped(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) == call_number:
            action()
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, wrapped)


def raise_interrupt():
    raise KeyboardInterrupt


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def test_signal_is_not_reused_if_audio_changed_before_publication(tmp_path, monkeypatch):
    data = write_tables(tmp_path / "data", wav=[f"m {write_audio_file(tmp_path / 'm.wav', synthesize_meeting(2)[0])}"])
    inject_before_call(
        monkeypatch,
        merge.Merger,
        "write",
        lambda: write_audio_file(tmp_path / "m.wav", synthesize_meeting(2, seed=1)[0]),
    )
    for output, reused in ("stale", False), ("fresh", True):
        beam = diarkit.run_stage("beamform", data, tmp_path / output, **ICSI)
        assert bool(Planner("sad", beam, ICSI).plan_task(beam.meetings["m"]).wav) == reused


def test_rerun_publishes_result_that_arrived_after_failure(mono, tmp_path, monkeypatch):
    done = diarkit.run_stage("sad", mono, tmp_path / "done", **ICSI).path
    monkeypatch.setattr(task, "run_task", lambda *_: None)
    with pytest.raises(FailedMeetings):
        diarkit.run_stage("sad", mono, tmp_path / "out", **ICSI)
    shutil.copytree(done / ".diarkit/results", tmp_path / "out/.diarkit/results", dirs_exist_ok=True)
    assert not diarkit.run_stage("sad", mono, tmp_path / "out", **ICSI).failed


def test_data_dir_rejects_tables_changed_while_reading(tmp_path, monkeypatch):
    data = write_tables(tmp_path / "data", **TABLES, uem=["a 1 0 5"])
    inject_before_call(monkeypatch, reader, "read_uem", lambda: write_tables(data, segments=["a1 a 0 1"]))
    with pytest.raises(InputError, match="segments changed while it was being read"):
        DataDir(data)


@pytest.mark.parametrize("step", range(2, 17, 2))
def test_interrupted_fix_is_atomic_and_resumable(tmp_path, monkeypatch, step):
    clean, interrupted = (
        write_tables(tmp_path / name, **TABLES, text=["a1 yes", "b1 no"]) for name in ("clean", "cut")
    )
    original_files = read_files(interrupted)
    fix_data_dir(clean)
    inject_before_call(monkeypatch, Path, "replace", raise_interrupt, step)
    with pytest.raises(KeyboardInterrupt):
        fix_data_dir(interrupted)
    if read_files(interrupted) != original_files:
        with pytest.raises(InputError, match="`diarkit fix` has not finished"):
            DataDir(interrupted)
    fix_data_dir(interrupted)
    assert read_files(interrupted) == read_files(clean)
    assert original_files["segments"] in [path.read_bytes() for path in interrupted.glob(".backup/*/segments")]


@pytest.mark.parametrize("name", ["wav.scp", "segments"])
def test_fix_changes_nothing_if_table_is_utf_16(tmp_path, name):
    data = write_tables(tmp_path / "data", **TABLES, utt2spk=["a1 a", "b1 b", "c1 c", "c c"])
    (data / name).write_text((data / name).read_text(), "utf-16")
    original_files = read_files(data)
    with pytest.raises(InputError, match=f"{name}:1: not UTF-8"):
        fix_data_dir(data)
    assert read_files(data) == original_files


def test_interrupted_split_leaves_no_stale_part_readable(tmp_path, monkeypatch):
    data = write_tables(tmp_path / "data", **TABLES)
    first, second = split_data_dir(data, 2)
    write_tables(data, segments=["a1 a 0 1", "b1 b 0 9", "c1 c 0 3"])
    output_class = output_directory.OutputDirectory
    inject_before_call(monkeypatch, output_class, output_class.publish_tables.__name__, raise_interrupt, call_number=2)
    with pytest.raises(KeyboardInterrupt):
        split_data_dir(data, 2)
    assert list(DataDir(first).meetings) == ["b"]
    with pytest.raises(InputError, match="has not finished"):
        DataDir(second)


def test_error_names_empty_side_table_or_list(mono, tmp_path):
    output = diarkit.run_stage("sad", mono, tmp_path / "out", **ICSI).path
    os.truncate(output / "meeting2status", 0)
    with pytest.raises(InputError, match="meeting2status:1: the table is empty"):
        DataDir(output)
    with pytest.raises(InputError, match="meeting2status is empty"):
        subset_data_dir(mono, tmp_path / "part", SubsetOptions(meeting_list=output / "meeting2status"))


def test_meeting_without_rttm_is_unlabelled_not_silent(tmp_path):
    turns = [diarkit.Turn(0, 1, "ann")]
    for name in "labelled", "silent", "bare":
        write_audio_file(tmp_path / f"audio/{name}.wav", synthesize_meeting()[0][:, :16000])
    write_tables(tmp_path / "audio", **{"labelled.rttm": format_rttm_lines("labelled", turns), "silent.rttm": []})
    prepare_data_dir(tmp_path / "audio", tmp_path / "all", "files")
    data = tmp_path / "copy"
    subset_data_dir(tmp_path / "all", data, SubsetOptions())
    scores = diarkit.score(data, {"labelled": turns, "silent": [], "bare": turns})
    assert (list(scores.recordings), scores.overall.der) == (["labelled", "silent"], 0)
    assert [labelled.id for labelled in get_labelled_meetings(DataDir(data))] == ["labelled", "silent"]
