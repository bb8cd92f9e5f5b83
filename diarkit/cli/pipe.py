"""The I/O of `diarkit live`: bytes from stdin, and lines to stdout."""

import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # reading starts before NumPy is imported
    from diarkit.pipelines.online.live import Live
    from diarkit.timeline import Turn

CHUNK_BYTES = 1 << 16
MAX_QUEUED_CHUNKS = 512
POLL_INTERVAL_SECONDS = 0.1  # for an interrupt, while stdin is stalled
CLEAR_LINE = "\r\x1b[K"


def read_stdin_chunks() -> Iterator[bytes]:
    """Return an iterator over the chunks of stdin, which ends at EOF, SIGINT or SIGTERM.

    A thread starts reading immediately, since a recorder drops samples if its pipe stays full.
    """
    chunks = queue.Queue[bytes](MAX_QUEUED_CHUNKS)
    stop_event = threading.Event()

    def fill_queue() -> None:
        with suppress(OSError):
            while chunk := os.read(0, CHUNK_BYTES):
                chunks.put(chunk)
        chunks.put(b"")

    def drain_queue() -> Iterator[bytes]:
        while not stop_event.is_set():
            with suppress(queue.Empty):
                chunk = chunks.get(timeout=POLL_INTERVAL_SECONDS)
                if not chunk:
                    return
                yield chunk

    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, lambda *_: stop_event.set())
    threading.Thread(target=fill_queue, daemon=True).start()
    return drain_queue()


class TurnPrinter:
    def __init__(self, live: "Live", recording_id: str, as_json: bool) -> None:
        self.live = live
        self.recording_id = recording_id
        self.as_json = as_json
        self._announced_labels: set[str] = set()
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()

    def write(self, turns: list["Turn"]) -> None:
        """Print `turns`. On a terminal, show the speakers of the last finalized frame in a status line."""
        from diarkit.formats.rttm import format_rttm_lines
        from diarkit.report.speaker_statistics import format_duration

        lines = self._format_json_lines(turns) if self.as_json else format_rttm_lines(self.recording_id, turns)
        self.show_status("")
        unwritten_bytes = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
        while unwritten_bytes:
            unwritten_bytes = unwritten_bytes[os.write(1, unwritten_bytes) :]
        active_speakers = [speaker for _, end, speaker in turns if end >= self.live.seconds]
        self.show_status(f"{format_duration(self.live.seconds)}  {' + '.join(active_speakers) or '-'}")

    def show_status(self, status: str) -> None:
        if self._is_terminal:
            print(CLEAR_LINE + status, end="", file=sys.stderr, flush=True)

    def _format_json_lines(self, turns: list["Turn"]) -> Iterator[str]:
        for label in sorted(self.live.names.keys() - self._announced_labels):
            name, confidence, since = self.live.names[label]
            yield self._format_event("name", speaker=label, name=name, confidence=round(confidence, 3), since=since)
            self._announced_labels.add(label)
        labels_by_name = {assignment.name: label for label, assignment in self.live.names.items()}
        for start, end, speaker in turns:
            speaker_name = speaker if speaker in labels_by_name else None
            yield self._format_event(
                "turn", start=start, end=end, speaker=labels_by_name.get(speaker, speaker), name=speaker_name
            )

    def _format_event(self, event_type: str, **values: object) -> str:
        return json.dumps({"type": event_type, "id": self.recording_id, **values}, ensure_ascii=False)
