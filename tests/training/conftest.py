import pytest
from signals import VOICES, synthesize_meeting, write_audio_file, write_tables

from diarkit import Turn
from diarkit.formats.rttm import format_rttm_lines
from diarkit.training.audio import noises


@pytest.fixture(scope="module", autouse=True)
def few_synthetic_sounds():
    with pytest.MonkeyPatch.context() as patch:
        for name, count in ("EVENT", 10), ("AMBIENT", 1), ("MUSIC", 1):
            patch.setattr(noises, f"SYNTHETIC_{name}_COUNT", count)
        yield


@pytest.fixture(scope="module")
def utterances(tmp_path_factory):
    """Two utterances of each synthetic voice, each of two phrases of 2 s; and a turn pattern."""
    directory = tmp_path_factory.mktemp("voices")
    entries = []
    speakers = []
    for name in VOICES:
        for seed in range(2):
            path = write_audio_file(
                directory / f"{name}{seed}.wav", synthesize_meeting(seed=seed, pattern=((name, 2), (name, 2)))[0]
            )
            entries.append(f"{path.stem} {path}")
            speakers.append(f"{path.stem} {name}")
    turns = [Turn(start, start + 3 + start % 5, str(start % 3)) for start in range(0, 200, 4)]
    return write_tables(directory, wav=entries, utt2spk=speakers, **{"a.rttm": format_rttm_lines("a", turns)})
