"""Input that breaks other diarizers, with the default system: through `run`, through the stages, and from Python."""

import subprocess
from functools import cache

import numpy as np
import pytest
import soxr
from dialogue import synthesize_dialogue
from outside import needs_executables
from signals import RATE, write_audio_file

import diarkit
from diarkit.audio.source import list_entry_paths
from diarkit.formats.rttm import read_rttm


@cache
def synthesize_microphones():
    """Return (3, samples) audio, in which each speaker has a different delay on each microphone."""
    ada, ben = synthesize_dialogue()[0]
    noise = 1e-3 * np.random.default_rng(0).standard_normal((3, len(ada)))
    return noise + [np.roll(ada, 9 * mic) + np.roll(ben, -14 * mic) for mic in range(3)]


def resample(rate, samples, ppm=0):
    return soxr.resample(samples, RATE, rate * (1 + ppm / 1e6), "LQ"), rate


def insert_zeros(samples):
    samples = samples.copy()
    samples[int((synthesize_dialogue()[1][1].end + 0.1) * RATE) :][: int(1.3 * RATE)] = 0
    return samples


def add_hum(samples):
    return samples + 0.05 * sum(
        np.sin(2 * np.pi * 50 * harmonic * np.arange(len(samples)) / RATE) / harmonic**2 for harmonic in (1, 2, 3)
    )


FILES = {  # each maps the first microphone's samples to the audio writer's arguments
    "plain.wav": lambda samples: (samples,),
    "telephone.wav": lambda samples: (*resample(8000, samples), "ULAW"),
    "22.wav": lambda samples: (*resample(22050, samples), "PCM_24"),
    "44.flac": lambda samples: resample(44100, samples),
    "48.wav": lambda samples: (*resample(48000, samples), "FLOAT"),
    "lossy.mp3": lambda samples: (samples, RATE, "MPEG_LAYER_III"),
    "sphere.nist": lambda samples: (samples,),
    "quiet.wav": lambda samples: (samples / 100, RATE, "FLOAT"),
    "clipped.wav": lambda samples: ((8 * samples).clip(-1, 1),),
    "offset_and_hum.wav": lambda samples: (add_hum(samples) + 0.2,),
    "zeros.wav": lambda samples: (insert_zeros(samples),),
    'Zoë\'s "$HOME" v1.2.wav': lambda samples: ([samples, samples],),
    "other/plain.wav": lambda samples: ([samples, -samples],),
    "sides.wav": lambda samples: (synthesize_dialogue()[0],),
}
NO_SPEECH_FILES = {
    "silence.wav": np.zeros(3 * RATE),
    "empty.wav": np.zeros(0),
    "blip.wav": np.resize([0.1, -0.1], 4800),
}


def diarize_with_all_interfaces(cli, directory, layout, *arguments, status=0):
    """Check that `run`, the stages and the Python API agree. Return turns by meeting, stderr and the output."""
    root = directory.parent
    process = cli("run", *arguments, "-o", root / "run.rttm", status=status)
    cli("prepare", directory, root / "data", "--layout", layout)
    failures = {}
    try:
        diarkit.run_stage("sad", root / "data", root / "sad")
    except diarkit.FailedMeetings as error:
        failures = error.reasons
    output = diarkit.run_stage("diarize", root / "sad", root / "out", allow_partial=True)
    assert sorted((output.path / "rttm").read_text().splitlines()) == sorted(
        (root / "run.rttm").read_text().splitlines()
    )
    turns_by_meeting = {key: annotation.turns for key, annotation in read_rttm(output.path / "rttm").items()}
    for key, meeting in output.meetings.items():
        paths = [list_entry_paths(entry)[0] for entry in meeting.mics.values()]
        if key in failures:
            with pytest.raises(diarkit.AudioError, match=key):
                diarkit.diarize(paths)
        else:
            turns = diarkit.diarize(directory if layout == "tracks" else paths, tracks=layout == "tracks")
            assert np.allclose([turn[:2] for turn in turns], [turn[:2] for turn in turns_by_meeting.get(key, [])])
            assert [turn.speaker for turn in turns] == [turn.speaker for turn in turns_by_meeting.get(key, [])]
    return turns_by_meeting, process.stderr, output


def check_turns(turns):
    assert len({turn.speaker for turn in turns}) == 2
    assert diarkit.score(synthesize_dialogue()[1], turns).overall.der < 8
    assert turns[-1].end <= synthesize_dialogue()[0].shape[1] / RATE


@pytest.fixture(scope="module")
def batch(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("batch") / "in"
    paths = [
        write_audio_file(directory / name, *transform(synthesize_microphones()[0])) for name, transform in FILES.items()
    ]
    paths += [write_audio_file(directory / name, samples) for name, samples in NO_SPEECH_FILES.items()]
    paths += [
        write_audio_file(directory / "nan.wav", np.full(RATE, np.nan), RATE, "FLOAT"),
        directory / "cut.wav",
        directory / "text.wav",
    ]
    paths[-2].write_bytes(paths[0].read_bytes()[:99999])
    paths[-1].write_text("not a sound")
    return diarize_with_all_interfaces(cli, directory, "files", *paths, status=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_formats_levels_stereo_and_names_give_the_same_two_speakers(batch, name):
    turns_by_meeting, _, output = batch
    (key,) = (key for key, meeting in output.meetings.items() if meeting.mics[key].endswith(f"/in/{name}"))
    check_turns(turns_by_meeting[key])


def test_duplicated_or_inverted_stereo_gives_the_mono_turns(batch):
    assert batch[0]["Zoë_s_HOME_v1.2"] == batch[0]["other_plain"] == batch[0]["in_plain"]
    assert "other/plain.wav is called other_plain" in batch[1]


def test_status_distinguishes_silence_from_failure(batch):
    _, stderr, output = batch
    for key in "silence", "empty", "blip":
        assert output.meetings[key].status == "no-speech" and f"{key}: no speech found" in stderr
    for key, message in ("nan", "NaN"), ("cut", "truncated"), ("text", "not audio"):
        assert message in output.failed[key] and f"{key} failed: recording {key}" in stderr


@pytest.mark.slow
def test_unsynchronized_recorders_are_aligned_and_bad_ones_dropped(cli, tmp_path):
    first, second, third = synthesize_microphones()
    directory = tmp_path / "m"
    write_audio_file(directory / "a.wav", first)
    write_audio_file(directory / "b.flac", *resample(44100, second[int(2.3 * RATE) :], ppm=200))
    write_audio_file(directory / "c.wav", np.concatenate([np.zeros(40 * RATE), -third[: 30 * RATE]]))
    write_audio_file(directory / "dead.wav", np.zeros(20 * RATE))
    write_audio_file(directory / "noise.wav", np.random.default_rng(1).normal(0, 0.1, len(first)))
    turns_by_meeting, stderr, _ = diarize_with_all_interfaces(cli, directory, "mics", "--mics", directory)
    check_turns(turns_by_meeting["m"])
    for notice in "b is aligned: it started 2.30 s after a", "40.00 s before a", "dead is left", "noise is left":
        assert notice in stderr


@pytest.mark.slow
@needs_executables("ffmpeg", "ffprobe")
def test_zoom_tracks_with_echo_give_the_named_speakers(cli, tmp_path):
    ada, ben = synthesize_dialogue()[0]
    directory = tmp_path / "2026-05-04 10.00.00 Garden"
    (directory / "Audio Record").mkdir(parents=True)
    for name, samples in {
        "Audio Record/audioAda11234567890.m4a": ada,
        "Audio Record/audioBen21234567890.m4a": 0.2 * (ben + 0.4 * np.roll(ada, RATE // 5)),
        "audio1234567890.m4a": ada[: 2 * RATE],
        "video1234567890.mp4": ada[: 2 * RATE],
    }.items():
        subprocess.run(
            ["ffmpeg", "-v", "error", "-i", write_audio_file(tmp_path / "x.wav", samples), directory / name], check=True
        )
    (directory / "chat.txt").write_text("hello")
    turns_by_meeting, stderr, output = diarize_with_all_interfaces(cli, directory, "tracks", "--tracks", directory)
    (turns,) = turns_by_meeting.values()
    check_turns(turns)
    assert list(dict.fromkeys(turn.speaker for turn in turns)) == ["Ada", "Ben"]
    assert "everyone: audio1234567890.m4a, video1234567890.mp4" in stderr and "several voices" not in stderr
    assert all(meeting.tracks for meeting in output.meetings.values())


def test_failed_pipe_fails_only_its_meeting(cli, tmp_path):
    path = write_audio_file(tmp_path / "a.wav", synthesize_microphones()[0, : 9 * RATE])
    (tmp_path / "data").mkdir()
    (tmp_path / "data/wav.scp").write_text(f"bad head -c 9999 {path}; echo no luck >&2; exit 3 |\ngood {path}\n")
    stderr = cli("diarize", tmp_path / "data", tmp_path / "out", status=1).stderr
    assert "recording bad" in stderr and "no luck" in stderr and list(read_rttm(tmp_path / "out/rttm")) == ["good"]
