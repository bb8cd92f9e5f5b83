import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from outside import needs_executables
from signals import write_audio_file, write_tables

from diarkit import DataDir, InputError
from diarkit.datadir.combine import combine_data_dirs
from diarkit.datadir.fix import fix_data_dir
from diarkit.datadir.ids import get_track_names, make_distinct_ids
from diarkit.datadir.prepare import prepare_data_dir
from diarkit.datadir.subset import SubsetOptions, subset_data_dir
from diarkit.datadir.validate import validate_data_dir
from diarkit.stages.recordings import group_files


def write_audio_files(tmp_path, *names):
    for name in names:
        write_audio_file(tmp_path / "in" / name, np.zeros(1600))
    return tmp_path / "in"


def test_ids_are_sanitized_and_distinct():
    names = [
        "Bob's $1 café.v2.wav",
        "a/x.wav",
        "b/x.wav",
        "c/y.wav",
        "c/y.flac",
        "y_2.wav",
        "a b.wav",
        "a_b.wav",
        "$.wav",
    ]
    expected_ids = ["Bob_s_1_café.v2", "a_x", "b_x", "y", "y_3", "y_2", "a_b", "a_b_2", "_"]
    assert make_distinct_ids([Path(name) for name in names]) == expected_ids


def test_prepare_files_layout_reads_adjacent_labels(tmp_path, caplog):
    root = write_audio_files(tmp_path, "day one.wav", "deep/er/b.FLAC", ".hidden/c.wav", "._b.wav")
    write_tables(
        root, **{"day one.rttm": ["SPEAKER x 1 0 1 <NA> <NA> ann <NA> <NA>"], "day one.uem": ["x 1 0 5"], "n.txt": []}
    )
    assert list(prepare_data_dir(root, tmp_path / "data", "files")) == ["b", "day_one"]
    meeting = validate_data_dir(tmp_path / "data").meetings["day_one"]
    assert (meeting.reference.turns, meeting.uem) == ([(0, 1, "ann")], [(0, 5)])
    assert "n.txt" in caplog.text and "no RTTM beside b" in caplog.text


def test_prepare_mics_layout_groups_by_subdirectory(tmp_path):
    prepare_data_dir(write_audio_files(tmp_path, "m1/a.wav", "m1/b.wav", "m.10/a.wav"), tmp_path / "data", "mics")
    meetings = validate_data_dir(tmp_path / "data").meetings
    assert {key: list(m.mics) for key, m in meetings.items()} == {"m.10": ["m.10--a"], "m1": ["m1--a", "m1--b"]}


ZOOM_FILES = [
    "new/audio1234567890.m4a", "new/video1234567890.mp4", "new/Audio Record/audioZoëB.11234567890.m4a",
    "new/Audio Record/audioAl21234567890.m4a", "new/Audio Record/audioAl31234567890.m4a",
    "old/audio_only.m4a", "old/zoom_0.mp4", "old/Audio Record/audio_only_16778240_Bo Li.m4a",
    "plain/audio1234567890.m4a", "plain/video1234567890.mp4",
]  # fmt: skip


def touch_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_prepare_tracks_layout_parses_zoom_participant_names(tmp_path, caplog):
    prepare_data_dir(touch_files(tmp_path / "in", ZOOM_FILES), tmp_path / "data", "tracks")
    speaker_names = {
        key: m.tracks and get_track_names(key, m.mics) for key, m in DataDir(tmp_path / "data").meetings.items()
    }
    assert speaker_names == {"new": ["Al", "Al_2", "ZoëB."], "old": ["Bo_Li"], "plain": False}
    assert "everyone: audio_only.m4a, zoom_0.mp4" in caplog.text and "plain has no file for each person" in caplog.text
    assert list(group_files([tmp_path / "in/new"], "tracks")["new"]) == speaker_names["new"]
    for path, message in (tmp_path / "in/plain", "only Zoom's mix"), (tmp_path / "in", "several meetings"):
        with pytest.raises(InputError, match=message):
            group_files([path], "tracks")


def test_layout_is_preserved_by_fix_subset_and_combine(tmp_path):
    prepare_data_dir(write_audio_files(tmp_path, "m/a.wav", "m/b.wav", "n/a.wav"), tmp_path / "data", "tracks")
    write_tables(tmp_path / "data", meeting2layout=["n mics", "m tracks", "gone tracks"])
    fix_data_dir(tmp_path / "data")
    for key in "mn":
        subset_data_dir(tmp_path / "data", tmp_path / key, SubsetOptions([key]))
    combine_data_dirs(tmp_path / "both", [tmp_path / "n", tmp_path / "m"])
    assert [meeting.tracks for meeting in validate_data_dir(tmp_path / "both").meetings.values()] == [True, False]


def test_data_dir_recognizes_named_turns_as_diarized(mono):
    write_tables(mono, segments=["m--Ann--00000100-00000800 m 1 8"])
    assert DataDir(mono).meetings["m"].origin.stage == "diarize"


def test_prepare_deduplicates_recording_ids_across_meetings(tmp_path):
    prepare_data_dir(write_audio_files(tmp_path, "a/b--c.wav", "a--b/c.wav"), tmp_path / "data", "mics")
    assert [len(meeting.mics) for meeting in validate_data_dir(tmp_path / "data").meetings.values()] == [1, 1]


def test_prepare_prints_undecodable_and_long_file_names(cli, tmp_path):
    root = write_audio_files(tmp_path, "a.wav", "é" * 124 + ".wav")
    (root / "a.wav").rename(root / os.fsdecode(b"caf\xe9.wav"))
    assert cli("prepare", root, tmp_path / "data").stdout.splitlines() == [
        "caf: caf\ufffd.wav",
        f"{'é' * 90}: {'é' * 124}.wav",
    ]


@needs_executables("ffmpeg", "ffprobe")
def test_prepare_skips_video_without_audio(tmp_path, caplog):
    root = write_audio_files(tmp_path, "a.wav")
    for source, name in ("color=s=32x32:d=0.2", "mute.mkv"), ("sine=d=0.2", "talk.mkv"):
        subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, root / name], check=True)
    assert list(prepare_data_dir(root, tmp_path / "data", "files")) == ["a", "talk"]
    assert "mute.mkv" in caplog.text and validate_data_dir(tmp_path / "data")


def test_prepare_rerun_keeps_user_tables(tmp_path):
    prepare_data_dir(write_audio_files(tmp_path, "a.wav"), tmp_path / "data", "files")
    write_tables(tmp_path / "data", reco2num_spk=["a 2"])
    prepare_data_dir(write_audio_files(tmp_path, "b.wav"), tmp_path / "data", "files")
    assert [m.num_speakers for m in DataDir(tmp_path / "data").meetings.values()] == [2, None]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"wav": ["m /nowhere.wav"]}, "wav.scp:1: /nowhere.wav: no such file"),
        ({"wav": [f"m {__file__}"]}, "wav.scp:1: .*not audio"),
        ({"utt2spk": ["x m"]}, "utt2spk:1: 'x' is not an utterance"),
        ({"utt2spk": ["m m"], "spk2utt": ["z m"]}, "utt2spk:1: spk2utt does not list"),
        ({"feats.scp": ["m /nowhere.ark:3"]}, "feats.scp:1: /nowhere.ark: no such file"),
    ],
)
def test_validate_error_includes_line_number(mono, tables, message):
    with pytest.raises(InputError, match=message):
        validate_data_dir(write_tables(mono, **tables))
