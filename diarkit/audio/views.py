"""Views that combine other audio without copying it."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from diarkit.audio.blocks import Audio, Samples


class StackedAudio(Audio):
    """Recordings stacked as channels, zero-padded to the longest. An empty name marks an excluded part."""

    def __init__(self, parts: Sequence[Audio], names: Sequence[str] = ()) -> None:
        self.parts = parts
        self.names = names
        self.channels = sum(part.channels for part in parts)
        self.samples = max(part.samples for part in parts)
        # For each channel, the index of its part and its index within that part.
        self._channel_map = [(index, channel) for index, part in enumerate(parts) for channel in range(part.channels)]

    def _fill_buffer(self, out: Samples, start: int) -> None:
        row = 0
        for part in self.parts:
            part.read_into(out[row : row + part.channels], start)
            row += part.channels

    def select_channel(self, index: int) -> Audio:
        part_index, channel_index = self._channel_map[index]
        part = self.parts[part_index]
        return SplicedAudio([SplicedSegment(0, part.select_channel(channel_index), 0, part.samples)], 1, self.samples)

    def get_channel_name(self, index: int) -> str:
        if not self.names:
            return super().get_channel_name(index)
        part_index, channel_index = self._channel_map[index]
        part = self.parts[part_index]
        part_name = self.names[part_index]
        return (
            f"{part.get_channel_name(channel_index)} of {part_name}" if part_name and part.channels > 1 else part_name
        )


class SplicedSegment(NamedTuple):
    """The samples `source_start` to `source_stop` (exclusive) of `source`, positioned at sample `start`."""

    start: int
    source: Audio
    source_start: int
    source_stop: int

    @property
    def stop(self) -> int:
        return self.start + self.source_stop - self.source_start


class SplicedAudio(Audio):
    """Segments in time order, with digital silence in the gaps."""

    def __init__(self, segments: Sequence[SplicedSegment], channels: int, samples: int) -> None:
        self.segments = segments
        self.channels = channels
        self.samples = samples
        self._stops = [segment.stop for segment in segments]

    def _fill_buffer(self, out: Samples, start: int) -> None:
        position = start
        stop = start + out.shape[1]
        for segment in self.segments[bisect_right(self._stops, start) :]:
            copy_start = max(segment.start, position)
            copy_stop = min(segment.stop, stop)
            if copy_start >= stop:
                break
            out[:, position - start : copy_start - start] = 0
            target = out[:, copy_start - start : copy_stop - start]
            segment.source.read_into(target, segment.source_start + copy_start - segment.start)
            position = copy_stop
        out[:, position - start :] = 0

    def select_channel(self, index: int) -> Audio:
        segments = [segment._replace(source=segment.source.select_channel(index)) for segment in self.segments]
        return SplicedAudio(segments, 1, self.samples)


def concatenate_excerpts(audio: Audio, sample_ranges: Sequence[tuple[int, int]]) -> Audio:
    """Concatenate the (start, stop) `sample_ranges` of `audio`."""
    segments = []
    position = 0
    for start, stop in sample_ranges:
        segments.append(SplicedSegment(position, audio, start, stop))
        position += stop - start
    return SplicedAudio(segments, audio.channels, position)
