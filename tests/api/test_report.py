import io
import os
import pty
import re
import subprocess
import sys
from base64 import b64decode
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from outcomes import write_diarization_result
from signals import synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit import FailedMeetings, InputError, OutputError, write_report
from diarkit.formats.rttm import format_rttm_lines

SAMPLES, REFERENCE = synthesize_meeting(pattern=(("ann", 2), ("bob", 2)))
TURNS = [(1, 3, "x"), (4, 6, "y")]
TURNS_BY_MEETING = {"a": TURNS, "b": TURNS[:1]}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio_file(tmp_path / "a.wav", SAMPLES / 10)
    write_tables(
        tmp_path / "data",
        wav=["a a.wav", "b a.wav"],
        rttm=format_rttm_lines("a", REFERENCE) + format_rttm_lines("b", REFERENCE),
    )


def read_der(page):
    return re.search(r'data-figure="der".*?<dd>([\d.]+)', page.read_text(), re.DOTALL)[1]


def list_filenames(directory):
    return sorted(re.sub(r"\.\w{8}\.mp3", ".mp3", path.name) for path in directory.iterdir())


def test_embedded_audio_is_aligned_and_amplified(tmp_path):
    written = write_report("a.wav", TURNS, "a.html")
    assert str(written) == "Wrote a.html, with the audio inside" and not (tmp_path / "a_files").exists()
    text = written.page.read_text()
    decoded, _ = soundfile.read(io.BytesIO(b64decode(re.search(r'audio/mpeg;base64,([^"]+)', text)[1])))
    assert 0 <= len(decoded) - SAMPLES.shape[1] < 1152  # the last frame is padded
    assert np.corrcoef(decoded[: SAMPLES.shape[1]], SAMPLES[0])[0, 1] > 0.9 and np.abs(decoded).max() > 0.4
    assert str(tmp_path) not in text and 'data-figure="der"' not in text.partition("<body>")[2]


@pytest.mark.parametrize(
    "protocol", [{}, {"collar": 0.25, "skip_overlap": True, "uem": {"a": [(0, 5)], "b": [(2, 7)]}}]
)
def test_report_der_matches_the_scorer(tmp_path, protocol):
    scores = diarkit.score("data", TURNS_BY_MEETING, **protocol)
    written = write_report("data", TURNS_BY_MEETING, "all.html", audio="none", **protocol)
    assert read_der(written.page) == f"{scores.overall.der:.2f}" and str(scores.protocol) in written.page.read_text()
    assert read_der(tmp_path / "all_files/b.html") == f"{scores.recordings['b'].der:.2f}"
    single_page = write_report("data", TURNS_BY_MEETING, "one.html", meetings=["b"], audio="none", **protocol)
    assert read_der(single_page.page) == f"{scores.recordings['b'].der:.2f}" and single_page.folder is None


def test_rerun_reuses_or_deletes_audio_and_keeps_user_files(tmp_path):
    directory = write_report("data", TURNS_BY_MEETING, "all.html").folder
    assert list_filenames(directory) == [".diarkit-report", "a.html", "a.mp3", "b.html", "b.mp3"]
    modification_times = {path: path.stat().st_mtime_ns for path in directory.glob("*.mp3")}
    (directory / "mine.mp3").write_text("mine")
    write_report("data", TURNS_BY_MEETING, "all.html", collar=0.25)
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    write_audio_file(tmp_path / "a.wav", SAMPLES[:, :-100])
    write_report("data", TURNS_BY_MEETING, "all.html")
    assert not any(path.exists() for path in modification_times)
    write_report("data", TURNS_BY_MEETING, "all.html", audio="none")
    assert list_filenames(directory) == [".diarkit-report", "a.html", "b.html", "mine.mp3"]
    assert "<audio" not in (directory / "a.html").read_text()
    write_report("data", TURNS_BY_MEETING, "all.html", meetings=["a"])
    assert list_filenames(directory) == ["mine.mp3"]


@pytest.mark.parametrize("user_file", ["all.html", "all_files/notes", "all_files"])
def test_report_does_not_overwrite_user_files(tmp_path, user_file):
    (tmp_path / user_file).parent.mkdir(exist_ok=True)
    (tmp_path / user_file).write_text("<html>mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(OutputError, match="left alone"):
        write_report("data", TURNS_BY_MEETING, "all.html")
    assert sorted(tmp_path.rglob("*")) == before and (tmp_path / user_file).read_text() == "<html>mine"


def test_unreadable_audio_is_an_error_but_the_pages_are_written(tmp_path, caplog):
    write_tables(tmp_path / "data", wav=["a a.wav", "b gone.wav"])
    with pytest.raises(FailedMeetings, match=r"b failed: .*gone.wav"):
        write_report("data", TURNS_BY_MEETING, "all.html")
    assert list_filenames(tmp_path / "all_files") == [".diarkit-report", "a.html", "a.mp3", "b.html"]
    assert (
        write_report("data", TURNS_BY_MEETING, "all.html", audio="none").audio_errors and "no waveform" in caplog.text
    )


def test_tracks_are_mixed_and_microphones_charted(tmp_path):
    write_audio_file(tmp_path / "two.wav", synthesize_meeting(2, pattern=(("ann", 2), ("bob", 2)))[0])
    for layout in "mics", "tracks":
        data = write_tables(tmp_path / layout, wav=["m two.wav"], meeting2layout=[f"m {layout}"])
        page = write_report(data, diarkit.run_stage("diarize", data, f"{layout}.out"), "m.html", audio="none").page
        assert ('data-row="delay1"' in page.read_text()) == (layout == "mics")


def test_report_handles_a_single_failed_meeting_and_empty_audio(tmp_path):
    out = write_diarization_result(tmp_path / "out", {"a": TURNS}, failed={"b": "it broke"})
    assert "it broke" in write_report("data", out, "b.html", meetings=["b"]).page.read_text()
    assert write_report(write_audio_file(tmp_path / "none.wav", np.zeros((2, 0))), [], "none.html").audio == "none"


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("data", "other.rttm", "x.html"), {}, "other.rttm:1: no id in the hypothesis is a meeting of data"),
        (("data", TURNS_BY_MEETING, "x.html"), {"reference": "other.rttm"}, "other.rttm:1: no id in the reference"),
        (("data", TURNS_BY_MEETING, "x.html"), {"meetings": ["c"]}, "no meeting 'c' here; it has a, b"),
        (("other.rttm", TURNS_BY_MEETING, "x.html"), {}, "neither a data directory nor audio"),
        (("a.wav", TURNS, "x.html"), {"collar": 0.25}, "no reference"),
        (("a.wav", TURNS, "x.rttm"), {}, "end in .html"),
    ],
)
def test_report_rejects_invalid_arguments(tmp_path, arguments, options, message):
    (tmp_path / "other.rttm").write_text(diarkit.to_rttm(TURNS, "other"))
    with pytest.raises((InputError, OutputError), match=message):
        write_report(*arguments, **options)
    assert not list(tmp_path.glob("x*"))


@pytest.mark.slow
def test_report_command_runs_with_two_jobs(cli, tmp_path):
    out = write_diarization_result(tmp_path / "out", TURNS_BY_MEETING)
    process = cli("report", "data", out, "-o", "all.html", "--audio", "inside", "--nj", 2)
    assert (process.stdout, process.stderr) == ("", "Wrote all.html, with the audio inside; keep all_files with it\n")
    assert "audio/mpeg;base64" in (tmp_path / "all_files/b.html").read_text()


@pytest.mark.slow
def test_run_writes_an_export_a_report_and_a_terminal_view(cli, tmp_path):
    (tmp_path / "bad.wav").write_text("no audio")
    arguments = "run", "a.wav", "--system", "icsi", "--num-speakers", "1"
    assert "spk01" not in cli(*arguments, "bad.wav", "-o", "t.csv", "--report", "r.html", status=1).stderr
    assert (tmp_path / "t.csv").read_text().startswith('"recording","start"')
    assert "Failed:" in (tmp_path / "r.html").read_text() and (tmp_path / "r_files/a.html").exists()

    controller_fd, terminal_fd = pty.openpty()
    command = [sys.executable, "-m", "diarkit", *arguments]
    environment = os.environ | {"TERM": "xterm-256color"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal_fd, env=environment) as process:
        os.close(terminal_fd)
        terminal_output = b""
        with suppress(OSError):  # EIO marks the end of a pty's output
            while chunk := os.read(controller_fd, 4096):
                terminal_output += chunk
        assert process.stdout.read().startswith(b"SPEAKER a 1 ")
    os.close(controller_fd)
    assert re.search(r"1 speaker.*spk01 .*▇.*100%", terminal_output.decode(), re.DOTALL)


def test_run_validates_outputs_before_processing(cli):
    assert "holds one meeting" in cli("run", "x.wav", "y.wav", "-o", "x.TextGrid", status=1).stderr
    assert "add --report" in cli("run", "x.wav", "--no-audio", status=1).stderr
