"""Mono MP3 encoding for browsers: 11 MB an hour, at a constant bit rate so that seeking is exact."""

import io
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import soundfile

from diarkit.audio.blocks import Samples
from diarkit.timeline import SAMPLE_RATE

ENCODER_OPTIONS = {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": 0.9}  # 24 kbit/s
# The codec prepends this many samples. Frames this small cannot declare that, so as many input samples are skipped.
CODEC_DELAY_SAMPLES = 1105


def encode_mp3(blocks: Iterable[Samples]) -> bytes:
    """Encode mono `blocks` as MP3.

    libsndfile writes through callbacks, which would swallow KeyboardInterrupt. It therefore runs in a worker thread,
    where Python does not raise that.
    """
    buffer = io.BytesIO()
    with ThreadPoolExecutor(1) as executor:
        file = executor.submit(soundfile.SoundFile, buffer, "w", SAMPLE_RATE, 1, **ENCODER_OPTIONS).result()
        try:
            for index, block in enumerate(blocks):
                start = 0 if index else min(CODEC_DELAY_SAMPLES, block.shape[1] - 1)
                executor.submit(file.write, block[0, start:]).result()
        finally:
            executor.submit(file.close).result()
    return buffer.getvalue()
