"""Group the recorders that share sound, and put each group on one clock."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from diarkit.audio.blocks import BLOCK_SAMPLES, Audio, resample_blocks
from diarkit.audio.views import SplicedAudio, SplicedSegment, concatenate_excerpts
from diarkit.core.lazy import lazy_property
from diarkit.multichannel.channel_faults import SpeechDetector, has_speech
from diarkit.multichannel.channel_stats import compute_channel_stats
from diarkit.multichannel.envelope import Envelope
from diarkit.multichannel.sync.clock import MAX_SKEW_SAMPLES, AlignedSegment, estimate_skew, find_aligned_segments
from diarkit.timeline import HOP_SAMPLES, SAMPLE_RATE, Mask, split_range, to_frames

MAX_CALL_ECHO_SAMPLES = SAMPLE_RATE // 2  # between tracks, a smaller offset is a call's round-trip delay
MIN_PAUSE_SAMPLES = SAMPLE_RATE // 4  # a shorter jump of the clock is a few lost samples
CONTEXT_SAMPLES = 30 * SAMPLE_RATE  # to each side of a span, from which the detector estimates the levels
MIN_OVERLAP_FRAMES = to_frames(5)  # less overlap is no evidence
MIN_SPEECH_FRACTION = 0.25  # of the time; a speaker with less may only be backchannelling
MIN_RELATIVE_OVERLAP = 0.75  # relative to chance; speakers in a conversation overlap far less


@dataclass
class Recorder:
    name: str
    audio: Audio
    detect: SpeechDetector | None = None
    segments: list[AlignedSegment] = field(default_factory=list)  # how its audio was shifted and resampled, if it was

    @lazy_property
    def channel(self) -> Audio:
        """The channel that is used for matching."""
        if self.audio.channels == 1:
            return self.audio
        stats = compute_channel_stats(self.audio, np.ones(self.audio.frames, bool), self.detect)
        return self.audio.select_channel(stats.best_channel)

    @lazy_property
    def envelope(self) -> Envelope:
        return Envelope(self.channel)

    @property
    def start(self) -> float:
        """The sample on the anchor's clock at which this recorder started."""
        return float(self.segments[0].map_samples(0)) if self.segments else 0.0

    def has_speech_between(self, first: int, last: int) -> bool:
        """Return whether there is speech from sample `first` to `last`; False if there is no detector."""
        if not self.detect or last <= first:
            return False
        lead_samples = min(first, CONTEXT_SAMPLES)
        stop = min(last + CONTEXT_SAMPLES, self.audio.samples)
        speech = self.detect(concatenate_excerpts(self.channel, [(first - lead_samples, stop)]))
        return has_speech(speech[lead_samples // HOP_SAMPLES : (lead_samples + last - first) // HOP_SAMPLES])

    @lazy_property
    def speech(self) -> Mask:
        """The (frames,) speech mask; all false if there is no detector."""
        return self.detect(self.channel) > 0 if self.detect else np.zeros(self.audio.frames, bool)

    def apply_segments(self, segments: list[AlignedSegment]) -> "Recorder":
        return Recorder(self.name, _warp_audio(self.audio, segments), self.detect, segments)


RecorderGroup = dict[int, Recorder]  # by file index; the first entry is the anchor, whose clock the group is on


def gather_group(first: int, recorders: list[Recorder], remaining: set[int], tracks: bool) -> RecorderGroup:
    """Return the `remaining` recorders that match `first`, directly or not, on its clock. Remove them from the set."""
    group = {first: recorders[first]}
    anchors = [first]
    remaining.remove(first)
    for anchor in anchors:
        for index in sorted(remaining):
            aligned = _align_recorder(recorders[index], group[anchor], tracks)
            if aligned:
                group[index] = aligned
                anchors.append(index)
                remaining.remove(index)
    return group


def have_independent_speech(recorder: Recorder, other: Recorder) -> bool:
    """Return whether, if started together, both have much speech that overlaps by chance, as in no conversation."""
    is_active = recorder.envelope.has_activity and other.envelope.has_activity
    if not is_active or recorder.envelope.alternates_with(other.envelope):
        return False
    frame_count = min(len(recorder.speech), len(other.speech))
    first = recorder.speech[:frame_count]
    second = other.speech[:frame_count]
    overlap = first & second
    if overlap.sum() < MIN_OVERLAP_FRAMES or min(first.mean(), second.mean()) < MIN_SPEECH_FRACTION:
        return False
    has_chance_overlap = overlap.mean() > MIN_RELATIVE_OVERLAP * first.mean() * second.mean()
    # Tracks with much crosstalk also overlap, but they share sound and can be aligned.
    return has_chance_overlap and not _align_recorder(other, recorder, tracks=True)


def loses_speech(group: RecorderGroup, recorders: list[Recorder]) -> bool:
    """Return whether any recorder has speech before the anchor started, or while the anchor was paused."""
    return any(
        recorders[index].has_speech_between(first, last)
        for index, aligned in group.items()
        for first, last in [(0, -round(aligned.start)), *((a.last, b.first) for a, b in pairwise(aligned.segments))]
    )


def move_to_earliest_clock(group: RecorderGroup, recorders: list[Recorder], tracks: bool) -> RecorderGroup:
    """Return `group` on the clock of the recorder that started first, with silence inserted for its pauses."""
    for _ in range(2 * len(recorders)):  # the added audio may match a recorder that started even earlier
        index = min(group, key=lambda index: group[index].start)
        pauses = next(filter(None, (_find_pauses(recorder.segments) for recorder in group.values())), [])
        if group[index].start < -MAX_SKEW_SAMPLES:
            anchor = recorders[index]
        elif pauses:
            index, anchor = next(iter(group.items()))
            anchor = Recorder(anchor.name, _insert_silence(anchor.audio, pauses), anchor.detect)
        else:
            break
        candidates = [*recorders[:index], anchor, *recorders[index + 1 :]]
        new_group = gather_group(index, candidates, set(range(len(recorders))), tracks)
        if not new_group.keys() >= group.keys():
            break
        group = new_group
    return group


def _align_recorder(recorder: Recorder, anchor: Recorder, tracks: bool) -> Recorder | None:
    segments = estimate_skew(recorder.channel, anchor.channel)
    if not segments:
        segments = find_aligned_segments(recorder.channel, recorder.envelope, anchor.channel, anchor.envelope)
    if not segments:
        return None
    tolerance = MAX_CALL_ECHO_SAMPLES if tracks else 0
    max_shift = max(segment.max_shift for segment in segments)
    return recorder if max_shift <= tolerance else recorder.apply_segments(segments)


def _warp_audio(audio: Audio, segments: list[AlignedSegment]) -> Audio:
    """Return `audio` with each of the `segments` shifted, and resampled if its drift amounts to a sample."""
    output_pieces: list[SplicedSegment] = []
    for segment in sorted(segments, key=lambda segment: float(segment.map_samples(segment.first))):
        piece = SplicedSegment(round(float(segment.map_samples(segment.first))), audio, segment.first, segment.last)
        if abs(segment.drift) * (segment.last - segment.first) >= 1:
            block_spans = split_range(segment.first, segment.last, BLOCK_SAMPLES)
            blocks = (np.ascontiguousarray(audio.read(*span).T) for span in block_spans)
            stretched = resample_blocks(blocks, SAMPLE_RATE / (1 + segment.drift), audio.channels)
            piece = SplicedSegment(piece.start, stretched, 0, stretched.samples)
        overlap = max((output_pieces[-1].stop if output_pieces else 0) - piece.start, 0)
        if piece.source_start + overlap < piece.source_stop:
            output_pieces.append(piece._replace(start=piece.start + overlap, source_start=piece.source_start + overlap))
    return SplicedAudio(output_pieces, audio.channels, output_pieces[-1].stop if output_pieces else 0)


def _find_pauses(segments: list[AlignedSegment]) -> list[tuple[int, int]]:
    """Return the position and the length, in samples, of each pause of the anchor during `segments`."""
    pauses = []
    for before, after in pairwise(segments):
        position = float(before.map_samples(before.last))
        length = position - float(after.map_samples(before.last))
        if length > MIN_PAUSE_SAMPLES and position > 0:
            pauses.append((round(position), round(length)))
    return sorted(pauses)


def _insert_silence(audio: Audio, pauses: list[tuple[int, int]]) -> Audio:
    output_pieces = []
    first = 0
    inserted_samples = 0
    for position, length in [*pauses, (audio.samples, 0)]:
        output_pieces.append(SplicedSegment(first + inserted_samples, audio, first, min(position, audio.samples)))
        first = output_pieces[-1].source_stop
        inserted_samples = inserted_samples + length
    return SplicedAudio(output_pieces, audio.channels, output_pieces[-1].stop)
