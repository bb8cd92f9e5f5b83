"""For any file contents, a reader returns a valid result or raises InputError. The examples are deterministic."""

import io
import json
import math
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import RATE

from diarkit import DataDir, InputError
from diarkit.audio.source import compute_fingerprint, list_entry_paths, make_wav_entry, open_entry
from diarkit.datadir.fix import fix_data_dir
from diarkit.datadir.ids import encode_file_name, make_distinct_ids
from diarkit.datadir.validate import load_consistent_data_dir
from diarkit.formats.conf import read_conf
from diarkit.formats.origin import compute_speech_digest
from diarkit.formats.rttm import read_rttm
from diarkit.formats.table import read_table
from diarkit.formats.uem import read_uem
from diarkit.stages.plan import Planner
from diarkit.timeline import regions_to_mask

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=120)

ORIGIN = {
    "version": 1, "stage": "sad", "system": "icsi", "wav": "x.wav", "speech": "detected", "archives": {},
    "segments": compute_speech_digest([(0, 1)]), "settings": {"signal": {}, "sad": {"sad": "energy", "sad_model": ""}},
}  # fmt: skip
TABLES = {
    "wav.scp": "a a.wav\nb sox b.flac -t wav - |\nx x.wav\n",
    "reco2meeting": "a m\nb m\nx x\n",
    "segments": "u1 a 0.5 2\nu2 b 1 -1\nu3 x 0 1\n",
    "utt2spk": "u1 s\nu2 s\nu3 t\n",
    "spk2utt": "s u1 u2\nt u3\n",
    "utt2dur": "u1 1.5\nu2 3\nu3 1\n",
    "rttm": "SPEAKER m 1 0.5 1.25 <NA> <NA> ann <NA> <NA>\nNOSCORE m 1 3 1 <NA> <NA> <NA> <NA>\n",
    "uem": "m 1 0 30\nx 1 2 9.5\n",
    "reco2num_spk": "m 2\n",
    "meeting2layout": "m tracks\n",
    "meeting2slivers": "x 1.00 1.05\n",
    "meeting2status": "x ok\n",
    "meeting2origin": f"x {json.dumps(ORIGIN)}\n",
    "mics.scp": "x1 x1.wav\n",
    "mic2meeting": "x1 x\n",
}
REPLACEMENT_TOKENS = [
    "", "-1", "0", "nan", "inf", "1e308", "1,5", "9" * 5000, "²", "٣", "<NA>", "\0", "\ufeff", "\x85", "\x1c", "\r",
    "\n", " ", "\t", "a", "m", "x", "[]", "{}", "null", '"', "'", "=", "--", "#", "|", ":", "$(",
]  # fmt: skip


@st.composite
def corrupt_text(draw, text):
    """Return `text` as bytes, with one to three of its tokens removed or replaced."""
    parts = [part.encode() for part in re.split(r"([ \n=:,])", text)]
    for _ in range(draw(st.integers(1, 3))):
        replacement = (
            st.sampled_from(REPLACEMENT_TOKENS).map(str.encode) | st.sampled_from(parts) | st.binary(max_size=4)
        )
        parts[draw(st.integers(0, len(parts) - 1))] = draw(replacement)
    return b"".join(parts)


@pytest.fixture(scope="module")
def fuzz_path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "file"


def check_regions(regions):
    assert all(0 <= start <= end for start, end in regions)
    assert len(regions_to_mask(regions, 100)) == 100


@deterministic
@given(st.data(), st.sampled_from(["rttm", "uem", "conf"]))
def test_corrupt_text_file_parses_or_error_names_file(fuzz_path, data, kind):
    fuzz_path.write_bytes(
        data.draw(corrupt_text(TABLES.get(kind, "--num-speakers=2\n--padding=0.1 # why\n--sad-model=x\n--model=y\n")))
    )
    try:
        if kind == "rttm":
            check_regions([turn[:2] for annotation in read_rttm(fuzz_path).values() for turn in annotation.turns])
        elif kind == "uem":
            check_regions([region for entry in read_uem(fuzz_path).values() for region in entry.regions])
        else:
            assert all(isinstance(value, str) or math.isfinite(value) for value in read_conf(fuzz_path).values())
    except InputError as error:
        assert str(error).startswith(str(fuzz_path))


@pytest.mark.slow
@settings(deterministic, max_examples=300)
@given(st.data(), st.sampled_from(list(TABLES)))
def test_corrupt_datadir_plans_or_raises_and_is_consistent_after_fix(data, name):
    with tempfile.TemporaryDirectory() as directory:
        for table, text in TABLES.items():
            Path(directory, table).write_bytes(data.draw(corrupt_text(text)) if table == name else text.encode())
        try:
            data_directory = DataDir(directory)
            for meeting in data_directory.meetings.values():
                check_regions(meeting.regions + meeting.slivers)
                assert Planner("diarize", data_directory, {"system": "icsi"}).plan_task(meeting).name
        except InputError as error:
            assert directory in str(error)
        if name in ("wav.scp", "segments", "utt2spk", "spk2utt", "utt2dur"):
            try:
                fix_data_dir(Path(directory))
            except InputError as error:
                assert directory in str(error)
            else:
                assert load_consistent_data_dir(Path(directory)).meetings


json_values = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(["", "sad", "detected", "icsi"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["signal", "sad"]), inner),
    max_leaves=3,
)


def test_uncorrupted_datadir_is_consistent(tmp_path):
    for table, text in TABLES.items():
        (tmp_path / table).write_text(text)
    assert {key: list(meeting.mics) for key, meeting in load_consistent_data_dir(tmp_path).meetings.items()} == {
        "m": ["a", "b"],
        "x": ["x1"],
    }


@deterministic
@given(st.dictionaries(st.sampled_from(list(ORIGIN)), json_values, min_size=1, max_size=2))
def test_arbitrary_origin_plans_or_error_names_line(changes):
    with tempfile.TemporaryDirectory() as directory:
        for table, text in (TABLES | {"meeting2origin": f"x {json.dumps(ORIGIN | changes)}"}).items():
            Path(directory, table).write_text(text)
        try:
            data_directory = DataDir(directory)
        except InputError as error:
            assert "meeting2origin:1: " in str(error)
        else:
            assert Planner("diarize", data_directory, {"system": "icsi"}).plan_task(data_directory.meetings["x"]).name


table_fields = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=4)


@deterministic
@given(st.dictionaries(table_fields, st.lists(table_fields, min_size=1, max_size=3), min_size=1, max_size=5), st.data())
def test_table_parsing_ignores_whitespace_style(fuzz_path, table, data):
    separator = data.draw(st.sampled_from([" ", "\t", "  "]))
    line_end = data.draw(st.sampled_from(["\n", "\r\n", " \n\n", "\r"]))
    text = data.draw(st.sampled_from(["", "\ufeff"])) + line_end.join(
        separator.join([key, *values]) for key, values in table.items()
    )
    fuzz_path.write_bytes((text + data.draw(st.sampled_from(["", line_end]))).encode())
    assert [(key, text.split()) for key, text in read_table(fuzz_path).iter_pairs()] == sorted(table.items())


filenames = st.binary(min_size=1, max_size=250).map(lambda name: name.decode(errors="surrogateescape")) | st.text(
    min_size=1
)


@deterministic
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "b", "é" * 120]), filenames | st.sampled_from(["x", "x_2", "ि" * 80])),
        max_size=6,
    )
)
def test_arbitrary_filenames_give_distinct_ids_and_valid_entries(files):
    paths = [Path("/nowhere", directory, name.replace("/", "").replace("\0", "") + ".wav") for directory, name in files]
    ids = make_distinct_ids(paths)
    assert len(set(ids)) == len(paths)
    for key, path in zip(ids, paths, strict=True):
        assert (
            key.split() == [key] and not set(key) & set("'\"$`\\/<>|;&") and len(encode_file_name(key).encode()) < 200
        )
        entry = make_wav_entry(path)
        assert (
            str(path) in list_entry_paths(entry)
            and "\n" not in entry.encode().decode()
            and compute_fingerprint(entry) == []
        )


def encode_tone(format_name, subtype):
    buffer = io.BytesIO()
    soundfile.write(buffer, np.sin(np.arange(800) / 5) / 2, RATE, subtype, format=format_name)
    return buffer.getvalue()


@settings(deterministic, max_examples=200)
@given(
    st.sampled_from([("WAV", "PCM_16"), ("WAV", "FLOAT"), ("NIST", "PCM_16"), ("AIFF", "PCM_24"), ("FLAC", "PCM_16")]),
    st.dictionaries(st.integers(4, 130), st.sampled_from([0, 1, 0x39, 0x7F, 0x80, 0xFF]), max_size=3),
    st.integers(0, 3000),
)
def test_corrupt_audio_is_finite_or_rejected(fuzz_path, audio_format, changes, truncated_size):
    data = bytearray(encode_tone(*audio_format))
    for offset, byte in changes.items():
        data[offset] = byte
    fuzz_path.write_bytes(data[: truncated_size or None])
    try:
        audio = open_entry("r", str(fuzz_path))
    except InputError as error:
        assert str(error).startswith("recording r")
    else:
        assert np.isfinite(audio.read(0, audio.samples)).all() and audio.samples < 60 * RATE
