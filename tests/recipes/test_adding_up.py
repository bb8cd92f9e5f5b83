"""Successive runs of a recipe accumulate their rows in one table."""

import csv
import shutil

import pytest
from recipes.miniatures import make_reference_lines, write_miniature_audio, write_text_lines


@pytest.fixture
def run_custom(run_recipe, tmp_path):
    for name in "dev", "eval":
        write_text_lines(
            write_miniature_audio(tmp_path / f"talks/{name}/{name}1.wav").with_suffix(".rttm"),
            *make_reference_lines(f"{name}1"),
        )

    def run_and_list_systems(*options, table="results.csv"):
        run_recipe(
            "custom", "--corpus", "talks", "--sets", "dev eval", "--dir", "w", "--stop-stage", 5, *options, cwd=tmp_path
        )
        with (tmp_path / "w/exp" / table).open(encoding="utf-8-sig") as file:
            return [row["system"] for row in csv.DictReader(file) if row["set"] == "dev" and row["jer"]]

    return run_and_list_systems


def test_results_accumulate_until_the_data_changes(run_custom, tmp_path):
    write_text_lines(tmp_path / "mine.py", "def diarize(meeting, bounds):", "    return meeting.speech[:, None]")
    write_text_lines(tmp_path / "long_50%.conf", "--min-duration=5")
    assert run_custom("--systems", "icsi") == ["icsi"]
    assert run_custom("--systems", "mine:diarize") == ["icsi", "mine:diarize"]
    rows = run_custom("--systems", "icsi", "--config", "long_50%.conf")
    assert rows[:2] == ["icsi", "mine:diarize"] and rows[2].startswith("icsi+long_50")
    assert run_custom("--systems", "icsi") == rows
    assert r"icsi+long\_50" in (tmp_path / "w/exp/results.md").read_text()
    latex = [line for line in (tmp_path / "w/exp/results.tex").read_text().splitlines() if line.endswith(r"\\")]
    assert len(latex) == 7 and len({line.count(" & ") for line in latex}) == 1 and "JER" in latex[0]
    shutil.rmtree(tmp_path / "w/exp/dev_recorded/mine.diarize")
    assert run_custom("--stage", 4) == [rows[0], rows[2]]
    write_miniature_audio(tmp_path / "talks/dev/dev1.wav", mic=1)
    assert run_custom("--systems", "icsi") == ["icsi"]


def test_search_reuses_features_for_all_operating_points(run_custom, tmp_path):
    rows = run_custom("--search", "true", table="tune/results.csv")
    assert len(rows) == 13 and all(any(word in row for row in rows) for word in ("speech0.2", "overlap0.8", "merge-3"))
    assert len(list(tmp_path.glob("w/exp/tune/dev_recorded/features.*"))) == 1
    assert (tmp_path / "w/exp/tune/best/fusion_recorded.conf").exists()
