"""The API for long-running services: streamed audio, progress, cancellation, and types."""

import io
import os
import subprocess
import sys
import tempfile
import threading

import keywords
import pytest
from signals import synthesize_meeting, write_audio_file

import diarkit
from diarkit.timeline import merge_regions

SAMPLES = synthesize_meeting()[0]


@pytest.fixture(scope="module")
def expected():
    return diarkit.diarize(SAMPLES, sample_rate=16000)


@pytest.mark.parametrize("name", ["m.wav", "m.flac"])
def test_bytes_files_and_pipes_give_the_same_turns_as_a_path(tmp_path, expected, name):
    path = write_audio_file(tmp_path / name, SAMPLES)
    with path.open("rb") as file, subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        for audio in path.read_bytes(), io.BytesIO(path.read_bytes()), file, cat.stdout:
            assert diarkit.diarize(audio) == expected
        assert not file.closed


def test_run_reads_stdin_and_leaves_no_temporary_file(tmp_path, cli, expected):
    temporary_directory = tmp_path / "tmp"
    temporary_directory.mkdir()
    with write_audio_file(tmp_path / "m.flac", SAMPLES).open("rb") as file:
        process = cli("run", "-", "--id", "m", stdin=file, env=os.environ | {"TMPDIR": str(temporary_directory)})
    assert process.stdout == diarkit.to_rttm(expected, "m") and not any(temporary_directory.iterdir())
    assert "the stream is empty" in cli("run", "-", input="", status=1).stderr


def test_diarize_accepts_tensors_and_pyannote_dicts(expected):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(SAMPLES, requires_grad=True)
    assert diarkit.diarize(tensor, sample_rate=16000) == expected
    assert diarkit.diarize({"waveform": tensor, "sample_rate": 16000, "uri": "m"}) == expected
    assert diarkit.score(expected, diarkit.diarize(tensor.bfloat16(), sample_rate=16000)).overall.der < 1


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        (b"", {}, "empty"),
        (b"not audio at all" * 9, {}, "not audio that diarkit reads"),
        (b"\0\0" * 99, {"sample_rate": 16000}, "frombuffer"),
        (io.StringIO("x"), {}, "mode 'rb'"),
        ({"waveform": SAMPLES}, {}, "sample_rate"),
        ({"samples": SAMPLES}, {}, "holds `waveform`"),
        (SAMPLES, {"sample_rate": 16000, "speech": [(2, 1)]}, "an end follows its start"),
        (SAMPLES, {"sample_rate": 16000, "speech": [(1, 2)], "padding": 1}, "the speech is given"),
        (SAMPLES, {"sample_rate": 16000, "cancel": True}, "cancel takes a threading.Event"),
    ],
    ids=range(9),
)
def test_diarize_rejects_invalid_input(audio, options, message):
    with pytest.raises(diarkit.InputError, match=message):
        diarkit.diarize(audio, **options)


@pytest.mark.parametrize("system", ["fusion", "icsi"])
def test_given_speech_is_labelled_exactly(system):
    speech = [(0.0, 5.0), (10.0, 16.0)]
    turns = diarkit.diarize(SAMPLES, sample_rate=16000, speech=iter(speech), system=system)
    assert merge_regions(turn[:2] for turn in turns) == speech
    assert diarkit.diarize(SAMPLES, sample_rate=16000, speech=[], system=system) == []


@pytest.mark.parametrize("nj", [1, 2])
def test_progress_rises_from_0_to_1_in_the_calling_thread(nj):
    updates = []
    diarkit.diarize(
        synthesize_meeting(3)[0],
        sample_rate=16000,
        nj=nj,
        progress=lambda fraction: updates.append((fraction, threading.get_ident())),
    )
    fractions, threads = zip(*updates, strict=True)
    assert (fractions[0], fractions[-1]) == (0, 1) and sorted(set(fractions)) == list(fractions) and len(fractions) > 8
    assert set(threads) == {threading.get_ident()}


@pytest.mark.parametrize("system", ["fusion", "icsi", "lia"])
@pytest.mark.parametrize("nj", [1, 2])
def test_cancelled_call_stops_and_leaves_no_files_or_threads(tmp_path, monkeypatch, expected, system, nj):
    audio = write_audio_file(tmp_path / "m.flac", synthesize_meeting(3)[0]).read_bytes()
    cancel = threading.Event()
    fractions = []
    temporary_directory = tmp_path / "tmp"
    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    thread_count = threading.active_count()

    def record_progress(fraction):
        fractions.append(fraction)
        if fraction:
            cancel.set()

    with pytest.raises(diarkit.Cancelled):
        diarkit.diarize(audio, system=system, nj=nj, progress=record_progress, cancel=cancel)
    assert fractions[-1] < 0.5 and not any(temporary_directory.iterdir()) and threading.active_count() == thread_count
    assert diarkit.diarize(SAMPLES, sample_rate=16000) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_diarize_leaks_no_file_descriptors(tmp_path):
    audio = write_audio_file(tmp_path / "m.flac", SAMPLES[:, :80000]).read_bytes()
    counts = [len(diarkit.diarize(audio)) and len(os.listdir("/proc/self/fd")) for _ in range(5)]  # noqa: PTH208
    assert counts[1:] == counts[1:2] * 4 and counts[1]


def test_typed_keywords_match_the_settings():
    assert keywords.OUTPUT_PATH.read_text() == keywords.generate_source(), "run: python tests/keywords.py"
