"""Measure the figures of docs/live.md: DER, CPU time, the delay of lines, and memory."""

import resource
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from typer import Argument, Option

import diarkit
from diarkit.audio.blocks import Audio
from diarkit.audio.source import open_microphones
from diarkit.timeline import SAMPLE_RATE, split_range

BLOCK_SAMPLES = SAMPLE_RATE // 50


def measure_der(data: diarkit.DataDir, recordings: Sequence[Audio], latencies: Sequence[float]) -> Iterator[str]:
    for latency in latencies:
        hypotheses = {}
        start_time = time.process_time()
        for key, audio in zip(data.meetings, recordings, strict=True):
            live = diarkit.Live(SAMPLE_RATE, audio.channels, latency=latency)
            hypotheses[key] = [turn for block in audio for turn in live.push(block)] + live.close()
        real_time_factor = (time.process_time() - start_time) * SAMPLE_RATE / sum(audio.samples for audio in recordings)
        der = diarkit.score(data, hypotheses).overall.der
        yield f"latency {latency:g} s: DER {der:.1f}, {real_time_factor:.1%} of a core"


def measure_delay(audio: Audio, seconds: float, latency: float) -> str:
    """Measure the delay from each turn's start to its output line, with the audio fed in real time."""
    options = f"live --rate {SAMPLE_RATE} --channels {audio.channels} --format f32le --latency {latency}".split()
    command = [sys.executable, "-m", "diarkit", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        start_time = time.monotonic()
        stdin = process.stdin
        lines = process.stdout
        assert stdin and lines

        def feed_audio() -> None:
            for start, stop in split_range(0, min(audio.samples, round(seconds * SAMPLE_RATE)), BLOCK_SAMPLES):
                time.sleep(max(start_time + stop / SAMPLE_RATE - time.monotonic(), 0))
                stdin.write(audio.read(start, stop).T.astype("<f4").tobytes())
            stdin.close()

        threading.Thread(target=feed_audio).start()
        delays = np.array([time.monotonic() - start_time - float(line.split()[3]) for line in lines])
    on_time_share = (delays <= latency + 0.2).mean()
    line = f"{on_time_share:.1%} of {len(delays)} lines within the latency and 0.2 s"
    return f"{line}; the latest after {delays.max():.2f} s"


def measure_memory(recordings: Sequence[Audio], hours: float, latency: float) -> Iterator[str]:
    """Report the peak memory while streaming the first channel of each meeting repeatedly."""
    live = diarkit.Live(latency=latency)
    report_hours = hours / 8
    for block in (block for audio in cycle(recordings) for block in audio.select_channel(0)):
        live.push(block)
        if live.seconds >= 3600 * report_hours:
            yield f"after {report_hours:g} h: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
            report_hours *= 2
            if report_hours > hours:
                return


def main(
    measure: Annotated[Literal["der", "delay", "memory"], Argument(help="One of: der delay memory.")],
    data: Annotated[Path, Argument(help="A data directory with an rttm. For delay, its first meeting is used.")],
    latency: Annotated[list[float] | None, Option(help="May be repeated for der; by default 2.")] = None,
    seconds: Annotated[float, Option(help="For delay: seconds of audio.")] = 300,
    hours: Annotated[float, Option(help="For memory: hours of audio.")] = 24,
) -> None:
    """DER has no collar, and overlap is scored."""
    data_dir = diarkit.DataDir(data)
    latencies = latency or [2.0]
    recordings = [open_microphones(meeting.mics) for meeting in data_dir.meetings.values()]
    if measure == "delay":
        lines: Iterable[str] = [measure_delay(recordings[0], seconds, latencies[0])]
    elif measure == "der":
        lines = measure_der(data_dir, recordings, latencies)
    else:
        lines = measure_memory(recordings, hours, latencies[0])
    for line in lines:
        print(line, flush=True)
