"""Stages on a real Slurm of one node, and under Kaldi's own launchers. Grid Engine is a mock."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from outside import KALDI_EGS, ROOT, SHARED, needs_kaldi_scripts
from processes import find_processes, start_process, wait_until
from signals import synthesize_meeting, write_audio_file, write_tables

from diarkit import DataDir, run_stage

ONE_NODE_SLURM_SCRIPT = SHARED / "one_node_slurm.sh"
RUN_SLURM = f"{ROOT}/utils/run_slurm.py"
KALDI_LAUNCHERS = KALDI_EGS / "utils/parallel"

# Runs the array at once, and answers as Grid Engine does.
MOCK_QSUB_SCRIPT = """#!/bin/bash
echo "$*" > qsub.arguments
[[ $* =~ -t\\ 1:([0-9]+) ]]
for task in $(seq "${BASH_REMATCH[1]}"); do env -i PATH="$PATH" SGE_TASK_ID="$task" bash "${!#}"; done
echo 'Your job-array 7.1-2:1 ("diarize") has been submitted'
"""


def run_command(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def read_queue():
    """Return the state and the job id of each array task, by task number."""
    lines = run_command("squeue", "--array", "--noheader", "--format=%K %t %i").splitlines()
    return {int(number): (state, key) for number, state, key in map(str.split, lines)}


def list_job_states():
    return [state for _, (state, _) in sorted(read_queue().items())]


@pytest.fixture(scope="module")
def cluster():
    path = f"{os.environ['PATH']}:/usr/sbin"
    missing = [name for name in ("sbatch", "slurmctld", "slurmd", "munged") if not shutil.which(name, path=path)]
    if missing:
        pytest.skip(f"no Slurm to start: {', '.join(missing)} not installed")
    if not ONE_NODE_SLURM_SCRIPT.exists():
        pytest.skip("no ../shared/one_node_slurm.sh to start a Slurm with")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="slurm", dir="/tmp") as directory, pytest.MonkeyPatch.context() as patch:
        Path(directory).chmod(0o755)  # for munge
        patch.setenv("SLURM_CONF", f"{directory}/slurm.conf")
        env = os.environ | {"ONE_NODE_CPUS": "2", "ONE_NODE_PORT": str(port)}
        subprocess.run([ONE_NODE_SLURM_SCRIPT, "start", directory], env=env, check=True)
        run_command("scontrol", "create", "PartitionName=batch", "Nodes=ALL", "Default=YES")
        run_command("scontrol", "delete", "PartitionName=shared")  # which slurm.pl asks for, and few clusters have
        yield
        subprocess.run([ONE_NODE_SLURM_SCRIPT, "stop", directory], check=True)


@pytest.fixture
def slurm(cluster):
    yield
    run_command("scancel", "--partition=batch")
    wait_until(lambda: not read_queue())


@pytest.fixture(autouse=True)
def kaldi_working_directory(tmp_path, monkeypatch):
    """Provide path.sh and conf/. Kaldi's launchers drop the environment, whose PYTHONPATH may name this checkout."""
    monkeypatch.chdir(write_tables(tmp_path, **{"path.sh": [f"export PYTHONPATH='{ROOT}'"]}))
    (tmp_path / "conf").symlink_to(ROOT / "recipes/custom/conf")


def make_blocking_data(tmp_path):
    """Write meetings a, b and c, one per job. Each pipe logs its start, and blocks until `go.<meeting id>` exists."""
    path = write_audio_file(tmp_path / "m.wav", synthesize_meeting()[0])
    pipe_template = "echo {0} >> runs; until [ -d {1}/go.{0} ]; do sleep 0.1; done; cat {2} |"
    return write_tables(tmp_path / "held", wav=[f"{key} {pipe_template.format(key, tmp_path, path)}" for key in "abc"])


def list_started_meetings():
    return sorted(Path("runs").read_text().split()) if Path("runs").exists() else []


def start_sad_stage(data, cmd):
    return start_process(
        sys.executable, "-m", "diarkit", "sad", data, "out", "--system", "icsi", "--nj", 3, "--cmd", cmd
    )


def assert_same_rttm(data, cmd):
    """Run the process pool first, then `cmd`. Kaldi's launchers sleep for five seconds unless out/q/ exists."""
    output_directory = run_stage("diarize", data, "out", system="icsi", nj=2).path
    expected = (output_directory / "rttm").read_bytes()
    shutil.rmtree(output_directory / ".diarkit/results")
    (output_directory / "q/sync").mkdir(parents=True)
    run_stage("diarize", data, "out", system="icsi", nj=2, cmd=cmd)
    assert (output_directory / "rttm").read_bytes() == expected != b""
    assert "m1: done" in (output_directory / "log/diarize_job.1.log").read_text()


@pytest.mark.parametrize(
    "launcher",
    [RUN_SLURM, pytest.param(KALDI_LAUNCHERS / "slurm.pl", marks=needs_kaldi_scripts)],
    ids=["ours", "kaldi"],
)
def test_slurm_rttm_matches_the_process_pool(slurm, data, launcher):
    assert_same_rttm(data, f"{launcher} --mem 300M --time 5")
    job = run_command("scontrol", "--oneliner", "show", "job").split(str(Path.cwd()))[0].rpartition("JobId=")[2]
    assert "=300M" in job and "TimeLimit=00:05:00" in job


@needs_kaldi_scripts
def test_run_pl_rttm_matches_the_process_pool(data):
    assert_same_rttm(data, f"{KALDI_LAUNCHERS}/run.pl --mem 2G")


@needs_kaldi_scripts
def test_queue_pl_rttm_matches_the_process_pool_with_mock_qsub(data, tmp_path, monkeypatch):
    (tmp_path / "qsub").write_text(MOCK_QSUB_SCRIPT)
    (tmp_path / "qsub").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert_same_rttm(data, f"{KALDI_LAUNCHERS}/queue.pl --mem 2G")
    assert "mem_free=2G" in (tmp_path / "qsub.arguments").read_text()


def test_rerun_repeats_only_killed_and_cancelled_tasks(slurm, tmp_path):
    data = make_blocking_data(tmp_path)
    first_run = start_sad_stage(data, RUN_SLURM)
    wait_until(lambda: list_started_meetings() == ["a", "b"] and list_job_states() == ["R", "R", "PD"])
    run_command("scancel", read_queue()[3][1])
    run_command("scancel", "--signal=KILL", read_queue()[1][1])
    (tmp_path / "go.b").mkdir()
    stderr = first_run.communicate(timeout=60)[1]
    assert first_run.returncode == 1
    assert f"a failed: job 1 was killed or cancelled, or could not run; see {tmp_path}/out/log/sad_job.1.log" in stderr
    assert "c failed: job 3 was cancelled before it started" in stderr and "run_slurm: 2 of 3 jobs failed" in stderr
    assert list(DataDir("out").table("wav.scp")) == ["b"]
    wait_until(lambda: not find_processes(f"{tmp_path}/go."))

    Path("runs").unlink()
    for key in "ac":
        (tmp_path / f"go.{key}").mkdir()
    assert not run_stage("sad", data, "out", system="icsi", nj=3, cmd=RUN_SLURM).failed
    assert list_started_meetings() == ["a", "c"]


@pytest.mark.parametrize(
    "launcher",
    [RUN_SLURM, pytest.param(KALDI_LAUNCHERS / "slurm.pl", marks=needs_kaldi_scripts)],
    ids=["ours", "kaldi"],
)
def test_sigint_cancels_running_and_pending_jobs(slurm, tmp_path, launcher):
    for directory in ".diarkit", "q":
        (tmp_path / "out" / directory).mkdir(parents=True)
    process = start_sad_stage(make_blocking_data(tmp_path), f"{launcher} --max-jobs-run 1")
    wait_until(lambda: list_started_meetings() == ["a"] and list_job_states() == ["R", "PD", "PD"])
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130 and set(list_job_states()) <= {"CG"}
    wait_until(lambda: not find_processes(f"{tmp_path}/go."))
    assert list_started_meetings() == ["a"]


@needs_kaldi_scripts
def test_sigint_cancels_slurm_pl_when_sent_before_submission(slurm, tmp_path):
    process = start_sad_stage(make_blocking_data(tmp_path), f"{KALDI_LAUNCHERS}/slurm.pl -b now+1hour")
    wait_until(Path("out/q").exists)  # slurm.pl now sleeps
    os.killpg(process.pid, signal.SIGINT)
    assert "deleting SLURM task" in process.communicate(timeout=30)[1]
    assert not read_queue()


def test_requeued_job_keeps_the_logs_of_its_first_attempt(slurm, tmp_path):
    for key in "bc":
        (tmp_path / f"go.{key}").mkdir()
    process = start_sad_stage(make_blocking_data(tmp_path), RUN_SLURM)
    wait_until(lambda: list_started_meetings() == ["a", "b", "c"] and list(read_queue()) == [1])
    job_id = read_queue()[1][1]
    run_command("scontrol", "requeue", job_id)
    wait_until(lambda: list_job_states() == ["PD"])
    (tmp_path / "go.a").mkdir()
    time.sleep(2)  # a node refuses a job in the second in which it was stopped
    run_command("scontrol", "update", f"JobId={job_id}", "StartTime=now")  # or Slurm would hold it for two minutes
    stderr = process.communicate(timeout=120)[1]
    assert process.returncode == 0, stderr
    log = Path("out/log/sad_job.1.log").read_text()
    assert log.count("# Started at") == 2 and "a: done" in log.rpartition("# Started at")[2]
    assert Path("out/log/sad.a.log").read_text().count("sad of a on") == 2


def test_run_slurm_passes_arguments_and_thread_count(slurm, tmp_path):
    arguments = ["it's", 'a "b"', "$HOME", "|", "", "é\\"]
    script = 'printf "<%s>\\n" "$@" $OMP_NUM_THREADS $SLURM_CPUS_PER_TASK; exit JOB'
    job = start_process(RUN_SLURM, "--num-threads", 2, "JOB=3", "5% of/x.JOB.log", "sh", "-c", script, "-", *arguments)
    assert "job 3 ended with status 3; see 5% of/x.3.log" in job.communicate(timeout=60)[1]
    (log,) = (tmp_path / "5% of").iterdir()
    assert [line for line in log.read_text().splitlines() if line[:1] == "<"] == [
        f"<{argument}>" for argument in [*arguments, 2, 2]
    ]


def test_rejected_submission_reports_the_sbatch_error(slurm, mono, cli):
    stderr = cli("sad", mono, "out", "--system", "icsi", "--cmd", f"{RUN_SLURM} -p nowhere", status=1).stderr
    assert "invalid partition" in stderr.lower() and "never submitted" in stderr
