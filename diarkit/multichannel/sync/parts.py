"""Recordings that were stopped and started again: `zoom@part1` and `zoom@part2` are the one recording `zoom`."""

import logging
import re

from diarkit.audio.blocks import Audio
from diarkit.audio.views import SplicedAudio, SplicedSegment, StackedAudio
from diarkit.core.limits import check_audio_limits
from diarkit.errors import AudioError
from diarkit.timeline import SAMPLE_RATE

log = logging.getLogger(__name__)

PART_ID_PATTERN = re.compile(r"(.+)@part([1-9][0-9]{0,5})")


def format_part_id(recording: str, number: int) -> str:
    return f"{recording}@part{number}"


def parse_part_id(recording: str) -> tuple[str, int]:
    """Return the id of the whole recording and the part number, which is 0 if `recording` is not a part."""
    match = PART_ID_PATTERN.fullmatch(recording)
    return (match[1], int(match[2])) if match else (recording, 0)


def join_parts(mics: Audio) -> Audio:
    """Concatenate the parts. Files with one part number start where the longest file of the previous part ends."""
    if not isinstance(mics, StackedAudio) or not any(parse_part_id(name)[1] for name in mics.names):
        return mics
    files = [(*parse_part_id(name), audio) for name, audio in zip(mics.names, mics.parts, strict=True)]
    conflicts = {name for name, number, _ in files if not number} & {name for name, number, _ in files if number}
    if conflicts:
        raise AudioError(
            f"recording {min(conflicts)} is given both whole and in parts; "
            "remove the whole file, or number it as a part"
        )
    starts = {0: 0}
    end = 0
    for part in sorted({number for _, number, _ in files} - {0}):
        if end:
            log.warning(
                "the recording is in parts, which are joined: part %d starts at %.2f s", part, end / SAMPLE_RATE
            )
        starts[part] = end
        end += max(audio.samples for _, number, audio in files if number == part)
    check_audio_limits(1, SAMPLE_RATE, end / SAMPLE_RATE)
    pieces: dict[str, list[SplicedSegment]] = {}
    for name, number, audio in files:
        pieces.setdefault(name, []).append(SplicedSegment(starts[number], audio, 0, audio.samples))
    joined = list(map(_splice_pieces, pieces.values()))
    return joined[0] if len(joined) == 1 else StackedAudio(joined, list(pieces))


def _splice_pieces(pieces: list[SplicedSegment]) -> Audio:
    """Splice the parts of one recording. A part with fewer channels than another has its channels repeated."""
    channel_count = max(piece.source.channels for piece in pieces)

    def repeat_channels(audio: Audio) -> Audio:
        if audio.channels == channel_count:
            return audio
        return StackedAudio([audio.select_channel(index % audio.channels) for index in range(channel_count)])

    ordered = sorted(pieces, key=lambda piece: (piece.start, piece.stop))
    ordered = [piece._replace(source=repeat_channels(piece.source)) for piece in ordered]
    return SplicedAudio(ordered, channel_count, ordered[-1].stop)
