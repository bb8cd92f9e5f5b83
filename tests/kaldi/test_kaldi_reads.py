"""Run Kaldi's programs and scripts on diarkit's outputs."""

import struct
from pathlib import Path

import numpy as np
import pytest
from outside import needs_executables, needs_kaldi_scripts
from signals import RATE, synthesize_meeting, write_audio_file, write_tables

from diarkit import DataDir, run_stage
from diarkit.datadir.combine import combine_data_dirs
from diarkit.datadir.fix import fix_data_dir
from diarkit.datadir.prepare import prepare_data_dir
from diarkit.datadir.split import split_data_dir
from diarkit.datadir.subset import SubsetOptions, subset_data_dir
from diarkit.formats.ark import read_matrix
from diarkit.formats.rttm import format_rttm_lines

SHORT_PATTERN = (("ann", 3), ("bob", 3))
EDGE_CASE_IDS = ["m1", "m10", "m1-01", "m1+b", "m1-", "m1.x", "Zoë à l'été"]
STAGES = ["beamform", "sad", "features", "diarize"]
needs_programs = needs_executables("extract-segments", "compute-mfcc-feats", "copy-feats")


@pytest.fixture(scope="module")
def outputs(egs):
    """Run each stage on edge-case ids, an array and silence, with reference segments of around 0.1 s."""
    samples, turns = synthesize_meeting(2, pattern=SHORT_PATTERN)
    turns = [*turns, (0.1, 0.15, "ann"), (0.3, 0.4, "ann"), (0.6, 0.71, "ann")]
    for name in EDGE_CASE_IDS:
        for index in range(2 if name == "m1" else 1):
            write_audio_file(egs / "in" / name / f"d{index}.wav", samples[index])
        write_tables(egs / "in", **{f"{name}.rttm": format_rttm_lines("x", turns)})
    write_audio_file(egs / "in/quiet/d0.wav", np.zeros(RATE))
    (egs / "in/quiet.rttm").touch()
    prepare_data_dir(Path("in"), Path("prepare"), "mics")
    run_stage("beamform", "prepare", "beamform", system="icsi")
    run_stage("sad", "beamform", "sad", system="icsi", speech="reference")
    run_stage("features", "sad", "features", system="icsi")
    run_stage("diarize", "features", "diarize", system="icsi")


def passes_validation(run_shell, directory):
    flag = "" if Path(directory, "feats.scp").exists() else "--no-feats"
    return "Successfully validated" in run_shell(f"utils/validate_data_dir.sh --no-text {flag} {directory}")


@needs_kaldi_scripts
@pytest.mark.parametrize("name", ["prepare", *STAGES])
def test_outputs_pass_kaldi_validation(outputs, run_shell, name):
    copy = Path(f"{name}_copy")
    combined = Path(f"{name}_joined")
    subset_data_dir(Path(name), copy, SubsetOptions(["m10"], invert=True))
    parts = split_data_dir(copy, 3)
    combine_data_dirs(combined, parts[::-1])
    assert all(passes_validation(run_shell, directory) for directory in [name, copy, *parts, combined])
    assert fix_data_dir(combined)[1] is None


@needs_kaldi_scripts
def test_user_directory_passes_validation_after_fix_or_subset(outputs, run_shell):
    run_shell("cp -r prepare mine; rm mine/utt2spk mine/spk2utt")
    write_tables(Path("mine"), segments=["z m1--d1 1 -1", "y m10--d0 1 2", "x m10--d0 2 2"], text=["z a", "y", "x b"])
    subset_data_dir(Path("mine"), Path("mine_copy"), SubsetOptions())
    fix_data_dir(Path("mine"))
    for directory in "mine", "mine_copy":
        assert "Successfully" in run_shell(f"utils/validate_data_dir.sh --no-feats {directory}")
        assert len(DataDir(directory).meetings) == len(EDGE_CASE_IDS) + 1
        assert list(DataDir(directory).meetings["m1"].mics) == ["m1--d0", "m1--d1"]


def compute_kaldi_features(run_shell, directory):
    """Compute MFCCs with Kaldi, and return the ids of the utterances that have them."""
    audio = f"scp:{directory}/wav.scp"
    if Path(directory, "segments").exists():
        audio = f"'ark:extract-segments {audio} {directory}/segments ark:- |'"
    run_shell(f"compute-mfcc-feats {audio} ark,scp:mfcc.ark,mfcc.scp")
    return [line.split(" ")[0] for line in Path("mfcc.scp").read_text().splitlines()]


@needs_programs
@pytest.mark.parametrize("name", STAGES)
def test_kaldi_makes_features_of_every_utterance(outputs, run_shell, name):
    assert compute_kaldi_features(run_shell, name) == list(DataDir(name).table("utt2spk"))


def test_short_segments_are_preserved_between_stages(outputs):
    assert DataDir("sad").meetings["m1"].slivers == [(0.1, 0.15), (0.3, 0.4)]
    direct = run_stage("diarize", "prepare", "direct", system="icsi", speech="reference")
    assert (direct.path / "rttm").read_text() == Path("diarize/rttm").read_text()
    assert " 0.100 0.050 " in (direct.path / "rttm").read_text()


@needs_programs
def test_wav_is_passed_through_only_if_kaldi_can_read_it(egs, run_shell):
    plain = write_audio_file(egs / "w/plain.wav", synthesize_meeting(2, pattern=SHORT_PATTERN)[0][0]).read_bytes()
    odd = plain[8:36] + b"note\3\0\0\0abc\0" + plain[36:]
    contents = {
        "a|b.wav": plain,
        "take[1]": plain,
        "odd.wav": b"RIFF" + struct.pack("<I", len(odd)) + odd,
        "rate.wav": plain[:28] + struct.pack("<I", 16000) + plain[32:],
        "stream.wav": plain[:40] + b"\xff" * 4 + plain[44:],
    }
    for name, content in contents.items():
        (egs / "w" / name).write_bytes(content)
    entries = [*(f"w/{name}" for name in contents), "cat <(cat w/plain.wav) |", "cat w/plain.wav |", "w/plain.wav"]
    write_tables(egs / "wavs", wav=[f"m{index} {entry}" for index, entry in enumerate(entries)])
    output = run_stage("beamform", "wavs", "wavs_out", system="icsi")
    assert len(compute_kaldi_features(run_shell, "wavs_out")) == len(entries)
    assert [text for text in output.recordings.texts if text in entries] == ["w/stream.wav", *entries[-2:]]


@needs_programs
@pytest.mark.parametrize("name", ["beamform/delays", "beamform/weights", "features/feats"])
def test_copy_feats_reads_diarkit_archives(outputs, run_shell, name):
    run_shell(f"copy-feats ark:{name}.ark ark:/dev/null; copy-feats scp:{name}.scp ark,t,scp:copy.ark,copy.scp")
    original_lines, copied_lines = (Path(f"{scp}.scp").read_text().splitlines() for scp in (name, "copy"))
    for first, second in zip(original_lines, copied_lines, strict=True):
        matrices = (read_matrix(line.split(" ", 1)[1]) for line in (first, second))
        np.testing.assert_allclose(*matrices, rtol=1e-5)
