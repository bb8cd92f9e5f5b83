import csv
import json
import shutil

import numpy as np
import pytest
import soundfile
from scipy import signal

MEETING_SECONDS = 12
TURNS = [(1, 4, "a"), (6, 4, "b")]

# Outputs one speaker. A child process uses CPU at start-up, and again for each file longer than the short clip.
MOCK_DIARIZER = """
burn() { awk 'BEGIN { for (i = 0; i < 1500000; i++); }'; }
burn
while read -r id wav; do
  if [ "$(wc -c <"$wav")" -gt 200000 ]; then burn; fi
  echo "SPEAKER other 1 0 12 <NA> <NA> x <NA> <NA>" >"$2/$id.rttm"
done <"$1"
"""
PEERS = 'diarizer mock bash diarize.sh {wavs} {out}\nbeamformer first set -- {mics}; cp "$1" {out}\n'


def write_labels(directory, name, end=MEETING_SECONDS):
    lines = (f"SPEAKER {name} 1 {start} {length} <NA> <NA> {speaker} <NA> <NA>\n" for start, length, speaker in TURNS)
    (directory / f"{name}.rttm").write_text("".join(lines))
    (directory / f"{name}.uem").write_text(f"{name} 1 0 {end}\n")


@pytest.fixture(scope="module")
def miniature(tmp_path_factory):
    root = tmp_path_factory.mktemp("a miniature")
    rng = np.random.default_rng(0)
    speech = np.zeros(MEETING_SECONDS * 16000)
    for (start, length, _), pole in zip(TURNS, (0.8, -0.5), strict=True):
        noise = rng.normal(size=length * 16000)
        speech[start * 16000 : (start + length) * 16000] = signal.lfilter([0.05], [1, -pole], noise)
    for name, mics in ("conf_array_1", 8), ("lect_wall-E1", 10):
        (root / "rendered" / name).mkdir(parents=True)
        write_labels(root / "rendered", name)
        for mic in range(1, mics + 1):
            mic_signal = np.roll(speech, mic) + rng.normal(0, 0.001, len(speech))
            soundfile.write(root / "rendered" / name / f"{name}_d{mic:02}.wav", mic_signal, 16000)
    (root / "real").mkdir()
    for name, seconds in ("brief", MEETING_SECONDS), ("lengthy", 61):
        soundfile.write(root / f"real/{name}.flac", np.pad(speech, (0, (seconds - MEETING_SECONDS) * 16000)), 16000)
        write_labels(root / "real", name, seconds)
    (root / "diarize.sh").write_text(MOCK_DIARIZER)
    (root / "peers").write_text(PEERS)
    return root


@pytest.fixture(scope="module")
def run_bench(run_recipe, miniature):
    def run(directory, *arguments, status=0):
        common = "--rendered", "rendered", "--real", "real", "--repeats", 1, "--nj", 2, "--systems", "icsi"
        return run_recipe("bench", *common, "--dir", directory, *arguments, cwd=miniature, status=status)

    return run


def read_results(directory):
    with (directory / "exp/results.csv").open() as file:
        return {(row["condition"], row["subdomain"], row["system"]): row for row in csv.DictReader(file)}


def test_bench_prepares_a_data_directory_for_each_condition(run_bench, tmp_path):
    run_bench(tmp_path, "--stop-stage", 1)
    mics = {scp.parent.name: len(scp.read_text().splitlines()) for scp in tmp_path.glob("data/*/wav.scp")}
    assert mics == {"multi_ADM": 18, "multi_MDM": 10, "multi_MSLA": 8, "single_SDM": 2, "real_mono": 2}
    assert (tmp_path / "data/multi_MSLA/reco2meeting").read_text().startswith("lect_wall-E1_d03 lect_wall-E1\n")
    assert (tmp_path / "data/real_mono/meeting2subdomain").read_text() == "brief short\nlengthy long\n"


def test_bench_scores_and_times_systems_and_peers(run_bench, tmp_path):
    options = "--peers", "peers", "--conditions", "ADM mono"
    stdout = run_bench(tmp_path, *options).stdout
    assert "collar 0 s, overlap scored, within the UEM, speaker counts not given" in stdout
    rows = read_results(tmp_path)
    assert {(condition, system) for condition, _, system in rows} == {
        *[("ADM", "icsi"), ("ADM", "first+icsi"), ("ADM", "first+mock"), ("mono", "icsi"), ("mono", "mock")],
        *[("8ch", "diarkit beamform"), ("8ch", "first")],
    }
    mock = rows["ADM", "lecture", "first+mock"]
    assert [float(mock[key]) for key in ("der", "miss", "false_alarm", "confusion")] == [100, 0, 50, 50]
    assert (mock["audio"], rows["mono", "long", "icsi"]["audio"]) == ("simulated", "real")

    cost = json.loads((tmp_path / "exp/real_mono/mock/cost.json").read_text())
    assert cost["cpu"] > cost["startup_cpu"] > 0.005
    net_cpu_per_hour = 3600 * (cost["cpu"] - cost["startup_cpu"]) / (73 - 4)
    assert float(rows["mono", "all", "mock"]["cpu_s_per_hour"]) == pytest.approx(net_cpu_per_hour, abs=0.001)

    # After resuming, the peer keeps its earlier CPU time, and is not compared with a system that was rerun.
    run_bench(tmp_path, *options, "--sets", "real", "--resume", "true", "--speech", "reference", "--collar", 0.25)
    icsi = read_results(tmp_path)["mono", "all", "icsi"]
    peer = read_results(tmp_path)["mono", "all", "mock"]
    assert (peer["cpu_from_earlier_run"], icsi["cpu_from_earlier_run"]) == ("True", "False")
    assert peer["cpu_s_per_hour"] == rows["mono", "all", "mock"]["cpu_s_per_hour"] and not icsi["cpu_ratio_to_mock"]
    assert (icsi["speech"], icsi["collar"], float(icsi["speech_error"])) == ("given", "0.25", 0)


def test_failed_peer_omits_only_its_rows(run_bench, tmp_path):
    (tmp_path / "peers").write_text(
        "diarizer broken echo no model; exit 3 # {wavs} {out}\ndiarizer mute true {wavs} {out}\n"
    )
    process = run_bench(tmp_path, "--peers", tmp_path / "peers", "--sets", "single", status=1)
    assert "exit status 3 (no model)" in process.stderr and "did not write" in process.stderr
    assert {system for *_, system in read_results(tmp_path)} == {"icsi"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--systems", "other"], "there is no system 'other'"),
        (["--diarize-opts", "--speech reference"], "cannot hold --speech"),
        (["--peers", "diarize.sh"], "diarize.sh:2: expected `diarizer NAME COMMAND`"),
        (["--real", "absent"], "absent does not exist"),
    ],
)
def test_invalid_options_are_rejected_before_any_stage(run_bench, tmp_path, arguments, message):
    assert message in run_bench(tmp_path, *arguments, status=1).stderr
    assert not (tmp_path / "exp").exists()


def test_labels_of_another_clip_are_rejected(run_bench, miniature, tmp_path):
    shutil.copytree(miniature / "real", tmp_path / "real")
    shutil.copy(tmp_path / "real/brief.rttm", tmp_path / "real/lengthy.rttm")
    assert "lengthy.rttm:1: 'brief' is not" in run_bench(tmp_path, "--real", tmp_path / "real", status=1).stderr
