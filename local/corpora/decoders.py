"""Entries for wav.scp: the file itself if diarkit can read it, otherwise a pipe through a decoder."""

import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import soundfile

from diarkit.audio.programs import is_shorten_compressed, read_sphere_header
from diarkit.audio.source import is_pipe, make_wav_entry
from diarkit.errors import InputError

PROGRAM_HINTS = {
    "sph2pipe": "decodes shorten-compressed SPHERE; build it from github.com/burrmill/sph2pipe, or set KALDI_ROOT",
    "sox": "extracts one channel of a multichannel file; install it",
    "wget": "downloads the corpus; install it",
}


def require_programs(programs: Iterable[str]) -> None:
    missing = [name for name in dict.fromkeys(programs) if not shutil.which(name)]
    if missing:
        raise InputError("\n".join(f"{name} is not on PATH. It {PROGRAM_HINTS[name]}" for name in missing))


def require_decoders(entries: Iterable[str]) -> None:
    """Raise InputError if a wav.scp entry is a pipe from a program of `PROGRAM_HINTS` that is not on PATH."""
    require_programs(entry.split()[0] for entry in entries if is_pipe(entry) and entry.split()[0] in PROGRAM_HINTS)


def build_wav_scp_entry(path: Path, channel: int | None = None) -> str:
    """Return the entry for one `channel` of the file, counted from 1, or for all channels if it is None."""
    entry = make_wav_entry(path)
    quoted_path = shlex.quote(str(path.absolute()))
    channel_count, uses_shorten = _probe_audio(path)
    channel = channel if channel_count > 1 else None
    if uses_shorten:  # ffmpeg decodes shorten too, but reports no error for a truncated file
        channel_option = f"-c {channel} " if channel else ""
        return f"sph2pipe -f wav -p {channel_option}{quoted_path} |"
    return f"sox -D {quoted_path} -t wav - remix {channel} |" if channel else entry


def _probe_audio(path: Path) -> tuple[int, bool]:
    """Return the channel count, and whether the file is shorten-compressed.

    An unreadable file raises no error here, so that later only its own meeting fails.
    """
    with suppress(OSError, soundfile.LibsndfileError), path.open("rb") as file:
        header = read_sphere_header(file)
        if header:
            channel_count = header.get("channel_count", "").strip()
            return int(channel_count) if channel_count.isdecimal() else 1, is_shorten_compressed(file)
        return soundfile.info(path).channels, False
    return 1, False
