"""The local launcher, and the calling convention that it shares with the one for Slurm."""

import os
import signal
import subprocess
import sys

import pytest
from outside import ROOT
from processes import find_processes, start_process, wait_until

from diarkit.errors import InputError
from diarkit.parallel.launchers.convention import format_log_header, parse_job_array, read_exit_status
from diarkit.parallel.launchers.slurm import make_sbatch_options

RUN_LOCAL = ROOT / "utils/run_local.py"


@pytest.fixture
def run_launcher(tmp_path):
    def run(*arguments, status=0, program=RUN_LOCAL, **environment):
        command = [sys.executable, program, *arguments]
        env = os.environ | environment
        process = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert (process.returncode, "Traceback" in process.stderr) == (status, False), process.stderr
        return process

    return run


def test_arguments_are_unchanged_except_for_the_job_number(run_launcher, tmp_path):
    arguments = ["it's", 'a "b"', "$HOME", "|", "", "*", "é\\", "--mem"]
    run_launcher("--mem", "2G", "N=2:3", "--gpu", "0", "a b/N/x.log", "printf", "<%s>\\n", *arguments, "part.N")
    for number in 2, 3:
        lines = (tmp_path / f"a b/{number}/x.log").read_text().splitlines()
        assert [line for line in lines if line[0] != "#"] == [
            f"<{argument}>" for argument in [*arguments, f"part.{number}"]
        ]
        assert lines[-1].startswith("# Ended (code 0)")


def test_exit_status_is_read_from_the_last_attempt(run_launcher, tmp_path):
    for options in [], [], ["--open-mode", "append"]:
        run_launcher(*options, "x.log", "true")
    log = tmp_path / "x.log"
    assert log.read_text().count("# Started at") == 2 and read_exit_status(log) == 0
    log.write_bytes(log.read_bytes() + format_log_header(["killed"]))
    assert read_exit_status(log) is None


def test_all_jobs_run_and_failed_logs_are_listed(run_launcher, tmp_path):
    script = "case JOB in 1) exit 3;; 2) kill -9 $$;; esac"
    assert run_launcher("JOB=1:3", "x.JOB.log", "sh", "-c", script, status=1).stderr.splitlines() == [
        "run_local: 2 of 3 jobs failed",
        "  job 1 ended with status 3; see x.1.log",
        "  job 2 ended with status 137; see x.2.log",
    ]
    run_launcher("one.log", "no-such-program", status=1)
    assert "not found" in (tmp_path / "one.log").read_text()


@pytest.mark.parametrize("options, cpus", [("--max-jobs-run 1 --max-jobs-run 5", "8"), ("--num-threads 2", "2")])
def test_jobs_respect_concurrency_and_thread_limits(run_launcher, tmp_path, options, cpus):
    exclusive_script = "mkdir lock && sleep 0.1 && rmdir lock && echo threads: $OMP_NUM_THREADS"
    run_launcher(*options.split(), "JOB=1:3", "JOB.log", "sh", "-c", exclusive_script, SLURM_CPUS_PER_TASK=cpus)
    assert f"\nthreads: {2 if 'threads' in options else 1}\n" in (tmp_path / "3.log").read_text()


def test_sigint_terminates_the_subprocesses_of_jobs(tmp_path):
    marker = f"{tmp_path}/mark"
    script = "touch started; sleep 90 | cat"
    command = [RUN_LOCAL, "--max-jobs-run", 1, "JOB=1:2", "JOB.log", "sh", "-c", script]
    launcher = start_process(*command, cwd=tmp_path, env=os.environ | {"MARK": marker})
    wait_until((tmp_path / "started").exists)
    os.killpg(launcher.pid, signal.SIGINT)
    assert (launcher.communicate(timeout=20)[1], launcher.returncode) == ("", 130)
    wait_until(lambda: not find_processes(marker))
    assert not (tmp_path / "2.log").exists()


@pytest.mark.parametrize(
    "line, message",
    [
        ("x.log", "a log file and a program"),
        ("JOB=0:2 JOB.log true", "invalid job range"),
        ("JOB=3:2 JOB.log true", "invalid job range"),
        ("JOB=1: JOB.log true", "invalid job range"),
        ("JOB=1:2 x.log true", "put JOB in the log's name"),
        ("--num-threads many x.log true", "whole number"),
        ("--max-jobs-run 0 x.log true", "whole number"),
    ],
)
def test_invalid_arguments_are_rejected(line, message):
    with pytest.raises(InputError, match=message):
        parse_job_array(line.split())


def test_kaldi_options_are_translated_for_sbatch():
    line = "--mem 2G --gpu 1 -pe smp 4 -tc 5 --exclusive -p short --qos=low --time 1:00 JOB=1:9 /5%/x.JOB.log true"
    assert " ".join(make_sbatch_options(parse_job_array(line.split()))) == (
        "--job-name=x --nodes=1 --ntasks=1 --cpus-per-task=4 --mem=2G --gres=gpu:1 --exclusive -p short --qos=low "
        "--time=1:00 --array=1-9%5 --open-mode=append --output=/5%%/x.%a.log"
    )
    assert "mem" not in " ".join(make_sbatch_options(parse_job_array(["--mem", "0", "/x.log", "true"])))


def test_run_slurm_reports_missing_sbatch(run_launcher):
    slurm = ROOT / "utils/run_slurm.py"
    assert "--max-jobs-run" in run_launcher("--help", program=slurm).stdout
    assert "sbatch is not on PATH" in run_launcher("x.log", "true", program=slurm, status=1, PATH="").stderr
