"""Synthetic speech from eSpeak NG, through the library that the espeakng-loader package ships."""

import ctypes
import os

import numpy as np
import soxr

from diarkit.errors import DiarkitError
from diarkit.timeline import SAMPLE_RATE, Floats

# From speak_lib.h.
SYNCHRONOUS = 2
DONT_EXIT = 0x8000
BY_CHARACTER = 1
UTF8 = 1
RATE = 1
VOLUME = 2
PITCH = 3
Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)


class SpeechSynthesizer:
    """The library's state is global, so create one instance per process."""

    def __init__(self) -> None:
        try:
            import espeakng_loader
        except ImportError:
            raise DiarkitError("eSpeak NG is missing; install it with: pip install espeakng-loader") from None
        self.library = ctypes.CDLL(espeakng_loader.get_library_path())
        # The library truncates its data path at 160 bytes, which a deep checkout exceeds; a descriptor's path is short.
        data_path = espeakng_loader.get_data_path()
        short_path = f"/proc/self/fd/{os.open(data_path, os.O_RDONLY)}"
        path = short_path if os.access(short_path, os.R_OK) else data_path
        self.sample_rate = self.library.espeak_Initialize(SYNCHRONOUS, 0, os.fsencode(path), DONT_EXIT)
        if self.sample_rate <= 0:
            raise DiarkitError(f"eSpeak NG cannot read {data_path}; reinstall espeakng-loader")
        self.library.espeak_ng_SetRandSeed(ctypes.c_long(1))
        self.blocks: list[bytes] = []
        self.callback = Callback(self._collect_samples)  # the library holds no reference to it
        self.library.espeak_SetSynthCallback(self.callback)

    def _collect_samples(self, samples: int, count: int, _events: int) -> int:
        if count > 0:
            self.blocks.append(ctypes.string_at(samples, 2 * count))
        return 0

    def synthesize_speech(self, text: str, voice: str, pitch: int, words_per_minute: int) -> Floats:
        """Return `text` as speech at 16 kHz, with no leading or trailing silence. `pitch` is from 0 to 100."""
        if self.library.espeak_SetVoiceByName(voice.encode()):
            raise DiarkitError(f"eSpeak NG has no voice {voice!r}")
        for parameter, value in ((RATE, words_per_minute), (VOLUME, 60), (PITCH, pitch)):
            self.library.espeak_SetParameter(parameter, value, 0)
        self.blocks.clear()
        encoded = text.encode()
        size = ctypes.c_size_t(len(encoded) + 1)
        status = self.library.espeak_Synth(encoded, size, 0, BY_CHARACTER, 0, UTF8, None, None)
        audio = np.frombuffer(b"".join(self.blocks), np.int16) / 32768
        audible = np.flatnonzero(np.abs(audio) > 0.002)
        if status or not len(audible):
            raise DiarkitError(f"eSpeak NG cannot synthesize {text!r} with voice {voice!r}")
        return soxr.resample(audio[audible[0] : audible[-1] + 1], self.sample_rate, SAMPLE_RATE)
