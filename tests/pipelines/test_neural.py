"""neural, with the real segmentation model where the hub can be reached, and a toy embedding model."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from dialogue import synthesize_dialogue
from outside import SHARED, needs_executables, needs_namespaces, needs_shared
from signals import RATE, write_audio_file, write_tables

import diarkit
from diarkit.audio.blocks import InMemoryAudio
from diarkit.audio.source import open_entry
from diarkit.embedding import pretrained
from diarkit.embedding.pretrained import compute_filterbanks, open_embedder
from diarkit.errors import InputError
from diarkit.features.bands import measure_gain
from diarkit.features.spectrum import filterbank
from diarkit.formats.ark import read_matrix
from diarkit.formats.onnx_model import locate_model
from diarkit.formats.rttm import read_rttm
from diarkit.sad.segmentation import DEFAULT_SEGMENTATION_MODEL

onnx = pytest.importorskip("onnx")
OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="module")
def segmenter():
    try:
        return locate_model(DEFAULT_SEGMENTATION_MODEL, "--segmentation-model")
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture
def audio_path(tmp_path):
    samples = synthesize_dialogue()[0].sum(axis=0)
    return write_audio_file(tmp_path / "m.wav", samples + 1e-3 * np.random.default_rng(0).standard_normal(len(samples)))


def build_model(nodes, input_name, output_name, input_shape=None):
    inputs = [onnx.helper.make_tensor_value_info(input_name, onnx.TensorProto.FLOAT, input_shape)]
    outputs = [onnx.helper.make_tensor_value_info(output_name, onnx.TensorProto.FLOAT, None)]
    graph = onnx.helper.make_graph(nodes, "toy", inputs, outputs)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=8)


@pytest.fixture
def embedder(tmp_path):
    """An ONNX model that returns the covariance of the bands, which distinguishes a low voice from a high one."""
    nodes = [
        onnx.helper.make_node("Transpose", ["feats"], ["transposed"], perm=[0, 2, 1]),
        onnx.helper.make_node("MatMul", ["transposed", "feats"], ["products"]),
        onnx.helper.make_node("Flatten", ["products"], ["embs"]),
    ]
    onnx.save(build_model(nodes, "feats", "embs", ["b", "t", 80]), tmp_path / "toy.onnx")
    return tmp_path / "toy.onnx"


def compute_der(turns):
    return diarkit.score({"m": synthesize_dialogue()[1]}, {"m": turns}).overall.der


@pytest.mark.slow
def test_every_interface_gives_the_same_turns_and_jobs_need_no_hub(segmenter, audio_path, tmp_path, cli):
    turns = diarkit.diarize(audio_path, system="neural")
    data = write_tables(tmp_path / "data", wav=[f"m {audio_path}"])
    assert compute_der(turns) < 12
    diarkit.run_stage("sad", data, tmp_path / "sad", system="neural")
    assert read_matrix((tmp_path / "sad/local.scp").read_text().split()[1]).shape[1] == 14
    launcher = f"env HF_HUB_OFFLINE=1 HF_HOME={tmp_path}/none HF_HUB_CACHE={tmp_path}/none diarkit-run-local"
    diarkit.run_stage("diarize", tmp_path / "sad", tmp_path / "out", system="neural", cmd=launcher)
    process = cli("run", audio_path, "--system", "neural", env=os.environ | OFFLINE)
    assert (tmp_path / "out/rttm").read_text() == process.stdout == diarkit.to_rttm(turns, "m")


def test_neural_sad_loads_from_a_directory_for_another_system(segmenter, audio_path, tmp_path):
    (tmp_path / "copy/onnx").mkdir(parents=True)
    shutil.copy(segmenter, tmp_path / "copy/onnx/model.onnx")
    assert (
        compute_der(diarkit.diarize(audio_path, system="icsi", sad="neural", segmentation_model=tmp_path / "copy")) < 15
    )


@pytest.mark.parametrize("seconds", [0, 0.3, 0.7, 12])
def test_silence_of_any_length_is_no_speech(segmenter, seconds):
    assert diarkit.diarize(np.zeros(int(seconds * RATE)), sample_rate=RATE, system="neural") == []


def test_bounds_and_a_uem_hold(segmenter, audio_path):
    turns = diarkit.diarize(audio_path, system="neural", num_speakers=4, uem=[(3, 25)], exclusive=True)
    assert len({turn.speaker for turn in turns}) == 4 and turns[0].start >= 3 and max(turn.end for turn in turns) <= 25


@pytest.mark.slow
def test_onnx_embeddings_are_written_to_xvector_scp(segmenter, embedder, audio_path, tmp_path, cli):
    data = write_tables(tmp_path / "data", wav=[f"m {audio_path}", f"n {audio_path}"])
    cli("diarize", data, tmp_path / "out", "--system", "neural", "--embedding-model", embedder, "--num-speakers", 2)
    assert compute_der(read_rttm(tmp_path / "out/rttm")["m"].turns) < 15
    cli("split", tmp_path / "out", 2)
    lines = (tmp_path / "out/split2/1/xvector.scp").read_text().splitlines()
    assert len(lines) >= 4 and all(line.startswith("m--") for line in lines)
    assert read_matrix(lines[0].split()[1]).size == 80 * 80


@pytest.mark.parametrize("system", ["fusion", "neural"])
def test_clustering_follows_the_onnx_vectors(request, system, embedder, audio_path, tmp_path):
    """With a model whose output is constant, the two speakers merge; the built-in embedding would separate them."""
    if system == "neural":
        request.getfixturevalue("segmenter")
    nodes = [
        onnx.helper.make_node("ReduceMax", ["feats"], ["maxima"], axes=[1], keepdims=0),
        onnx.helper.make_node("Sub", ["maxima", "maxima"], ["zeros"]),
        onnx.helper.make_node("Exp", ["zeros"], ["embs"]),
    ]
    onnx.save(build_model(nodes, "feats", "embs"), tmp_path / "constant.onnx")
    speaker_counts = [
        len(diarkit.diarize(audio_path, system=system, embedding_model=model).speakers)
        for model in ("builtin", embedder, tmp_path / "constant.onnx")
    ]
    assert speaker_counts == [2, 2, 1]


@pytest.mark.slow
def test_unavailable_campplus_falls_back_to_the_builtin_embedding_and_is_recorded(segmenter, audio_path, tmp_path, cli):
    data = write_tables(tmp_path / "data", wav=[f"m {audio_path}"])
    env = os.environ | OFFLINE | {"HF_HUB_CACHE": str(tmp_path / "cache")}
    flags = "--system=neural", f"--segmentation-model={segmenter}"
    assert "the built-in embedding is used" in cli("diarize", data, tmp_path / "out", *flags, env=env).stderr
    assert "--embedding-model=builtin" in (tmp_path / "out/settings.conf").read_text()
    assert (
        "not in Hugging Face's cache"
        in cli("run", audio_path, *flags, "--embedding-model=campplus", status=1, env=env).stderr
    )


def test_wrong_model_is_rejected_before_any_work(segmenter, embedder, audio_path, tmp_path):
    for options, message in [
        ({"segmentation_model": embedder}, "expected pyannote's"),
        ({"embedding_model": segmenter}, "expected a speaker embedding"),
        ({"embedding_model": audio_path}, "expected a speaker embedding"),
        ({"segmentation_model": tmp_path / "absent"}, "no file or folder"),
    ]:
        with pytest.raises(InputError, match=message):
            diarkit.diarize(audio_path, system="neural", **options)


@pytest.mark.slow
@needs_namespaces
@needs_executables("strace")
def test_no_entry_point_sends_or_stores_telemetry(segmenter, audio_path, tmp_path):
    """In a network namespace with no way out, and with an empty home."""
    write_tables(tmp_path / "data", wav=[f"m {audio_path}", f"n {audio_path}"])
    home = tmp_path / "home"
    home.mkdir()
    script = f"""
        diarkit run m.wav --system neural --embedding-model builtin  # CAM++ is not in the cache
        diarkit sad data workers --sad neural --nj 2
        diarkit sad data jobs --sad neural --cmd 'env -u ORT_DISABLE_TELEMETRY diarkit-run-local'
        {sys.executable} -c 'import diarkit; diarkit.diarize("m.wav", sad="neural")'
    """
    inherited_env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR") if name in os.environ}
    env = inherited_env | {"HOME": str(home), "HF_HUB_CACHE": str(segmenter.parents[4])}
    traced = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o", "calls"]
    subprocess.run(["unshare", "-rn", *traced, "sh", "-ec", script], cwd=tmp_path, env=env, check=True)
    assert "AF_INET" not in (tmp_path / "calls").read_text()
    assert [path for path in home.rglob("*") if path.is_file() and home / ".cache/diarkit" not in path.parents] == []


@pytest.mark.slow
def test_models_are_found_by_their_names_on_the_hub(segmenter, embedder, audio_path, tmp_path, cli):
    for name, file, model in ("segments", "onnx/model.onnx", segmenter), ("voices", "small.onnx", embedder):
        cached = tmp_path / f"cache/models--owner--{name}"
        write_tables(cached / "refs")
        (cached / "refs/main").write_text("a" * 40)
        shutil.copy(model, write_tables((cached / "snapshots" / ("a" * 40) / file).parent) / file.split("/")[-1])
    process_options = {"cwd": tmp_path, "env": os.environ | OFFLINE | {"HF_HUB_CACHE": str(tmp_path / "cache")}}
    names = {"system": "neural", "segmentation_model": "owner/segments", "embedding_model": "owner/voices/small.onnx"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in names.items()]
    write_tables(tmp_path, conf=flags)
    turns = diarkit.diarize(audio_path, system="neural", segmentation_model=segmenter, embedding_model=embedder)
    expected = diarkit.to_rttm(turns, "m")
    assert cli("run", audio_path, *flags, **process_options).stdout == expected
    data = write_tables(tmp_path / "data", wav=[f"m {audio_path}"])
    cli("diarize", data, "out", "--config", "conf", "--cmd", "diarkit-run-local", **process_options)
    assert (tmp_path / "out/rttm").read_text() == expected
    call = f"import diarkit; print(diarkit.to_rttm(diarkit.diarize('m.wav', **{names}), 'm'), end='')"
    assert subprocess.check_output([sys.executable, "-c", call], text=True, **process_options) == expected
    assert (
        "no file or folder"
        in cli("run", audio_path, *flags, "--embedding-model=modls/a.onnx", status=1, **process_options).stderr
    )


@pytest.mark.slow
def test_campplus_names_a_pinned_model_on_the_hub(segmenter, embedder, audio_path, tmp_path, cli):
    """With a stub model in the hub's cache."""
    cached = "cache/models--csukuangfj--speaker-embedding-models/snapshots/0743f301363dec56491a490f6d6cbc9d67f9a3bf"
    shutil.copy(
        embedder, write_tables(tmp_path / cached) / "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
    )
    flags = ["--system=neural", f"--segmentation-model={segmenter}"]
    env = {"HF_HUB_CACHE": str(tmp_path / "cache")}
    expected = diarkit.to_rttm(diarkit.diarize(audio_path, system="neural", embedding_model=embedder), "m")
    for choice in ["--embedding-model=campplus"], []:
        process = cli("run", audio_path, *flags, *choice, env=os.environ | OFFLINE | env)
        assert process.stdout == expected and not process.stderr


@pytest.mark.parametrize(
    ("input_name", "framework", "taper"),
    [
        ("feats", None, np.hamming(400)),
        ("input_features", None, np.hamming(400)),
        ("x", "wespeaker", np.hamming(400)),
        ("feature", None, np.hanning(400) ** 0.85),
        ("feats", "3d-speaker", np.hanning(400) ** 0.85),
    ],
)
def test_embedding_window_follows_the_model_framework(audio_path, tmp_path, monkeypatch, input_name, framework, taper):
    model = build_model([onnx.helper.make_node("Flatten", [input_name], ["out"])], input_name, "out")
    onnx.helper.set_model_props(model, {"framework": framework} if framework else {})
    onnx.save(model, tmp_path / "echo.onnx")
    audio = open_entry("m", str(audio_path))
    monkeypatch.setattr(pretrained, "PROBE_FRAME_COUNTS", (200, 200))  # the echo has no fixed size
    embedder = open_embedder(audio, np.ones(audio.frames, bool), str(tmp_path / "echo.onnx"))
    actual = embedder.embed([np.arange(200, 400)]).reshape(200, 80)

    gain = measure_gain(audio, np.ones(audio.frames // 2, bool)) ** 0.5 * (
        32768 if taper[0] else 1
    )  # WeSpeaker's scale
    samples = np.pad(gain * audio.read(200 * 160, 400 * 160)[0], 120, "symmetric")
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.c_[frames[:, :1], frames[:, :-1]]
    banks = np.log((np.abs(np.fft.rfft(frames * taper, 512)) ** 2 @ filterbank(400, 80, 20, 8000)).clip(2**-23))
    np.testing.assert_allclose(actual, banks - banks.mean(axis=0), atol=0.02)


def test_offline_and_missing_huggingface_hub_errors_give_a_remedy(audio_path, tmp_path, cli):
    empty_cache = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    message = cli("run", audio_path, "--system", "neural", status=1, env=os.environ | OFFLINE | empty_cache).stderr
    assert "--segmentation-model" in message and "HF_HUB_OFFLINE" in message
    assert "network" not in message and "fetching onnx" not in message
    script = "import sys; sys.modules['huggingface_hub'] = None; from diarkit.cli import main; main()"
    process = subprocess.run(
        [sys.executable, "-c", script, "run", audio_path, "--system", "neural"], capture_output=True, text=True
    )
    assert process.returncode == 1 and "pip install huggingface_hub" in process.stderr


@needs_executables("compute-fbank-feats")
@pytest.mark.parametrize("taper", ["povey", "hamming"])
def test_filterbanks_match_kaldi(audio_path, tmp_path, taper):
    options = [f"--window-type={taper}", "--dither=0", "--num-mel-bins=80", "--snip-edges=false"]
    command = ["compute-fbank-feats", *options, "scp:-", f"ark,scp:{tmp_path}/f.ark,{tmp_path}/f.scp"]
    subprocess.run(command, input=f"m {audio_path}\n", text=True, check=True, capture_output=True)
    audio = open_entry("m", str(audio_path))
    actual = compute_filterbanks(audio, np.ones(audio.frames, bool), taper)
    assert np.abs(actual - read_matrix((tmp_path / "f.scp").read_text().split()[1])[: len(actual)]).max() < 0.02


@needs_shared
def test_real_speech_is_diarized_at_any_gain(segmenter):
    clip = SHARED / "meetings/real/trn03"
    samples = open_entry("m", f"{clip}.flac").read(0, 30 * RATE)
    loud, quiet = (diarkit.diarize(gain * samples, sample_rate=RATE, system="neural") for gain in (1, 0.01))
    assert diarkit.score(f"{clip}.rttm", {"trn03": loud}).overall.der < 15
    assert diarkit.score({"m": loud}, {"m": quiet}).overall.der < 3


def test_audio_outside_the_region_does_not_change_the_embedders_gain(tmp_path, monkeypatch):
    (tmp_path / "level_plugin.py").write_text("def embed(samples):\n    return [samples.std(), 1]\n")
    monkeypatch.syspath_prepend(tmp_path)
    samples = 0.01 * np.random.default_rng(0).standard_normal((1, 160_000), np.float32)
    region = np.arange(1000) < 500
    vectors = [
        open_embedder(InMemoryAudio(samples * gain), region, "level_plugin:embed").embed([np.arange(100, 300)])
        for gain in (np.float32(1), np.where(region, 1, 50).repeat(160).astype(np.float32))
    ]
    np.testing.assert_array_equal(*vectors)
