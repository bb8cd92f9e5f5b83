"""Align the files of a meeting to one clock. Files that are already synchronous are returned unchanged."""

import logging
import re
from itertools import combinations

from diarkit.audio.blocks import Audio
from diarkit.audio.views import SplicedAudio, StackedAudio
from diarkit.errors import AudioError
from diarkit.multichannel.channel_faults import SpeechDetector
from diarkit.multichannel.sync.clock import MAX_SKEW_SAMPLES, AlignedSegment, count_clock_jumps
from diarkit.multichannel.sync.recorders import (
    Recorder,
    RecorderGroup,
    gather_group,
    have_independent_speech,
    loses_speech,
    move_to_earliest_clock,
)
from diarkit.timeline import SAMPLE_RATE

log = logging.getLogger(__name__)

MIN_ALIGN_SAMPLES = 4 * SAMPLE_RATE  # shorter audio cannot be matched, and is left unchanged
MIN_REPORTED_LOSS_SAMPLES = SAMPLE_RATE  # a smaller loss at the start is not logged
MAX_FALSE_START_SAMPLES = 15 * SAMPLE_RATE
MAX_FALSE_START_FRACTION = 0.25  # of the longest file
JOIN_HINT = (
    "If one follows the other, join them (`sox first.wav second.wav whole.wav`), or name them "
    "x@part1.wav and x@part2.wav to have them joined"
)


class RetimedMicrophones(StackedAudio):
    """Microphones that are not on the first file's clock, because that would lose speech."""


def align_recordings(
    mics: Audio, tracks: bool = False, detect: SpeechDetector | None = None, first_clock: bool | None = True
) -> Audio:
    """Return the files of `mics` on one clock.

    Args:
        mics: the files.
        tracks: whether each file has one speaker. Tracks need not share any sound, so one that matches no other is left
            unchanged; an unmatched microphone is excluded.
        detect: a speech detector.
        first_clock: True for the times of the first file; False for those of the recorder that started first; None for
            the first file's unless that loses speech, as found by `detect`.
    """
    if not isinstance(mics, StackedAudio) or not mics.names or mics.samples < MIN_ALIGN_SAMPLES:
        return mics
    recorders = [Recorder(name, part, detect) for name, part in zip(mics.names, mics.parts, strict=True)]
    if tracks:
        groups = [gather_group(0, recorders, set(range(len(recorders))), tracks=True)]
    else:
        groups = _group_recorders(recorders)
    speech_groups = _filter_speech_groups(groups, recorders)
    group = _choose_meeting_group(speech_groups or _filter_active_groups(groups, recorders) or groups)
    first = min(group)
    unmatched = [
        index
        for index, recorder in enumerate(recorders)
        if index not in group and (tracks or _should_keep_unmatched(recorder, group[first]))
    ]
    if first_clock is False or (first_clock is None and loses_speech(group, recorders)):
        group = move_to_earliest_clock(group, recorders, tracks)
    anchor = next(iter(group.values()))
    first_start = group[first].start
    is_retimed = anchor is not recorders[first]
    if tracks:
        _check_not_consecutive(recorders, group)
    else:
        _check_excluded_speech([other for other in speech_groups if not other.keys() & {*group, *unmatched}], group)
    _log_alignment(group, anchor, bool(first_clock))
    if is_retimed:
        _log_clock_change(anchor, group[first], paused=anchor is not recorders[next(iter(group))])
    for index in set(unmatched) - group.keys():  # these start with the first file
        recorder = recorders[index]
        if first_start:
            recorder = recorder.apply_segments([AlignedSegment(0, recorder.audio.samples, first_start)])
        group[index] = recorder
    _log_excluded(recorders, group, anchor)
    parts = [group.get(index) for index in range(len(recorders))]
    if all(part is recorder for part, recorder in zip(parts, recorders, strict=True)):
        return mics
    # An excluded file keeps its index as silence, so that the columns of the delays match wav.scp.
    audio = [
        part.audio if part else SplicedAudio([], old.channels, 0) for part, old in zip(parts, mics.parts, strict=True)
    ]
    return (RetimedMicrophones if is_retimed else StackedAudio)(audio, [part.name if part else "" for part in parts])


def _group_recorders(recorders: list[Recorder]) -> list[RecorderGroup]:
    """Partition `recorders` into groups that share no sound with each other."""
    groups = []
    remaining = set(range(len(recorders)))
    while remaining:
        groups.append(gather_group(min(remaining), recorders, remaining, tracks=False))
    return groups


def _filter_active_groups(groups: list[RecorderGroup], recorders: list[Recorder]) -> list[RecorderGroup]:
    """Return the groups with more than stationary noise. A single group is returned without being measured."""
    if len(groups) == 1:
        return groups
    return [group for group in groups if any(recorders[index].envelope.has_activity for index in group)]


def _filter_speech_groups(groups: list[RecorderGroup], recorders: list[Recorder]) -> list[RecorderGroup]:
    active_groups = _filter_active_groups(groups, recorders)
    if len(active_groups) == 1:
        return active_groups
    return [
        group
        for group in active_groups
        if any(recorders[index].has_speech_between(0, recorders[index].audio.samples) for index in group)
    ]


def _choose_meeting_group(groups: list[RecorderGroup]) -> RecorderGroup:
    """Return the first group with several files, or else the first group; false starts are skipped."""
    longest = max(groups, key=_get_max_samples)
    candidates = [group for group in groups if not _is_false_start(group, longest)]
    return next((group for group in candidates if len(group) > 1), candidates[0])


def _get_max_samples(group: RecorderGroup) -> int:
    return max(recorder.audio.samples for recorder in group.values())


def _is_false_start(group: RecorderGroup, meeting: RecorderGroup) -> bool:
    return _get_max_samples(group) < min(MAX_FALSE_START_SAMPLES, MAX_FALSE_START_FRACTION * _get_max_samples(meeting))


def _should_keep_unmatched(recorder: Recorder, anchor: Recorder) -> bool:
    """Return whether `recorder` is the other side of a call, or `anchor` has nothing to match against."""
    has_similar_length = abs(recorder.audio.samples - anchor.audio.samples) <= SAMPLE_RATE
    return not anchor.envelope.has_activity or (
        has_similar_length and recorder.envelope.alternates_with(anchor.envelope)
    )


def _check_excluded_speech(speech_groups: list[RecorderGroup], meeting: RecorderGroup) -> None:
    """Raise AudioError if speech would be excluded, except a false start or one stray file beside matching ones."""
    for group in speech_groups:
        index, recorder = next(iter(group.items()))
        # Files whose names differ only in digits are from one recorder, unless some of them match each other.
        series = [
            other_index
            for other_index, other in meeting.items()
            if _mask_digits(other.name) == _mask_digits(recorder.name)
        ]
        if _is_false_start(group, meeting):
            is_error = len(series) == 1 and series[0] < index
        else:
            is_error = len(series) == 1 or len(meeting) == 1 or len(group) > 1
        if is_error:
            partner = series[0] if series else min(meeting)
            names = [name for _, name in sorted([(index, recorder.name), (partner, meeting[partner].name)])]
            raise AudioError(
                f"{' and '.join(names)} both hold speech but share no sound, so one of them would be lost. "
                f"{JOIN_HINT}. For files of one person each, there is --tracks. "
                "Otherwise leave out the one that does not belong"
            )


def _check_not_consecutive(recorders: list[Recorder], matched: RecorderGroup) -> None:
    """Raise AudioError if unmatched tracks are one recorder's consecutive files, which would become two speakers."""
    for (a, first), (b, second) in combinations(enumerate(recorders), 2):
        if _mask_digits(first.name) != _mask_digits(second.name) or {a, b} <= matched.keys():
            continue
        if have_independent_speech(matched.get(a, first), matched.get(b, second)):
            raise AudioError(
                f"{first.name} and {second.name} seem to be consecutive files of one recorder: they share no sound, "
                f"and as tracks they would talk over each other throughout. {JOIN_HINT}. "
                "If they are two people who did talk at once, give the files names that differ in more than a number"
            )


def _mask_digits(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _log_alignment(group: RecorderGroup, anchor: Recorder, first_clock: bool) -> None:
    for _, recorder in sorted(group.items()):
        segments = recorder.segments
        if not segments:
            continue
        ppm = -1e6 * max(segments, key=lambda segment: segment.last - segment.first).drift
        message = (
            f"{recorder.name} is aligned: it started {abs(recorder.start) / SAMPLE_RATE:.2f} s "
            f"{'after' if recorder.start >= 0 else 'before'} {anchor.name}, "
            f"and its clock is {abs(ppm):.1f} ppm {'slow' if ppm < 0 else 'fast'}"
        )
        jump_count = count_clock_jumps(segments)
        if jump_count:
            message += f"; one of the two was paused, or lost samples ({jump_count} times)"
        if first_clock and recorder.start < -MIN_REPORTED_LOSS_SAMPLES:
            message += (
                f". Times are those of {anchor.name}, as are those of any UEM, reference or segments, so what came "
                "before it is left out; to keep it, put first the file that started first"
            )
        is_skew = max(segment.max_shift for segment in segments) <= MAX_SKEW_SAMPLES and not ppm
        log.log(logging.INFO if is_skew else logging.WARNING, "%s", message)


def _log_clock_change(anchor: Recorder, first: Recorder, paused: bool) -> None:
    offset = "" if anchor is first else f", which started {first.start / SAMPLE_RATE:.2f} s before {first.name}"
    pauses = ", with its pauses put back" if paused else ""
    log.warning("times are those of %s%s%s, so that no speech is lost", anchor.name, offset, pauses)


def _log_excluded(recorders: list[Recorder], group: RecorderGroup, anchor: Recorder) -> None:
    for index, recorder in enumerate(recorders):
        if index in group:
            continue
        if not recorder.envelope.has_activity:
            reason = "it holds only a steady noise" if recorder.envelope.is_nonsilent.any() else "it is silent"
        elif _is_false_start({index: recorder}, group):
            seconds = recorder.audio.samples / SAMPLE_RATE
            reason = f"it shares no sound with the others, and at {seconds:.1f} s is taken for a false start"
        else:
            reason = "it shares no sound with the others (for files of one person each, there is --tracks)"
        if index == 0:
            reason += f"; times are those of {anchor.name}"
        log.warning("%s is left out: %s", recorder.name, reason)
