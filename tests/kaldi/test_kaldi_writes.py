"""Run diarkit on the outputs of Kaldi's programs and scripts, inside an egs directory and with relative paths."""

import re
from pathlib import Path

import numpy as np
import pytest
from outside import ROOT, needs_executables, needs_kaldi_scripts
from signals import RATE, synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit import DataDir, InputError, run_stage
from diarkit.datadir.fix import fix_data_dir
from diarkit.datadir.validate import validate_data_dir
from diarkit.formats.ark import read_matrix
from diarkit.formats.rttm import format_rttm_lines, read_rttm
from diarkit.stages.plan import Planner
from diarkit.timeline import merge_regions

pytestmark = needs_executables("compute-mfcc-feats", "compute-vad", "copy-feats", "wav-copy")


@pytest.fixture(scope="module")
def corpus(egs, run_shell):
    """Create two meetings: one read from a pipe, and one from a Kaldi archive."""
    for seed, key in enumerate("ab"):
        write_audio_file(egs / f"audio/{key}.wav", synthesize_meeting(seed=seed)[0])
    reference = [line for key in "ab" for line in format_rttm_lines(key, synthesize_meeting()[1])]
    write_tables(egs / "data", wav=["a cat audio/a.wav |"], rttm=reference)
    run_shell("echo b audio/b.wav | wav-copy scp:- ark,scp:audio/b.ark,audio/b.scp; cat audio/b.scp >>data/wav.scp")
    fix_data_dir(Path("data"))


@pytest.fixture(scope="module")
def kaldi_features(corpus, run_shell):
    """Run `sad`, and add Kaldi's compressed features and CMVN statistics to its output directory."""
    run_stage("sad", "data", "sad", system="icsi")
    run_shell("steps/make_mfcc.sh --nj 2 sad; steps/compute_cmvn_stats.sh sad; utils/fix_data_dir.sh sad")


def plan_diarization(path, key="a"):
    data = DataDir(path)
    return Planner("diarize", data, {"system": "icsi"}).plan_task(data.meetings[key])


@needs_kaldi_scripts
@pytest.mark.parametrize("system", ["icsi", "lia"])
def test_diarize_uses_kaldi_features(kaldi_features, system):
    assert b"\0BCM " in Path("sad/data/raw_mfcc_sad.1.ark").read_bytes()[:40]
    options = {"world_gaussians": 16} if system == "lia" else {}  # 128 are too many for 37 s of two buzzes
    result = run_stage("diarize", validate_data_dir(Path("sad")), system, system=system, use_feats=True, **options)
    assert diarkit.score("data", result).overall.der < 10


def test_sad_uses_kaldi_vad(corpus, run_shell):
    run_shell("cp -r data whole; compute-mfcc-feats scp:whole/wav.scp ark,scp:whole/f.ark,whole/feats.scp")
    run_shell("compute-vad --config=conf/vad.conf scp:whole/feats.scp ark,t,scp:whole/v.ark,whole/vad.scp")
    result = run_stage("sad", "whole", "voiced", system="icsi", speech="vad").meetings["a"]
    voiced = read_matrix(DataDir("whole").table("vad.scp")["a"].text)
    assert 0.5 < voiced.mean() < 0.9
    assert sum(end - start for start, end in result.regions + result.slivers) == pytest.approx(voiced.sum() / 100)
    run_shell("sed -i 2d whole/vad.scp")
    with pytest.raises(InputError, match="no line for the meeting b"):
        run_stage("sad", "whole", "voiced", system="icsi", speech="vad")
    assert list(fix_data_dir(Path("whole"))[0].failed) == ["b"]


def test_vad_is_union_over_microphones(egs, run_shell):
    samples = synthesize_meeting()[0][0, : 17 * RATE]
    late = np.concatenate([samples[:RATE]] * 9 + [samples[9 * RATE :]])
    entries = [
        f"{key} {write_audio_file(egs / f'{key}.wav', signal)}"
        for key, signal in [("x", late), ("y", samples[: 14 * RATE])]
    ]
    write_tables(egs / "mics", wav=entries, reco2meeting=["x m", "y m"])
    run_shell("compute-mfcc-feats scp:mics/wav.scp ark:f.ark")
    run_shell("compute-vad --config=conf/vad.conf ark:f.ark ark,scp:v.ark,mics/vad.scp")
    regions = run_stage("sad", "mics", "mics_sad", system="icsi", speech="vad").meetings["m"].regions
    assert regions[0][0] < 1.2 and regions[-1][1] > 15


@pytest.mark.parametrize("method", range(1, 8))
def test_compressed_matrix_matches_kaldi_decompression(egs, run_shell, method):
    Path("small.txt").write_text("u [\n" + "0 0.25 1\n1 0.5 0\n" * 6 + "]\n")
    run_shell(
        f"copy-feats --compress --compression-method={method} ark:small.txt ark:c.ark; copy-feats ark:c.ark ark,t:t.ark"
    )
    np.testing.assert_allclose(read_matrix("c.ark:2"), read_matrix("t.ark:2"), atol=1e-4)


@needs_kaldi_scripts
def test_output_is_reused_after_kaldi_scripts(kaldi_features, run_shell):
    assert (
        plan_diarization("sad").wav
        and plan_diarization("sad").speech_source == "detected"
        and plan_diarization("sad").speech
    )
    run_shell("cp -r sad fixed; sed -i '1d;/^b/d' fixed/feats.scp; utils/fix_data_dir.sh fixed")
    assert list(validate_data_dir(Path("fixed")).meetings) == ["a"]
    assert (plan_diarization("fixed").speech_source, plan_diarization("fixed").speech) == (
        "given",
        plan_diarization("sad").speech[1:],
    )


@needs_kaldi_scripts
def test_directories_from_kaldi_scripts_are_accepted(kaldi_features, run_shell):
    run_shell(
        "utils/copy_data_dir.sh sad copy; utils/split_data.sh copy 2; utils/combine_data.sh both copy/split2/{1,2}"
    )
    run_shell("utils/subset_data_dir.sh --first sad 6 first")
    for directory in "copy", "copy/split2/1", "both", "first":
        assert validate_data_dir(Path(directory)).meetings["a"].regions == DataDir("sad").meetings["a"].regions
    run_shell(
        "awk '{print $1 \"-x\", $1, 0.5, 3}' sad/segments >pieces; utils/data/subsegment_data_dir.sh sad pieces sub"
    )
    assert validate_data_dir(Path("sub")).table("feats.scp").texts[0].endswith("]")
    for directory in "copy/split2/2", "sub":
        result = run_stage("diarize", directory, "from_kaldi", system="icsi", use_feats=True)
        turns = read_rttm(result.path / "rttm")["b"].turns
        speech_regions = merge_regions((round(start, 2), round(end, 2)) for start, end, _ in turns)
        assert speech_regions == DataDir(directory).meetings["b"].regions


@needs_kaldi_scripts
def test_turns_copied_by_kaldi_are_not_given_speech(corpus, run_shell):
    run_stage("diarize", "data", "result", system="icsi")
    run_shell("utils/copy_data_dir.sh --utt-prefix x- --spk-prefix x- result turns")
    assert (plan_diarization("turns").speech_source, plan_diarization("turns").speech) == ("detected", None)


@needs_kaldi_scripts
def test_commands_run_inside_egs_directory(kaldi_features, run_shell):
    run_shell(
        "diarkit subset sad one --first 1; diarkit subset sad two --meeting a --invert; diarkit combine all one two"
    )
    run_shell("diarkit fix all; diarkit validate all; utils/split_data.sh all 2")
    assert run_shell("diarkit split all 5").split() == ["all/split2/1", "all/split2/2"]
    initial_mtime = Path("all/split2/1/utt2spk").stat().st_mtime_ns
    run_shell("utils/split_data.sh all 2")
    assert Path("all/split2/1/utt2spk").stat().st_mtime_ns == initial_mtime  # Kaldi did not split again
    run_shell(
        "diarkit diarize all/split2/1 exp/part --system icsi --use-feats --cmd run.pl; diarkit score exp/part exp/part"
    )


def test_documented_conf_matches_kaldi_mfcc(egs, run_shell):
    conf = re.search(r"# conf/kaldi_mfcc.conf\n(.*?)```", (ROOT / "docs/kaldi.md").read_text(), re.DOTALL)[1]
    Path("conf/kaldi_mfcc.conf").write_text(conf)
    write_tables(egs / "plain", wav=[f"m {write_audio_file(egs / 'm.wav', synthesize_meeting()[0][:, : 5 * RATE])}"])
    run_shell("diarkit features plain cepstra --config conf/kaldi_mfcc.conf --sad none")
    run_shell("compute-mfcc-feats --dither=0 scp:plain/wav.scp ark:theirs.ark")
    expected = read_matrix("theirs.ark:2")
    actual = read_matrix(DataDir("cepstra").table("feats.scp").texts[0])
    assert np.abs(actual[: len(expected)] - expected).max() < 1e-3 * expected.std()
