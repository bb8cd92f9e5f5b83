"""Two alternating eSpeak NG voices, which the trained networks also classify as speech."""

from functools import cache

import numpy as np
import pytest
from outside import ROOT
from signals import RATE

from diarkit import Turn
from diarkit.simulation.espeak import SpeechSynthesizer

SPEAKER_VOICES = {"Ada": ("en-us+f3", 60, 170), "Ben": ("en+m3", 25, 160)}


@cache
def synthesize_dialogue():
    """Return (2, samples) audio and its turns: one speaker a channel, with digital silence between turns."""
    pytest.importorskip("espeakng_loader")
    synthesiser = SpeechSynthesizer()
    lines = (ROOT / "recipes/demo/conf/dialogue.txt").read_text().splitlines()[1:5]
    tracks = np.zeros((2, 50 * RATE), np.float32)
    turns = []
    start_time = 1.5
    for index, line in enumerate(lines):
        speaker = list(SPEAKER_VOICES)[index % 2]
        speech = synthesiser.synthesize_speech(line.split(maxsplit=2)[2], *SPEAKER_VOICES[speaker])
        tracks[index % 2, int(start_time * RATE) :][: len(speech)] = 0.05 * speech / speech.std()
        turns.append(Turn(start_time, start_time + len(speech) / RATE, speaker))
        start_time = round(turns[-1].end + 1.5, 2)
    return tracks[:, : int(start_time * RATE)], turns
