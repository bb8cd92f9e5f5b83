"""`diarkit attribute`: match a transcript to its meeting's turns, and assign a speaker to each word."""

import heapq
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from diarkit.core.arguments import check_argument_types
from diarkit.datadir.ids import sanitize_id
from diarkit.errors import FailedMeetings, InputError, format_name_list
from diarkit.formats.output_files import check_overwrite
from diarkit.formats.rttm import Annotation
from diarkit.formats.text import join_lines, write_lines
from diarkit.report.speaker_statistics import compute_speech_statistics
from diarkit.stages.label_sets import (
    ANONYMOUS_ID,
    LabelSet,
    LabelSource,
    check_meeting_ids,
    list_label_files,
    read_hypothesis,
)
from diarkit.timeline import Turn, merge_regions
from diarkit.transcripts.attribution import assign_speakers, compute_overlap_scores
from diarkit.transcripts.ctm import CtmRecording
from diarkit.transcripts.cues import Cue, Word, group_into_cues
from diarkit.transcripts.files import FORMATS_BY_SUFFIX, format_transcript, read_transcript
from diarkit.transcripts.minutes import AttributedTranscripts, Transcripts
from diarkit.transcripts.whisper import parse_whisper_result, to_json_values

log = logging.getLogger(__name__)

Transcript = str | PathLike[str] | Mapping[str, Any] | Iterable[Any]

MAX_TURN_DISTANCE_SECONDS = 2.0  # beyond this distance from every turn, the nearest speaker is unreliable


@check_argument_types
def attribute(hypothesis: LabelSource, transcript: Transcript, *, meeting: str | None = None) -> AttributedTranscripts:
    """Return a transcript's cues by meeting, each with its `speaker`. `.segments` has them as Whisper-style dicts.

    `transcript` is a CTM, Whisper JSON, SRT or WebVTT file; the result of Whisper or WhisperX; or the segments of
    faster-whisper. `hypothesis` is as for `score`. `meeting` says which of its meetings the transcript is of, or picks
    one from a CTM.
    """
    return attribute_transcript(hypothesis, read_hypothesis(hypothesis), transcript, meeting)


def attribute_transcript(
    hypothesis: LabelSource, hyp: LabelSet, transcript: Transcript, meeting: str | None
) -> AttributedTranscripts:
    """Like `attribute`, with `hyp` already read. `hypothesis` only names its source in error messages."""
    if meeting is not None and hyp.annotations:
        check_meeting_ids(
            [meeting], hyp.annotations, hypothesis if isinstance(hypothesis, str | PathLike) else "the turns"
        )
    if isinstance(transcript, str | PathLike):
        path = Path(transcript)
        parsed = read_transcript(path)
    else:
        path = Path("transcript")
        parsed = parse_whisper_result(to_json_values(_unwrap_segments(transcript)), str(path))
    hyp.assign_anonymous_turns(parsed if isinstance(parsed, dict) and not meeting else ())
    if isinstance(parsed, dict):
        cues_by_meeting = _group_ctm_by_meeting(parsed, hyp, meeting, path)
    else:
        cues_by_meeting = {meeting or _infer_meeting(path, hyp): parsed}
    failures = {key: reason for key, reason in hyp.failed.items() if key in cues_by_meeting}
    if failures:
        raise FailedMeetings(failures, "Run them again, or pick another meeting with --meeting.")
    if not any(cues_by_meeting.values()):
        log.warning("%s: no words in it", path)
    result = AttributedTranscripts()
    for key, cues in cues_by_meeting.items():
        name = key or path.stem
        turns = hyp.annotations.get(key, Annotation()).turns
        cues = close_open_cues(cues, turns)
        _warn_of_distant_words(name, cues, turns)
        result[name] = assign_speakers(cues, turns)
        result.speaker_seconds[name] = {
            speaker.name: speaker.seconds for speaker in compute_speech_statistics(turns).speakers
        }
    return result


@check_argument_types
def to_transcript(transcripts: Transcripts, to: str = "text") -> str:
    """Format the result of `attribute` as the contents of a file. `to` is text, md, srt, vtt or json."""
    return join_lines(format_transcript(transcripts, to))


def attribute_to_file(
    hypothesis: Path, transcript: Path, output: Path, to: str | None, meeting: str | None, force: bool
) -> None:
    to = to or FORMATS_BY_SUFFIX.get(output.suffix.lower())
    if not to:
        raise InputError(f"{output}: name the format with --to, or by a suffix: {', '.join(FORMATS_BY_SUFFIX)}")
    hyp = read_hypothesis(hypothesis)
    lines = format_transcript(attribute_transcript(hypothesis, hyp, transcript, meeting), to)
    check_overwrite(output, lines, [*list_label_files(hypothesis, hyp), transcript], force)
    write_lines(output, lines)


def close_open_cues(cues: list[Cue], turns: list[Turn]) -> list[Cue]:
    """Replace each infinite cue end with the end of the last turn."""
    speech_end = max((turn.end for turn in turns), default=0)
    return [cue._replace(end=max(cue.start, speech_end)) if cue.end == math.inf else cue for cue in cues]


def _unwrap_segments(result: Any) -> Any:
    """Return the segments of faster-whisper's (segments, info) pair, or any other `result` unchanged."""
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Iterator | list):
        return result[0]
    return result


def _infer_meeting(path: Path, hyp: LabelSet) -> str:
    """Return the meeting that `path` is named after (`m.json`, `m.wav.srt`, `m.en.vtt`), or else the only one."""
    for key in path.stem, sanitize_id(path.stem), sanitize_id(Path(path.stem).stem):
        if key in hyp.annotations:
            return key
    if len(hyp.annotations) > 1:
        raise InputError(
            f"{path}: say with --meeting which meeting this is of: {format_name_list(sorted(hyp.annotations))}"
        )
    return next(iter(hyp.annotations), ANONYMOUS_ID)


def _group_ctm_by_meeting(
    ctm: Mapping[str, CtmRecording], hyp: LabelSet, meeting: str | None, path: Path
) -> dict[str, list[Cue]]:
    locations = _index_ctm_ids(hyp)
    if len(ctm) == 1 and (meeting or ANONYMOUS_ID in locations) and not locations.keys() & ctm:
        locations = dict.fromkeys(ctm, (meeting or ANONYMOUS_ID, 0.0))
    if ctm and locations and not locations.keys() & ctm:
        key, first_recording = next(iter(ctm.items()))
        message = f"no id in this CTM is a meeting of the hypothesis: it has {key!r}, not {min(locations)!r}"
        if len(ctm) == len(hyp.annotations) == 1:
            message += f"; if it is the same recording, add --meeting {min(hyp.annotations)}"
        raise first_recording.line.make_error(message)
    cues: dict[str, list[Cue]] = {}
    for key, recording in sorted(ctm.items(), key=lambda item: locations.get(item[0], (item[0], 0.0))):
        meeting_id, offset = locations.get(key, (key, 0.0))
        if meeting in (None, meeting_id):
            cues.setdefault(meeting_id, []).extend(_make_ctm_cues(key, recording, offset))
    return cues


def _make_ctm_cues(key: str, recording: CtmRecording, offset: float) -> Iterable[Cue]:
    """Return the cues of one CTM id in time order. NIST sorts a CTM by channel first, so channels are interleaved."""
    streams = [recording.words] if _is_sorted(recording.words) else list(recording.channels.values())
    if not all(map(_is_sorted, streams)):
        log.warning("%s: the words of %s are not in time order, and are left as they are", recording.line.path, key)
        streams = [recording.words]
    if offset:
        streams = [
            [Word(start + offset, end + offset, text, confidence) for start, end, text, confidence in words]
            for words in streams
        ]
    return heapq.merge(*map(group_into_cues, streams), key=lambda cue: cue.start)


def _is_sorted(words: list[Word]) -> bool:
    return all(before.start <= after.start for before, after in pairwise(words))


def _index_ctm_ids(hyp: LabelSet) -> dict[str, tuple[str, float]]:
    """Map each valid CTM id (of a meeting, a microphone or an utterance) to its meeting and its time offset."""
    locations: dict[str, tuple[str, float]] = {}
    for key, meeting in hyp.meetings.items():
        locations |= dict.fromkeys(meeting.mics, (key, 0.0))
        locations |= {utterance.id: (key, utterance.start) for utterance in meeting.utterances}
    return locations | {key: (key, 0.0) for key in hyp.annotations}


def _warn_of_distant_words(meeting: str, cues: list[Cue], turns: list[Turn]) -> None:
    spans = [span for cue in cues for span in cue.words or [cue]]
    if not spans:
        return
    speech = merge_regions(turn[:2] for turn in turns)
    if not speech:
        log.warning("%s: the hypothesis has no turns, so no word has a speaker", meeting)
        return
    distant_count = int((compute_overlap_scores(spans, [speech]) < -MAX_TURN_DISTANCE_SECONDS).sum())
    if distant_count:
        message = "%s: %d of %d words or cues lie over %g s from any turn"
        log.warning(message, meeting, distant_count, len(spans), MAX_TURN_DISTANCE_SECONDS)
