"""`Diarization`, and the model file's effect on it."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from signals import RATE, synthesize_meeting

import diarkit
from diarkit import Diarization, InputError, Turn
from diarkit.formats.model_file import write_model
from diarkit.models.fusion_model import CLUSTERING, load_fusion_model
from diarkit.timeline import regions_to_mask


def diarize(**options):
    return diarkit.diarize(synthesize_meeting()[0], sample_rate=RATE, **options)


def test_posteriors_and_embeddings_follow_their_speakers():
    activity = np.array([[0, 0, 1], [1, 0, 0]], bool)
    result = Diarization.of(activity, np.array([[0.25, 0.1, 0.75], [0.5, 0.1, 0]]), np.eye(3))
    assert result == [Turn(0, 0.01, "spk01"), Turn(0.01, 0.02, "spk02")] and result.speakers == ["spk01", "spk02"]
    assert result.posteriors.tolist() == [[0.75, 0.25], [0, 0.5]]
    assert result.embeddings.argmax(axis=1).tolist() == [2, 0]
    assert Diarization.of(activity, names="abc").speakers == ["c", "a"]
    copy = pickle.loads(pickle.dumps(result))
    assert copy == result and copy.speakers == result.speakers


@pytest.mark.parametrize("system", ["fusion", "icsi", "lia"])
@pytest.mark.parametrize("speakers", [1, 2])
def test_posteriors_agree_with_the_turns(system, speakers):
    result = diarize(system=system, num_speakers=speakers)
    assert isinstance(result, list) and result.posteriors.shape == (synthesize_meeting()[0].shape[1] // 160, speakers)
    assert 0 <= result.posteriors.min() < result.posteriors.max() <= 1
    for name, column in zip(result.speakers, result.posteriors.T, strict=True):
        speaker_frames = regions_to_mask([turn[:2] for turn in result if turn.speaker == name], len(column))
        assert ((column > 0.5) == speaker_frames).mean() > 0.99
    assert (result.embeddings is not None and len(result.embeddings) == speakers) == (system == "fusion")


def test_speaker_embeddings_match_across_meetings():
    other = diarkit.diarize(
        synthesize_meeting(seed=1, pattern=(("bob", 8), ("ann", 8)))[0], sample_rate=RATE, num_speakers=2
    )
    assert np.allclose(np.linalg.norm(other.embeddings, axis=1), 1)
    assert (diarize().embeddings @ other.embeddings.T).argmax(axis=1).tolist() == [1, 0]


def test_silence_has_no_speakers():
    result = diarkit.diarize(np.zeros(RATE), sample_rate=RATE)
    assert result == result.speakers == [] and result.posteriors.shape == (100, 0)


def write_changed_model(directory, constants, arrays=()):
    model = load_fusion_model().to_model_file()
    changes = {"constants": model.constants | {CLUSTERING: constants}, "arrays": model.arrays | dict(arrays)}
    write_model(directory / "model.npz", replace(model, **changes))
    return directory / "model.npz"


def test_constants_come_from_the_model_file(tmp_path):
    constants = load_fusion_model().constants[CLUSTERING] | {"bias": 1000}
    assert len(diarize(model=write_changed_model(tmp_path, constants)).speakers) == 1 < len(diarize().speakers)


@pytest.mark.parametrize(
    ("constants", "cause"),
    [({}, "lacks the constant"), ({"bias": float("nan")}, "NaN"), ({"bias": "high"}, "not a model")],
)
def test_model_with_invalid_constants_is_rejected(tmp_path, constants, cause):
    with pytest.raises(InputError, match=cause):
        diarize(model=write_changed_model(tmp_path, constants))


def test_model_with_a_damaged_graph_is_rejected(tmp_path):
    arrays = {"resegmenter/graph": np.arange(99, dtype=np.uint8)}
    with pytest.raises(InputError, match="'resegmenter' cannot be loaded"):
        diarize(model=write_changed_model(tmp_path, load_fusion_model().constants[CLUSTERING], arrays))
