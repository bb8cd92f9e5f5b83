"""Detector, system and embedding plugins, and external x-vectors."""

import sys

import numpy as np
import pytest
from signals import synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit.formats.ark import read_matrix, write_ark
from diarkit.formats.rttm import read_rttm
from diarkit.timeline import make_subsegments, merge_regions

PLUGIN_SOURCE = """
import numpy as np
from diarkit import Bounds, FrontEnd, Hearing, Mask, SadSettings

def detect(meeting: Hearing, settings: SadSettings) -> Mask:
    return np.arange(len(meeting.region)) // 100 == {second}

def diarize(meeting: FrontEnd, bounds: Bounds) -> Mask:
    early = np.arange(meeting.frames) < {second}00
    return np.stack([early, ~early], axis=1)

def posteriors(meeting, settings):
    return np.zeros(3)

def embed_constant(samples):
    return np.ones(8)

def embed_spectrum(samples):
    power = np.abs(np.fft.rfft(samples[: len(samples) // 64 * 64].reshape(-1, 64))) ** 2
    return np.log(power.mean(axis=0) / power.mean())

def embed_nothing(samples):
    return "vector"
"""


@pytest.fixture
def write_plugin(tmp_path, monkeypatch):
    """Provide a function that writes plugin.py into the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield lambda second: (tmp_path / "plugin.py").write_text(PLUGIN_SOURCE.format(second=second))
    sys.modules.pop("plugin", None)


def read_speech_regions(directory, key="m"):
    return merge_regions(turn[:2] for turn in read_rttm(directory / "rttm")[key].turns)


@pytest.mark.slow
def test_detector_plugin_is_inherited_and_an_edit_invalidates_later_stages(write_plugin, mono, tmp_path, cli):
    write_plugin(2)
    cli("sad", mono, "sad", "--sad", "plugin:detect")
    cli("diarize", "sad", "out")
    assert read_speech_regions(tmp_path / "out") == [(2, 3)]
    initial_mtime = (tmp_path / "out/rttm").stat().st_mtime_ns
    cli("diarize", "sad", "out")
    assert (tmp_path / "out/rttm").stat().st_mtime_ns == initial_mtime
    write_plugin(11)
    cli("diarize", "sad", "out")
    assert read_speech_regions(tmp_path / "out") == [(11, 12)]


@pytest.mark.slow
@pytest.mark.parametrize("cmd", ["", "diarkit-run-local"])
def test_system_plugin_is_imported_by_workers_and_jobs(write_plugin, data, tmp_path, cli, cmd):
    write_plugin(5)
    cli("diarize", data, "out", "--system", "plugin:diarize", "--nj", 2, "--cmd", cmd)
    assert [recording.turns[0] for recording in read_rttm(tmp_path / "out/rttm").values()] == [(0, 5, "spk01")] * 2


def test_edited_plugin_is_reimported(write_plugin):
    for second in 3, 4:  # an edit that keeps the file's size
        write_plugin(second)
        assert diarkit.diarize(synthesize_meeting()[0], sample_rate=16000, system="plugin:diarize")[0].end == second


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sad": "missing:detect"}, "no module 'missing'"),
        ({"sad": "plugin:detekt"}, "has no attribute 'detekt'"),
        ({"system": "plugin:np"}, "not a function"),
        ({"embedding_model": "plugin:embed_nothing"}, "must return a vector of numbers; got str"),
        ({"system": "plugin"}, "or module:function"),
        ({"sad": "plugin:posteriors"}, r"gave float64 \(3,\); it must give a boolean for each"),
        ({"system": "plugin:posteriors"}, "it must give a Diarization"),
    ],
)
def test_invalid_plugin_is_reported(write_plugin, options, message):
    write_plugin(1)
    with pytest.raises(diarkit.InputError, match=message):
        diarkit.diarize(synthesize_meeting()[0], sample_rate=16000, **options)


@pytest.mark.parametrize(("function", "speaker_count"), [("embed_spectrum", 2), ("embed_constant", 1)])
def test_embedding_plugin_replaces_the_builtin_embedding(write_plugin, function, speaker_count):
    write_plugin(1)
    result = diarkit.diarize(synthesize_meeting()[0], sample_rate=16000, embedding_model=f"plugin:{function}")
    assert result.embeddings.shape == (speaker_count, 33 if speaker_count == 2 else 8)


@pytest.mark.slow
def test_edited_embedding_plugin_invalidates_the_stored_vectors(write_plugin, mono, tmp_path, cli):
    write_plugin(1)
    option = "--embedding-model=plugin:embed_spectrum"
    cli("features", mono, "feats", option)
    with (tmp_path / "plugin.py").open("a") as file:
        file.write("embed_spectrum = embed_constant")
    cli("diarize", "feats", "out", option, "--cmd", "diarkit-run-local")
    assert read_matrix(diarkit.DataDir(tmp_path / "out").table("xvector.scp").texts[0]).size == 8


def test_xvectors_round_trip_in_kaldi_format(mono, tmp_path):
    embed_output = diarkit.run_stage("embed", mono, tmp_path / "xv")
    scp = embed_output.table("xvector.scp")
    lengths = np.subtract(embed_output.segments.ends, embed_output.segments.starts)
    assert scp.ids == embed_output.segments.ids and np.median(lengths) == pytest.approx(1.5) == lengths.max()
    assert np.median(np.diff(embed_output.segments.starts)) == pytest.approx(0.75)
    assert {read_matrix(entry).shape for entry in scp.texts} == {(128,)}
    diarkit.run_stage("diarize", tmp_path / "xv", tmp_path / "out", use_xvectors=True)
    assert diarkit.score(mono, tmp_path / "out").overall.der < 5


def write_xvector_data(directory, samples, turns, make_vector):
    windows = [(start, end, turn.speaker) for turn in turns for start, end in make_subsegments([turn[:2]])]
    write_tables(directory, wav=[f"m {write_audio_file(directory / 'm.wav', samples)}"])
    offsets = write_ark(
        directory / "x.ark", ((f"u{index:03}", make_vector(speaker)) for index, (_, _, speaker) in enumerate(windows))
    )
    segments = [f"u{index:03} m {start} {end}" for index, (start, end, _) in enumerate(windows)]
    scp = [f"{key} {directory}/x.ark:{offset}" for key, offset in offsets.items()]
    return write_tables(directory, segments=segments, **{"xvector.scp": scp})


@pytest.mark.parametrize("mean", [0, 20])
@pytest.mark.parametrize("speaker_count", [1, 2])
def test_external_xvectors_determine_speakers_regardless_of_their_mean(tmp_path, mean, speaker_count):
    """The audio is of one voice, so only the x-vectors can distinguish two speakers."""
    samples, turns = synthesize_meeting(pattern=(("bob", 8),) * 6)
    turns = [turn._replace(speaker=str(index % speaker_count)) for index, turn in enumerate(turns)]
    rng = np.random.default_rng(0)
    speaker_vectors = rng.standard_normal((2, 200))
    data = write_xvector_data(
        tmp_path / "d", samples, turns, lambda speaker: mean + speaker_vectors[int(speaker)] + rng.normal(0, 0.5, 200)
    )
    diarkit.run_stage("diarize", data, tmp_path / "out", use_xvectors=True)
    assert diarkit.score({"m": turns}, tmp_path / "out").overall.der < 5


def test_matrices_are_rejected_as_xvectors(tmp_path):
    data = write_xvector_data(tmp_path / "d", *synthesize_meeting(), lambda speaker: np.ones((3, 4)))
    with pytest.raises(diarkit.FailedMeetings, match="vectors of one length"):
        diarkit.run_stage("diarize", data, tmp_path / "out", use_xvectors=True)


@pytest.mark.slow
def test_changed_operating_points_reuse_stored_features(data, tmp_path, cli, monkeypatch):
    diarkit.run_stage("features", data, tmp_path / "feats")
    diarkit.run_stage("diarize", data, tmp_path / "direct")
    (tmp_path / "one").write_text("m1\n")
    cli("subset", tmp_path / "feats", tmp_path / "m1", "--meeting-list", tmp_path / "one")
    for name in "Levels", "run_detector", "embed_frames", "compute_spatial_features":
        monkeypatch.setattr(f"diarkit.pipelines.feature_cache.{name}", None)

    def diarize_turns(**options):
        diarkit.run_stage("diarize", tmp_path / "m1", tmp_path / "out", **options)
        return read_rttm(tmp_path / "out/rttm")["m1"].turns

    def sum_durations(turns):
        return sum(end - start for start, end, _ in turns)

    assert diarize_turns() == read_rttm(tmp_path / "direct/rttm")["m1"].turns
    assert len({turn.speaker for turn in diarize_turns(merge_threshold=-50)}) == 1
    assert (
        sum_durations(diarize_turns(speech_threshold=0.95))
        < sum_durations(diarize_turns())
        < sum_durations(diarize_turns(speech_threshold=0.05))
    )
