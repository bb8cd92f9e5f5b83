"""Three tiny meetings with all that the commands read, and a modified version of each kind of input."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
import soxr

from diarkit.formats.model_file import find_model, write_model
from diarkit.formats.rttm import format_rttm_lines
from diarkit.simulation.espeak import SpeechSynthesizer
from diarkit.timeline import SAMPLE_RATE, Floats, Turn, to_samples

MEETING_SECONDS = 12
SPEAKER_VOICES = {  # eSpeak NG's voice, pitch, and words a minute
    "Ada": ("en-us+f3", 60, 170),
    "Ben": ("en+m3", 25, 160),
    "Cleo": ("en-gb-scotland+f5", 80, 175),
    "Dev": ("en-029+klatt", 45, 165),
}
SENTENCES = "There is room for thirty garden plots and a shed.", "Nobody will grow tomatoes on the northern half."
WAV_SCP = ["a1 audio/a1.wav", "a2 audio/a2.wav", "b audio/b.wav", "c cat audio/c.flac |"]
SEGMENTS = ["a-1 a1 1 4", "a-2 a1 6 9", "b-1 b 1 4", "b-2 b 6 9", "c-1 c 1 9"]
RECO2MEETING = ["a1 a", "a2 a", "b b", "c c"]
TEXT = ["a-1 there is room", "a-2 nobody will", "b-1 there is room"]


def write_template(template_directory: Path) -> None:
    """Write the template: trials start from its `work`, and each other subdirectory holds one input change."""
    work_directory = template_directory / "work"
    synthesiser = SpeechSynthesizer()
    meetings = [_synthesize_meeting(synthesiser, seed) for seed in range(4)]
    (a_samples, a_turns), (b_samples, b_turns), (c_samples, c_turns), (changed_samples, _) = meetings
    for directory, samples in (work_directory, a_samples), (template_directory / "audio", changed_samples):
        _write_audio(directory / "audio/a1.wav", samples[0])
        _write_audio(directory / "audio/a2.wav", samples[1])
    _write_audio(work_directory / "audio/b.wav", b_samples[0])
    _write_audio(work_directory / "audio/c.flac", soxr.resample(c_samples[0], SAMPLE_RATE, 22050), 22050)
    _write_audio(template_directory / "recordings/audio/d.wav", b_samples[1])
    rttm = format_rttm_lines("a", a_turns) + format_rttm_lines("b", b_turns) + format_rttm_lines("c", c_turns)
    texts = {
        "work/data/wav.scp": WAV_SCP,
        "work/data/reco2meeting": RECO2MEETING,
        "work/data/rttm": rttm,
        "work/more/wav.scp": ["d audio/b.wav"],
        "work/more/rttm": format_rttm_lines("d", b_turns),
        "work/broken/wav.scp": WAV_SCP[::-1],
        "work/broken/reco2meeting": RECO2MEETING,
        "work/broken/segments": SEGMENTS[::-1],
        "work/broken/utt2dur": [f"{line.split()[0]} 3" for line in SEGMENTS],
        "work/broken/text": TEXT,
        "work/broken/vad.scp": [],
        "work/hyp.rttm": rttm,
        "work/words.ctm": ["a 1 1.5 0.4 there", "a 1 7.0 0.4 nobody"],
        "work/my.conf": ["--system=fusion"],
        "wav.scp/data/wav.scp": ["a1 audio/a1.wav", "a2 audio/a2.wav", "b audio/a2.wav", "c audio/b.wav"],
        "segments/data/segments": SEGMENTS,
        "lengths/data/reco2dur": ["a1 1", "a2 1", "b 2", "c 9"],
        "text/broken/text": TEXT[1:],
        "conf/my.conf": ["--system=icsi", "--sad=listener"],
        "turns/hyp.rttm": format_rttm_lines("a", c_turns)
        + format_rttm_lines("b", a_turns)
        + format_rttm_lines("c", b_turns),
    }
    for name, lines in texts.items():
        (template_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (template_directory / name).write_text("".join(f"{line}\n" for line in lines))
    model = find_model("fusion", "")
    write_model(work_directory / "model.npz", model)
    (template_directory / "model").mkdir()
    weights = {name: 0.97 * array for name, array in model.arrays.items() if array.dtype.kind == "f"}
    write_model(template_directory / "model/model.npz", replace(model, arrays=model.arrays | weights))


def apply_change(template_directory: Path, name: str, work_directory: Path, in_place: bool = False) -> None:
    """Apply the input change `name`: overwrite the files if `in_place`, else replace them by renaming."""
    for source in filter(Path.is_file, sorted((template_directory / name).rglob("*"))):
        target = work_directory / source.relative_to(template_directory / name)
        if in_place:
            shutil.copy2(source, target)
        else:
            os.replace(shutil.copy2(source, work_directory / "edited"), target)  # noqa: PTH105


def _synthesize_meeting(synthesiser: SpeechSynthesizer, seed: int) -> tuple[Floats, list[Turn]]:
    """Return (2, samples) audio of two consecutive speakers at two microphones, and the turns."""
    rng = np.random.default_rng(seed)
    samples = 0.001 * rng.standard_normal((2, to_samples(MEETING_SECONDS)))
    turns = []
    for index, (speaker, sentence) in enumerate(zip(rng.permutation(list(SPEAKER_VOICES)), SENTENCES, strict=False)):
        speech = synthesiser.synthesize_speech(sentence, *SPEAKER_VOICES[speaker])
        start = 0.5 + 0.5 * seed + 5 * index
        for channel, delay in enumerate([0, 7 - 18 * index]):
            samples[channel, to_samples(start) + delay :][: len(speech)] += 0.05 * speech / speech.std()
        turns.append(Turn(start, start + len(speech) / SAMPLE_RATE, str(speaker)))
    return samples.astype(np.float32), turns


def _write_audio(path: Path, samples: Floats, rate: int = SAMPLE_RATE) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, "PCM_16")
