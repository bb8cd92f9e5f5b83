"""The page of one meeting."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from diarkit.formats.origin import compute_digest
from diarkit.formats.rttm import Annotation, format_rttm_lines, sanitize_field
from diarkit.report.render import render_template
from diarkit.report.sound import AudioSummary, compute_delay_range, serialize_audio_summary, shorten_channel_names
from diarkit.report.speaker_statistics import COLOURS, SpeakerStatistics, SpeechStatistics, compute_speech_statistics
from diarkit.report.transcript import serialize_transcript
from diarkit.scoring.error_segments import ERROR_KINDS, ErrorSegment, find_error_segments, find_worst_windows
from diarkit.scoring.scores import ScoringProtocol
from diarkit.scoring.sweep import sweep_boundaries
from diarkit.scoring.tally import Tally
from diarkit.timeline import Region, Turn, collect_name_confidences, merge_regions
from diarkit.transcripts.cues import Cue


class MeetingScoring(NamedTuple):
    """The scorer's inputs and results for one meeting."""

    reference: Annotation
    regions: list[Region] | None
    protocol: ScoringProtocol
    tally: Tally
    mapping: dict[str, str]


@dataclass(frozen=True)
class ReportedMeeting:
    """A meeting with its diarization result."""

    id: str
    hypothesis: Annotation
    subdomain: str | None = None
    system: str = ""
    scoring: MeetingScoring | None = None
    failure: str | None = None
    seconds: float = 0.0  # if known without the audio
    is_missing: bool = False  # whether it is absent from the hypothesis, as opposed to silent
    cues: Sequence[Cue] | None = None  # its transcript, with the speakers

    def get_duration(self, audio_summary: AudioSummary | None) -> float:
        turns = [*self.hypothesis.turns, *(self.scoring.reference.turns if self.scoring else ())]
        return max([audio_summary.seconds if audio_summary else self.seconds, *(turn.end for turn in turns)])


class PageContext(NamedTuple):
    """The links and notes of a meeting's page."""

    audio_url: str | None  # of a file, or a data URL
    audio_note: str  # where the audio is, or why there is none
    note: str
    index_url: str | None  # the URL of the list of meetings
    stem: str  # of the files that the page saves


class Lane(NamedTuple):
    """A hypothesis speaker and the reference speaker mapped to it; either may be None."""

    speaker: SpeakerStatistics | None
    reference: SpeakerStatistics | None
    errors: dict[str, float]  # seconds by kind: miss and confusion of `reference`, false alarm of `speaker`
    absence: str | None  # the reason why `speaker` is None


def render_meeting_page(meeting: ReportedMeeting, audio_summary: AudioSummary | None, page: PageContext) -> bytes:
    turns = meeting.hypothesis.turns
    statistics = compute_speech_statistics(turns)
    scoring = meeting.scoring
    duration = meeting.get_duration(audio_summary)
    errors = _find_errors(meeting.hypothesis, scoring) if scoring else []
    lanes = _build_lanes(statistics, scoring, errors)
    names = [lane.speaker and lane.speaker.name for lane in lanes]
    rttm_rows = (line.text.split() for line in meeting.hypothesis.lines)
    data = {
        "length": max(duration, 1.0),
        "lanes": _serialize_lanes(lanes, turns),
        "colours": COLOURS,
        "scored": bool(scoring),
        "mistakes": _serialize_errors(errors, lanes),
        "unscored": _find_unscored_regions(scoring, duration) if scoring else [],
        "sound": audio_summary and serialize_audio_summary(audio_summary),
        "transcript": None if meeting.cues is None else serialize_transcript(meeting.cues, names, f"{page.stem}.txt"),
        "rttm": {
            "id": sanitize_field(meeting.id),
            "name": f"{page.stem}.named.rttm",
            "others": [" ".join(row) for row in rttm_rows if row[0].upper() not in ("SPEAKER", "SPKR-INFO")],
            "digest": compute_digest([meeting.id, format_rttm_lines(meeting.id, sorted(turns)), names]),
        },
    }
    channels = audio_summary and audio_summary.channels
    return render_template(
        "meeting.html",
        meeting=meeting,
        page=page,
        statistics=statistics,
        lanes=lanes,
        duration=duration,
        audio_summary=audio_summary,
        has_confidences=any(turn.confidence is not None for turn in turns),
        short_names=channels and shorten_channel_names(channels),
        delay_range=channels and compute_delay_range(channels),
        worst_windows=find_worst_windows(errors),
        data=data,
    )


def _find_errors(hypothesis: Annotation, scoring: MeetingScoring) -> list[ErrorSegment]:
    protocol = scoring.protocol
    intervals = sweep_boundaries(
        scoring.reference, hypothesis.turns, scoring.regions, protocol.collar, protocol.skip_overlap
    )
    return find_error_segments(intervals, scoring.mapping)


def _build_lanes(
    statistics: SpeechStatistics, scoring: MeetingScoring | None, errors: Iterable[ErrorSegment]
) -> list[Lane]:
    unmapped = (
        {speaker.name: speaker for speaker in compute_speech_statistics(scoring.reference.turns).speakers}
        if scoring
        else {}
    )
    mapped = {hyp: unmapped.pop(ref) for ref, hyp in scoring.mapping.items()} if scoring else {}
    pairs: list[tuple[SpeakerStatistics | None, SpeakerStatistics | None]] = [
        *((speaker, mapped.get(speaker.name)) for speaker in statistics.speakers),
        *((None, reference) for reference in unmapped.values()),
    ]
    seconds: dict[tuple[str, str | None], float] = defaultdict(float)
    for error in errors:
        seconds[error.kind, error.reference or error.hypothesis] += error.end - error.start
    lanes = []
    for speaker, reference in pairs:
        owners = {"miss": reference, "false_alarm": speaker, "confusion": reference}
        lane_errors = {kind: seconds[kind, owner.name] for kind, owner in owners.items() if owner}
        absence = None if speaker else "not found" if any(lane_errors.values()) else "not scored"
        lanes.append(Lane(speaker, reference, lane_errors, absence))
    return lanes


def _round_regions(regions: Iterable[Region]) -> list[Region]:
    return [(round(start, 3), round(end, 3)) for start, end in regions]


def _serialize_lanes(lanes: Sequence[Lane], turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """Return the lanes' JSON. A turn is [start, end, confidence]; adjacent turns merge with the minimum confidence."""
    rows_by_speaker: dict[str, list[list[Any]]] = {
        lane.speaker.name: [[*region, None] for region in _round_regions(lane.speaker.regions)]
        for lane in lanes
        if lane.speaker
    }
    name_confidences = collect_name_confidences(turns)
    for turn in turns:
        if turn.confidence is not None and turn.end > turn.start:
            rows = rows_by_speaker[turn.speaker]
            merged_turn = rows[bisect_right(rows, round(turn.start, 3), key=lambda row: row[0]) - 1]
            merged_turn[2] = turn.confidence if merged_turn[2] is None else min(merged_turn[2], turn.confidence)
    return [
        {
            "name": speaker and speaker.name,
            "nameConfidence": speaker and name_confidences.get(speaker.name),
            "colour": speaker and speaker.colour,
            "turns": rows_by_speaker[speaker.name] if speaker else [],
            "absence": absence,
            "reference": reference and reference.name,
            "spoken": _round_regions(reference.regions if reference else ()),
        }
        for speaker, reference, _, absence in lanes
    ]


def _serialize_errors(errors: Sequence[ErrorSegment], lanes: Sequence[Lane]) -> dict[str, list[list[float | None]]]:
    """Return [start, end, reference speaker's lane, hypothesis speaker's lane] for each error, by kind."""
    ref_lanes: dict[str | None, int] = {
        lane.reference.name: index for index, lane in enumerate(lanes) if lane.reference
    }
    hyp_lanes: dict[str | None, int] = {lane.speaker.name: index for index, lane in enumerate(lanes) if lane.speaker}
    data: dict[str, list[list[float | None]]] = {kind: [] for kind in ERROR_KINDS}
    for error in errors:
        start, end, reference, hypothesis = error
        data[error.kind].append([round(start, 3), round(end, 3), ref_lanes.get(reference), hyp_lanes.get(hypothesis)])
    return data


def _find_unscored_regions(scoring: MeetingScoring, duration: float) -> list[Region]:
    """Return the regions outside the UEM or under NOSCORE lines. Collars and skipped overlap are shown as correct."""
    inside = [(0.0, duration)] if scoring.regions is None else merge_regions(scoring.regions)
    outside = zip([0.0, *(end for _, end in inside)], [*(start for start, _ in inside), duration], strict=True)
    return _round_regions(
        merge_regions((start, min(end, duration)) for start, end in [*outside, *scoring.reference.noscore])
    )
