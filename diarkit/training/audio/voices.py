"""Reading training audio from data directories: single speakers' utterances, and labelled meetings."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from diarkit.audio.source import open_entry
from diarkit.config import Settings
from diarkit.datadir.reader import DataDir, check_ids
from diarkit.formats.datadir import Meeting, Utterance
from diarkit.formats.table import check_keys
from diarkit.parallel.pool import parallel_map
from diarkit.parallel.threads import limit_threads
from diarkit.timeline import HOP_SAMPLES, Floats, find_spans, split_range, to_frames, to_seconds, turns_to_activity
from diarkit.training.audio.clips import READ, SPEAKER_KINDS, TALK, LabelledAudio, VoiceClip
from diarkit.training.audio.trimming import trim_utterance
from diarkit.training.corpus import build_reference_front_end, get_labelled_meetings

DEFAULT_SPEAKER_SECONDS = 45
MEETING_SPEAKER_SECONDS = 400
MAX_UTTERANCE_FRAMES = 6000  # a longer one is read in parts
MIN_TURN_FRAMES = 70
MAX_TURN_FRAMES = 500
MAX_VOICE_HOURS = 120  # an hour takes 115 MB
MAX_MEETING_HOURS = 50
ROOM_TONE_FRAMES = 150


class SpeakerUtterances(NamedTuple):
    name: str
    kind: str
    max_seconds: float
    utterances: list[tuple[Utterance, str, int]]  # each with its entry of wav.scp and its upload index


def read_voices(data: DataDir, job_count: int) -> tuple[list[VoiceClip], list[Floats]]:
    """Return the trimmed utterances of the speakers of utt2spk, and the room tone of some of them."""
    speakers = list_speakers(data)
    shuffled = [speakers[index] for index in np.random.default_rng(0).permutation(len(speakers))]
    clips: list[VoiceClip] = []
    room_tones: list[Floats] = []
    remaining_frames = to_frames(3600 * MAX_VOICE_HOURS)
    for speaker_clips, speaker_room_tones in parallel_map(read_speaker, shuffled, job_count):
        clips += speaker_clips
        room_tones += speaker_room_tones
        remaining_frames -= sum(len(clip.frames) for clip in speaker_clips)
        if remaining_frames <= 0:
            break
    return clips, room_tones


def list_speakers(data: DataDir) -> list[SpeakerUtterances]:
    speaker_table = data.read_utterance_table("utt2spk", 1)
    check_keys(data.utterances, speaker_table, "in utt2spk", "give its speaker there")
    upload_indices = {}
    for key, line in data.table("utt2index", 1).items():
        if not line.text.isdecimal():
            raise line.make_error(f"the upload index must be a non-negative integer; got {line.text!r}")
        upload_indices[key] = int(line.text)
    utterances = defaultdict(list)
    for utterance in map(Utterance, *data.segments):
        entry = data.recordings[utterance.recording].text
        utterances[speaker_table[utterance.id].text].append((utterance, entry, upload_indices.get(utterance.id, -1)))
    kind_table = data.table("spk2kind", 1)
    limit_table = data.table("spk2limit", 1)
    for table in kind_table, limit_table:
        check_ids(table, set(utterances), "a speaker of utt2spk")
    for line in kind_table.values():
        if line.text not in SPEAKER_KINDS:
            raise line.make_error(f"the kind is one of {', '.join(SPEAKER_KINDS)}; not {line.text!r}")
    kinds = dict(kind_table.iter_pairs())
    limits = {name: line.parse_seconds(line.text, "limit") for name, line in limit_table.items()}
    return [
        SpeakerUtterances(name, kinds.get(name, READ), limits.get(name, DEFAULT_SPEAKER_SECONDS), utterances[name])
        for name in sorted(utterances)
    ]


def read_speaker(speaker: SpeakerUtterances) -> tuple[list[VoiceClip], list[Floats]]:
    """Decode random utterances until they reach the speaker's limit."""
    rng = np.random.default_rng(zlib.crc32(speaker.name.encode()))
    open_audio = cache(open_entry)
    clips: list[VoiceClip] = []
    room_tones: list[Floats] = []
    keeps_room_tone = speaker.kind != TALK and rng.random() < 0.1  # the pauses of talk may hold another speaker
    remaining_frames = to_frames(speaker.max_seconds)
    with limit_threads():
        for index in rng.permutation(len(speaker.utterances)):
            utterance, entry, upload_index = speaker.utterances[index]
            audio = open_audio(utterance.recording, entry)
            stop = to_frames(min(utterance.end, to_seconds(audio.frames)))
            for first, last in split_range(to_frames(utterance.start), stop, MAX_UTTERANCE_FRAMES):
                trimmed = trim_utterance(audio.read(first * HOP_SAMPLES, last * HOP_SAMPLES)[0])
                if trimmed is None:
                    continue
                frames = trimmed.frames[:remaining_frames].astype(np.float16)
                clips.append(VoiceClip(frames, speaker.name, speaker.kind, upload_index))
                pauses = trimmed.pauses[:ROOM_TONE_FRAMES]
                if keeps_room_tone and not room_tones and len(pauses) == ROOM_TONE_FRAMES and pauses.std() > 0.005:
                    room_tones.append(pauses / pauses.std())
                remaining_frames -= len(frames)
                if remaining_frames < MIN_TURN_FRAMES:
                    return clips, room_tones
    return clips, room_tones


def read_meeting_weights(data: DataDir) -> dict[str, float]:
    """Return the factors of the optional table meeting2weight."""
    table = data.table("meeting2weight", 1)
    check_ids(table, set(data.meetings), "a meeting")
    return {key: line.parse_seconds(line.text, "weight") for key, line in table.items()}


def read_meetings(data: DataDir, settings: Settings, job_count: int) -> list[LabelledAudio]:
    """Return the signal and the reference of the meetings, in a fixed random order up to MAX_MEETING_HOURS."""
    meetings = get_labelled_meetings(data)
    weights = read_meeting_weights(data)
    shuffled = [meetings[index] for index in np.random.default_rng(0).permutation(len(meetings))]
    results = []
    remaining_frames = to_frames(3600 * MAX_MEETING_HOURS)
    audios = parallel_map(partial(read_meeting, settings=settings), shuffled, job_count)
    for meeting, audio in zip(shuffled, audios, strict=True):
        if audio.region.any():
            results.append(audio._replace(weight=weights.get(meeting.id, 1)))
            remaining_frames -= len(audio.frames)
        if remaining_frames <= 0:
            break
    return results


def read_meeting(meeting: Meeting, settings: Settings) -> LabelledAudio:
    front_end = build_reference_front_end(meeting, settings)
    turns = front_end.input.reference or []
    speakers = sorted({turn.speaker for turn in turns})
    with limit_threads():
        frames = front_end.signal.read(0, front_end.frames * HOP_SAMPLES).reshape(-1, HOP_SAMPLES)
    activity = turns_to_activity(turns, speakers, front_end.frames)
    is_speech = activity.any(axis=1)
    frames -= frames.mean()
    frames /= (frames[is_speech] if is_speech.any() else frames).std() + 1e-9
    return LabelledAudio(frames.clip(-1e3, 1e3).astype(np.float16), activity, front_end.region, speakers=speakers)


def extract_voices(meetings: Sequence[LabelledAudio]) -> list[VoiceClip]:
    """Return each speaker's turns without overlap. Speakers of the same name in several meetings are one class."""
    turns = defaultdict[str, list[Floats]](list)
    for meeting in meetings:
        is_single = (meeting.activity.sum(axis=1) == 1) & meeting.region
        for speaker, is_active in zip(meeting.speakers, meeting.activity.T, strict=True):
            parts = (part for span in find_spans(is_active & is_single) for part in split_range(*span, MAX_TURN_FRAMES))
            turns[speaker] += [meeting.frames[start:stop] for start, stop in parts if stop - start >= MIN_TURN_FRAMES]
    rng = np.random.default_rng(0)
    return [
        VoiceClip(frames, speaker, TALK)
        for speaker, speaker_turns in turns.items()
        for frames in normalize_turns(speaker_turns[index] for index in rng.permutation(len(speaker_turns)))
    ]


def normalize_turns(turns: Iterable[Floats]) -> Iterator[Floats]:
    """Yield the first MEETING_SPEAKER_SECONDS of `turns`, each with an RMS of 1."""
    remaining_frames = to_frames(MEETING_SPEAKER_SECONDS)
    for frames in turns:
        if remaining_frames <= 0:
            return
        remaining_frames -= len(frames)
        yield (frames / (frames.std(dtype=np.float32) + 1e-6)).astype(np.float16)
