"""`diarkit run`: diarize audio files with the task runner, without a data directory."""

import logging
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from diarkit.audio.source import make_wav_entry, save_stream
from diarkit.config import GROUPS, Options, Settings
from diarkit.config.plugins import locate_plugin_modules
from diarkit.datadir.ids import encode_file_name, sanitize_id
from diarkit.datadir.output_directory import lock_output_directory
from diarkit.datadir.prepare import list_meeting_files, make_mic_ids, select_track_files
from diarkit.errors import InputError
from diarkit.formats.datadir import LAYOUT_MICS, LAYOUT_TRACKS
from diarkit.formats.uem import read_uem
from diarkit.multichannel.sync.parts import parse_part_id
from diarkit.parallel.runner import JobConfig
from diarkit.stages.batch import TaskBatch
from diarkit.stages.model_paths import resolve_model_paths
from diarkit.stages.task import StageTask, TaskResult
from diarkit.timeline import Region

log = logging.getLogger(__name__)

FILES = "files"
STDIN = Path("-")

EntriesByMeeting = dict[str, dict[str, str]]  # the wav.scp entries of each meeting


def select_layout(mics: bool, tracks: bool) -> str:
    if mics and tracks:
        raise InputError("give --mics for room microphones, or --tracks for one file per speaker; not both")
    return LAYOUT_TRACKS if tracks else LAYOUT_MICS if mics else FILES


@contextmanager
def spool_stdin(paths: Sequence[Path]) -> Iterator[Sequence[Path]]:
    """Yield `paths` with `-` replaced by a temporary copy of stdin, since audio is read more than once."""
    if STDIN not in paths:
        yield paths
        return
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("- stands for the standard input; pipe the audio into it")
    with tempfile.TemporaryDirectory(prefix="diarkit-") as directory:
        copy_path = Path(directory) / "stdin"
        with copy_path.open("wb") as file:
            save_stream(sys.stdin.buffer, file)
        yield [copy_path if path == STDIN else path for path in paths]


def group_files(paths: Sequence[Path], layout: str, meeting_id: str | None = None) -> EntriesByMeeting:
    """Group `paths` as meetings: one per file if `layout` is "files"; else one in all, possibly as a directory."""
    if meeting_id is not None and meeting_id.split() != [meeting_id]:
        raise InputError(
            f"--id {meeting_id!r} is not a valid RTTM field; use one word, such as {sanitize_id(meeting_id)}"
        )
    directory = next(filter(Path.is_dir, paths), None)
    if directory and layout != FILES and len(paths) == 1:
        meeting_id = meeting_id or sanitize_id(directory.resolve().name)
        paths = list_meeting_files(directory, layout)
    elif directory:
        raise InputError(
            f"{directory} is a folder; name the files in it, give it alone with --mics or --tracks "
            "if it is one meeting, or use `diarkit prepare` and `diarkit diarize`"
        )
    elif layout == LAYOUT_TRACKS and len(paths) > 1:
        paths = select_track_files(paths)
    entries = dict(zip(make_mic_ids(paths, layout), map(make_wav_entry, paths), strict=True))
    if layout != FILES or len(entries) == 1:
        first_id = next(iter(entries))
        return {meeting_id or (parse_part_id(first_id)[0] if len(entries) > 1 else first_id): entries}
    if meeting_id:
        raise InputError("--id names a single meeting; add --mics if the files are its microphones, or --tracks")
    for key, path in zip(entries, paths, strict=True):
        if key != sanitize_id(path.stem):
            log.warning("%s is called %s, since another file has the same stem", path, key)
    return {key: {key: entry} for key, entry in entries.items()}


def resolve_audio_settings(options: Options) -> Settings:
    """Return the settings for audio without a data directory. Reject the options that need one."""
    settings = Settings.from_options(resolve_model_paths(options))
    given = settings.given
    if given.speech in ("reference", "vad") or given.use_feats or given.use_xvectors or given.oracle_segments:
        raise InputError("given features, x-vectors, speech or segments need a data directory: see `diarkit diarize`")
    return settings


def read_uem_regions(path: Path, meetings: Sequence[str]) -> dict[str, list[Region]]:
    """Read the regions of a UEM, which may list a whole corpus but must list one of `meetings`."""
    excerpts = read_uem(path)
    if excerpts.keys().isdisjoint(meetings):
        key, excerpt = next(iter(excerpts.items()))
        message = f"no id in this UEM is one of the meetings: it has {key!r}, not {meetings[0]!r}"
        if len(meetings) == 1:
            message += f"; if it is the same recording, add --id {key}"
        raise excerpt.line.make_error(message)
    for key in sorted(set(meetings) - excerpts.keys()):
        log.warning("%s: not in the UEM, so processed whole", key)
    return {key: excerpt.regions for key, excerpt in excerpts.items()}


def diarize_files(
    meetings: EntriesByMeeting,
    options: Options,
    jobs: JobConfig,
    uem: Path | None = None,
    out_dir: Path | None = None,
    tracks: bool = False,
) -> tuple[dict[str, TaskResult], dict[str, str]]:
    """Return the results and the failure reasons, by meeting.

    With `out_dir`, write one RTTM for each meeting there, and reuse the results of an earlier run.
    """
    values = resolve_audio_settings(options).get_options(GROUPS)
    uem_regions = read_uem_regions(uem, list(meetings)) if uem else {}
    plugin_paths = locate_plugin_modules(values)
    tasks = [
        StageTask(
            "run", key, mics, values, uem_regions.get(key), speech_source="detected", tracks=tracks, code=plugin_paths
        )
        for key, mics in meetings.items()
    ]
    with ExitStack() as stack:
        output = stack.enter_context(lock_output_directory(out_dir, "run")) if out_dir else None
        work_directory = (
            output.path if output else Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="diarkit-")))
        )
        batch = TaskBatch(tasks, work_directory)
        rttm_names = {key: f"{encode_file_name(key)}.rttm" for key in meetings}
        if output and batch.pending:
            output.invalidate_outputs({rttm_names[task.meeting] for task in batch.pending})
        batch.run(jobs, include_log_paths=False)  # the work directory may be temporary
        results = {key: batch.results[key] for key in meetings if key in batch.results}
        if output:
            rttms = {rttm_names[key]: result.format_rttm(key) for key, result in results.items()}
            output.publish_tables(rttms, only=set(rttm_names.values()))
            batch.prune_cache(include_other_meetings=False)
    return results, batch.failures
