import shutil
import subprocess
from functools import cache

import numpy as np
import pytest
import soundfile as sf
from signals import RATE, get_delay_samples, synthesize_voice, write_audio_file, write_tables

import diarkit
from diarkit import FailedMeetings, InputError, Turn
from diarkit.audio.blocks import audio_from_array
from diarkit.formats.rttm import format_rttm_lines
from diarkit.multichannel.channel_stats import compute_channel_stats
from diarkit.multichannel.separation.hermitian import compute_outer_products, pack_hermitian, unpack_hermitian
from diarkit.multichannel.separation.mvdr import compute_mvdr_weights
from diarkit.multichannel.separation.separate import separate_speakers

TURNS = [Turn(1, 9, "ann"), Turn(6, 15, "bob"), Turn(17, 22, "ann")]


def mix_turns(turns, seconds, get_seat=lambda name, start: name):
    """Return the (4, samples) mixture and each speaker's dry signal. `get_seat` selects a turn's delay pattern."""
    rng = np.random.default_rng(0)
    mics = 5e-4 * rng.standard_normal((4, seconds * RATE))
    dry = {}
    for start, end, name in turns:
        signal = np.zeros(seconds * RATE)
        signal[start * RATE : end * RATE] = synthesize_voice(name, end - start, rng)
        mics += [np.roll(signal, get_delay_samples(get_seat(name, start), channel)) for channel in range(4)]
        dry[name] = dry.get(name, 0) + signal
    return mics, dry


@cache
def get_mixture():
    return mix_turns(TURNS, 24)


def compute_sir(estimate, dry, name, start, end):
    """Return the SIR of `name` in dB, from the projections of `estimate` onto each dry signal at its best delay."""
    span = slice(start * RATE, end * RATE)
    energies = {
        speaker: max((estimate[span] @ np.roll(signal, lag)[span]) ** 2 for lag in range(-40, 41))
        / (signal[span] @ signal[span])
        for speaker, signal in dry.items()
    }
    return 10 * np.log10(energies.pop(name) / sum(energies.values()))


def read_separated(out, name):
    return sf.read(out / "wav" / f"{name}.wav")[0]


def test_packed_hermitian_products_match_full_matrices():
    y = np.random.default_rng(0).standard_normal((2, 3, 10)).astype(np.float32).view(np.complex64)
    matrices = y @ y.conj().swapaxes(1, 2)
    outer, power = compute_outer_products(y)
    assert np.allclose(unpack_hermitian(pack_hermitian(matrices)), matrices, atol=1e-5)
    assert np.allclose(unpack_hermitian((outer * power[:, None]).sum(axis=2)), matrices, atol=1e-4)
    forms = np.einsum("fit,fij,fjt->ft", y.conj(), matrices, y).real
    assert np.allclose((pack_hermitian(matrices)[:, None] @ outer)[:, 0] * power, forms, rtol=1e-4)


def test_mvdr_is_distortionless_for_the_target_and_nulls_the_interferer():
    target, interferer = np.random.default_rng(0).standard_normal((2, 1, 8)).view(complex)
    weights = compute_mvdr_weights(
        *(pack_hermitian(h[:, :, None] * h[:, None].conj()) for h in (target, interferer)), reference=2
    )
    assert (weights.conj() * target).sum() == pytest.approx(target[0, 2], abs=1e-2)
    assert abs((weights.conj() * interferer).sum()) < 1e-2


def test_separated_file_has_one_speaker_and_is_silent_outside_their_turns(tmp_path):
    mics, dry = get_mixture()
    out = diarkit.separate(write_audio_file(tmp_path / "m.wav", mics), TURNS, tmp_path / "out")
    ann = read_separated(out, "m-ann")
    bob = read_separated(out, "m-bob")
    assert len(ann) == len(bob) == mics.shape[1]
    assert (
        abs(compute_sir(mics[0], dry, "ann", 6, 9)) < 5
        and min(compute_sir(ann, dry, "ann", 6, 9), compute_sir(bob, dry, "bob", 6, 9)) > 20
    )
    assert not ann[10 * RATE : 16 * RATE].any() and not bob[16 * RATE :].any()
    assert (out / "segments").read_text().splitlines() == [
        "m--ann--00000100-00000900 m-ann 1.00 9.00",
        "m--ann--00001700-00002200 m-ann 17.00 22.00",
        "m--bob--00000600-00001500 m-bob 6.00 15.00",
    ]
    assert diarkit.DataDir(out).meetings.keys() == {"m-ann", "m-bob"}


def test_separation_tracks_speakers_who_change_seats():
    turns = [
        Turn(offset + start, offset + end, name)
        for offset in range(0, 96, 16)
        for start, end, name in [(0, 9, "ann"), (6, 15, "bob")]
    ]
    mics, dry = mix_turns(turns, 96, lambda name, start: name if start < 32 else {"ann": "cy", "bob": "ann"}[name])
    activity = np.zeros((9600, 2), bool)
    audio = audio_from_array(mics, RATE)
    for start, end, name in turns:
        activity[100 * start : 100 * end, int(name == "bob")] = True
    ann, _ = separate_speakers(audio, activity, compute_channel_stats(audio, np.ones(9600, bool)))
    assert compute_sir(ann.read(0, ann.samples)[0], dry, "ann", 86, 89) > 15


def test_single_microphone_is_masked_by_turns_with_a_warning(tmp_path, caplog):
    path = write_audio_file(tmp_path / "m.wav", get_mixture()[0][0])
    bob = read_separated(diarkit.separate(path, TURNS, tmp_path / "out"), "m-bob")
    assert np.allclose(bob[6 * RATE : 15 * RATE], sf.read(path)[0][6 * RATE : 15 * RATE], atol=1e-4)
    assert not bob[: 5 * RATE].any() and "one microphone cannot separate" in caplog.text


@pytest.mark.slow
def test_output_is_independent_of_job_options_and_a_rerun_is_cached(tmp_path):
    for number, channel in enumerate(get_mixture()[0]):
        write_audio_file(tmp_path / "m" / f"{number}.wav", channel)
    job_options = {"one": {}, "two": {"nj": 2}, "job": {"cmd": "diarkit-run-local"}}
    files = [
        diarkit.separate(tmp_path / "m", TURNS, tmp_path / key, **options) / "wav/m-ann.wav"
        for key, options in job_options.items()
    ]
    assert len({file.read_bytes() for file in files}) == 1
    modification_time = files[0].stat().st_mtime_ns
    diarkit.separate(tmp_path / "m", TURNS, tmp_path / "one")
    assert files[0].stat().st_mtime_ns == modification_time
    diarkit.separate(tmp_path / "m", [Turn(1, 9, "Zoë / B")], tmp_path / "one")
    assert [file.name for file in files[0].parent.iterdir()] == ["m-Zoë_%2F_B.wav"]


def test_diarize_output_is_separated_and_readable_by_kaldi(tmp_path):
    data = write_tables(tmp_path / "data", wav=[f"m {write_audio_file(tmp_path / 'm.wav', get_mixture()[0])}"])
    hyp = diarkit.run_stage("diarize", data, tmp_path / "hyp")
    out = diarkit.separate(data, hyp, tmp_path / "out")
    assert (out / "utt2spk").read_text() == (hyp.path / "utt2spk").read_text()
    if not shutil.which("extract-segments"):
        pytest.skip("Kaldi's programs are not on the PATH")
    process = subprocess.run(["extract-segments", f"scp:{out}/wav.scp", out / "segments", "ark:-"], capture_output=True)
    assert process.stdout.count(b"RIFF") >= len((out / "segments").read_text().splitlines()) and not process.returncode


def test_failed_meeting_does_not_affect_the_others(tmp_path):
    data = write_tables(
        tmp_path / "data", wav=[f"{key} {write_audio_file(tmp_path / f'{key}.wav', get_mixture()[0])}" for key in "ab"]
    )
    rttm = tmp_path / "rttm"
    rttm.write_text("\n".join([*format_rttm_lines("a", TURNS), *format_rttm_lines("b", [Turn(90, 95, "x")])]))
    with pytest.raises(FailedMeetings, match="exceeds the audio duration 24"):
        diarkit.separate(data, rttm, tmp_path / "out")
    assert (tmp_path / "out/reco2source").read_text() == "a-ann a\na-bob a\n"


@pytest.mark.parametrize(
    ("turns", "message"),
    [([], "nobody to separate"), ([Turn(1, 2, "Ann"), Turn(3, 4, "ann")], "would share the file m-ann.wav")],
)
def test_separate_rejects_empty_turns_and_colliding_filenames(tmp_path, turns, message):
    with pytest.raises(InputError, match=message):
        diarkit.separate(write_audio_file(tmp_path / "m.wav", get_mixture()[0]), turns, tmp_path / "out")


@pytest.mark.parametrize("peak", [0.05, 0.95])
def test_separated_speech_has_the_level_of_the_input(tmp_path, peak):
    mics = get_mixture()[0] * (peak / np.abs(get_mixture()[0]).max())
    ann = read_separated(diarkit.separate(write_audio_file(tmp_path / "m.wav", mics), TURNS, tmp_path / "out"), "m-ann")
    assert abs(20 * np.log10(ann[RATE : 6 * RATE].std() / mics[:, RATE : 6 * RATE].std())) < 3
