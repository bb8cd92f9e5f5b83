"""What the defaults must not run, send, import or print, and inputs that must be rejected quickly."""

import errno
import shutil
import subprocess
import sys

import pytest
from signals import RATE, synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit import InputError, Turn
from diarkit.errors import OutputError
from diarkit.formats.onnx_model import locate_model
from diarkit.formats.output_files import replace_with_backup
from diarkit.formats.rttm import format_rttm_lines

SAMPLES, TURNS = synthesize_meeting()
WITHOUT_KALDIIO = """
import sys
sys.modules["kaldiio"] = None
from diarkit.cli import main
main()
"""


@pytest.fixture
def piped_data(tmp_path):
    """A data directory whose wav.scp command creates the file `ran`."""
    path = write_audio_file(tmp_path / "m.wav", SAMPLES)
    return write_tables(
        tmp_path / "data", wav=[f"m true >{tmp_path}/ran; cat {path} |"], rttm=format_rttm_lines("m", TURNS)
    )


def test_report_without_audio_runs_no_command(piped_data, tmp_path):
    diarkit.write_report(piped_data, piped_data / "rttm", tmp_path / "m.html", audio="none")
    assert (tmp_path / "m.html").exists() and not (tmp_path / "ran").exists()


def test_report_and_enrol_announce_the_commands_that_they_run(piped_data, tmp_path, caplog):
    diarkit.write_report(piped_data, piped_data / "rttm", tmp_path / "m.html")
    diarkit.enrol(tmp_path / "team.prints", piped_data)
    assert caplog.text.count("running 1 of wav.scp's commands") == 2 and (tmp_path / "ran").exists()


def test_validate_counts_commands(piped_data, tmp_path, cli):
    assert "wav.scp has 1 command" in cli("validate", piped_data).stdout
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_only_archives_need_kaldiio(mono, tmp_path):
    def run_without_kaldiio(*arguments):
        with audio.open("rb") as stdin:
            command = [sys.executable, "-c", WITHOUT_KALDIIO, *map(str, arguments)]
            return subprocess.run(command, stdin=stdin, capture_output=True, text=True, cwd=tmp_path)

    audio = tmp_path / "audio/m.wav"
    commands = ["run", audio, "-o", "m.rttm", "--report", "run.html"], ["live"], ["score", mono, "m.rttm"]
    for arguments in *commands, ["report", audio, "m.rttm", "-o", "m.html"]:
        process = run_without_kaldiio(*arguments)
        assert process.returncode == 0, process.stderr
    process = run_without_kaldiio("features", mono, "features")
    assert process.returncode == 1 and "pip install kaldiio" in process.stderr


def test_download_runs_with_the_hubs_telemetry_disabled(monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    constants = pytest.importorskip("huggingface_hub.constants")
    flags = []
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(
        hub, "hf_hub_download", lambda *_, **__: flags.append(constants.HF_HUB_DISABLE_TELEMETRY) or "model.onnx"
    )
    locate_model("owner/model", "--embedding-model")
    assert flags == [True] and not constants.HF_HUB_DISABLE_TELEMETRY


def test_error_for_voiceprint_bytes_holds_only_an_excerpt():
    with pytest.raises(InputError) as error:
        diarkit.diarize(SAMPLES, sample_rate=RATE, voiceprints=b"PK" + bytes(100_000))
    assert len(str(error.value)) < 200


@pytest.mark.parametrize(("name", "advice"), [("x.docx", "attribute"), ("x.md", "attribute"), ("x.html", "--report")])
def test_run_rejects_a_document_as_output(mono, tmp_path, cli, name, advice):
    assert advice in cli("run", tmp_path / "audio/m.wav", "-o", tmp_path / name, status=1).stderr
    assert not (tmp_path / name).exists()


def test_failed_backup_leaves_no_partial_copy(tmp_path, monkeypatch):
    def fail_copy(source, target):
        target.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "m.rttm"
    path.write_text("edited")
    monkeypatch.setattr(shutil, "copy2", fail_copy)
    with pytest.raises(OutputError, match="No space"), replace_with_backup(path) as draft:
        draft.write_text("new")
    assert path.read_text() == "edited" and not list((tmp_path / ".backup").iterdir())


def test_too_many_speakers_are_rejected():
    turns = [Turn(index / 100, 100 + index / 100, f"s{index}") for index in range(600)]
    with pytest.raises(InputError, match="the limit is 100 at a time"):
        diarkit.score({"m": turns}, {"m": turns})
    with pytest.raises(InputError, match=r"600 speakers.*at most 256"):
        diarkit.attribute({"m": turns}, {"segments": [{"start": 0, "end": 1, "text": "Hello."}]})


@pytest.mark.parametrize("value", ["x" * 100_000, "x " * 100_000, "x\x1b[2J"], ids=["word", "words", "escape"])
def test_message_holds_only_a_printable_excerpt_of_a_value(value):
    with pytest.raises(InputError) as error:
        diarkit.list_voiceprints(value)
    assert len(str(error.value)) < 1100 and str(error.value).isprintable()
