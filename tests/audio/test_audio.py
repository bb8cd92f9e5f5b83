import io
import shlex
import struct

import numpy as np
import pytest
import soundfile as sf
import soxr
from outside import needs_executables
from signals import RATE, synthesize_meeting, write_audio_file

from diarkit import AudioError
from diarkit.audio.blocks import audio_from_array
from diarkit.audio.source import compute_fingerprint, make_wav_entry, open_entry, open_microphones

SAMPLES = synthesize_meeting(2)[0][:, : 9 * RATE]


def read_samples(entry):
    return np.concatenate(list(open_entry("r", str(entry))), axis=1)


@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [
        ("wav", "PCM_16"),
        ("wav", "PCM_24"),
        ("wav", "FLOAT"),
        ("flac", "PCM_16"),
        ("nist", "PCM_16"),
        ("rf64", "PCM_16"),
    ],
)
def test_lossless_formats_decode_to_identical_samples(tmp_path, suffix, subtype):
    np.testing.assert_allclose(
        read_samples(write_audio_file(tmp_path / f"a.{suffix}", SAMPLES, RATE, subtype)), SAMPLES, atol=1e-7
    )


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_resampling_to_16_khz_preserves_timing(tmp_path, rate):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(9 * rate) / rate)
    actual = read_samples(write_audio_file(tmp_path / "a.wav", tone, rate, "FLOAT"))[0]
    assert len(actual) == 9 * RATE
    np.testing.assert_allclose(
        actual[500:-500], 0.5 * np.sin(2 * np.pi * 440 * np.arange(9 * RATE) / RATE)[500:-500], atol=1e-3
    )


def test_mp3_decodes_without_block_artifacts(tmp_path):
    path = write_audio_file(tmp_path / "a.mp3", SAMPLES, RATE, "MPEG_LAYER_III")
    np.testing.assert_allclose(read_samples(path), sf.read(path)[0].T, atol=1e-5)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_pipe_without_data_size_is_read_to_end(tmp_path, size, subtype):
    data = bytearray(write_audio_file(tmp_path / "a.wav", SAMPLES, RATE, subtype).read_bytes())
    struct.pack_into("<I", data, data.index(b"data") + 4, size)
    struct.pack_into("<I", data, 4, size)
    (tmp_path / "a.wav").write_bytes(data)
    np.testing.assert_allclose(read_samples(f"cat {tmp_path}/a.wav | cat |"), SAMPLES, atol=1e-7)


@needs_executables("sox", "ffmpeg")
@pytest.mark.parametrize("command", ["sox {} -t wav - |", "ffmpeg -v error -i {} -f wav - |"])
def test_sox_and_ffmpeg_pipes_decode_exactly(tmp_path, command):
    np.testing.assert_array_equal(read_samples(command.format(write_audio_file(tmp_path / "a.flac", SAMPLES))), SAMPLES)


def test_pipe_runs_once_for_repeated_reads(tmp_path):
    audio = open_entry("r", f"echo >> {tmp_path}/runs; cat {write_audio_file(tmp_path / 'a.wav', SAMPLES)} |")
    assert len(list(audio)) == len(list(audio)) == 3
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize(
    "command", ["head -c 9000 {}; echo out of luck >&2; exit 3 |", "(cat {}; echo out of luck >&2; exit 3) | cat |"]
)
def test_failed_pipe_raises_with_stderr(tmp_path, command):
    with pytest.raises(AudioError, match=r"recording r .*status 3: out of luck"):
        read_samples(command.format(write_audio_file(tmp_path / "a.wav", SAMPLES)))


def test_archive_entry_is_read_at_offset(tmp_path):
    first = io.BytesIO()
    second = io.BytesIO()
    sf.write(first, SAMPLES[0], RATE, format="WAV")
    sf.write(second, SAMPLES[1], RATE, format="WAV")
    (tmp_path / "w.ark").write_bytes(b"a " + first.getvalue() + b"b " + second.getvalue())
    np.testing.assert_array_equal(read_samples(f"{tmp_path}/w.ark:2")[0], SAMPLES[0])
    np.testing.assert_array_equal(read_samples(f"{tmp_path}/w.ark:{len(first.getvalue()) + 4}")[0], SAMPLES[1])
    with pytest.raises(AudioError, match="no WAV starts at that offset"):
        read_samples(f"{tmp_path}/w.ark:3")


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff", "nist", "rf64", "w64", "au", "ogg", "mp3"])
def test_truncated_file_is_rejected(tmp_path, suffix):
    path = write_audio_file(tmp_path / f"a.{suffix}", SAMPLES, RATE, None)
    assert read_samples(path).shape == SAMPLES.shape
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError, match="truncated"):
        read_samples(path)


def test_invalid_file_error_names_path_and_cause(tmp_path):
    (tmp_path / "text.wav").write_text("not a sound")
    write_audio_file(tmp_path / "nan.wav", np.where(np.arange(9 * RATE) == 5 * RATE, np.nan, SAMPLES[0]), RATE, "FLOAT")
    for name, cause in ("text", "not audio"), ("nan", r"5\.00 s is NaN"), ("gone", "No such file"):
        with pytest.raises(AudioError, match=rf"{name}\.wav.*{cause}"):
            read_samples(tmp_path / f"{name}.wav")


@pytest.mark.parametrize("name", ["a b's $x.wav", "touch ran |", "take:12", "space "])
def test_filename_is_not_parsed_as_command_or_archive(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    path = write_audio_file(tmp_path / "a.wav", SAMPLES).rename(tmp_path / name)
    np.testing.assert_array_equal(read_samples(make_wav_entry(path)), SAMPLES)
    assert list(tmp_path.iterdir()) == [path]


def test_pipe_fingerprint_changes_with_input_file(tmp_path):
    path = write_audio_file(tmp_path / "a b.wav", SAMPLES)
    entry = f"sox {shlex.quote(str(path))} -t wav -|"
    initial_fingerprint = compute_fingerprint(entry)
    write_audio_file(path, SAMPLES[:, 1:])
    assert compute_fingerprint(entry) != initial_fingerprint


def test_microphones_with_different_rates_and_lengths_are_stacked(tmp_path):
    paths = [
        write_audio_file(tmp_path / "a.wav", SAMPLES),
        write_audio_file(tmp_path / "b.wav", soxr.resample(SAMPLES[0, :RATE], RATE, 8000), 8000),
    ]
    mics = open_microphones({path.stem: str(path) for path in paths})
    block = mics.read(-5, 10 * RATE)
    assert (mics.channels, mics.samples) == (3, 9 * RATE)
    np.testing.assert_array_equal(block[:2, 5 : 9 * RATE + 5], SAMPLES)
    assert not block[:, :5].any() and not block[2, RATE + 5 :].any() and not block[:, 9 * RATE + 5 :].any()


def test_array_is_scaled_and_transposed_shape_is_rejected():
    np.testing.assert_array_equal(audio_from_array((SAMPLES * 32768).astype(np.int16), RATE).read(0, 9 * RATE), SAMPLES)
    with pytest.raises(AudioError, match=r"try \.T"):
        audio_from_array(SAMPLES.T, RATE)


@pytest.mark.parametrize("channel_count", [1, 2])
def test_wav_with_24_bits_in_4_bytes_is_decoded(tmp_path, channel_count):
    integers = np.random.default_rng(0).integers(-(2**23), 2**23, (RATE, channel_count), dtype="<i4")
    data = (integers & 0xFFFFFF).tobytes()
    block_size = 4 * channel_count
    header = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, channel_count, RATE, RATE * block_size, block_size, 24)
    body = b"WAVE" + header + struct.pack("<4sI", b"data", len(data)) + data
    (tmp_path / "m.wav").write_bytes(struct.pack("<4sI", b"RIFF", len(body)) + body)
    assert np.array_equal(open_entry("m", str(tmp_path / "m.wav")).read(0, RATE), integers.T / 2**23)
