import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

LISTS = Path(__file__).parents[2] / "local/lists"


def read_files(directory):
    return {str(file.relative_to(directory)): file.read_bytes() for file in directory.rglob("[!.]*") if file.is_file()}


def read_list(name):
    return {line for line in (LISTS / name).read_text().splitlines() if not line.startswith("#")}


@pytest.fixture
def render_options(tmp_path):
    """Options for six seconds of two speakers on two microphones."""
    rng = np.random.default_rng(0)
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.opus", rng.normal(0, 0.04, 16000), 16000, "OPUS", format="OGG")
    turns = (f"SPEAKER m 1 {start} 1.5 <NA> <NA> {'xy'[start % 4 // 2]} <NA> <NA>\n" for start in range(0, 200, 2))
    (tmp_path / "m.rttm").write_text("".join(turns))
    return "--voices", tmp_path, "--patterns", tmp_path, "--only", "conf_pair_1", "--minutes", 0.1, "--speakers", 2


def test_meetings_equal_those_of_the_original_renderer(run_script, original_renderer, tmp_path):
    scenes = ["lect_wall-E2", "conf_pair_1"]
    common = ["--seed", "3", "--minutes", "0.1"]
    command = [sys.executable, original_renderer / "make_meetings.py", tmp_path / "theirs", *common, "--only", *scenes]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL):
        source_options = "--voices", original_renderer / "voices", "--patterns", original_renderer / "patterns"
        run_script(
            "make_meetings.py", tmp_path / "ours", *source_options, *common, "--only", " ".join(scenes), "--nj", 2
        )
    actual = read_files(tmp_path / "ours")
    expected = read_files(tmp_path / "theirs")
    assert len(actual) == 16 and actual.keys() == expected.keys()
    assert [name for name in actual if actual[name] != expected[name]] == []


def test_lists_match_the_original_sources(original_renderer):
    for name, directory in ("bench", original_renderer), ("train", original_renderer / "train"):
        assert read_list(f"{name}.readers") == {file.stem for file in (directory / "voices").iterdir()}
        assert read_list(f"{name}.meetings") == {file.stem for file in (directory / "patterns").iterdir()}


@pytest.mark.parametrize("kind", ["readers", "meetings"])
def test_training_and_benchmark_lists_are_disjoint(kind):
    assert not read_list(f"bench.{kind}") & read_list(f"train.{kind}")


def test_only_damaged_or_stale_meetings_are_rendered_again(run_script, render_options, tmp_path):
    output_directory = tmp_path / "out"
    run_script("make_meetings.py", output_directory, *render_options)
    first = read_files(output_directory)
    assert "already rendered" in run_script("make_meetings.py", output_directory, *render_options).stderr
    (output_directory / "conf_pair_1/conf_pair_1_d02.wav").write_bytes(b"RIFF")
    run_script("make_meetings.py", output_directory, *render_options)
    assert read_files(output_directory) == first
    run_script("make_meetings.py", output_directory, *render_options, "--seed", 1)
    assert read_files(output_directory).keys() == first.keys() and read_files(output_directory) != first


def test_invalid_sources_are_rejected_without_output(run_script, render_options, tmp_path):
    output_directory = tmp_path / "out"
    assert (
        "needs 3 voices"
        in run_script("make_meetings.py", output_directory, *render_options, "--speakers", 3, status=1).stderr
    )
    (tmp_path / "a.opus").write_text("not audio")
    assert "a.opus" in run_script("make_meetings.py", output_directory, *render_options, status=1).stderr
    assert not output_directory.exists()
