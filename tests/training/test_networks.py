"""Training and exporting the networks, with small architectures where they start from scratch."""

import logging
import re
from dataclasses import replace

import numpy as np
import pytest
from dialogue import synthesize_dialogue
from signals import RATE, VOICES, synthesize_meeting, synthesize_voice, write_audio_file, write_tables

import diarkit
from diarkit.audio.blocks import audio_from_array
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError
from diarkit.features.bands import compute_log_bands, measure_gain
from diarkit.features.frame_embeddings import embed_frames
from diarkit.features.levels import Levels
from diarkit.features.transforms import l2_normalize
from diarkit.formats.checkpoints import CheckpointStore
from diarkit.formats.rttm import format_rttm_lines
from diarkit.models.fusion_model import CLUSTERING, load_fusion_model
from diarkit.parallel.runner import JobConfig
from diarkit.stages.train import train_model
from diarkit.timeline import turns_to_activity
from diarkit.training.audio.clips import ANONYMOUS, LabelledAudio, VoiceClip, VoiceSet
from diarkit.training.audio.conversations import SceneSampler
from diarkit.training.audio.noises import NoiseFiles, read_noises
from diarkit.training.audio.voices import read_voices

torch = pytest.importorskip("torch")

from diarkit.training import architectures, detector, embedding, embedding_adaptation, export, optimization  # noqa: E402
from diarkit.training.audio import acoustics, meeting_excerpts  # noqa: E402
from diarkit.training.speaker_classes import SpeakerClasses  # noqa: E402

SMALL = architectures.Architecture((4, 8, 8), (0, 0), 24, (1, 2), 24, input_stride=2)


@pytest.fixture(scope="module")
def voices(utterances):
    return VoiceSet.from_clips(read_voices(DataDir(utterances), 1)[0])


@pytest.fixture(scope="module")
def noise_set():
    return read_noises(NoiseFiles())


@pytest.fixture
def small_networks(monkeypatch, caplog):
    for module, name in (embedding, "TEACHER"), (embedding, "STUDENT"), (architectures, "DETECTOR"):
        monkeypatch.setattr(module, name, SMALL)
    for module in embedding, embedding_adaptation, detector:
        monkeypatch.setattr(module, "ROOM_COUNT", 4)
    caplog.set_level(logging.INFO, "diarkit.training")


def find_changed_parts(path):
    shipped = load_fusion_model().networks
    return {
        part
        for part, network in load_fusion_model(str(path)).networks.items()
        if network.model_id != shipped[part].model_id
    }


@pytest.mark.parametrize(
    ("name", "arguments", "input_dims"),
    [
        ("EmbeddingNetwork", (), 64),
        ("CompactEmbeddingNetwork", (), 64),
        ("DetectorNetwork", (), 128),
        ("ResegmenterNetwork", (44,), 44),
    ],
)
def test_exported_network_equals_the_torch_module(name, arguments, input_dims):
    network = getattr(architectures, name)(*arguments)
    exported = export.export_network(network, input_dims)
    inputs = torch.randn(3, 120, input_dims)
    expected = export.load_weights(network, exported.weights)(inputs).detach().numpy()
    np.testing.assert_allclose(exported(inputs.numpy()), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["EmbeddingNetwork", "CompactEmbeddingNetwork"])
def test_rotation_is_applied_to_the_embeddings(name):
    network = getattr(architectures, name)()
    inputs = torch.randn(1, 40, 64)
    network(inputs)  # moves the batch normalization's statistics
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((network.dims, network.dims)))[0]
    expected = network.eval()(inputs).detach().numpy() @ rotation.T
    export.rotate_embedding(network, rotation)
    np.testing.assert_allclose(network(inputs).detach().numpy(), expected, atol=1e-5)


def test_training_bands_equal_those_of_diarization():
    samples = synthesize_voice("ann", 2, np.random.default_rng(0)).astype(np.float32)
    audio = audio_from_array(samples, RATE)
    scale = measure_gain(audio, np.ones(100, bool)) ** 0.5 * 32768 / acoustics.SPEECH_RMS
    simulator = acoustics.AcousticSimulator(200, 1)
    magnitudes = simulator.compute_magnitudes(torch.tensor(scale * samples[None]), torch.arange(160, 32000, 320)[None])
    bands = simulator.compute_bands(magnitudes.square())[0].numpy()
    assert np.abs(bands - compute_log_bands(audio, np.ones(100, bool)))[2:-2].mean() < 0.01


def test_new_embedding_separates_planted_voices(voices, noise_set, small_networks):
    network = export.export_network(embedding.train_embedding(voices, noise_set, optimization.TrainingRun(60)), 64)

    def embed_voice(name, seed):
        audio = audio_from_array(synthesize_voice(name, 2, np.random.default_rng(seed)), RATE)
        return l2_normalize(embed_frames(Levels.from_audio(audio, np.ones(100, bool)), network).sum(0, np.float32))

    first, second = (np.array([embed_voice(name, seed) for name in VOICES]) for seed in (8, 9))
    cosines = first @ second.T
    assert cosines.diagonal().min() > cosines[~np.eye(3, dtype=bool)].max() + 0.1


@pytest.fixture(scope="module")
def labelled_audio():
    samples, turns = synthesize_meeting()
    frames = (samples[0] / samples.std()).reshape(-1, 160).astype(np.float16)
    speakers = sorted({turn.speaker for turn in turns})
    activity = turns_to_activity(turns, speakers, len(frames))
    return LabelledAudio(frames, activity, np.ones(len(frames), bool), speakers=speakers)


def test_excerpts_pool_only_the_frames_of_their_speaker(labelled_audio):
    is_second = labelled_audio.activity[:, 1:]
    excerpts = meeting_excerpts.MeetingExcerpts(
        [labelled_audio._replace(frames=labelled_audio.frames * ~is_second)] * 2
    )
    assert excerpts.speaker_count == 2  # a name is one speaker in both meetings
    torch.manual_seed(0)
    inputs, pooling = excerpts.sample_excerpts(torch.arange(40) % 2, torch.arange(40) % 5)
    levels = (pooling @ inputs[:, ::2]).mean((1, 2)) / pooling.sum((1, 2))
    assert pooling.mean((1, 2)).min() > 0.55 and levels[::2].min() > levels[1::2].max()


def test_speed_warps_scale_the_frequency_of_a_peak():
    frequencies = meeting_excerpts.compute_band_frequencies()
    peaks = frequencies[meeting_excerpts.build_speed_warps()[:, 40].argmax(1)]
    np.testing.assert_allclose(peaks / frequencies[40], [0.81, 0.9, 1, 1.1025, 1.215], rtol=0.03)


def test_adaptation_lowers_the_embeddings_loss(labelled_audio, voices, noise_set, small_networks, caplog):
    torch.manual_seed(0)
    network = architectures.EmbeddingNetwork(SMALL)
    embedding_adaptation.adapt_embedding(network, [labelled_audio], voices, noise_set, optimization.TrainingRun(30))
    losses = list(map(float, re.findall(r": loss (.*)", caplog.text)))
    assert losses[-1] < 0.9 * losses[0]


def test_embedding_needs_two_speakers(voices, noise_set):
    with pytest.raises(InputError, match="at least 2 speakers"):
        embedding.train_embedding(replace(voices, speakers=0 * voices.speakers), noise_set, optimization.TrainingRun(1))


def test_anonymous_runs_of_one_voice_become_one_class():
    frames = np.zeros((200, 160), np.float16)
    clips = [VoiceClip(frames, f"run{index:02}", ANONYMOUS, 1000 * index) for index in range(60)]
    clips += [VoiceClip(frames, f"known{index % 5}", upload_index=100_000 + 1000 * index) for index in range(15)]
    speakers = np.r_[np.arange(60) % 20, 20 + np.arange(15) % 5]
    classes = SpeakerClasses(VoiceSet.from_clips(clips))
    torch.manual_seed(0)
    classes.cluster_groups(torch.randn(25, 192)[speakers] + 0.3 * torch.randn(75, 192))
    labels = classes.group_classes.numpy()[classes.clip_groups]
    assert len(set(zip(labels, speakers, strict=True))) == len(set(labels)) == 25


def test_new_detector_learns_from_assembled_conversations(voices, noise_set, small_networks, caplog):
    detector.train_detector(SceneSampler([], voices, noise_set, []), None, optimization.TrainingRun(60))
    losses = list(map(float, re.findall(r": loss (.*)", caplog.text)))
    assert np.mean(losses[-5:]) < 0.9 * np.mean(losses[:2])


@pytest.mark.parametrize("module", [detector, embedding])
def test_interrupted_training_resumes_with_the_same_result(
    voices, noise_set, small_networks, module, tmp_path, monkeypatch
):
    def train_network(checkpoints=None):
        run = optimization.TrainingRun(4, 1, checkpoints)
        if module is detector:
            return detector.train_detector(SceneSampler([], voices, noise_set, []), None, run).state_dict()
        return embedding.train_embedding(voices, noise_set, run).state_dict()

    def count_step(optimizer, loss):
        if len(steps) == max_step_count:
            raise KeyboardInterrupt
        steps.append(loss)
        run_step(optimizer, loss)

    expected = train_network()
    run_step = optimization.Optimizer.step
    steps = []
    max_step_count = 2 if module is detector else 6  # within the student, after the teacher
    monkeypatch.setattr(optimization.Optimizer, "step", count_step)
    monkeypatch.setattr(optimization, "CHECKPOINT_INTERVAL_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train_network(CheckpointStore(tmp_path / "model.npz"))
    steps.clear()
    resumed = train_network(CheckpointStore(tmp_path / "model.npz"))
    assert len(steps) == 2 and all(torch.equal(expected[name], resumed[name]) for name in expected)
    for path in tmp_path.glob("*.checkpoint"):
        path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(InputError, match="damaged"):
        train_network(CheckpointStore(tmp_path / "model.npz"))


def test_adaptation_changes_all_but_the_embedding_and_gives_a_working_model(tmp_path):
    (ada, ben), turns = synthesize_dialogue()
    noise = 1e-3 * np.random.default_rng(0).standard_normal((2, len(ada)))
    path = write_audio_file(tmp_path / "m.wav", noise + np.array([ada + ben, np.roll(ada, 5) + np.roll(ben, -7)]))
    data = write_tables(tmp_path / "data", wav=[f"m {path}"], rttm=format_rttm_lines("m", turns))
    train_model("fusion", DataDir(data), tmp_path / "model.npz", {"steps": 6}, JobConfig(1))
    assert find_changed_parts(tmp_path / "model.npz") == {"listener", "resegmenter"}
    assert not list(tmp_path.glob("*.checkpoint"))
    adapted = load_fusion_model(str(tmp_path / "model.npz")).constants
    assert all(adapted[section] != load_fusion_model().constants[section] for section in (CLUSTERING, "confidence"))
    assert diarkit.score({"m": turns}, {"m": diarkit.diarize(path, model=tmp_path / "model.npz")}).overall.der < 12


def test_adapting_the_embedding_names_the_next_step(mono, tmp_path, caplog):
    path = tmp_path / "model.npz"
    train_model("fusion", DataDir(mono), path, {"parts": "embedding", "steps": 3}, JobConfig(1))
    assert find_changed_parts(path) == {"embedding"} and f"--parts scores --start {path}" in caplog.text
