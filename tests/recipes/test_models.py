"""Run the models recipe on one mixture of each kind and two voices, without the larger embedding."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from outside import ROOT, needs_executables
from recipes.miniatures import write_miniature_audio, write_text_lines
from signals import synthesize_meeting, write_audio_file, write_tables

from diarkit import Turn
from diarkit.datadir.reader import DataDir
from diarkit.formats.model_file import BUILTIN_MODEL_DIRECTORY, read_model
from diarkit.formats.rttm import format_rttm_lines
from diarkit.models.fusion_model import load_fusion_model

RECIPE = ROOT / "recipes/models"
SOUNDFONT = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")


@pytest.fixture(scope="module")
def first_stages(run_recipe, tmp_path_factory):
    pytest.importorskip("torch")
    directory = tmp_path_factory.mktemp("models")
    for name in "voices/a.wav", "voices/b.wav", "noises/grain.wav", "noises/rain.wav", "noises/chainsaw/1.wav":
        write_miniature_audio(directory / name)
    turns = [Turn(start, start + 1.8, "xy"[start % 2]) for start in range(0, 300, 3)]
    for name in "ab":  # with one pattern, the seeds would draw a silent mixture
        write_text_lines(directory / f"patterns/{name}.rttm", *format_rttm_lines(name, turns))
    reference = synthesize_meeting()[1]
    wav = [
        f"{key} {write_audio_file(directory / f'{key}.wav', synthesize_meeting(seed=seed)[0])}"
        for seed, key in enumerate("mn")
    ]
    write_tables(
        directory / "meetings", wav=wav, rttm=format_rttm_lines("m", reference) + format_rttm_lines("n", reference)
    )
    write_text_lines(directory / "calibration", "n")
    options = [f"--{name}={directory / name}" for name in ("meetings", "voices", "noises", "patterns")]
    options.append(f"--calibration-meetings={directory / 'calibration'}")
    options += ["--share", 0.0002, "--dir", directory]
    run_recipe("models", *options, "--stop-stage", 1)
    return directory, options


def find_changed_parts(path, original_path):
    trained = read_model(path).arrays
    original = read_model(original_path).arrays
    weights = [key for key in original if not key.endswith("/graph")]
    assert {key: trained[key].shape for key in weights} == {key: original[key].shape for key in weights}
    return {key.split("/")[0] for key in weights if (trained[key] != original[key]).any()}


def test_all_gmms_are_retrained(first_stages):
    exp = first_stages[0] / "exp"
    for name in "sad.npz", "ubm.npz":
        assert find_changed_parts(exp / name, BUILTIN_MODEL_DIRECTORY / name) == set(
            read_model(BUILTIN_MODEL_DIRECTORY / name).features
        )


@needs_executables("fluidsynth")
@pytest.mark.skipif(not SOUNDFONT.is_file(), reason="fluid-soundfont-gm is not installed")
def test_networks_are_trained_and_constants_written_as_json(first_stages, run_recipe):
    directory, options = first_stages
    run_recipe("models", *options, "--stage", 2, "--stop-stage", 3)
    assert find_changed_parts(directory / "exp/detector.npz", BUILTIN_MODEL_DIRECTORY / "fusion.npz") == {"listener"}
    shutil.copy(
        BUILTIN_MODEL_DIRECTORY / "fusion.npz", directory / "exp/detector.npz"
    )  # a detector of two steps finds no speakers
    for name in "scores", "calibration", "rooms":
        shutil.copytree(directory / "meetings", directory / "data" / name)
    inputs = f"--dev={directory / 'meetings'}", f"--long-voices={directory / 'voices'}", "--neural=false"
    run_recipe("models", *options, *inputs, "--stage", 5)
    assert list(DataDir(directory / "data/embedding").meetings) == ["m"]
    assert find_changed_parts(directory / "exp/fusion.npz", BUILTIN_MODEL_DIRECTORY / "fusion.npz") == {
        "embedding",
        "resegmenter",
    }
    metadata = json.loads((directory / "exp/fusion.json").read_text())
    assert (
        metadata["model_ids"]["resegmenter"]
        == load_fusion_model(str(directory / "exp/fusion.npz")).resegmenter.model_id
    )
    for section in "clustering", "embedding":
        assert metadata["constants"][section] != load_fusion_model().constants[section]
    assert [link.resolve().name for link in (directory / "corpus/noises").iterdir()] == ["grain.wav"]
    music, rate = soundfile.read(directory / "corpus/midi/0000.wav")
    assert 4 < len(music) / rate < 12 and music.std() > 1e-3


def prepare_voices(directory, *lines, status=0):
    command = 'cd "$0" && . ./path.sh && scripts/prepare_voices.py "$1/data" --corpora "$1/corpora"'
    write_text_lines(directory / "corpora", *lines)
    process = subprocess.run(["bash", "-c", command, RECIPE, directory], capture_output=True, text=True)
    assert process.returncode == status and "Traceback" not in process.stderr, process.stderr
    return process.stderr


def write_silent_clips(directory, *names):
    for name in names:
        write_audio_file(
            directory / name, np.zeros(1600), subtype="MPEG_LAYER_III" if name.endswith(".mp3") else "PCM_16"
        )


def test_prepare_voices_reads_each_corpus_layout(tmp_path):
    held_out = [line for line in (RECIPE / "conf/heldout").read_text().splitlines() if not line.startswith("#")]
    assert len(set(held_out)) == 300
    numbers = 10, 900, 1000, 1001, 1010, 1011, 1012, 1014, 1015, 2000, 2001, 5000
    write_silent_clips(tmp_path, *(f"common voice/en/clips/common_voice_en_{number}.mp3" for number in numbers))
    write_text_lines(tmp_path / "common voice/en/clips/common_voice_en_7000.mp3")
    rows = {10: "ab" * 64, 900: "ab" * 64, 7000: "ab" * 64, 5000: held_out[0][3:] + "0" * 112}
    rows = [f'{client_id}\tcommon_voice_en_{number}.mp3\t"An open quote' for number, client_id in rows.items()]
    write_text_lines(tmp_path / "common voice/en/validated.tsv", "\ufeffclient_id\tpath\tsentence\r", *rows)
    write_silent_clips(
        tmp_path, "so/WAVE/SPEAKER9999/1.WAV", f"so/WAVE/{held_out[-1][3:]}/2.WAV", "am/data/07/3_07_0.wav"
    )
    write_silent_clips(
        tmp_path, *(f"sc/{name}/0a2b400e_nohash_0.wav" for name in ("up", "down", "copy/up")), "sc/_noise_/a.wav"
    )
    write_silent_clips(
        tmp_path, "ls/train-clean-5/19/198/19-198-0.flac", "ls/test-clean/61/7/61-7-0.flac", "ls/dev-other/1/2/3.flac"
    )
    write_silent_clips(tmp_path, "hv/data/audio/caller/c.wav", "hv/data/audio/agent/c.wav", "any/one.wav")
    write_text_lines(
        tmp_path / "hv/data/metadata/c.json", json.dumps({"agent": {"speaker_id": 1}, "caller": {"speaker_id": 44}})
    )
    lines = "common-voice common voice", "speechocean762 so", "speech-commands sc", "librispeech ls", "audiomnist am"
    assert "7000.mp3 is left out" in prepare_voices(tmp_path, *lines, "harper-valley hv", f"anonymous {tmp_path}/any")

    data = DataDir(tmp_path / "data")
    counts = {speaker: len(text.split()) for speaker, text in data.table("spk2utt").iter_pairs()}
    runs = {"anon-1000": 2, "anon-1010": 5, "anon-2000": 2}  # of consecutive numbers with no row
    (unnamed_speaker,) = (speaker for speaker in counts if speaker.startswith("anon-") and speaker not in runs)
    assert counts == {
        f"cv-{'ab' * 8}": 2, **runs, "so-SPEAKER9999": 1, "sc-0a2b400e": 2, "ls-19": 1, "am-07": 1, "hv-44": 1,
        unnamed_speaker: 1,
    }  # fmt: skip
    kinds = {speaker: kind for speaker, kind in data.table("spk2kind").iter_pairs() if kind != "read"}
    assert kinds == {"hv-44": "talk", **dict.fromkeys([*runs, unnamed_speaker], "anonymous")}
    assert data.table("spk2limit")["sc-0a2b400e"].text == "12"
    assert "without the dev and test parts" in prepare_voices(tmp_path, "librispeech ls/test-clean", status=1)
    assert "corpora:1: expected a layout" in prepare_voices(tmp_path, "voxceleb any", status=1)
