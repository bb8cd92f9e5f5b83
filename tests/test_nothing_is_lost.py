"""Without --force, no command loses data that diarkit cannot regenerate; an interrupted one leaves no partial files."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from outcomes import write_diarization_result
from signals import synthesize_meeting, write_audio_file, write_tables

from diarkit import OutputError, to_rttm, write_report
from diarkit.api.attribute import attribute_to_file
from diarkit.api.convert import ConvertSelection, convert_to_directory, convert_to_file
from diarkit.formats.atomic import write_atomically
from diarkit.formats.model_file import find_model, write_model
from diarkit.formats.text import write_lines

TURNS = [(1, 3, "Ann"), (4, 6, "Bob")]
USER_RTTM = to_rttm(TURNS, "a")


@pytest.fixture(autouse=True)
def audio_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a.wav", "b.wav"]):
        write_audio_file(tmp_path / name, synthesize_meeting(pattern=(("ann", 2), ("bob", 2)), seed=seed)[0])


def list_backups(directory="."):
    return sorted(Path(directory).glob(".backup/*/*"))


def get_mode(path):
    return Path(path).stat().st_mode & 0o777


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.rttm", "a.csv"])
def test_run_backs_up_the_replaced_file_and_reports_its_path(cli, name):
    convert_to_file(
        write_tables(Path(), typed=USER_RTTM.splitlines()) / "typed", Path(name), None, ConvertSelection(), False
    )
    original = Path(name).read_text()
    stderr = cli("run", "a.wav", "-o", name).stderr
    (backup,) = list_backups()
    assert backup.read_text() == original and str(backup) in stderr and "spk01" in Path(name).read_text()
    assert cli("run", "a.wav", "-o", name).stderr == "" and list_backups() == [backup]


def test_overwritten_model_is_backed_up():
    model = find_model("sad", "")
    for _ in range(2):
        write_model(Path("m.npz"), model)
    first = Path("m.npz").read_bytes()
    write_model(Path("m.npz"), replace(model, arrays={name: array / 2 for name, array in model.arrays.items()}))
    assert [path.read_bytes() for path in list_backups()] == [first] != [Path("m.npz").read_bytes()]


@pytest.mark.slow
def test_edited_rttm_is_kept_until_its_meeting_is_recomputed(cli):
    cli("run", "a.wav", "--out-dir", "out")
    edited = Path("out/a.rttm")
    edited.write_text(USER_RTTM)
    edited.chmod(0o600)
    for paths in ["a.wav", "b.wav"], ["a.wav"]:
        cli("run", *paths, "--out-dir", "out")
        assert edited.read_text() == USER_RTTM and not list_backups("out") and Path("out/b.rttm").read_text()
    Path("out/b.rttm").unlink()
    cli("run", "b.wav", "--out-dir", "out")
    cli("run", "a.wav", "--out-dir", "out", "--num-speakers", "1")
    assert [path.read_text() for path in list_backups("out")] == [USER_RTTM] and Path("out/b.rttm").read_text()
    assert "spk01" in edited.read_text() and get_mode(edited) == 0o600


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("x.rttm", ["run", "a.wav"]),
        ("x.csv", ["convert", "typed", "--force"]),
        ("x.txt", ["attribute", "typed", "ctm", "--force"]),
        ("x.html", ["report", "a.wav", "typed", "--no-audio"]),
    ],
)
def test_output_preserves_mode_and_symlink(cli, name, command):
    write_tables(Path(), typed=USER_RTTM.splitlines(), ctm=["a 1 1 1 word"])
    Path("kept").mkdir()
    target = Path("kept", name)
    target.touch(0o600)
    Path(name).symlink_to(target)
    cli(*command, "-o", name)
    assert Path(name).is_symlink() and target.read_text() and get_mode(target) == 0o600


def test_fix_keeps_the_mode_of_a_table(cli):
    data = write_tables(Path("data"), wav=["b b.wav", "a a.wav"])
    (data / "wav.scp").chmod(0o600)
    cli("fix", data)
    assert (data / "wav.scp").read_text().startswith("a ") and get_mode(data / "wav.scp") == 0o600


def test_force_never_replaces_a_table_of_the_input():
    output_directory = write_diarization_result(
        Path("exp"), {"ref": TURNS}, uem=["ref 1 0 9"], **{"ref.rttm": to_rttm(TURNS[:1], "ref").splitlines()}
    )
    ctm = write_tables(Path(), ctm=["ref 1 1 1 word"]) / "ctm"
    before = {path: path.read_bytes() for path in output_directory.iterdir()}
    for attempt in (
        lambda: convert_to_file(output_directory, output_directory / "ref.rttm", None, ConvertSelection(), True),
        lambda: convert_to_directory(output_directory, output_directory, "rttm", ConvertSelection(), True),
        lambda: attribute_to_file(output_directory, ctm, output_directory / "uem", "text", None, True),
    ):
        with pytest.raises(OutputError, match="is an input"):
            attempt()
    assert {path: path.read_bytes() for path in output_directory.iterdir()} == before
    for meetings in (), ["ref"]:
        convert_to_file(output_directory, output_directory / "turns.csv", None, ConvertSelection(meetings), True)


def run_patched_cli(patch, *arguments):
    """Run the command line in a process that executes the code `patch` first."""
    script = f"import io, os, signal\n{patch}\nfrom diarkit.cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


KILL_WHILE_WRITING = """
def fsync(descriptor):
    if os.pread(os.open(f"/dev/fd/{descriptor}", os.O_RDONLY), 4, 0).lower().startswith(%r):
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = fsync
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("magic_bytes", "rerun_audio"), [(b"<!do", "beside"), (b"\xff\xf3", "beside"), (b"\xff\xf3", "none")]
)
def test_rerun_removes_partial_files_of_a_killed_report(magic_bytes, rerun_audio):
    Path("typed").write_text(USER_RTTM)
    process = run_patched_cli(
        KILL_WHILE_WRITING % magic_bytes, "report", "a.wav", "typed", "-o", "x.html", "--audio", "beside"
    )
    assert process.returncode == -signal.SIGKILL and list(Path().rglob("*.part"))
    write_report("a.wav", "typed", "x.html", audio=rerun_audio)
    assert not list(Path().rglob("*.part"))


def test_concurrent_writes_do_not_interleave():
    texts = [[letter * 1000] * 100 for letter in "abcd"] * 10
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda lines: write_lines(Path("x"), lines), texts))
    assert Path("x").read_text().splitlines() in texts and not list(Path().glob("*.part"))


STOP_IN_THE_ENCODER = """
class Stopping(io.BytesIO):
    def write(self, data):
        if self.tell() > 4000 and self.getvalue().startswith(b"\\xff\\xf3") and not vars(self):
            self.stopped = True
            os.kill(os.getpid(), signal.SIGTERM)
        return super().write(data)
io.BytesIO = Stopping
"""


def test_sigterm_stops_a_report_that_is_encoding():
    Path("typed").write_text(USER_RTTM)
    process = run_patched_cli(STOP_IN_THE_ENCODER, "report", "a.wav", "typed", "-o", "x.html")
    assert (process.returncode, process.stderr.strip()) == (130, "") and not Path("x.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["x.srt", "x.VTT"])
@pytest.mark.parametrize("command", [["run", "a.wav"], ["convert", "typed"]])
def test_subtitle_output_is_rejected_for_turns(cli, command, name):
    Path("typed").write_text(USER_RTTM)
    assert "diarkit attribute" in cli(*command, "-o", name, status=1).stderr and not Path(name).exists()


def test_atomic_write_does_not_block_on_another_writer(tmp_path):
    with write_atomically(tmp_path / "a.txt") as first:
        first.write_text("first")
        with write_atomically(tmp_path / "a.txt") as second:
            second.write_text("second")
        assert (tmp_path / "a.txt").read_text() == "second"
    assert (tmp_path / "a.txt").read_text() == "first" and not list(tmp_path.glob(".*"))
