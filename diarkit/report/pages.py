"""Write a report: the page of a meeting, or an index and a page for each."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from diarkit.audio.blocks import Audio
from diarkit.audio.mp3 import encode_mp3
from diarkit.audio.source import list_commands
from diarkit.datadir.ids import encode_file_name
from diarkit.errors import AudioError, SettingsError
from diarkit.parallel.pool import parallel_map
from diarkit.parallel.runner import JobConfig
from diarkit.report.files import ReportFiles, write_bytes
from diarkit.report.index_page import IndexRow, make_index_row, render_index_page
from diarkit.report.meeting_audio import ReportAudioSource
from diarkit.report.meeting_page import PageContext, ReportedMeeting, render_meeting_page
from diarkit.report.sound import AudioSummary, normalize_loudness
from diarkit.scoring.scores import ScoringProtocol

AUDIO_MODES = "auto", "inside", "beside", "none"
MAX_EMBEDDED_SECONDS = 3600.0  # which make a page of about 14 MB


class ReportEntry(NamedTuple):
    meeting: ReportedMeeting
    source: ReportAudioSource

    @property
    def page_name(self) -> str:
        return f"{encode_file_name(self.meeting.id)}.html"

    @property
    def audio_name(self) -> str:
        """Includes the signal's digest, so that a rerun skips encoding and a browser never plays stale cached audio."""
        return f"{encode_file_name(self.meeting.id)}.{self.source.signal_digest}.mp3"


class WrittenReport(NamedTuple):
    page: Path
    folder: Path | None  # of the files that must go with the page
    audio: str  # "inside", "beside" or "none"
    audio_errors: dict[str, str]  # by meeting: why its audio could not be read

    def __str__(self) -> str:
        audio = {"inside": "the audio inside", "beside": "the audio beside it", "none": "no audio"}[self.audio]
        reminder = f"; keep {self.folder} with it" if self.folder else ""
        return f"Wrote {self.page}, with {audio}{reminder}"


@dataclass(frozen=True)
class ReportWriter:
    """Writes a report's files. `audio` is validated on construction, as is the page's name by `files`."""

    files: ReportFiles
    audio: str = "auto"
    note: str = ""
    jobs: JobConfig = JobConfig()

    def __post_init__(self) -> None:
        if self.audio not in AUDIO_MODES:
            raise SettingsError(f"audio must be one of {', '.join(AUDIO_MODES)}; got {self.audio!r}")

    def write(
        self, title: str, entries: Sequence[ReportEntry], protocol: ScoringProtocol | None = None
    ) -> WrittenReport:
        """Write the top-level page last, so that it never links to a file that does not exist yet."""
        standalone = len(entries) == 1 and entries[0].meeting.failure is None
        pages = (
            [self._write_page(entries[0], standalone)]
            if standalone
            else self._write_indexed_pages(title, entries, protocol)
        )
        rows, modes = zip(*pages, strict=True)
        succeeded = [(entry, mode) for entry, mode in zip(entries, modes, strict=True) if entry.meeting.failure is None]
        names = {entry.page_name for entry, _ in succeeded if not standalone}
        names |= {entry.audio_name for entry, mode in succeeded if mode == "beside"}
        self.files.keep_only(names)
        audio_errors = {row.id: row.error for row in rows if row.url and row.error}
        directory = self.files.directory if names else None
        return WrittenReport(self.files.page, directory, _get_overall_mode(modes), audio_errors)

    def _write_indexed_pages(
        self, title: str, entries: Sequence[ReportEntry], protocol: ScoringProtocol | None
    ) -> list[tuple[IndexRow, str]]:
        succeeded = [entry for entry in entries if entry.meeting.failure is None]
        names = [entry.page_name for entry in succeeded]
        if self.audio in ("auto", "beside"):
            names += [entry.audio_name for entry in succeeded]
        self.files.reserve(names)
        worker_count = min(self.jobs.nj, len(succeeded))
        pages = list(parallel_map(partial(self._write_page, standalone=False), entries, worker_count))
        rows, modes = zip(*pages, strict=True)
        ending = {
            "inside": ", with the audio inside them.",
            "beside": ", with the audio.",
            "none": ". No audio is included.",
        }[_get_overall_mode(modes)]
        audio_note = f"The meetings' pages lie in {self.files.directory.name}{ending}" if succeeded else ""
        write_bytes(self.files.page, render_index_page(title, rows, protocol, self.note, audio_note))
        return pages

    def _write_page(self, entry: ReportEntry, standalone: bool) -> tuple[IndexRow, str]:
        """Write a meeting's page, and return its index row and its audio mode. A `standalone` page has no index."""
        meeting = entry.meeting
        if meeting.failure is not None:
            return make_index_row(meeting, meeting.seconds, None, meeting.failure), "none"
        signal = summary = audio_error = None
        try:
            if self.audio == "none" and list_commands(entry.source.mics.values()):
                audio_error = "its wav.scp entry is a command, which is not run with --no-audio"
            else:
                signal, summary = entry.source.load_audio()
        except AudioError as error:
            audio_error = str(error)
        mode, audio_url = (
            self._store_audio(entry, signal, summary, standalone) if signal and summary else ("none", None)
        )
        audio_notes = {
            "inside": "The audio is inside this page.",
            "beside": f"The audio lies beside this page, as {self._get_relative_path(entry.audio_name, standalone)}.",
            "none": "No audio is included. It could not be read." if audio_error else "No audio is included.",
        }
        index_url = None if standalone else f"../{quote(self.files.page.name)}"
        context = PageContext(audio_url, audio_notes[mode], self.note, index_url, encode_file_name(meeting.id))
        path = self.files.page if standalone else self.files.directory / entry.page_name
        write_bytes(path, render_meeting_page(meeting, summary, context))
        page_url = quote(self._get_relative_path(entry.page_name, from_top_level=True))
        return make_index_row(meeting, meeting.get_duration(summary), page_url, audio_error), mode

    def _store_audio(
        self, entry: ReportEntry, signal: Audio, summary: AudioSummary, standalone: bool
    ) -> tuple[str, str | None]:
        """Encode the audio as `self.audio` requires, and return the resulting audio mode and URL."""
        if self.audio == "none" or not signal.samples:
            return "none", None
        blocks = normalize_loudness(signal, summary.peaks)
        if self.audio == "inside" or (self.audio == "auto" and standalone and summary.seconds <= MAX_EMBEDDED_SECONDS):
            return "inside", f"data:audio/mpeg;base64,{base64.b64encode(encode_mp3(blocks)).decode()}"
        name = entry.audio_name
        if standalone:  # otherwise `_write_indexed_pages` has reserved it
            self.files.reserve([name])
        path = self.files.directory / name
        if not path.exists():
            write_bytes(path, encode_mp3(blocks))
        return "beside", quote(self._get_relative_path(name, standalone))

    def _get_relative_path(self, name: str, from_top_level: bool) -> str:
        return f"{self.files.directory.name}/{name}" if from_top_level else name


def _get_overall_mode(modes: Sequence[str]) -> str:
    return next((mode for mode in modes if mode != "none"), "none")
