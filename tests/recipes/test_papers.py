import csv
import shutil

import numpy as np
import pytest
import soundfile
from scipy import signal

MEETING_SECONDS = 12
RATE = 16000
TURNS = [(1, 4, "a", 0.8, 1), (6, 5, "b", -0.5, -2)]  # start, length, speaker, filter pole, delay per microphone
MIC_COUNTS = {"conf_table_1": 2, "lect_wall-E1": 10, "coffee_table_1": 1}
INPUT_FILES = "settings.conf", "mics.scp", "reco2num_spk"


@pytest.fixture(scope="module")
def miniature(tmp_path_factory):
    root = tmp_path_factory.mktemp("a miniature") / "rendered"
    rng = np.random.default_rng(0)
    for name, mic_count in MIC_COUNTS.items():
        (root / name).mkdir(parents=True)
        mic_signals = rng.normal(0, 0.001, (mic_count, MEETING_SECONDS * RATE))
        for start, length, _, pole, delay in TURNS:
            speech = signal.lfilter([0.05], [1, -pole], rng.normal(size=length * RATE))
            speech *= np.sin(np.arange(len(speech)) * 4 * np.pi / RATE) ** 2
            for mic in range(mic_count):
                mic_signals[mic, start * RATE + mic * delay :][: len(speech)] += speech
        for mic in range(mic_count):
            soundfile.write(root / name / f"{name}_d{mic + 1:02}.wav", mic_signals[mic], RATE)
        lines = (
            f"SPEAKER {name} 1 {start} {length} <NA> <NA> {speaker} <NA> <NA>\n" for start, length, speaker, *_ in TURNS
        )
        (root / f"{name}.rttm").write_text("".join(lines))
        (root / f"{name}.uem").write_text(f"{name} 1 0 {MEETING_SECONDS}\n")
    return root


@pytest.fixture(scope="module")
def full_run(run_recipe, miniature):
    directory = miniature.parent / "out"
    return directory, run_recipe(
        "papers", "--rendered", "rendered", "--dir", "out", "--nj", 2, cwd=miniature.parent
    ).stdout


def read_results(directory):
    with (directory / "exp/papers.csv").open() as file:
        return {(row["table"], row["row"]): row for row in csv.DictReader(file) if row["meeting"] == "all"}


def get_log_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in directory.glob("exp/**/log/*.log")}


def test_every_table_is_scored_with_its_protocol(full_run):
    directory, stdout = full_run
    rows = read_results(directory)
    assert stdout.startswith("THE DATA DIFFER") and stdout == (directory / "exp/papers.txt").read_text()
    assert len({name for name, _ in rows}) == 11 and "no result" not in stdout
    assert {(row["audio"], row["collar"]) for row in rows.values()} == {("simulated", "0.25")}
    skipped = {key for key, row in rows.items() if row["overlap"] == "skipped"}
    assert skipped == {key for key, row in rows.items() if "icsi" in row["system"]} | {("overlap", "overlap skipped")}

    single_speaker = rows[
        "icsi-table-2", "msla_p-omnione"
    ]  # outside the collars: 3.5 s of a, 4.5 s of b, and 2 s of silence
    assert [float(single_speaker[key]) for key in ("miss", "false_alarm", "confusion", "paper_der")] == [
        0,
        25,
        43.75,
        12.21,
    ]
    assert rows["selective", "SDM selective"]["der"] == single_speaker["der"]
    given = [rows[key]["given"] for key in [("selective", "SDM selective"), ("selective", "SDM baseline")]]
    assert [*given, rows["perfect-speech", "SDM"]["given"]] == ["counts", "nothing", "speech"]
    oracles = [line for line in stdout.splitlines() if line.startswith("oracle with")]
    assert len(oracles) == 2 and all("ORACLE" in line for line in oracles)


def test_claims_are_judged_only_where_data_exists(full_run):
    _, stdout = full_run
    assert "To the oracle, the reference channel makes little difference: holds" in stdout
    assert "One speaker for -E1 and -E3 lowers the DER (SDM): does not hold" in stdout
    assert "Coffee breaks are much like conferences: not tested" in stdout and "no such data" in stdout


def test_identical_runs_are_shared_and_not_repeated(run_recipe, full_run):
    directory, stdout = full_run
    outputs = [path.parent for path in directory.glob("exp/**/diarize/settings.conf")]
    inputs = {tuple(path.read_text() for name in INPUT_FILES for path in output.glob(name)) for output in outputs}
    assert len(inputs) == len(outputs) > 50
    assert len(list(directory.glob("exp/conference_*/lia/[sm]*/sad"))) == 2  # one microphone, and both

    before = get_log_mtimes(directory)
    assert run_recipe("papers", "--stage", 2, "--dir", directory).stdout == stdout
    assert get_log_mtimes(directory) == before


def test_failed_run_omits_only_its_rows(run_recipe, checkout, full_run, tmp_path):
    conf = shutil.copytree(checkout / "recipes/papers/conf", tmp_path / "conf")
    (tmp_path / "empty").touch()
    with (conf / "icsi/p-pursys.conf").open("a") as file:
        print(f"--sad-model={tmp_path / 'empty'}", file=file)
    options = "--data", full_run[0] / "data/rendered", "--conf", conf, "--only", "purification", "--dir", tmp_path
    process = run_recipe("papers", *options, status=1)
    assert "p-pursys/sad: conf_table_1 failed" in process.stderr and "(SDM): not tested" in process.stdout
    assert [label for _, label in read_results(tmp_path)] == ["MDM on", "MDM off"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--only", "table-9"], "there is no table 'table-9'"), (["--data", "."], "not both")],
)
def test_invalid_options_are_rejected_before_any_stage(run_recipe, miniature, tmp_path, arguments, message):
    assert message in run_recipe("papers", "--rendered", miniature, "--dir", tmp_path, *arguments, status=1).stderr
    assert not (tmp_path / "exp").exists()
