"""Stage execution: resumption, failures, signals, and preservation of the user's files."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from outside import KALDI_EGS, ROOT, needs_kaldi_scripts
from processes import find_processes, start_process, wait_until
from signals import synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit import DataDir, FailedMeetings, InputError, OutputError
from diarkit.datadir.output_directory import lock_output_directory
from diarkit.parallel.array import partition_by_cost
from diarkit.parallel.cpus import count_usable_cpus, read_cgroup_quotas
from diarkit.stages.batch import estimate_costs
from diarkit.stages.task import StageTask

RUN_LOCAL = f"{ROOT}/utils/run_local.py --mem 2G"
RUN_PL = f"{KALDI_EGS}/utils/run.pl --mem 2G"
ICSI_OPTIONS = ("--system", "icsi")  # the fastest system
run_stage = partial(diarkit.run_stage, system="icsi")

# A minimal Kaldi launcher, including its textual JOB substitution and unquoted command line.
MOCK_LAUNCHER_SCRIPT = """#!/bin/bash
for job in $(seq "${1#JOB=1:}"); do
  [ "$job" = "${SKIP_JOB:-}" ] || { line="${*:3} > $2 2>&1"; bash -c "${line//JOB/$job}"; }
done
exit 0
"""


@pytest.fixture
def launcher(tmp_path):
    (tmp_path / "launch").write_text(MOCK_LAUNCHER_SCRIPT)
    (tmp_path / "launch").chmod(0o755)
    return str(tmp_path / "launch")


def make_pipe_data(tmp_path, **commands):
    """Write one meeting per keyword. Its wav.scp pipe logs each run, and then executes the keyword's command."""
    path = write_audio_file(tmp_path / "m.wav", synthesize_meeting()[0])
    lines = [f"{key} echo {key} >> {tmp_path}/runs; {command}; cat {path} |" for key, command in commands.items()]
    return write_tables(tmp_path / "data", wav=lines)


@pytest.fixture
def pop_pipe_runs(tmp_path):
    """Provide a function that returns the meetings whose pipes have run since its last call."""

    def pop_runs():
        keys = sorted((tmp_path / "runs").read_text().split()) if (tmp_path / "runs").exists() else []
        (tmp_path / "runs").unlink(missing_ok=True)
        return keys

    return pop_runs


@pytest.mark.slow
def test_rerun_processes_only_missing_or_stale_meetings(tmp_path, pop_pipe_runs):
    data = make_pipe_data(tmp_path, a="true", b="true")
    output_directory = tmp_path / "out"
    run_stage("sad", data, output_directory)
    assert pop_pipe_runs() == ["a", "b"]
    initial_mtime = (output_directory / "segments").stat().st_mtime_ns
    run_stage("sad", data, output_directory, nj=2)
    assert (pop_pipe_runs(), (output_directory / "segments").stat().st_mtime_ns) == ([], initial_mtime)
    write_tables(data, uem=["b 1 0 20"])
    assert run_stage("sad", data, output_directory).meetings["b"].regions[-1][1] == 20
    assert pop_pipe_runs() == ["b"]
    run_stage("sad", data, output_directory, padding=0.3)
    assert pop_pipe_runs() == ["a", "b"]
    write_audio_file(tmp_path / "m.wav", synthesize_meeting(seed=2)[0])
    run_stage("sad", data, output_directory, padding=0.3)
    assert pop_pipe_runs() == ["a", "b"]
    assert len(list(output_directory.glob(".diarkit/results/*"))) == 2


@pytest.mark.slow
def test_failed_or_killed_task_fails_only_its_meeting(tmp_path, pop_pipe_runs):
    is_repaired = f"[ -d {tmp_path}/repaired ]"
    data = make_pipe_data(
        tmp_path, a=f"{is_repaired} || kill -9 $PPID", b="true", c=f"{is_repaired} || {{ echo oops >&2; exit 2; }}"
    )
    with pytest.raises(FailedMeetings) as error_info:
        run_stage("sad", data, tmp_path / "sad")
    assert "killed" in error_info.value.reasons["a"] and "oops" in error_info.value.reasons["c"]
    assert all(f"{tmp_path}/sad/log/sad.{key}.log" in reason for key, reason in error_info.value.reasons.items())
    assert list(DataDir(tmp_path / "sad").table("wav.scp")) == ["b"]

    with pytest.raises(FailedMeetings, match="--allow-partial"):
        run_stage("diarize", tmp_path / "sad", tmp_path / "out")
    partial_output = run_stage("diarize", tmp_path / "sad", tmp_path / "out", allow_partial=True)
    assert list(partial_output.failed) == ["a", "c"]
    with pytest.raises(FailedMeetings):
        diarkit.score(partial_output.path / "rttm", partial_output)

    (tmp_path / "repaired").mkdir()
    pop_pipe_runs()
    assert not run_stage("sad", data, tmp_path / "sad").failed
    assert pop_pipe_runs() == ["a", "c"]


def test_concurrent_stage_is_rejected_and_killed_stage_resumes(tmp_path, pop_pipe_runs, cli):
    data = make_pipe_data(tmp_path, a="true", b=f"until [ -d {tmp_path}/go ]; do sleep 0.1; done")
    output_directory = tmp_path / "out"
    first_run = subprocess.Popen(
        [sys.executable, "-m", "diarkit", "sad", *ICSI_OPTIONS, data, output_directory], start_new_session=True
    )
    wait_until(lambda: (tmp_path / "runs").exists() and "b" in (tmp_path / "runs").read_text())
    assert "another diarkit is writing here" in cli("sad", *ICSI_OPTIONS, data, output_directory, status=1).stderr
    os.killpg(first_run.pid, signal.SIGKILL)
    first_run.wait()
    wait_until(lambda: not find_processes(f"{tmp_path}/go"))
    with pytest.raises(InputError, match="has not finished"):
        DataDir(output_directory)
    assert not (output_directory / "segments").exists()
    (tmp_path / "go").mkdir()
    pop_pipe_runs()
    a, b = run_stage("sad", data, output_directory).meetings.values()
    assert pop_pipe_runs() == ["b"]
    assert a.regions == b.regions != []


def test_full_disk_leaves_no_result_and_rerun_succeeds(tmp_path, cli):
    data = write_tables(tmp_path / "data", wav=[f"m {write_audio_file(tmp_path / 'm.wav', synthesize_meeting(2)[0])}"])
    diarkit.beamform(tmp_path / "m.wav")  # so that numba has nothing to write
    limited_command = ["bash", "-c", 'ulimit -f 200; exec "$@"', "-", sys.executable, "-m", "diarkit", "beamform", data]
    process = subprocess.run([*limited_command, tmp_path / "out", *ICSI_OPTIONS], capture_output=True, text=True)
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    assert list(DataDir(tmp_path / "out").failed) == ["m"]
    assert not list(tmp_path.glob("out/**/*.wav"))
    assert not run_stage("beamform", data, tmp_path / "out").failed


def test_task_fails_if_its_input_changes(tmp_path):
    with pytest.raises(FailedMeetings, match="changed while it was being read"):
        run_stage("sad", make_pipe_data(tmp_path, a=f"touch {tmp_path}/m.wav"), tmp_path / "out")


def test_output_directory_is_rejected_if_input_or_foreign(mono, tmp_path):
    sad = run_stage("sad", mono, tmp_path / "sad").path
    (tmp_path / "link").symlink_to(sad)
    for source, output_directory, message in [
        (mono, mono, "both input and output"),
        (sad, tmp_path / "link", "both input and output"),
        (mono, tmp_path / "audio", "did not write"),
        (mono, sad, "output of `diarkit sad`"),
        (mono, mono / "rttm", "Not a directory"),
    ]:
        with pytest.raises(OutputError, match=message):
            run_stage("features", source, output_directory)
    assert sorted(path.name for path in mono.iterdir()) == ["rttm", "wav.scp"]


def test_rerun_preserves_edited_and_added_files(mono, tmp_path):
    output_directory = run_stage("diarize", mono, tmp_path / "out").path
    result = (output_directory / "rttm").read_text()
    write_tables(output_directory, rttm=["corrected"], text=["u words"], notes=["mine"])
    run_stage("diarize", mono, output_directory)
    assert ((output_directory / "rttm").read_text(), (output_directory / "notes").read_text()) == (result, "mine\n")
    assert {path.name: path.read_text() for path in output_directory.glob(".backup/*/*")} == {
        "rttm": "corrected\n",
        "text": "u words\n",
    }


@pytest.mark.slow
@pytest.mark.parametrize("launcher_name", ["mock", "ours", pytest.param("kaldi", marks=needs_kaldi_scripts)])
def test_job_array_output_is_identical_with_special_characters_in_path(
    data, tmp_path, launcher, monkeypatch, launcher_name
):
    monkeypatch.chdir(tmp_path)
    cmd = {"mock": launcher, "ours": RUN_LOCAL, "kaldi": RUN_PL}[launcher_name]
    array_output = run_stage("features", data, tmp_path / "it's JOB $5", nj=9, cmd=cmd).path
    local_output = run_stage("features", data, tmp_path / "here").path
    assert (array_output / "feats.ark").read_bytes() == (local_output / "feats.ark").read_bytes()
    assert sorted(path.name for path in array_output.glob("log/*_job.*")) == [
        "features_job.1.log",
        "features_job.2.log",
    ]
    assert not list(tmp_path.glob(".diarkit-*"))


def test_skipped_job_fails_its_meetings_despite_exit_status_0(data, tmp_path, launcher, monkeypatch):
    monkeypatch.setenv("SKIP_JOB", "1")
    (tmp_path / "out/.diarkit").mkdir(parents=True)
    write_tables(tmp_path / "out/log", **{"sad_job.1.log": ["of an earlier run"]})
    with pytest.raises(FailedMeetings, match="m1 failed: job 1 was cancelled before it started"):
        run_stage("sad", data, tmp_path / "out", nj=2, cmd=launcher)
    assert DataDir(tmp_path / "out").meetings["m10"].status == "ok"


def test_job_inherits_kernel_variables_that_the_launcher_drops(tmp_path, launcher, monkeypatch):
    monkeypatch.setenv("MKL_CBWR", "COMPATIBLE")
    data = make_pipe_data(tmp_path, a=f"echo $MKL_CBWR $OPENBLAS_NUM_THREADS > {tmp_path}/seen")
    run_stage("sad", data, tmp_path / "out", cmd=f"env -u MKL_CBWR OPENBLAS_NUM_THREADS=8 {launcher}")
    assert (tmp_path / "seen").read_text() == "COMPATIBLE 1\n"


def test_jobs_are_balanced_by_duration():
    assert partition_by_cost({"a": 1, "b": 9, "c": 4, "d": 5}, 2) == [["b", "a"], ["d", "c"]]
    assert partition_by_cost({"a": 0, "b": 0}, 5) == [["a"], ["b"]]


def test_estimated_cost_uses_the_uem_and_defaults_to_the_average(tmp_path):
    long, short = (
        str(write_audio_file(tmp_path / f"{n}.wav", synthesize_meeting()[0][:, : n * 16000])) for n in (20, 5)
    )
    tasks = [
        StageTask("sad", "long", {"a": long}, {}),
        StageTask("sad", "excerpt", {"a": long}, {}, uem=[(1, 6)]),
        StageTask("sad", "short", {"a": short}, {}),
        StageTask("sad", "unknown", {"a": "fetch m |"}, {}),
    ]
    assert estimate_costs(tasks) == pytest.approx({"long": 22, "excerpt": 5.5, "short": 5.5, "unknown": 11})


@pytest.mark.slow
def test_last_pending_meeting_runs_in_a_worker_process(tmp_path, cli):
    data = make_pipe_data(tmp_path, a="true", b="kill -9 $PPID")
    for _ in range(2):
        assert "b failed: its process was killed" in cli("sad", *ICSI_OPTIONS, data, tmp_path / "out", status=1).stderr
        assert list(DataDir(tmp_path / "out").table("wav.scp")) == ["a"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "cmd, signal_number",
    [
        ("", signal.SIGINT),
        ("", signal.SIGHUP),
        (RUN_LOCAL, signal.SIGINT),
        (RUN_LOCAL, signal.SIGKILL),
        pytest.param(RUN_PL, signal.SIGTERM, marks=needs_kaldi_scripts),
    ],
    ids=["joblib-int", "joblib-hup", "ours-int", "ours-kill", "kaldi-term"],
)
def test_interrupted_stage_leaves_no_process(tmp_path, cmd, signal_number):
    data = make_pipe_data(tmp_path, a="sleep 90 | cat", b="sleep 90 | cat")
    marker = f"{tmp_path}/mark"
    command = [sys.executable, "-m", "diarkit", "sad", *ICSI_OPTIONS, data, tmp_path / "out", "--nj", 2, "--cmd", cmd]
    stage = start_process(*command, env=os.environ | {"MARK": marker})
    wait_until(lambda: any(line.startswith("sleep 90") for line in find_processes(marker)))
    (os.killpg if signal_number == signal.SIGINT else os.kill)(stage.pid, signal_number)
    assert "Traceback" not in stage.communicate(timeout=20)[1]
    assert stage.returncode != 0
    wait_until(lambda: not find_processes(marker))
    assert not list(tmp_path.glob("out/.diarkit/results/*.failed"))


@pytest.mark.slow
def test_detached_job_exits_with_its_stage(tmp_path, launcher):
    (tmp_path / "launch").write_text(MOCK_LAUNCHER_SCRIPT.replace("bash -c", "setsid --wait bash -c"))
    data = make_pipe_data(tmp_path, a="sleep 90")
    marker = f"{tmp_path}/mark"
    command = [sys.executable, "-m", "diarkit", "sad", *ICSI_OPTIONS, data, tmp_path / "out", "--cmd", launcher]
    stage = start_process(*command, env=os.environ | {"MARK": marker})
    wait_until((tmp_path / "runs").exists)
    stage.terminate()
    stage.communicate(timeout=20)
    wait_until(lambda: not find_processes(marker))
    assert "has stopped" in (tmp_path / "out/log/sad_job.1.log").read_text()


def test_workers_are_single_threaded_and_limited_to_allocated_cpus(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    log_command = f"echo $PPID $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS $NUMBA_NUM_THREADS >> {tmp_path}/seen"
    run_stage("sad", make_pipe_data(tmp_path, a=log_command, b=log_command), tmp_path / "out", nj=2)
    (line,) = set((tmp_path / "seen").read_text().splitlines())
    assert line.endswith(" 1 1 1") and "--nj 2 is cut to 1" in caplog.text


@pytest.mark.skipif(count_usable_cpus() < 2, reason="one CPU only")
@pytest.mark.parametrize("job_options", [{"nj": 2}, {"cmd": "diarkit-run-local --num-threads 2"}])
def test_single_meeting_uses_all_cores(tmp_path, job_options):
    run_stage("sad", make_pipe_data(tmp_path, a="true"), tmp_path / "out", **job_options)
    assert "cores: 2" in (tmp_path / "out/log/sad.a.log").read_text()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_affinity_limits_the_cpus():
    initial_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(initial_affinity)])
    try:
        assert count_usable_cpus() == 1
    finally:
        os.sched_setaffinity(0, initial_affinity)


def test_cgroup_quotas_include_ancestor_groups(tmp_path):
    write_tables(tmp_path, cgroup=["0::/user/job", "3:cpu,cpuacct:/old", "2:memory:/other"])
    write_tables(tmp_path / "user", **{"cpu.max": ["250000 100000"]})
    write_tables(tmp_path / "user/job", **{"cpu.max": ["max 100000"]})
    for directory, quota in ("cpu,cpuacct", -1), ("cpu,cpuacct/old", 50000):
        write_tables(tmp_path / directory, **{"cpu.cfs_quota_us": [quota], "cpu.cfs_period_us": [100000]})
    assert list(read_cgroup_quotas(tmp_path / "cgroup", tmp_path)) == [3, 1]


def test_output_lock_rejects_a_second_thread(mono, tmp_path):
    with lock_output_directory(tmp_path / "out", "sad"), ThreadPoolExecutor() as pool:
        assert "another diarkit" in str(pool.submit(run_stage, "sad", mono, tmp_path / "out").exception())


def test_file_system_without_locks_logs_a_warning(mono, tmp_path, monkeypatch, caplog):
    def raise_enosys(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", raise_enosys)
    assert not run_stage("sad", mono, tmp_path / "out").failed
    assert "has no locks" in caplog.text
