import pytest
from dialogue import synthesize_dialogue
from signals import write_audio_file, write_tables

from diarkit.formats.rttm import format_rttm_lines


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["speedup", "--repeats", 1], "the same turns"),
        (["joined", "--hours", 0.03], "2 speakers"),
        (["clips", "--clips", 3], "3 clips"),
        (["speedup", "--repeats", 1, "--cmd", "diarkit-run-local"], "diarkit-run-local: "),
    ],
)
def test_scale_measure_runs_and_cleans_up(tmp_path, monkeypatch, run_benchmark, arguments, expected):
    tracks, reference = synthesize_dialogue()
    path = write_audio_file(tmp_path / "m.wav", tracks.sum(axis=0))
    data = write_tables(tmp_path / "data", wav=[f"m {path}"], rttm=format_rttm_lines("m", reference))
    monkeypatch.chdir(tmp_path)
    assert expected in run_benchmark("scale", arguments[0], data, *arguments[1:]).stdout
    assert not list(tmp_path.glob("scale.*"))
