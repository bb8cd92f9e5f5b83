"""`diarkit live`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from diarkit.errors import InputError


def live(
    meeting_id: Annotated[str, typer.Option("--id", help="The recording's id in the output.")] = "live",
    latency: Annotated[float, typer.Option(help="Seconds until a frame's labels are final; 0.5 to 10.")] = 2.0,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON lines in place of RTTM lines.")] = False,
    rate: Annotated[int | None, typer.Option(help="The stream is raw PCM at this rate in Hz, not WAV.")] = None,
    channels: Annotated[int | None, typer.Option(help="Channel count of raw PCM; 1 by default.")] = None,
    sample_format: Annotated[
        str | None, typer.Option("--format", help="Raw PCM's ffmpeg format: s16le (the default), f32le, mulaw...")
    ] = None,
    voiceprints: Annotated[Path | None, typer.Option(help="A file from `diarkit enrol`: names its speakers.")] = None,
    model: Annotated[Path | None, typer.Option(help="A model from `diarkit train fusion`.")] = None,
    embedding_model: Annotated[str | None, typer.Option(help="A speaker embedding, as for `run`.")] = None,
    max_speakers: Annotated[int | None, typer.Option(help="At most this many speakers.")] = None,
    exclusive: Annotated[bool, typer.Option("--exclusive", help="One speaker at a time, for captions.")] = False,
) -> None:
    """Diarize a stream on stdin while it runs, and print each turn as it becomes final."""
    if meeting_id.split() != [meeting_id]:
        raise InputError(f"--id {meeting_id!r} is not a valid RTTM recording id; use one word")
    if rate is None and (channels is not None or sample_format):
        raise InputError("--channels and --format describe raw PCM, so give its --rate too; a WAV needs none of them")
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("pipe audio into this command, as in: arecord -f S16_LE -r 16000 | diarkit live")
    from diarkit.cli.pipe import TurnPrinter, read_stdin_chunks

    chunks = read_stdin_chunks()
    from diarkit.audio.pcm import PcmFormat, open_pcm
    from diarkit.pipelines.online.live import Live

    def make_diarizer(rate: int, channels: int) -> Live:
        options = {"voiceprints": voiceprints, "model": model, "embedding_model": embedding_model}
        return Live(rate, channels, latency=latency, max_speakers=max_speakers, exclusive=exclusive, **options)

    make_diarizer(16000, 1)  # validates the options before waiting for the first input
    raw_format = None
    if rate is not None:
        raw_format = PcmFormat(rate, 1 if channels is None else channels, (sample_format or "s16le").lower())
    pcm, blocks = open_pcm(chunks, raw_format)
    diarizer = make_diarizer(pcm.rate, pcm.channels)
    printer = TurnPrinter(diarizer, meeting_id, as_json)
    with suppress(BrokenPipeError):
        try:
            for block in blocks:
                for turns in diarizer.steps(block):
                    printer.write(turns)
        finally:
            printer.write(diarizer.close())
            printer.show_status("")
