"""Input limits, far above real use. Input that exceeds them is rejected before it is processed."""

from diarkit.errors import AudioError, InputError

MAX_CHANNELS = 1024  # of a meeting, over all its files
MAX_TRACKS = 256
MAX_SIMULTANEOUS_SPEAKERS = 100  # in a reference or a hypothesis that is scored
MAX_ATTRIBUTED_SPEAKERS = 256  # of a meeting whose words get speakers
MAX_HOURS = 100  # of a recording
MIN_RATE_HZ = 1000
MAX_RATE_HZ = 768_000
MAX_LINE_BYTES = 64 << 20  # a line of spk2utt with a million utterances is shorter
MAX_SECONDS = 1e12  # any time in a text file; 999999999 is a common way to write "to the end"
TOO_MANY_CHANNELS_MESSAGE = f"the file has more channels than the limit of {MAX_CHANNELS}; choose some of them"


def check_track_count(track_count: int) -> None:
    if track_count > MAX_TRACKS:
        raise InputError(f"{track_count} tracks are more than the limit of {MAX_TRACKS}; choose some of them")


def check_stream_limits(channel_count: int, rate: float) -> None:
    if channel_count < 1:
        raise AudioError(f"the channel count of a stream must be at least 1; got {channel_count}")
    check_audio_limits(channel_count, rate, 0)


def check_audio_limits(channel_count: int, rate: float, seconds: float) -> None:
    if channel_count > MAX_CHANNELS:
        raise AudioError(f"{channel_count} channels are more than the limit of {MAX_CHANNELS}; choose some of them")
    if not MIN_RATE_HZ <= rate <= MAX_RATE_HZ:
        raise AudioError(f"a sample rate of {rate} Hz is outside the limits of {MIN_RATE_HZ} and {MAX_RATE_HZ} Hz")
    if seconds > 3600 * MAX_HOURS:
        raise AudioError(f"the audio is longer than the limit of {MAX_HOURS} hours; cut it into meetings")
