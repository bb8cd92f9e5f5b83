"""Run each corpus recipe on a miniature corpus, up to its results table."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from outside import ROOT, needs_executables
from recipes.miniatures import (
    check_with_kaldi,
    make_reference_lines,
    read_csv_rows,
    write_ami_audio,
    write_ami_setup,
    write_fake_sph2pipe,
    write_miniature_audio,
    write_mrt,
    write_shorten_sphere,
    write_text_lines,
)

from diarkit import DataDir
from diarkit.config import SystemSettings

ICSI_OPTIONS = "--systems", "icsi"
NO_REPORT_OPTIONS = *ICSI_OPTIONS, "--stop-stage", 4


def read_results(directory, name="results.csv"):
    return read_csv_rows(directory / "exp" / name, "set", "condition", "subdomain", "system")


def get_log_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in directory.glob("exp/**/log/*.log")}


def get_mic_filenames(data):
    return {
        key: [Path(entry).name for entry in meeting.mics.values()] for key, meeting in DataDir(data).meetings.items()
    }


@pytest.fixture
def bare_path(tmp_path):
    """A PATH with only what a recipe needs: no wget, sox or sph2pipe, and no python3 that has diarkit."""
    directory = tmp_path / "bin"
    directory.mkdir()
    for name in "bash", "dirname", "realpath", "rm", "ln", "tail":
        (directory / name).symlink_to(shutil.which(name))
    (directory / "diarkit").symlink_to(Path(sys.executable).with_name("diarkit"))
    return str(directory)


@needs_executables("sox")
def test_ami_scores_every_condition(run_recipe, tmp_path):
    sets = {"dev": ["IB4001"], "test": ["ES2004a"], "train": ["EN2001a", "ES2010d", "IS1003b"]}
    write_ami_setup(tmp_path / "setup", sets)
    for key in sets["train"]:
        write_ami_audio(tmp_path / "the corpus's", key)
    options = "--corpus", "the corpus's", "--annotations", "setup", "--dir", ".", "--sets", "train"
    stdout = run_recipe("ami", *options, *NO_REPORT_OPTIONS, cwd=tmp_path).stdout
    assert stdout == (tmp_path / "exp/results.txt").read_text()
    assert "collar 0 s, overlap scored, within the UEM" in stdout
    assert "train_MDM: IS1003b: left out: the corpus has no array audio" in stdout
    rows = read_results(tmp_path)
    assert {key[1:3] for key in rows} == {
        (condition, subdomain)
        for condition in ("SDM", "MDM", "MIX")
        for subdomain in ("all", "scenario", "non-scenario")
    }
    counts = [(row["meetings"], row["left_out"], row["audio"]) for key, row in rows.items() if key[2] == "all"]
    assert counts == [("2", "1", "real"), ("2", "1", "real"), ("3", "0", "real")]
    assert all(float(row["speech_error"]) < 5 for row in rows.values())
    assert get_mic_filenames(tmp_path / "data/train_MDM")["EN2001a"] == [
        f"EN2001a.Array1-0{number}.wav" for number in range(1, 9)
    ]
    assert DataDir(tmp_path / "data/train_SDM").meetings["ES2010d"].mics["ES2010d"].endswith("remix 1 |")
    check_with_kaldi(*tmp_path.glob("data/train_*"), *tmp_path.glob("exp/train_MDM/*"))


def test_ami_adapts_fusion(run_recipe, tmp_path):
    pytest.importorskip("torch")
    write_ami_setup(tmp_path / "ami/setup", {"dev": ["IB4001"], "test": ["ES2004a"], "train": ["EN2001a"]})
    for key in "IB4001", "EN2001a":
        write_ami_audio(tmp_path / "ami", key)
    options = "--corpus", "ami", "--dir", ".", "--conditions", "MIX SDM", *NO_REPORT_OPTIONS
    options += "--train", "true", "--train-parts", "listener", "--train-steps", 2
    assert "run stage 2 first" in run_recipe("ami", *options, "--stage", 3, cwd=tmp_path, status=1).stderr
    model = tmp_path / "exp/train/fusion.npz"
    assert "/data/train_SDM " in run_recipe("ami", *options, cwd=tmp_path).stderr
    rows = read_results(tmp_path)
    assert {(key[0], key[3]) for key in rows} == {("dev", "icsi"), ("dev", "fusion+adapted")}
    assert all(("train/fusion.npz" in row["options"]) == (key[3] != "icsi") for key, row in rows.items())

    mtime = model.stat().st_mtime_ns
    assert "is up to date" in run_recipe("ami", *options, "--stop-stage", 2, cwd=tmp_path).stderr
    assert model.stat().st_mtime_ns == mtime


def test_missing_torch_is_reported_before_any_stage(run_recipe, tmp_path):
    site_directory = write_text_lines(
        tmp_path / "site/sitecustomize.py", "import sys", "sys.modules['torch'] = None"
    ).parent
    options = "--corpus", ".", "--dir", ".", "--train", "true"
    stderr = run_recipe("ami", *options, cwd=tmp_path, status=1, PYTHONPATH=str(site_directory)).stderr
    assert "training needs torch" in stderr and "Stage" not in stderr


def test_icsi_requires_sph2pipe_and_scores_distant_conditions(run_recipe, tmp_path, bare_path):
    corpus = tmp_path / "icsi"
    for key, directory, channels in ("Bmr021", "Bmr021", "67EF"), ("Bns001", "bns001", "abcd"):
        write_mrt(corpus / f"transcripts/{key}.mrt", key, channels.upper())
        for mic, channel in enumerate(f"0{channels}"):
            write_shorten_sphere(corpus / f"speech/{directory}/chan{channel}.sph", mic)
    write_text_lines(corpus / "transcripts/preambles.mrt", "<Meetings/>")
    options = "--corpus", corpus, "--dir", tmp_path, *ICSI_OPTIONS
    assert "sph2pipe is not on PATH" in run_recipe("icsi", *options, status=1, PATH=bare_path, KALDI_ROOT="").stderr
    assert not (tmp_path / "data").exists()

    process = run_recipe("icsi", *options, PATH=str(write_fake_sph2pipe(Path(bare_path))))
    assert "collar 0.25 s, overlap scored" in process.stdout and "for: dev_MIX eval_SDM" in process.stderr
    assert {key[:3] for key in read_results(tmp_path)} == {
        ("dev", condition, series) for condition in ("SDM", "MDM") for series in ("all", "Bmr", "Bns")
    }
    first, second = DataDir(tmp_path / "data/dev_SDM").meetings.values()
    assert "chan6.sph" in first.mics["Bmr021"] and "bns001/chana.sph" in second.mics["Bns001"]
    assert first.reference.turns == [(1, 3, "fe001"), (4.5, 6.5, "me002")]
    assert (first.uem, first.reference.noscore) == ([(0, 7.9)], [(7.2, 7.8)])
    check_with_kaldi(*tmp_path.glob("data/dev_*"))


def test_nist_rt_output_is_accepted_by_the_papers_recipe(run_recipe, tmp_path):
    data = tmp_path / "LDC/data"
    index_pattern = "indicies/expt_05s_{}ul_eval05s_eng_{}_{}_1.{}"
    meetings = {
        "confmtg": {"ICSI_20010531-1030": ["d05", "d01", "h01"], "AMI_20041210-1052": ["ci01", "ci02"]},
        "lectmtg": {"CHIL_20041123-1000-E1": ["d02", "d01", "sl01", "sl02"]},
    }
    for kind, mics_by_meeting in meetings.items():
        for key, mics in mics_by_meeting.items():
            for number, mic in enumerate(mics):
                write_miniature_audio(data / f"audio/eval05s/english/{kind}/{key}/{key}_{mic}_NONE.sph", number)
        for condition, ids in (
            ("mdm", mics_by_meeting),
            ("sdm", [f"{key}_{mics[0]}_NONE" for key, mics in mics_by_meeting.items()]),
        ):
            excerpts = (f"{key}{'.sph' * (condition == 'sdm')} 1 0.5 4.0" for key in ids)
            write_text_lines(data / index_pattern.format("spkr", kind, condition, "uem"), ";; excerpts", *excerpts)
            write_text_lines(
                data / index_pattern.format("stt", kind, condition, "uem"), *(f"{key} 1 0 8" for key in ids)
            )
            reference = data / f"reference/concatenated/rt05s.{kind}.050614.spkr.{condition}.rttm"
            write_text_lines(reference, *(line for key in ids for line in make_reference_lines(key)))
            write_text_lines(
                reference.with_name(reference.name.replace("spkr", "sad")),
                *(make_reference_lines(key)[0] for key in ids),
            )
    lecture = "CHIL_20041123-1000-E1"
    wall_mics = (f"{lecture}/{lecture}_sl0{number}_NONE.sph" for number in (1, 2))
    write_text_lines(
        data / index_pattern.format("spkr", "lectmtg", "msla", "audioList.txt"),
        ";; Field 1",
        " ".join([lecture, *wall_mics]),
    )

    assert (
        "collar 0.25 s" in run_recipe("nist_rt", "--corpus", data.parent, "--dir", tmp_path, *NO_REPORT_OPTIONS).stdout
    )
    assert {key[:3] for key in read_results(tmp_path)} == {
        ("rt05s", "MSLA", "all"),
        *(("rt05s", condition, name) for condition in ("SDM", "MDM") for name in ("all", "conference", "lecture")),
    }
    mics = {
        condition: [[name.split("_")[2] for name in names] for names in get_mic_filenames(directory).values()]
        for condition in ("SDM", "MDM", "MSLA")
        for directory in [tmp_path / f"data/rt05s_{condition}"]
    }
    assert mics["SDM"] == [["ci01"], ["d02"], ["d05"]] and mics["MSLA"] == [["sl01", "sl02"]]
    assert mics["MDM"] == [["ci01", "ci02"], ["d01", "d02"], ["d01", "d05"]]
    regions = [meeting.regions for meeting in DataDir(tmp_path / "exp/rt05s_SDM/icsi").meetings.values()]
    assert all(spans and spans[0][0] >= 0.5 and spans[-1][1] <= 4 for spans in regions)
    check_with_kaldi(*tmp_path.glob("data/rt05s_*"))

    run_recipe("papers", "--data", tmp_path / "data", "--dir", tmp_path / "papers", "--only", "selective")
    rows = read_csv_rows(tmp_path / "papers/exp/papers.csv", "row", "meeting")
    assert rows["SDM selective", lecture]["audio"] == "real"


def test_voxconverse_fails_resumes_and_tunes(run_recipe, tmp_path):
    corpus = tmp_path / "vox"
    for name, directory, keys in ("dev", "audio", ["abjxc"]), ("test", "voxconverse_test_wav", ["aepyx", "aggyz"]):
        for key in keys:
            write_text_lines(corpus / f"voxconverse-master/{name}/{key}.rttm", *make_reference_lines(key))
            write_text_lines(corpus / f"__MACOSX/{directory}/._{key}.wav", "no audio")
            write_miniature_audio(corpus / directory / f"{key}.wav")
    broken = write_text_lines(corpus / "voxconverse_test_wav/aggyz.wav", "no audio")
    options = "--corpus", "vox", "--dir", ".", *ICSI_OPTIONS
    stdout = run_recipe("voxconverse", *options, cwd=tmp_path, status=1).stdout
    assert "FAILED in test_mono, icsi: aggyz: " in stdout and "no UEM" in stdout
    row = read_results(tmp_path)["test", "mono", "all", "icsi"]
    assert (row["meetings"], row["failed"]) == ("1", "1")
    assert read_csv_rows(tmp_path / "exp/results.meetings.csv", "meeting")["aggyz",]["status"] == "failed"
    assert "Failed:" in (tmp_path / "exp/report/test_mono_icsi.html").read_text()

    write_miniature_audio(broken)
    before = get_log_mtimes(tmp_path)
    write_text_lines(tmp_path / "a trial/1.conf", "--num-speakers=1")
    write_text_lines(tmp_path / "a trial/2.conf", "--num-speakers=2", "--min-duration=1")
    write_text_lines(tmp_path / "a trial/3.conf", "--system=lia")
    run_recipe("voxconverse", *options, "--tune", "a trial", "--report-audio", "false", cwd=tmp_path)
    assert not list(tmp_path.glob("exp/report/*/*.mp3")) and list(tmp_path.glob("exp/report/*/aggyz.html"))
    assert [path.stem for path, mtime in before.items() if get_log_mtimes(tmp_path)[path] != mtime] == ["diarize.aggyz"]
    assert read_results(tmp_path)["test", "mono", "all", "icsi"]["meetings"] == "2"
    tuned = read_results(tmp_path, "tune/results.csv")
    assert [(key[0], key[3]) for key in tuned] == [("dev", "icsi+1"), ("dev", "icsi+2"), ("test", "icsi+2")]
    assert {row["speakers_given"] for row in tuned.values()} == {"True"}
    assert "--num-speakers=2" in (tmp_path / "exp/tune/best/icsi_mono.conf").read_text()


def test_custom_runs_from_a_copy_with_dangling_links(run_recipe, tmp_path, bare_path):
    copy = tmp_path / "my recipe"
    subprocess.run(["cp", "-r", ROOT / "recipes/custom", copy], check=True)
    write_miniature_audio(tmp_path / "mine/talk.flac")
    stdout = run_recipe(copy, "--corpus", "mine", cwd=tmp_path, PATH=bare_path).stdout
    assert "talk: no reference, so not scored" in stdout
    rows = read_results(copy)
    assert [key[3] for key in rows] == [SystemSettings.system]
    assert all((row["unscored"], row["der"]) == ("1", "") and row["speakers"] for row in rows.values())


def test_custom_runs_from_a_dereferenced_copy_with_partial_references(run_recipe, tmp_path):
    copy = tmp_path / "my recipe"
    subprocess.run(["cp", "-rL", ROOT / "recipes/custom", copy], check=True)
    write_text_lines(
        write_miniature_audio(tmp_path / "mine/=1+1/=A1.wav").with_suffix(".rttm"), *make_reference_lines("other")
    )
    write_miniature_audio(tmp_path / "mine/2024/007.wav")
    counts = write_text_lines(copy / "data/all_recorded/reco2num_spk", "=A1 2")
    launcher = write_text_lines(
        tmp_path / "launch", "#!/bin/bash", f"touch '{tmp_path}/used'", 'shift 2; "${@:1:$#-1}" 1'
    )
    launcher.chmod(0o755)
    run_recipe(copy, "--corpus", "mine", *ICSI_OPTIONS, "--audio", "simulated", "--cmd", launcher, cwd=tmp_path)
    assert (tmp_path / "used").exists() and counts.read_text() == "=A1 2\n"
    rows = {key[2]: row for key, row in read_results(copy).items()}
    assert list(rows) == ["all", "2024", "'=1+1"] and rows["all"]["der"] == rows["'=1+1"]["der"] != ""
    assert [rows["all"][key] for key in ("meetings", "unscored", "speakers_given", "audio")] == [
        "1", "1", "True", "simulated",
    ]  # fmt: skip
    assert all(cell in (copy / "exp/results.meetings.csv").read_text() for cell in ('"007"', '"\'=A1"'))
    page = (copy / "exp/report/all_recorded_icsi.html").read_text()
    assert f"<dd>{float(rows['all']['der']):.2f}<" in page and "simulated audio" in page and "1 of the 2" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--corpus DIR"),
        (["--corpus", "absent"], "absent is not a folder; --download true"),
        (["--corpus", "absent", "--download", "true"], "wget is not on PATH"),
        (["--corpus", ".", "--cmd", "slurm.pl --mem 2G"], "'slurm.pl' is not a program"),
        (["--corpus", ".", "--systems", "other"], "there is no system 'other'"),
        (["--corpus", ".", "--tune", "conf/tune/defaults.conf x.conf"], "x.conf does not exist"),
        (["--corpus", ".", "--train-steps", "5"], "need --train true"),
        (["--corpus", ".", "--train", "true", "--train-steps", "0"], "--steps takes a whole number"),
        (["--corpus", ".", "--collar", "0,25"], "--collar takes seconds"),
    ],
)
def test_invalid_options_are_rejected_before_any_stage(run_recipe, tmp_path, bare_path, arguments, message):
    variables = {"PATH": bare_path, "KALDI_ROOT": ""}
    (Path(bare_path) / "sort").symlink_to(shutil.which("sort"))
    assert message in run_recipe("ami", *arguments, "--dir", ".", cwd=tmp_path, status=1, **variables).stderr
    assert os.listdir(tmp_path) == ["bin"]  # noqa: PTH208


def test_relink_script_is_identical_in_all_recipes():
    assert len({path.read_text() for path in ROOT.glob("recipes/*/relink.sh")}) == 1
