"""Estimate the offset and the drift between two recorders' clocks, from the sound that both recorded.

The envelopes give the offset to 20 ms, however large it is. GCC-PHAT then confirms it, and gives the drift. Frames are
of 20 ms. The anchor is the recorder whose clock is the reference.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from diarkit.audio.blocks import Audio
from diarkit.multichannel.envelope import (
    FRAME_SAMPLES,
    Envelope,
    are_envelopes_synchronous,
    cross_correlate,
    slice_with_padding,
)
from diarkit.multichannel.gcc_phat import PROBE_SAMPLES, probe_delays
from diarkit.timeline import SAMPLE_RATE, Floats, Labels, Span, split_range

MAX_DRIFT = 300e-6
CHUNK_FRAMES = 400  # that are matched at a time
MAX_CHUNKS = 240
SKEW_PROBE_COUNTS = (24, 96)
MAX_PROBES = 240
SEARCH_DEPTH = 4  # bisections of a span that has no match as a whole
CANDIDATE_COUNT = 3  # offsets that are tried for each span
MIN_MATCHED_FRACTION = 0.25  # of the activity that two recorders would have in common
MIN_CANDIDATE_SIGMAS = 3.0  # in standard deviations of the cross-correlation
MIN_CHUNK_CORRELATION = 0.25
MIN_SIGNIFICANT_FRACTION = 0.15  # of the probes, in a true match
MIN_CONSISTENT_FRACTION = 0.03  # of the pairs of significant probes, in a true match
MAX_ACOUSTIC_SAMPLES = 0.012 * SAMPLE_RATE  # an offset up to this may be acoustic propagation
MAX_SKEW_SAMPLES = 0.045 * SAMPLE_RATE  # and up to this, the skew between the channels of one device
DELAY_TOLERANCES = np.array([1.0, 2.0, 4.0, 8.0])  # samples by which a talker's delay may vary over time
# Near an offset of 0, a drift needs this ratio of votes over no drift, and must accumulate this many samples.
MIN_DRIFT_VOTE_RATIO = 1.5
MIN_DRIFT_SAMPLES = 16
CHANCE_VOTE_MARGIN = 8.0  # by chance, the vote ratio may reach 1 + this / sqrt(probe count)


class AlignedSegment(NamedTuple):
    """The recorder's samples `first` to `last`, with no break in either clock.

    Its sample `s` is the anchor's sample `map_samples(s)`.
    """

    first: int
    last: int
    offset: float
    drift: float = 0.0

    def map_samples(self, samples: Floats | Labels | int) -> Floats:
        return self.offset + np.multiply(samples, 1 + self.drift)

    @property
    def max_shift(self) -> float:
        """The largest shift of any sample, in samples."""
        return max(abs(self.offset + self.drift * sample) for sample in (self.first, self.last))


def estimate_skew(audio: Audio, anchor: Audio) -> list[AlignedSegment] | None:
    """Return the one segment if both channels are from one device, or else None. This avoids the full search."""
    last_start = min(audio.samples, anchor.samples) - PROBE_SAMPLES
    for probe_count in SKEW_PROBE_COUNTS:
        start_count = min(probe_count, max(2 * last_start // PROBE_SAMPLES, 1))
        starts = np.linspace(0, max(last_start, 0), start_count, dtype=int)
        lags, heights = probe_delays(audio, anchor, starts, starts)
        is_significant = (heights != 0) & (np.abs(lags) <= MAX_SKEW_SAMPLES)
        if is_significant.any():  # chance peaks are scattered over that range
            is_significant &= np.abs(lags - np.median(lags[is_significant])) <= MAX_ACOUSTIC_SAMPLES
        offset = _estimate_clock_offset(-lags[is_significant]) if is_significant.sum() >= 4 else 0.0
        segments = [AlignedSegment(0, audio.samples, offset)]
        is_consistent = all(part.sum() >= 2 for part in np.array_split(is_significant, 3))
        times = starts[is_significant]
        weights = np.abs(heights[is_significant])
        if is_consistent and not _has_drift(times, lags[is_significant], weights, MIN_DRIFT_VOTE_RATIO):
            return segments
        # In the far field reverberation blurs the phase, so equal lengths and synchronous envelopes suffice.
        if not is_consistent and audio.samples == anchor.samples and are_envelopes_synchronous(audio, anchor):
            return segments
    return None


def _estimate_clock_offset(offsets: Labels) -> float:
    """Return the median of `offsets`, or 0 if acoustic propagation can explain it."""
    offset = float(np.median(offsets))
    return offset if abs(offset) > MAX_ACOUSTIC_SAMPLES else 0.0


def find_aligned_segments(
    audio: Audio, envelope: Envelope, anchor: Audio, anchor_envelope: Envelope
) -> list[AlignedSegment]:
    """Return the segments that map `audio` to the clock of `anchor`: t_anchor = offset + (1 + drift) t, in samples.

    There is usually one, for all of the audio; several if either recorder was paused; none if the two share no sound.

    Args:
        audio: one channel of the recorder to align, with its `envelope`.
        anchor: one channel of the reference recorder, with its `anchor_envelope`.
    """
    if not (envelope.has_activity and anchor_envelope.has_activity):
        return []
    search = _AlignmentSearch(audio, envelope, anchor, anchor_envelope)
    segments = list(search.find_segments((0, len(envelope.power)), (0, len(anchor_envelope.power)), SEARCH_DEPTH))

    def count_common_frames() -> int:
        return sum(len(_find_common_activity(segment, envelope, anchor_envelope)) for segment in segments)

    matched_frame_count = count_common_frames()
    for index in range(1, len(segments)):
        pair = segments[index - 1], segments[index]
        segments[index - 1 : index + 1] = _refine_boundary(*pair, envelope, anchor_envelope)
    if segments:
        segments[0] = segments[0]._replace(first=0)
        segments[-1] = segments[-1]._replace(last=audio.samples)
    # Two meetings may share a jingle, or a clip that was played in both.
    if matched_frame_count < MIN_MATCHED_FRACTION * count_common_frames():
        return []
    return [segment for segment in segments if segment.last > segment.first]


def _find_common_activity(segment: AlignedSegment, envelope: Envelope, anchor_envelope: Envelope) -> Labels:
    """Return the recorder's frames in `segment` at which both recorders are active."""
    frames = np.arange(segment.first // FRAME_SAMPLES, min(segment.last // FRAME_SAMPLES, len(envelope.is_active)))
    anchor_frames = np.rint(segment.map_samples(frames * FRAME_SAMPLES) / FRAME_SAMPLES).astype(int)
    in_range = (anchor_frames >= 0) & (anchor_frames < len(anchor_envelope.is_active))
    frames = frames[in_range]
    return frames[envelope.is_active[frames] & anchor_envelope.is_active[anchor_frames[in_range]]]


class _AlignmentSearch(NamedTuple):
    audio: Audio
    envelope: Envelope
    anchor: Audio
    anchor_envelope: Envelope

    def find_segments(self, span: Span, anchor_span: Span, depth: int) -> Iterator[AlignedSegment]:
        """Yield the segments within these frame spans, in order. Recurse into the frames before and after each."""
        start, stop = span
        anchor_start, anchor_stop = anchor_span
        offsets = self._find_candidate_offsets(span, anchor_span)
        coarse_segments = filter(None, (self._fit_coarse_segment(start, stop, offset) for offset in offsets))
        segment = next(filter(None, map(self._refine_segment, coarse_segments)), None)
        if segment:
            first = segment.first // FRAME_SAMPLES
            last = segment.last // FRAME_SAMPLES
            anchor_first = int(segment.map_samples(segment.first)) // FRAME_SAMPLES
            anchor_last = int(segment.map_samples(segment.last)) // FRAME_SAMPLES
            if min(first - start, anchor_first - anchor_start) >= CHUNK_FRAMES:
                yield from self.find_segments((start, first), (anchor_start, anchor_first), depth)
            yield segment
            if min(stop - last, anchor_stop - anchor_last) >= CHUNK_FRAMES:
                yield from self.find_segments((last, stop), (anchor_last, anchor_stop), depth)
        elif depth and stop - start >= 4 * CHUNK_FRAMES:
            middle = (start + stop) // 2
            for half in (start, middle), (middle, stop):
                for segment in self.find_segments(half, (anchor_start, anchor_stop), depth - 1):
                    anchor_last = int(segment.map_samples(segment.last)) // FRAME_SAMPLES
                    anchor_start = max(anchor_start, anchor_last - CHUNK_FRAMES)
                    yield segment

    def _find_candidate_offsets(self, *spans: Span) -> Iterator[int]:
        """Yield the most likely offsets in frames, on a grid coarse enough that drift does not blur them."""
        stride = 1 << int(np.log2(max(1, MAX_DRIFT * min(stop - start for start, stop in spans))))
        start, stop = (frame // stride for frame in spans[0])
        anchor_start, anchor_stop = (frame // stride for frame in spans[1])
        deltas = self.envelope.get_deltas(stride)[start:stop]
        anchor_deltas = self.anchor_envelope.get_deltas(stride)[anchor_start:anchor_stop]
        if not (len(deltas) and len(anchor_deltas)):
            return
        padded = slice_with_padding(anchor_deltas, -len(deltas), len(anchor_deltas) + len(deltas))
        products = cross_correlate(deltas, padded)
        threshold = MIN_CANDIDATE_SIGMAS * products.std()
        for _ in range(CANDIDATE_COUNT):
            best = int(products.argmax())
            if products[best] > threshold:
                yield (best - len(deltas) - start + anchor_start) * stride
                products[max(best - 5, 0) : best + 6] = 0

    def _fit_coarse_segment(self, start: int, stop: int, offset: int) -> AlignedSegment | None:
        """Fit a line through the chunks' offsets. Return the segment from its first inlier to its last."""
        radius = 10 + int(2 * MAX_DRIFT * (stop - start))
        start = max(start, -offset - radius)
        stop = min(stop, len(self.anchor_envelope.power) - offset + radius)
        length = stop - start
        chunks = list(split_range(start, stop, max(min(CHUNK_FRAMES, length // 2 + 1), length // MAX_CHUNKS, 1)))
        matches = np.array([self._match_chunk(chunk, offset, radius) for chunk in chunks]).reshape(-1, 2)
        is_significant = matches[:, 1] > MIN_CHUNK_CORRELATION
        if not is_significant.any():
            return None
        spans = np.array(chunks)[is_significant]
        offsets, weights = matches[is_significant].T
        times = spans.mean(axis=1)
        drift = _estimate_drift(times, offsets, weights, np.array([0.5, 1.0]))[0]
        residuals = offsets - drift * times
        is_close = np.abs(residuals[:, None] - residuals) <= 1.5
        is_inlier = is_close[(is_close @ weights).argmax()]
        is_inlier &= weights >= 0.6 * np.median(weights[is_inlier])  # a weak, isolated match may be chance
        first, last = (spans[is_inlier].ravel()[[0, -1]] * FRAME_SAMPLES).tolist()
        return AlignedSegment(first, last, float(np.median(residuals[is_inlier])) * FRAME_SAMPLES, drift)

    def _match_chunk(self, chunk: Span, offset: int, radius: int) -> tuple[float, float]:
        """Return the best fractional offset of `chunk` within `radius` frames of `offset`, and its correlation."""
        onsets = self.envelope.onsets[slice(*chunk)]
        anchor_onsets = slice_with_padding(
            self.anchor_envelope.onsets, chunk[0] + offset - radius, chunk[1] + offset + radius
        )
        products = cross_correlate(onsets, anchor_onsets)
        best = int(products[1:-1].argmax()) + 1
        before, peak, after = products[best - 1 : best + 2]
        fraction = np.clip((after - before) / (2 * (2 * peak - before - after) + 1e-9), -0.5, 0.5)
        norms = np.linalg.norm(onsets) * np.linalg.norm(anchor_onsets[best : best + len(onsets)])
        return offset - radius + best + fraction, peak / (norms + 1e-9)

    def _refine_segment(self, coarse: AlignedSegment) -> AlignedSegment | None:
        """Refine `coarse` to a few samples by GCC-PHAT. Return None if the waveforms differ where both are active."""
        common_frames = _find_common_activity(coarse, self.envelope, self.anchor_envelope)
        starts = np.unique(common_frames * FRAME_SAMPLES // PROBE_SAMPLES) * PROBE_SAMPLES
        starts = starts[np.linspace(0, len(starts) - 1, min(MAX_PROBES, len(starts)), dtype=int)]
        anchor_starts = np.rint(coarse.map_samples(starts)).astype(int)
        lags, heights = probe_delays(self.audio, self.anchor, starts, anchor_starts)
        is_significant = heights != 0
        if is_significant.sum() < max(4, MIN_SIGNIFICANT_FRACTION * len(starts)):
            return None
        times = starts[is_significant] + PROBE_SAMPLES / 2
        offsets = (anchor_starts - lags - starts)[is_significant]
        weights = np.abs(heights[is_significant])
        min_vote_ratio = np.inf
        if len(times) > CHANCE_VOTE_MARGIN:
            min_vote_ratio = max(MIN_DRIFT_VOTE_RATIO, 1 + CHANCE_VOTE_MARGIN / np.sqrt(len(times)))
        if np.median(np.abs(offsets)) <= MAX_SKEW_SAMPLES and not _has_drift(times, offsets, weights, min_vote_ratio):
            return coarse._replace(offset=_estimate_clock_offset(offsets), drift=0.0)
        drift = _estimate_drift(times, offsets, weights, DELAY_TOLERANCES)[0]
        residuals = offsets - drift * times
        # A talker's delay recurs; the delays of chance peaks do not.
        consistent_pairs = np.triu(np.abs(residuals[:, None] - residuals) <= DELAY_TOLERANCES[-1], 1).sum()
        if consistent_pairs < max(3, MIN_CONSISTENT_FRACTION * len(residuals) * (len(residuals) - 1) / 2):
            return None
        return coarse._replace(offset=float(np.median(residuals)), drift=drift)


def _has_drift(times: Floats | Labels, offsets: Floats | Labels, weights: Floats, min_vote_ratio: float) -> bool:
    drift, vote_ratio = _estimate_drift(times, offsets, weights, DELAY_TOLERANCES)
    return vote_ratio > min_vote_ratio and abs(drift) * np.ptp(times) > MIN_DRIFT_SAMPLES


def _estimate_drift(
    times: Floats | Labels, offsets: Floats | Labels, weights: Floats, tolerances: Floats
) -> tuple[float, float]:
    """Return the slope with the most votes from pairs of measurements, and the ratio of its votes to slope 0's.

    Each talker has a different delay, so the measurements lie on parallel lines, and fitting one line would mistake a
    speaker change for a drift. Each pair votes for the slopes that join it to within each of the `tolerances`.
    """
    early, late = np.triu_indices(len(times), 1)
    if not len(early):
        return 0.0, 1.0
    intervals = (times[late] - times[early])[:, None]
    differences = (offsets[late] - offsets[early])[:, None]
    lows = ((differences - tolerances) / intervals).clip(-MAX_DRIFT, MAX_DRIFT).ravel()
    highs = ((differences + tolerances) / intervals).clip(-MAX_DRIFT, MAX_DRIFT).ravel()
    votes = np.repeat(weights[early] * weights[late], len(tolerances)).astype(np.float64) * (highs > lows)
    edges = np.concatenate([lows, highs])
    order = np.argsort(edges, kind="stable")
    totals = np.concatenate([votes, -votes])[order].cumsum()[:-1] * (np.diff(edges[order]) > 0)
    best = int(totals.argmax())
    zero_drift_votes = votes[(lows <= 0) & (highs >= 0)].sum()
    if totals[best] <= zero_drift_votes * (1 + 1e-9):
        return 0.0, 1.0
    drift = float(edges[order[best : best + 2]].mean())
    return drift, float(totals[best] / max(zero_drift_votes, votes.max() * len(tolerances)))


def _refine_boundary(
    before: AlignedSegment, after: AlignedSegment, envelope: Envelope, anchor_envelope: Envelope
) -> list[AlignedSegment]:
    """Return both segments, with their boundary where the envelopes stop matching `before` and match `after`."""
    start = max(before.first // FRAME_SAMPLES, before.last // FRAME_SAMPLES - 2 * CHUNK_FRAMES)
    frames = np.arange(start, min(after.last // FRAME_SAMPLES, after.first // FRAME_SAMPLES + 2 * CHUNK_FRAMES))
    agreement = []
    for segment in before, after:
        anchor_frames = np.rint(segment.map_samples(frames * FRAME_SAMPLES) / FRAME_SAMPLES).astype(int)
        anchor_onsets = anchor_envelope.onsets.take(anchor_frames, axis=0, mode="clip")
        agreement.append((envelope.onsets[frames] * anchor_onsets).sum(axis=1).cumsum())
    # If the anchor was paused, this recorder's audio during the pause has no position on the anchor's clock.
    jump_samples = float(before.map_samples(before.last) - after.map_samples(before.last))
    skipped = min(max(0, round(jump_samples / FRAME_SAMPLES)), len(frames) - 1)
    cut = start + int((agreement[0][: len(frames) - skipped] - agreement[1][skipped:]).argmax()) + 1
    return [before._replace(last=cut * FRAME_SAMPLES), after._replace(first=(cut + skipped) * FRAME_SAMPLES)]


def count_clock_jumps(segments: list[AlignedSegment]) -> int:
    """Return the number of boundaries between `segments` at which the clock jumps by more than a frame."""
    jumps = (float(a.map_samples(a.last) - b.map_samples(a.last)) for a, b in pairwise(segments))
    return sum(abs(jump) > FRAME_SAMPLES for jump in jumps)
