"""`diarkit report`: collect each meeting's turns, scores and audio."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from diarkit.api.attribute import attribute_transcript
from diarkit.api.score import UemSource, score_labels
from diarkit.audio.source import announce_commands
from diarkit.config import Options, Settings
from diarkit.core.arguments import check_argument_types
from diarkit.datadir.ids import get_track_names
from diarkit.datadir.reader import DataDir
from diarkit.errors import FailedMeetings, InputError, format_name_list
from diarkit.formats.datadir import Meeting
from diarkit.formats.exports import RecordingTurns, TurnsByRecording
from diarkit.formats.rttm import Annotation
from diarkit.formats.uem import read_uem
from diarkit.parallel.runner import JobConfig
from diarkit.report.files import ReportFiles
from diarkit.report.meeting_audio import ReportAudioSource
from diarkit.report.meeting_page import MeetingScoring, ReportedMeeting
from diarkit.report.pages import ReportEntry, ReportWriter, WrittenReport
from diarkit.scoring.scores import Scores, clip_regions
from diarkit.stages.label_sets import AudioDurations, LabelSet, LabelSource, read_hypothesis, read_reference
from diarkit.stages.meeting_selection import MeetingSource, open_meetings
from diarkit.stages.recordings import select_layout
from diarkit.stages.task import uses_first_clock
from diarkit.transcripts.cues import Cue

log = logging.getLogger(__name__)


@check_argument_types
def write_report(
    data: MeetingSource,
    hypothesis: LabelSource,
    output: str | PathLike[str],
    *,
    reference: LabelSource | None = None,
    transcript: str | PathLike[str] | None = None,
    mics: bool = False,
    tracks: bool = False,
    uem: UemSource | None = None,
    collar: float = 0.0,
    skip_overlap: bool = False,
    meetings: Sequence[str] = (),
    unscored: Collection[str] = (),
    audio: str = "auto",
    note: str = "",
    nj: int = 1,
) -> WrittenReport:
    """Write the page of one meeting, or an index of several with a page for each.

    `data` is a data directory, or audio as `diarkit run` takes it, with `mics` or `tracks`. `hypothesis` and
    `reference` are as for `score`; without the latter, a data directory's own is used. `transcript` is as for
    `attribute`. `meetings` selects meetings by id; those in `unscored` are treated as having no reference. `audio` is
    auto, inside, beside or none. `note` is shown on every page.
    """
    writer = ReportWriter(ReportFiles(Path(output)), audio, note, JobConfig(nj))
    hyp = read_hypothesis(hypothesis)
    path, data_dir, all_meetings, selected = selection = open_meetings(data, hyp, meetings, select_layout(mics, tracks))
    missing_ids = [key for key in selected if key not in hyp.annotations]
    if missing_ids:
        log.warning("not in the hypothesis, so shown without turns: %s", format_name_list(missing_ids))

    ref = _resolve_reference(reference, data_dir, hyp)
    scores = None
    lengths = AudioDurations.from_label_sets(ref, LabelSet({}, data_dir), hyp)
    if not data_dir:
        lengths.entries |= {
            key: entry
            for key, meeting in all_meetings.items()
            if len(meeting.mics) == 1
            for entry in meeting.mics.values()
        }
    if ref:
        selection.match_labels(ref, "reference")
        scores = score_labels(
            ref, hyp, lengths, uem, collar, skip_overlap, selected_ids=selected.keys() - set(unscored)
        )
    elif uem is not None or collar or skip_overlap:
        raise InputError(
            "a UEM, a collar or skipped overlap is for scoring, and there is no reference; give it as --ref"
        )

    cues = _attribute_cues(transcript, hyp, selected)
    if audio != "none":
        announce_commands(entry for meeting in selected.values() for entry in meeting.mics.values())
    entries = [
        _make_entry(meeting, hyp, ref, scores, lengths.seconds.get(key, 0.0), cues.get(key))
        for key, meeting in selected.items()
    ]
    report = writer.write(path.resolve().name, entries, scores.protocol if scores else None)
    return _check_audio_errors(report, audio)


def write_run_report(
    writer: ReportWriter,
    meetings: Mapping[str, dict[str, str]],
    recordings: TurnsByRecording,
    failures: Mapping[str, str],
    options: Options,
    uem: Path | None,
    tracks: bool,
    transcript: Path | None,
) -> WrittenReport:
    """Write the report of `diarkit run`. `meetings` has each meeting's microphones, by id."""
    settings = Settings.from_options(options)
    excerpts = read_uem(uem) if uem else {}
    labels = LabelSet({key: Annotation(recording.turns) for key, recording in recordings.items()})
    cues = _attribute_cues(transcript, labels, recordings)
    entries = []
    for key, mics in meetings.items():
        turns, seconds = recordings.get(key, RecordingTurns([]))
        reported_meeting = ReportedMeeting(
            key,
            Annotation(turns),
            system=settings.system.system,
            failure=failures.get(key),
            seconds=seconds,
            cues=cues.get(key),
        )
        regions = excerpts[key].regions if key in excerpts else None
        names = get_track_names(key, mics) if tracks else ()
        entries.append(ReportEntry(reported_meeting, ReportAudioSource(mics, settings, regions, track_names=names)))
    return _check_audio_errors(writer.write(writer.files.page.stem, entries), writer.audio)


def _attribute_cues(
    transcript: str | PathLike[str] | None, hyp: LabelSet, meeting_ids: Collection[str]
) -> Mapping[str, list[Cue]]:
    if transcript is None:
        return {}
    single_meeting = next(iter(meeting_ids)) if len(meeting_ids) == 1 and len(hyp.annotations) != 1 else None
    return attribute_transcript("the turns", hyp, Path(transcript), single_meeting)


def _check_audio_errors(report: WrittenReport, audio: str) -> WrittenReport:
    """Raise FailedMeetings for unreadable audio, or only warn if `audio` is "none". Return `report`."""
    if report.audio_errors and audio != "none":
        raise FailedMeetings(report.audio_errors, f"{report.page} was written without their audio.")
    for key, reason in report.audio_errors.items():
        log.warning("%s: no waveform is shown: %s", key, reason)
    return report


def _resolve_reference(reference: LabelSource | None, data_dir: DataDir | None, hyp: LabelSet) -> LabelSet | None:
    """Return `reference` within the UEM of `data_dir`; by default that of `data_dir`, or else the one in `hyp`."""
    if reference is not None:
        labels = read_reference(reference)
        return replace(labels, data=labels.data or data_dir)
    for source in filter(None, [data_dir, hyp.data]):
        if any(meeting.reference is not None for meeting in source.meetings.values()):
            return read_reference(source)
    return None


def _make_entry(
    meeting: Meeting, hyp: LabelSet, ref: LabelSet | None, scores: Scores | None, seconds: float, cues: list[Cue] | None
) -> ReportEntry:
    key = meeting.id
    result = hyp.meetings.get(key, meeting)
    origin = result.origin
    reported_meeting = ReportedMeeting(
        key,
        hyp.annotations.get(key, Annotation()),
        subdomain=meeting.subdomain or result.subdomain,
        system=origin.system if key in hyp.meetings else "",
        scoring=_extract_scoring(key, ref, scores) if ref and scores and key in scores.recordings else None,
        failure=hyp.failed.get(key),
        seconds=seconds,
        is_missing=key not in hyp.annotations and bool(hyp.annotations),
        cues=cues,
    )
    settings = Settings.from_options({"system": origin.system or None}, origin.settings.get("signal"))
    names = get_track_names(key, meeting.mics) if meeting.tracks else ()
    source = ReportAudioSource(meeting.mics, settings, result.uem, origin.wav, names, uses_first_clock(result))
    return ReportEntry(reported_meeting, replace(source, beamformed=bool(reported_meeting.system)))


def _extract_scoring(key: str, ref: LabelSet, scores: Scores) -> MeetingScoring:
    regions = scores.regions.get(key)
    protocol = replace(scores.protocol, uem="none" if regions is None else "all", clipped=key in scores.clipped)
    reference = ref.annotations.get(key, Annotation())
    return MeetingScoring(
        reference,
        clip_regions(regions, scores.clipped.get(key)),
        protocol,
        scores.recordings[key],
        scores.mappings[key],
    )
