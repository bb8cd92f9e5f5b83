"""Plan a stage's tasks: determine what is given, which earlier results are still valid, and what is missing."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from diarkit.audio.files import get_file_state
from diarkit.audio.source import FileStateGetter, compute_fingerprint, is_missing
from diarkit.config import Options, Settings
from diarkit.config.catalogue import BEAM_STREAMS, STREAMS, get_system_spec
from diarkit.config.plugins import list_source_files, locate_plugin_modules
from diarkit.core.lazy import lazy_property
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError
from diarkit.formats.ark import get_archive_path
from diarkit.formats.datadir import LAYOUT_TRACKS, Meeting
from diarkit.formats.origin import Origin, compute_digest, compute_speech_digest
from diarkit.formats.table import LinesByKey
from diarkit.formats.text import read_lines
from diarkit.stages.model_paths import resolve_model_paths
from diarkit.stages.registry import create_pipeline_stage
from diarkit.stages.task import ArchiveSlice, StageTask, uses_first_clock
from diarkit.timeline import Region, merge_regions
from diarkit.version import VERSION

log = logging.getLogger(__name__)


def compute_audio_digest(meeting: Meeting, wav: str, stat_file: FileStateGetter) -> str:
    """Return a digest of the signal `wav` and of everything that it was computed from."""
    uem = None if meeting.uem is None else compute_speech_digest(meeting.uem)
    layout = [LAYOUT_TRACKS] if meeting.tracks else []
    mics = [(entry, compute_fingerprint(entry, stat_file)) for entry in meeting.mics.values()]
    return compute_digest([mics, compute_fingerprint(wav, stat_file), uem, *layout])


def compute_models_digest(sad_settings: Mapping[str, Any], stat_file: FileStateGetter) -> str:
    """Return a digest of the speech detector's models. The shipped networks are identified by the release."""
    files = [stat_file(sad_settings.get(name, "")) for name in ("sad_model", "fusion_model", "segmentation_model")]
    release = [VERSION] if sad_settings.get("sad") in ("listener", "neural") else []
    return compute_digest(
        [
            *files,
            sad_settings.get("window_layers"),
            *release,
            *map(stat_file, list_source_files(locate_plugin_modules(sad_settings).values())),
        ]
    )


def compute_archive_digest(
    name: str, entries: list[str], state: object, options: Options, stat_file: FileStateGetter
) -> str:
    """Return a digest of the scp `entries`, the file `state` of their archive, and the stream's model, if any."""
    models = [
        options.get(stream.model_setting, "")
        for stream in STREAMS.values()
        if stream.archive == name and stream.model_setting
    ]
    sources = list_source_files(locate_plugin_modules({"embedding_model": "".join(models)}).values())
    return compute_digest([entries, state, *([path, stat_file(path)] for path in [*models, *sources])])


def _needs_speech(stream: str) -> bool:
    return any(need == "speech" or (need in STREAMS and _needs_speech(need)) for need in STREAMS[stream].dependencies)


class Planner:
    def __init__(self, stage_name: str, data: DataDir, options: Options) -> None:
        self.stage = create_pipeline_stage(stage_name)
        self.data = data
        if self.stage.detects_speech:
            options = resolve_model_paths(options, "embeddings" in self.stage.groups)
        self.requested = Settings.from_options(options)
        self.options = {name: value for name, value in options.items() if value is not None}
        # Each file is stat'ed once. If it changes later, its task fails, or its result records the old state.
        self.stat_file: FileStateGetter = cache(get_file_state)
        self._tables: dict[str, LinesByKey] = {}

    def plan_task(self, meeting: Meeting) -> StageTask:
        origin = meeting.origin
        given = self.requested.given
        # If the microphones' files were deleted, the signal computed from them is the only audio.
        are_mics_missing = (
            bool(origin.wav) and not is_missing(origin.wav) and all(map(is_missing, meeting.mics.values()))
        )
        are_mics_missing &= not meeting.tracks  # a mix of tracks does not identify the speakers
        is_signal_valid = self._is_cache_valid(meeting, "signal") and (
            are_mics_missing or origin.audio == compute_audio_digest(meeting, origin.wav, self.stat_file)
        )
        same_system = origin.system == self.requested.system.system
        inherited_settings = dict(origin.settings["signal"]) if same_system else {}

        speech_source, speech = self._resolve_speech(meeting)
        if speech_source == "detected" and speech is not None:
            previous_sad = origin.settings["sad"]
            inherited_settings |= (
                previous_sad if self.options.get("sad", previous_sad["sad"]) == previous_sad["sad"] else {}
            )
            same_model = origin.models == compute_models_digest(previous_sad, self.stat_file)
            speech = speech if is_signal_valid and self._is_cache_valid(meeting, "sad") and same_model else None
        settings = Settings.from_options(self.options, inherited_settings)
        groups = list(self.stage.groups)
        if speech_source == "detected" and speech is not None:
            groups.append("sad")
        wav = origin.wav if same_system and is_signal_valid and self.stage.reuses_signal else None
        if wav and are_mics_missing and get_system_spec(settings.system.system).uses_spatial_features:
            log.warning(
                "%s: its microphones are gone, so the beamformed signal is used, without spatial features", meeting.id
            )
        task = StageTask(
            self.stage.name,
            meeting.id,
            {meeting.id: wav} if wav and are_mics_missing else meeting.mics,
            settings.get_options(groups),
            meeting.uem,
            meeting.num_speakers if self.stage.runs_system else None,
            wav,
            speech_source,
            speech,
            vad=self._list_slices(meeting, "vad.scp") if given.speech == "vad" else None,
            oracle=meeting.reference.turns if speech_source == "oracle" and meeting.reference else None,
            tracks=meeting.tracks,
            first_clock=self._select_clock(meeting, speech_source, is_signal_valid),
            xvectors=self._list_slices(meeting, "xvector.scp")
            if given.use_xvectors and self.stage.runs_system
            else None,
            code=locate_plugin_modules(settings.get_options(groups)),
        )
        if (
            wav
            and self.stage.detects_speech
            and origin.models == compute_models_digest(vars(settings.sad), self.stat_file)
        ):
            task = replace(task, streams=self._find_reusable_streams(meeting, speech))
        if self.stage.runs_system and (given.use_feats or self._has_reusable_features(meeting, task, settings)):
            task = replace(task, feats=self._list_slices(meeting, "feats.scp"))
        if task.feats or task.vad:
            task = replace(task, frame_shift=self._frame_shift)
        return task.freeze_name(self.stat_file)

    def _select_clock(self, meeting: Meeting, speech_source: str, is_signal_valid: bool) -> bool | None:
        if speech_source != "detected" or self.requested.given.use_feats or self.requested.given.use_xvectors:
            return not meeting.origin.retimed
        if meeting.origin.wav and not is_signal_valid:  # no output of the earlier stage is reused
            meeting = replace(meeting, utterances=[], origin=replace(meeting.origin, wav=""))
        return uses_first_clock(meeting)

    def _is_cache_valid(self, meeting: Meeting, group: str) -> bool:
        """Return whether an earlier stage recorded the settings `group`, and no explicit option differs from them."""
        previous = meeting.origin.settings.get(group)
        requested = vars(getattr(self.requested, group))
        return previous is not None and all(
            requested[name] == previous.get(name) for name in self.options if name in requested
        )

    def _resolve_speech(self, meeting: Meeting) -> tuple[str, list[Region] | None]:
        """Return the source of the speech, and its regions if they are known."""
        speech_option = self.requested.given.speech
        origin = meeting.origin
        if speech_option == "reference" or self.requested.given.oracle_segments:
            if meeting.reference is None:
                option_name = "--speech reference" if speech_option == "reference" else "--oracle-segments"
                raise InputError(
                    f"{self.data.path}: {option_name} needs the reference here, as `rttm`; {meeting.id} has none"
                )
            source = "oracle" if self.requested.given.oracle_segments and self.stage.runs_system else "reference"
            return source, merge_regions(turn[:2] for turn in meeting.reference.turns)
        if speech_option == "vad":
            return "given", None
        if speech_option == "detect" or not self.data.has_segments or origin.is_diarized:
            return "detected", None
        if origin.segments != compute_speech_digest(meeting.regions):
            return "given", meeting.regions
        return (
            (origin.speech, merge_regions(meeting.regions + meeting.slivers)) if origin.speech else ("detected", None)
        )

    def _has_reusable_features(self, meeting: Meeting, task: StageTask, settings: Settings) -> bool:
        origin = meeting.origin
        same_settings = all(
            origin.settings.get(group) == vars(getattr(settings, group)) for group in ("features", "delays")
        )
        if not (task.wav and task.speech and same_settings):
            return False
        table = self._get_table("feats.scp")
        entries = [table[utterance.id].text for utterance in meeting.utterances if utterance.id in table]
        return origin.segments == compute_speech_digest(task.speech) and self._is_archive_unchanged(
            origin, "feats", entries
        )

    def _find_reusable_streams(self, meeting: Meeting, speech: list[Region] | None) -> dict[str, str]:
        """Return the scp entry of each stream that is still valid, given that the signal and the models are."""
        same_speech = speech is not None and meeting.origin.segments == compute_speech_digest(speech)
        entries = {}
        for name, stream in STREAMS.items():
            if stream.archive and name not in BEAM_STREAMS and (same_speech or not _needs_speech(name)):
                line = self._get_table(f"{stream.archive}.scp").get(meeting.id)
                if line and self._is_archive_unchanged(meeting.origin, stream.archive, [line.text]):
                    entries[name] = line.text
        return entries

    def _is_archive_unchanged(self, origin: Origin, name: str, entries: list[str]) -> bool:
        """Return whether `entries` and their archive are as the earlier stage wrote them."""
        state = self.stat_file(get_archive_path(entries[0])) if entries else None
        if not state:
            return False
        return origin.archives.get(name) == compute_archive_digest(name, entries, state, self.options, self.stat_file)

    def _list_slices(self, meeting: Meeting, name: str) -> list[ArchiveSlice]:
        if not (self.data.path / name).exists():
            raise InputError(f"{self.data.path}: no {name} here; make it first, or leave out the option that needs it")
        table = self._get_table(name)
        if meeting.utterances and not any(utterance.id in table for utterance in meeting.utterances):
            raise InputError(  # otherwise a failed Kaldi job would be read as silence
                f"{self.data.path / name}: no line for the meeting {meeting.id}; "
                "make the table again, or have `diarkit fix` mark the meeting as failed"
            )
        return [(table[key].text, start, end) for key, _, start, end in meeting.utterances if key in table]

    def _get_table(self, name: str) -> LinesByKey:
        if name not in self._tables:
            by_utterance = name in ("feats.scp", "vad.scp", "xvector.scp")
            self._tables[name] = self.data.read_utterance_table(name) if by_utterance else self.data.table(name)
        return self._tables[name]

    @lazy_property
    def _frame_shift(self) -> float:
        path = self.data.path / "frame_shift"
        for line in read_lines(path) if path.exists() else ():
            shift = line.parse_seconds(line.text, "frame shift")
            if not shift:
                raise line.make_error("the frame shift must be above 0")
            return shift
        return StageTask.frame_shift
