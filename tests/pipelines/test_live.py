"""`diarkit.Live` and `diarkit live`."""

import io
import json
import os
import pickle
import select
import signal
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import soundfile
import soxr
from signals import get_delay_samples, synthesize_meeting, synthesize_voice, write_audio_file

import diarkit
from diarkit.audio.pcm import PcmFormat, open_pcm
from diarkit.formats.rttm import format_rttm_lines
from diarkit.pipelines.online import buffer

SAMPLES, TURNS = synthesize_meeting()
COMMAND = [sys.executable, "-m", "diarkit", "live"]


def push_blocks(live, samples, size=8000):
    return [turn for start in range(0, samples.shape[1], size) for turn in live.push(samples[:, start : start + size])]


def diarize_stream(samples, rate=16000, size=8000, **options):
    live = diarkit.Live(rate, len(samples), **options)
    return push_blocks(live, samples, size) + live.close()


def compute_der(turns, start=16):
    """Score from `start` seconds, by default when both have had a turn: a new speaker is detected with a delay."""
    return diarkit.score(TURNS, turns, uem=[(start, 50)]).overall.der


@cache
def compute_expected_turns():
    return diarize_stream(SAMPLES)


def encode_wav(samples=SAMPLES, rate=16000, subtype="PCM_16", format="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples.T, rate, subtype, format=format)
    return file.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(("channels", "latency"), [(1, 0.5), (1, 2), (3, 2), (3, 10)])
def test_turns_are_final_within_the_latency_and_accurate(channels, latency):
    live = diarkit.Live(16000, channels, latency=latency)
    samples = synthesize_meeting(channels)[0]
    turns = []
    for start in range(0, samples.shape[1], 320):
        final_seconds = live.seconds
        new_turns = live.push(samples[:, start : start + 320])
        assert all(final_seconds <= turn.start < turn.end <= live.seconds for turn in new_turns)
        assert (start + 320) / 16000 - live.seconds <= latency
        turns += new_turns
    assert compute_der(turns + live.close()) < 5


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (44100, 2)])
def test_turns_depend_on_neither_block_size_nor_later_audio(rate, channels):
    samples = soxr.resample(synthesize_meeting(channels)[0][:, :432_000].T, 16000, rate).T
    whole = diarize_stream(samples, rate, size=samples.shape[1])
    assert diarize_stream(samples, rate, size=997) == whole and len({turn.speaker for turn in whole}) == 2
    cut = diarize_stream(samples[:, : int(12.3 * rate)], rate)
    assert [turn for turn in cut if turn.start < 10.3] == [turn for turn in whole if turn.start < 10.3]


@pytest.mark.slow
def test_spatial_features_detect_a_new_speaker_sooner():
    assert compute_der(diarize_stream(synthesize_meeting(3)[0]), start=0) < 12
    rng = np.random.default_rng(0)
    samples = 0.001 * rng.standard_normal((3, SAMPLES.shape[1]))
    for start, end, name in TURNS:  # one voice in two positions
        sound = synthesize_voice("ann", end - start, rng)
        for channel in range(3):
            samples[channel, int(16000 * start) + get_delay_samples(name, channel) :][: len(sound)] += sound
    assert compute_der(diarize_stream(samples), start=0) < min(12, compute_der(diarize_stream(samples[:1]), start=0))


@pytest.mark.slow
def test_labels_persist_across_silence_and_a_monologue_with_a_bounded_buffer(monkeypatch):
    monkeypatch.setattr(buffer, "MIN_BUFFER_FRAMES", 750)
    live = diarkit.Live(latency=4)
    noise = 0.001 * np.random.default_rng(0).standard_normal((1, 16000 * 70))
    first_turns = push_blocks(live, SAMPLES)
    sizes = []
    for seed in range(4):
        push_blocks(live, synthesize_meeting(seed=seed, pattern=(("bob", 20),))[0])
        sizes.append(len(pickle.dumps(live._state.buffer)))
    push_blocks(live, np.hstack([noise, 0 * noise]))
    assert max(sizes) < 1.2 * min(sizes) and not push_blocks(live, noise[:, :80000])
    last_turns = push_blocks(live, synthesize_meeting(seed=9, pattern=(("ann", 6),))[0]) + live.close()
    assert {turn.speaker for turn in last_turns} == {first_turns[0].speaker}


@pytest.mark.slow
def test_dead_channel_empty_input_and_max_speakers():
    assert compute_der(diarize_stream(np.vstack([0 * SAMPLES, SAMPLES]))) < 5
    assert diarkit.Live().close() == diarize_stream(SAMPLES[:, :100]) == diarize_stream(0 * SAMPLES[:, :80000]) == []
    assert {turn.speaker for turn in diarize_stream(SAMPLES, max_speakers=1)} == {"spk01"}


def push_after_close():
    live = diarkit.Live()
    live.close()
    live.push([0.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: diarkit.Live(latency=0.1), "from 0.5 to 10"),
        (lambda: diarkit.Live(16000, 2).push(np.zeros((100, 2))), "try .T"),
        (lambda: diarkit.Live().push([0.0, np.nan]), "NaN"),
        (push_after_close, "has been closed"),
    ],
)
def test_invalid_call_raises_input_error(call, message):
    with pytest.raises(diarkit.InputError, match=message):
        call()


def decode_stream(data, raw=None, size=1001):
    pcm, blocks = open_pcm((data[start : start + size] for start in range(0, len(data), size)), raw)
    return pcm, np.hstack(list(blocks))


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"])
@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
def test_stream_decodes_as_its_file_does(subtype, container):
    data = encode_wav(synthesize_meeting(3)[0][:, 16000:20000], 22050, subtype, container)
    pcm, samples = decode_stream(data)
    assert pcm[:2] == (22050, 3) and (samples == soundfile.read(io.BytesIO(data), dtype="float32")[0].T).all()


@pytest.mark.parametrize("declared_size", [0, 10, 0x7FFFF000, 0xFFFFFFFF])
def test_wrong_data_size_and_trailing_chunks_do_not_change_the_samples(declared_size):
    samples = SAMPLES[:, 16000:20000]
    data = encode_wav(samples)
    assert np.array_equal(
        decode_stream(data[:40] + declared_size.to_bytes(4, "little") + data[44:], size=7)[1], samples
    )
    assert np.array_equal(decode_stream(data + b"LIST\4\0\0\0INFO")[1], samples)
    assert np.array_equal(decode_stream(samples.astype(">f4").tobytes(), PcmFormat(16000, 1, "f32be"))[1], samples)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", [], "the stream is empty"),
        (b"<html>404 Not Found</html>", [], "not a WAV"),
        (b"RIFF\0\0\0\0WAVEfmt ", [], "cut short"),
        (encode_wav(SAMPLES[:, :999], subtype="IMA_ADPCM"), [], "compressed"),
        (encode_wav(SAMPLES[:, :999]), ["--rate", "8000"], "leave out --rate"),
        (b"\0" * 99, ["--rate", "8000", "--format", "s17"], "--format is one of"),
    ],
    ids=range(6),
)
def test_invalid_stream_is_reported(data, options, message):
    process = subprocess.run([*COMMAND, *options], input=data, capture_output=True)
    assert process.returncode == 1 and message in process.stderr.decode() and not process.stdout


@pytest.mark.slow
def test_command_matches_the_python_api_on_raw_pcm():
    data = (SAMPLES * 32768).astype("<i2").tobytes()
    process = subprocess.run([*COMMAND, "--id", "m", "--rate", "16000"], input=data, capture_output=True, check=True)
    assert (
        process.stdout.decode().splitlines() == format_rttm_lines("m", compute_expected_turns()) and not process.stderr
    )


@pytest.mark.slow
def test_json_output_has_a_name_event_for_a_recognised_speaker(tmp_path):
    clip = write_audio_file(tmp_path / "a.wav", synthesize_meeting(seed=5, pattern=(("ann", 30),))[0])
    diarkit.enrol(tmp_path / "p", clip, name="Ann Lée")
    process = subprocess.run(
        [*COMMAND, "--json", "--voiceprints", tmp_path / "p"], input=encode_wav(), capture_output=True
    )
    lines = list(map(json.loads, process.stdout.splitlines()))
    (name_index,) = (index for index, line in enumerate(lines) if line["type"] == "name")
    assert (lines[name_index]["speaker"], lines[name_index]["name"]) == ("spk01", "Ann Lée") and lines[name_index][
        "confidence"
    ] >= 0.8
    assert {(line["speaker"], line["name"]) for line in lines[name_index:]} == {("spk01", "Ann Lée"), ("spk02", None)}


def start_live_process(**keywords):
    """Write five seconds of audio, leave stdin open, and wait until the output reaches 4 s."""
    process = subprocess.Popen(
        ["timeout", "120", *COMMAND], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **keywords
    )
    process.stdin.write(encode_wav()[:160_044])
    output_seconds = 0
    while output_seconds < 4:
        fields = process.stdout.readline().split()
        output_seconds = float(fields[3]) + float(fields[4])
    return process


def test_output_is_incremental_and_sigint_flushes_the_last_turn():
    master_fd, terminal_fd = os.openpty()
    with start_live_process(stderr=terminal_fd) as process:
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().split()[3:5] == [b"4.000", b"1.000"] and process.wait() == 0
    assert select.select([master_fd], [], [], 0)[0] and b"0:04  spk01" in os.read(master_fd, 9999)


def test_closed_stdout_ends_the_command_without_an_error():
    with start_live_process(stderr=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write(encode_wav()[160_044:224_044])
        assert process.stderr.read() == b"" and process.wait() == 0


def test_inverted_stereo_channel_does_not_cancel_the_speech():
    assert compute_der(diarize_stream(np.vstack([SAMPLES, -SAMPLES]))) < 5


def test_int64_samples_on_the_16_bit_scale_are_diarized():
    samples = np.rint(SAMPLES * 2**15)
    assert diarize_stream(samples.astype(np.int64)) == diarize_stream(samples.astype(np.int16))
