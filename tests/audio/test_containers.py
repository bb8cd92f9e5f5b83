import os
import subprocess
import sys

import numpy as np
import pytest
from outside import needs_executables
from scipy import signal
from signals import RATE, synthesize_meeting, write_audio_file

from diarkit import AudioError, InputError
from diarkit.audio.blocks import audio_from_array
from diarkit.audio.source import check_header, compute_fingerprint, make_wav_entry, open_entry, open_microphones
from diarkit.formats import text
from diarkit.formats.rttm import read_rttm

SAMPLES = synthesize_meeting(2)[0][:, : 6 * RATE]
VIDEO_INPUT = ["-f", "lavfi", "-i", "color=s=32x32:r=5:d=8"]
needs_ffmpeg = needs_executables("ffmpeg", "ffprobe")


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)], check=True)
    return arguments[-1]


def read_samples(entry):
    audio = open_entry("r", str(entry))
    return audio.read(0, audio.samples)


def estimate_lag(actual, expected):
    return int(signal.correlate(actual, expected).argmax()) - len(expected) + 1


@pytest.fixture
def wav(tmp_path):
    return write_audio_file(tmp_path / "a.wav", SAMPLES)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.m4a", ["-ar", 44100]),
        ("a.webm", ["-ar", 48000]),
        ("it's $x: a.mkv", ["-c:a", "flac"]),
        ("a.mov", ["-c:a", "alac"]),
    ],
)
def test_container_preserves_signal_and_timing(wav, name, options):
    actual = read_samples(run_ffmpeg("-i", wav, *options, f"file:{wav.with_name(name)}").removeprefix("file:"))
    assert actual.shape[0] == 2 and abs(actual.shape[1] - SAMPLES.shape[1]) <= 160
    for actual_channel, expected_channel in zip(actual, SAMPLES, strict=True):
        assert abs(estimate_lag(actual_channel, expected_channel)) <= 16
        aligned = np.roll(actual_channel, -estimate_lag(actual_channel, expected_channel))
        assert np.corrcoef(aligned[: 5 * RATE], expected_channel[: 5 * RATE])[0, 1] > 0.9


@needs_ffmpeg
@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
def test_delayed_audio_stream_uses_video_clock(wav, name):
    video = run_ffmpeg(*VIDEO_INPUT, "-itsoffset", 1.5, "-i", wav, "-c:v", "mpeg4", "-c:a", "alac", wav.with_name(name))
    assert abs(estimate_lag(read_samples(video)[0], SAMPLES[0]) - 1.5 * RATE) <= 16


@needs_ffmpeg
def test_timestamp_gap_is_filled(wav):
    actual = read_samples(
        run_ffmpeg("-i", wav, "-af", "asetpts='PTS+gte(T,3)*2/TB'", "-c:a", "pcm_s16le", wav.with_name("a.mkv"))
    )
    assert abs(estimate_lag(actual[0], SAMPLES[0, 4 * RATE :]) - 6 * RATE) <= 16


@needs_ffmpeg
@pytest.mark.parametrize(("second", "channels"), [("eng", 4), ("fra", 2)])
def test_audio_streams_are_stacked_except_dubbed_languages(wav, second, channels, caplog):
    languages = ["-metadata:s:0", "language=eng", "-metadata:s:1", f"language={second}"]
    path = run_ffmpeg("-i", wav, "-map", 0, "-map", 0, *languages, "-c:a", "flac", wav.with_name("a.mka"))
    assert len(read_samples(path)) == channels
    assert ("several languages" in caplog.text) == (channels == 2)


@needs_ffmpeg
@pytest.mark.parametrize(("name", "options"), [("a.m4a", []), ("a.m4a", ["-movflags", "faststart"]), ("a.webm", [])])
def test_truncated_container_is_rejected(wav, name, options):
    path = run_ffmpeg("-i", wav, *options, wav.with_name(name))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError, match=r"recording r .*truncated"):
        read_samples(path)


@needs_ffmpeg
def test_video_without_audio_and_playlist_are_rejected(wav):
    with pytest.raises(AudioError, match="no audio stream"):
        read_samples(run_ffmpeg(*VIDEO_INPUT, "-c:v", "mpeg4", wav.with_name("v.mp4")))
    wav.with_name("list.m4a").write_text(f"ffconcat version 1.0\nfile {wav.name}\n")
    with pytest.raises(AudioError, match="not audio"):
        read_samples(wav.with_name("list.m4a"))


@pytest.mark.slow
@needs_ffmpeg
@pytest.mark.parametrize("order", [("aac", "alac"), ("alac", "aac")])
def test_stream_without_decoder_is_skipped(wav, order, caplog):
    def encode_with_apac_tag(*options):
        """Imitate an iPhone recording, whose spatial audio stream ffmpeg cannot decode."""
        path = run_ffmpeg("-y", "-i", wav, *options, wav.with_name("a.mov"))
        path.write_bytes(path.read_bytes().replace(b"alac", b"apac"))
        return path

    path = encode_with_apac_tag("-map", 0, "-map", 0, "-c:a:0", order[0], "-c:a:1", order[1])
    check_header(str(path))
    np.testing.assert_array_equal(
        read_samples(path), read_samples(run_ffmpeg("-i", wav, "-c:a", "aac", wav.with_name("b.mov")))
    )
    assert "(apac)" in caplog.text
    with pytest.raises(AudioError, match=r"cannot decode the file's audio \(apac\)"):
        read_samples(encode_with_apac_tag("-c:a", "alac"))


def test_too_many_channels_error_names_limit(tmp_path):
    wav = write_audio_file(tmp_path / "a.wav", np.zeros((1024, 9))).read_bytes()
    (tmp_path / "a.wav").write_bytes(wav[:22] + (1025).to_bytes(2, "little") + wav[24:])
    header = "NIST_1A\n   1024\nchannel_count -i 1025\nsample_rate -i 16000\nsample_count -i 1\nsample_n_bytes -i 2\n"
    (tmp_path / "a.sph").write_bytes(f"{header}end_head\n".encode().ljust(1024) + bytes(2050))
    for path in tmp_path.iterdir():
        for open_function in read_samples, check_header:
            with pytest.raises(AudioError, match=r"channels.* than the limit of 1024"):
                open_function(str(path))


def write_shorten_sphere(wav, sample_count=SAMPLES.shape[1]):
    """Write a SPHERE header that declares shorten coding, followed by a WAV for the sph2pipe stub to output."""
    fields = f"channel_count -i 2\nsample_rate -i {RATE}\nsample_count -i {sample_count}\n"
    header = f"NIST_1A\n   1024\n{fields}sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    wav.with_name("a.sph").write_bytes(header.encode().ljust(1024) + wav.read_bytes())
    return wav.with_name("a.sph")


def test_compressed_sphere_is_decoded_by_sph2pipe(wav, tmp_path, monkeypatch):
    program = tmp_path / "sph2pipe"
    program.write_text(
        f"#!{sys.executable}\nimport sys\nsys.stdout.buffer.write(open(sys.argv[-1], 'rb').read()[1024:])"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    np.testing.assert_array_equal(read_samples(write_shorten_sphere(wav)), SAMPLES)
    with pytest.raises(AudioError, match="truncated"):
        read_samples(write_shorten_sphere(wav, 9 * RATE))


@pytest.mark.parametrize("open_function", [read_samples, lambda path: check_header(str(path))])
def test_missing_program_error_names_program(wav, tmp_path, monkeypatch, open_function):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "a.m4a").write_bytes(b"\0\0\0\x18ftypM4A " + bytes(99))
    for path, message in (
        (tmp_path / "a.m4a", "not on PATH; install ffmpeg"),
        (write_shorten_sphere(wav), "needs sph2pipe"),
    ):
        with pytest.raises(AudioError, match=message):
            open_function(path)


@pytest.mark.parametrize("name", [b"caf\xe9 '$x'.wav", b"two\nlines.wav"])
def test_unprintable_filename_is_readable_and_fingerprinted(wav, name):
    path = wav.rename(wav.with_name(os.fsdecode(name)))
    entry = make_wav_entry(path)
    assert entry.isascii() and entry.isprintable()
    np.testing.assert_array_equal(read_samples(entry), SAMPLES)
    assert compute_fingerprint(entry) == [(path.stat().st_size, path.stat().st_mtime_ns)]


def test_audio_over_limits_is_rejected_from_header(tmp_path):
    low_rate_path = write_audio_file(tmp_path / "slow.wav", np.zeros(99), 8)
    multichannel_path = write_audio_file(tmp_path / "wide.wav", np.zeros((600, 9)))
    long_path = write_audio_file(tmp_path / "long.wav", np.zeros(9), 1000, "PCM_U8")
    long_path.write_bytes(long_path.read_bytes()[:40] + b"\xff" * 4)
    os.truncate(long_path, 101 * 3600 * 1000)  # sparse
    for path, message in (low_rate_path, "sample rate of 8 Hz"), (long_path, "limit of 100 hours"):
        with pytest.raises(AudioError, match=message):
            check_header(str(path))
        with pytest.raises(AudioError, match=message):
            read_samples(path)
    for entries in (
        {"a": str(multichannel_path), "b": str(multichannel_path)},
        {str(number): "never opened" for number in range(1025)},
    ):
        with pytest.raises(AudioError, match="limit of 1024"):
            open_microphones(entries)
    with pytest.raises(AudioError, match="limit of 100 hours"):
        audio_from_array(np.broadcast_to(np.float32(0), 101 * 3600 * RATE), RATE)


def test_line_length_limit_is_inclusive(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 100)
    (tmp_path / "rttm").write_text("; short\n" * 30 + ";" * 100 + "\n")
    assert read_rttm(tmp_path / "rttm") == {}
    (tmp_path / "rttm").write_text("; short\n" * 30 + ";" * 101 + "\n")
    with pytest.raises(InputError, match="rttm:31: the line is longer than the limit"):
        read_rttm(tmp_path / "rttm")
