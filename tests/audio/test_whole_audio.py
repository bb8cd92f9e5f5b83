"""Files that libsndfile, ffmpeg or sox would silently truncate."""

import io
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile as sf
from outside import needs_executables, needs_namespaces
from signals import RATE, write_audio_file

from diarkit import AudioError
from diarkit.audio.mp3 import encode_mp3
from diarkit.audio.source import open_entry

NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 4 * RATE).astype(np.float32)


def decode_duration(path):
    return open_entry("r", str(path)).samples / RATE


def encode_with_ffmpeg(tmp_path, name, *options, samples=NOISE):
    command = ["ffmpeg", "-v", "error", "-nostdin", "-i", write_audio_file(tmp_path / "source.wav", samples), *options]
    subprocess.run([*command, tmp_path / name], check=True)
    return tmp_path / name


@needs_executables("ffmpeg")
def test_vbr_mp3_without_length_header_is_read_to_end(tmp_path):
    options = "-q:a", "4", "-write_xing", "0", "-metadata", f"comment={'Info ' * 200}"
    path = encode_with_ffmpeg(tmp_path, "a.mp3", *options, samples=np.r_[NOISE, 0 * NOISE, 0 * NOISE])
    assert sf.info(path).duration < 6
    assert decode_duration(path) == pytest.approx(12, abs=0.2)


@pytest.mark.parametrize("suffix, subtype", [("wav", None), ("flac", None), ("mp3", None), ("ogg", "OPUS")])
def test_concatenated_files_are_rejected(tmp_path, suffix, subtype):
    parts = [write_audio_file(tmp_path / f"{index}.{suffix}", NOISE, subtype=subtype) for index in range(2)]
    assert decode_duration(parts[0]) == 4
    with pytest.raises(AudioError, match="several files end to end"):
        decode_duration(f"cat {parts[0]} {parts[1]} |")


def test_mp3_trailing_tag_is_ignored(tmp_path):
    path = write_audio_file(tmp_path / "a.mp3", NOISE, subtype=None)
    path.write_bytes(path.read_bytes() + b"APETAGEX" + np.random.default_rng(1).bytes(200_000))
    assert decode_duration(path) == 4


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_wav_excess_samples_are_read_and_trailing_chunk_is_ignored(tmp_path, subtype):
    short = write_audio_file(tmp_path / "short.wav", NOISE[:RATE], subtype=subtype).read_bytes()
    path = write_audio_file(tmp_path / "a.wav", NOISE, subtype=subtype)
    path.write_bytes(short + path.read_bytes()[len(short) :])
    audio = open_entry("r", str(path))
    np.testing.assert_allclose(audio.read(0, audio.samples)[0], NOISE, atol=1e-4)
    assert not audio.kaldi_ready
    path.write_bytes(short + b"iXML" + (9000).to_bytes(4, "little") + b"x" * 9000)
    assert decode_duration(path) == 1


@pytest.mark.parametrize("declared_count", [1, 4096, 50_000, len(NOISE) - 1])
@pytest.mark.parametrize("tag", [b"", b"ID3\3\0\0\0\0\0\x10" + bytes(16)], ids=["bare", "ID3"])
def test_flac_with_low_sample_count_is_read_to_end(tmp_path, declared_count, tag, caplog):
    path = tmp_path / "a.flac"
    complete = write_audio_file(path, NOISE).read_bytes()
    path.write_bytes(tag + complete + b"TAG" + bytes(125))
    assert decode_duration(path) == 4 and not caplog.text
    path.write_bytes(tag + complete[:22] + declared_count.to_bytes(4, "big") + complete[26:])
    audio = open_entry("r", str(path))
    np.testing.assert_allclose(audio.read(0, audio.samples)[0], NOISE, atol=1e-4)
    assert "more audio than its header says" in caplog.text


@pytest.mark.parametrize("format_name", ["AIFF", "AU", "CAF", "RF64"])
def test_non_wav_excess_samples_are_rejected_and_trailing_chunk_is_ignored(tmp_path, format_name):
    short = io.BytesIO()
    complete = io.BytesIO()
    sf.write(short, NOISE[:RATE], RATE, "PCM_16", format=format_name)
    sf.write(complete, NOISE, RATE, "PCM_16", format=format_name)
    path = tmp_path / "a"
    path.write_bytes(short.getvalue() + complete.getvalue()[len(short.getvalue()) :])
    with pytest.raises(AudioError, match="more audio than its header says"):
        decode_duration(path)
    path.write_bytes(short.getvalue() + b"ID3 " + (9000).to_bytes(4, "big") + b"x" * 9000)
    assert decode_duration(path) == 1


@needs_executables("ffmpeg", "ffprobe")
@pytest.mark.parametrize("name", ["a.avi", "a.caf", "a.wma", "a.wv"])
def test_container_truncated_at_sample_boundary_is_rejected(tmp_path, name):
    codec_options = ["-c:a", "pcm_s16le"] if name == "a.avi" else []
    path = encode_with_ffmpeg(tmp_path, name, "-ar", "48000", *codec_options)
    assert decode_duration(path) == pytest.approx(4, abs=0.2)
    os.truncate(path, path.stat().st_size // 8 * 4)
    with pytest.raises(AudioError, match="truncated"):
        decode_duration(path)


@pytest.mark.parametrize("format_options", [{"format": "VOC"}, {"format": "WAV", "endian": "BIG"}])
def test_truncated_voc_or_rifx_is_rejected(tmp_path, format_options):
    path = tmp_path / "a"
    sf.write(path, NOISE, RATE, "PCM_16", **format_options)
    assert decode_duration(path) == 4
    os.truncate(path, 64000)
    with pytest.raises(AudioError, match="truncated"):
        decode_duration(path)


def test_wav_overwritten_while_open_is_rejected(tmp_path):
    path = write_audio_file(tmp_path / "a.wav", NOISE)
    audio = open_entry("r", str(path))
    os.utime(write_audio_file(path, -NOISE), (0, 0))
    with pytest.raises(AudioError, match="changed while"):
        audio.read(0, RATE)


@needs_namespaces
def test_pipe_on_full_disk_raises_despite_zero_exit_status(tmp_path):
    wav = write_audio_file(tmp_path / "a.wav", NOISE).read_bytes()
    (tmp_path / "a.wav").write_bytes(wav[:40] + b"\xff" * 4 + wav[44:])
    (tmp_path / "small").mkdir()
    script = "from diarkit.audio.source import open_entry; open_entry('r', 'cat a.wav; true |')"
    mount = 'mount -t tmpfs -o size=64k none small && TMPDIR=small exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", mount, "-", sys.executable, "-c", script]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert "No space left on device for a copy in" in process.stderr.decode()


def test_mp3_encoding_is_deterministic():
    first, second = (encode_mp3([NOISE[None]]) for _ in range(2))
    assert first == second
    assert 0 <= len(sf.read(io.BytesIO(first))[0]) - len(NOISE) < 1152
