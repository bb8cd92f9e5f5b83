import contextlib
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from outside import ROOT
from signals import RATE, synthesize_meeting, write_audio_file
from typer.testing import CliRunner

import diarkit
from diarkit.cli import make_app
from diarkit.config import FIELDS, GivenSettings
from diarkit.config.setting import format_flag


@pytest.mark.parametrize("command", [[], ["diarize"], ["run"]])
def test_help_imports_no_numerical_library(command):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "diarkit", *command, "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "Usage" in process.stdout and "typer" in imported
    assert not imported & {"numpy", "scipy", "numba"}


@pytest.mark.parametrize(
    "command", [["-m", "diarkit", "run"], [ROOT / "utils/diarize_audio.py"]], ids=["run", "script"]
)
def test_run_help_is_brief_and_help_all_is_complete(command):
    brief, full = (
        subprocess.check_output([sys.executable, *command, flag], text=True, env=os.environ | {"COLUMNS": width})
        for flag, width in [("--help", "80"), ("--help-all", "200")]
    )
    assert len(brief.splitlines()) <= 90 and "--gcc-window" not in brief
    assert all(flag in brief for flag in ("--mics", "--tracks", "--system", "--num-speakers", "--nj", "--help-all"))
    assert all(f"{format_flag(name)} " in full for name in FIELDS if name not in vars(GivenSettings()))


@pytest.mark.parametrize(("flags", "expected_nj"), [([], 3), (["--nj", "1"], 1)])
def test_run_nj_defaults_to_usable_cpus(flags, expected_nj, monkeypatch, tmp_path):
    received_nj = []
    monkeypatch.setattr("diarkit.parallel.cpus.count_usable_cpus", lambda: 3)
    monkeypatch.setattr(
        "diarkit.stages.recordings.diarize_files",
        lambda meetings, options, jobs, *_: received_nj.append(jobs.nj) or ({}, {}),
    )
    result = CliRunner().invoke(make_app(), ["run", str(write_audio_file(tmp_path / "m.wav", np.zeros(RATE))), *flags])
    assert (result.exit_code, received_nj) == (0, [expected_nj])


@pytest.mark.slow
def test_run_output_matches_the_python_api(cli, tmp_path):
    paths = [
        write_audio_file(tmp_path / f"mic {index}.wav", channel)
        for index, channel in enumerate(synthesize_meeting(3)[0])
    ]
    (tmp_path / "x.conf").write_text("--num-speakers=1\n--padding=0.1\n")
    process = cli("run", "--mics", *paths, "--id", "m", "--config", tmp_path / "x.conf", "--num-speakers", "3")
    turns = diarkit.diarize(paths, num_speakers=3, padding=0.1)
    assert (process.stdout, process.stderr) == (diarkit.to_rttm(turns, "m"), "")
    assert len({turn.speaker for turn in turns}) == 3


@pytest.mark.slow
def test_run_continues_after_silent_and_invalid_files_and_resumes(cli, tmp_path):
    good_path = write_audio_file(tmp_path / "good.wav", synthesize_meeting()[0])
    short_path = write_audio_file(tmp_path / "short.wav", synthesize_meeting()[0][:, RATE : RATE + 4800])
    (tmp_path / "bad.wav").write_text("text")
    output_directory = tmp_path / "out"
    rttm = tmp_path / "all.rttm"
    process = cli(
        "run",
        tmp_path / "bad.wav",
        good_path,
        short_path,
        "--out-dir",
        output_directory,
        "-o",
        rttm,
        "--nj",
        "2",
        status=1,
    )
    assert "bad failed: recording bad" in process.stderr and "short: no speech found" in process.stderr
    assert {path.name: path.read_text() for path in output_directory.glob("*.rttm")} == {
        "good.rttm": rttm.read_text(),
        "short.rttm": "",
    }
    (output_directory / "log/run.good.log").unlink()
    cli("run", good_path, "--out-dir", output_directory)
    assert not (output_directory / "log/run.good.log").exists() and (output_directory / "short.rttm").exists()


def test_run_respects_the_uem_and_warns_of_an_unreachable_bound(cli, tmp_path):
    (tmp_path / "uem").write_text("m 1 2 2.6\nother 1 0 9\n")
    process = cli(
        "run",
        write_audio_file(tmp_path / "m.wav", synthesize_meeting()[0]),
        "--uem",
        tmp_path / "uem",
        "--min-speakers",
        "99",
        "--sad",
        "none",
    )
    assert all(2 <= float(line.split()[3]) < 2.6 for line in process.stdout.splitlines())
    assert "99 speakers were asked for" in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.wav", "-o", "b.wav"], "b.wav exists and is not an RTTM"),
        (["a.wav", "b.wav", "--id", "x"], "add --mics"),
        (["a.wav", "--id", "x y"], "use one word"),
        (["a.wav", "--nj", "0"], "--nj takes"),
        (["a.wav", "--gaussians", "0"], "--gaussians takes"),
        (["a.wav", "--config", "none.conf"], "none.conf: No such file"),
        (["."], "is a folder"),
    ],
)
def test_invalid_arguments_print_a_one_line_error(cli, tmp_path, arguments, message):
    initial_contents = [write_audio_file(tmp_path / name, np.zeros(RATE)).read_bytes() for name in ("a.wav", "b.wav")]
    process = cli("run", *arguments, status=1, cwd=tmp_path)
    assert message in process.stderr and process.stderr.count("\n") == 1 and not process.stdout
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == initial_contents


def test_progress_bar_is_shown_on_a_terminal(mono, tmp_path):
    master_fd, slave_fd = pty.openpty()
    command = [sys.executable, "-m", "diarkit", "sad", mono, tmp_path / "out"]
    with subprocess.Popen(command, stderr=slave_fd, env=os.environ | {"TERM": "xterm"}):
        os.close(slave_fd)
        terminal_output = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(master_fd, 4096):
                terminal_output += chunk
    os.close(master_fd)
    assert b"1/1" in terminal_output
