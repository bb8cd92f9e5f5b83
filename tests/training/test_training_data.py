"""Reading training audio, and the detector's scenes."""

import numpy as np
import pytest
from signals import RATE, synthesize_meeting, write_audio_file, write_tables

from diarkit import Turn
from diarkit.config import Settings
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError, SettingsError
from diarkit.formats.rttm import format_rttm_lines
from diarkit.parallel.runner import JobConfig
from diarkit.stages.train import AuxiliaryData, train_model
from diarkit.training.audio.clips import VoiceSet
from diarkit.training.audio.conversations import SPEAKER_COUNT, SceneSampler
from diarkit.training.audio.noises import NoiseFiles, read_noises
from diarkit.training.audio.trimming import trim_utterance
from diarkit.training.audio.voices import extract_voices, read_meetings, read_voices


def test_trimming_shortens_pauses_and_normalizes_the_speech():
    frames, pauses = trim_utterance(synthesize_meeting(pattern=(("ann", 2), ("ann", 2)))[0][0])
    assert len(frames) == pytest.approx(456, abs=8) and pauses.std() < 0.05
    assert np.mean(frames[:208] ** 2) == pytest.approx(1, abs=0.2)
    assert trim_utterance(np.zeros(RATE, np.float32)) is None and trim_utterance(np.zeros(0, np.float32)) is None


def test_conversation_counts_match_the_audible_tracks(utterances):
    voices = VoiceSet.from_clips(read_voices(DataDir(utterances), 1)[0])
    sampler = SceneSampler([], voices, read_noises(NoiseFiles()), [])
    scenes = [sampler.sample_scene(np.random.default_rng(seed)) for seed in range(60)]
    is_labelled = np.array([scene.speaker_counts > 0 for scene in scenes])
    is_audible = np.array([scene.gains[:SPEAKER_COUNT].any(axis=0) for scene in scenes])
    assert is_audible[is_labelled].mean() > 0.97 and is_labelled[is_audible].mean() > 0.96
    assert 0.3 < is_labelled.mean() < 0.9


def test_meeting_gives_each_voice_without_overlap_and_excerpts_with_their_counts(tmp_path):
    samples, turns = synthesize_meeting(pattern=(("ann", 6), ("bob", 6)))
    turns = [*turns, Turn(turns[1].start + 3, turns[1].end, "cy")]
    data = write_tables(
        tmp_path, wav=[f"m {write_audio_file(tmp_path / 'm.wav', samples)}"], rttm=format_rttm_lines("m", turns)
    )
    meetings = read_meetings(DataDir(data), Settings.from_options({}), 1)
    clips = extract_voices(meetings)
    seconds = {
        name: sum(len(clip.frames) for clip in clips if clip.speaker == name) / 100 for name in ("ann", "bob", "cy")
    }
    assert seconds == pytest.approx({"ann": 6, "bob": 3, "cy": 0}, abs=0.3)
    sampler = SceneSampler(meetings, None, read_noises(NoiseFiles()), [])
    scene = sampler.sample_scene(np.random.default_rng(0))
    power = np.square(np.concatenate(sampler.get_frame_arrays())[scene.frame_indices[0]], dtype=np.float32).mean(axis=1)
    assert power[scene.speaker_counts == 0].max() < 0.01 < np.median(power[scene.speaker_counts > 0])


@pytest.mark.parametrize(
    ("kind", "options", "extras", "message"),
    [
        ("fusion", {"utterances": True}, {}, "needs --patterns"),
        ("fusion", {"utterances": True, "parts": "scores"}, {}, "labelled meetings"),
        ("fusion", {"parts": "scores"}, {"noises": ["noises"]}, "--noises is read only"),
        ("fusion", {"parts": "scores"}, {"voices": "voices"}, "--voices is read only"),
        ("fusion", {"parts": "embedding"}, {"patterns": ["patterns"]}, "--patterns is read only"),
        ("ubm", {}, {"music": ["music"]}, "--music is read only"),
        ("sad", {"utterances": True}, {}, "are for `diarkit train fusion`"),
    ],
)
def test_conflicting_options_are_rejected(utterances, tmp_path, kind, options, extras, message):
    with pytest.raises(SettingsError, match=message):
        train_model(kind, DataDir(utterances), tmp_path / "model.npz", options, JobConfig(1), AuxiliaryData(**extras))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"utt2spk": ["a x"]}, "'b' is not in utt2spk"),
        ({"spk2kind": ["x sung"]}, "spk2kind:1: the kind is one of"),
        ({"spk2limit": ["x long"]}, "spk2limit:1: the limit must be"),
        ({"utt2index": ["a first"]}, "utt2index:1: the upload index must be"),
    ],
)
def test_invalid_utterance_tables_are_rejected(utterances, tmp_path, tables, message):
    valid_tables = {"wav": [f"a {utterances}/ann0.wav", f"b {utterances}/bob0.wav"], "utt2spk": ["a x", "b y"]}
    with pytest.raises(InputError, match=message):
        read_voices(DataDir(write_tables(tmp_path, **valid_tables | tables)), 1)
