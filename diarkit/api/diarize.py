"""The Python interface. Keywords are the command line's options, with `_` for `-`."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from numbers import Real
from os import PathLike
from pathlib import Path
from threading import Event
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from diarkit.audio.blocks import Audio, audio_from_array
from diarkit.audio.source import open_microphones, open_stream
from diarkit.config import STAGE_GROUPS, Options
from diarkit.config.keywords import Keywords
from diarkit.config.unused_options import reject_unused_options
from diarkit.core.arguments import check_argument_types
from diarkit.core.diarization import Diarization
from diarkit.datadir.ids import get_track_names
from diarkit.datadir.reader import DataDir
from diarkit.errors import AudioError, InputError
from diarkit.formats.conf import combine_options, overlay_options
from diarkit.formats.datadir import LAYOUT_MICS, LAYOUT_TRACKS
from diarkit.formats.rttm import format_rttm_lines
from diarkit.formats.text import join_lines
from diarkit.formats.uem import read_uem
from diarkit.multichannel.beamforming import Beam
from diarkit.parallel.progress import ProgressCallback, monitor_call
from diarkit.parallel.runner import JobConfig
from diarkit.parallel.threads import limit_threads
from diarkit.pipelines.dispatch import run_system
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput
from diarkit.stages import stage
from diarkit.stages.label_sets import ANONYMOUS_ID, read_hypothesis
from diarkit.stages.recordings import group_files, resolve_audio_settings
from diarkit.timeline import Region, Turn, parse_region

File = str | PathLike[str]
Recording = File | Sequence[File] | IO[bytes] | bytes | Mapping[str, Any] | ArrayLike


@check_argument_types
def diarize(
    audio: Recording,
    *,
    sample_rate: float | None = None,
    uem: File | Iterable[Region] | None = None,
    meeting: str | None = None,
    speech: Iterable[Region] | str | None = None,
    tracks: bool = False,
    nj: int = 1,
    config: File | None = None,
    progress: ProgressCallback | None = None,
    cancel: Event | None = None,
    **options: Unpack[Keywords],
) -> Diarization:
    """Diarize one meeting. Return its turns in time order, with each speaker's posteriors and embedding.

    Args:
        audio: a file with all its channels, as a path, as bytes or open for reading; the paths of a meeting's
            microphones, or their directory; a (channels, samples) array or tensor; or pyannote's dict of `waveform` and
            `sample_rate`.
        sample_rate: that of an array or tensor, in Hz.
        uem: the regions to process, as (start, end) in seconds or as a UEM file.
        meeting: the recording's id in that file, where that is not the audio's stem.
        speech: the regions of speech, in place of a detector's. All of them get a speaker, and nothing else does.
        tracks: whether each file, or each channel of one file or array, holds one person.
        nj: the number of cores to use, which never changes the result.
        config: a conf file of options.
        progress: is called in this thread with the completed fraction of the work, from 0 to 1.
        cancel: once another thread sets it, the call raises `Cancelled`.
        options: the settings, which `Keywords` describes.
    """
    speech_regions = None if speech is None or isinstance(speech, str) else [parse_region(region) for region in speech]
    combined_options = combine_options(config, {**options, "speech": speech if speech_regions is None else None})
    if speech_regions is not None and not tracks:
        reject_unused_options(options, combined_options, runs_detector=False)
    with monitor_call(progress, cancel), limit_threads(JobConfig(nj).get_core_count()):
        front_end = _make_front_end(audio, sample_rate, uem, meeting, tracks, combined_options)
        front_end = front_end.replace_input(speech=speech_regions, is_speech_given=speech_regions is not None)
        return run_system(front_end, front_end.settings.speakers.get_bounds())


@check_argument_types
def beamform(
    audio: Recording,
    *,
    sample_rate: float | None = None,
    uem: File | Iterable[Region] | None = None,
    meeting: str | None = None,
    tracks: bool = False,
    nj: int = 1,
    config: File | None = None,
    progress: ProgressCallback | None = None,
    cancel: Event | None = None,
    **options: Unpack[Keywords],
) -> Beam:
    """Return the beamformed 16 kHz signal (`.samples`), with its delays and weights. Arguments as for `diarize`."""
    with monitor_call(progress, cancel), limit_threads(JobConfig(nj).get_core_count()):
        return _make_front_end(audio, sample_rate, uem, meeting, tracks, combine_options(config, options)).audio.beam


@check_argument_types
def run_stage(
    name: str,
    data: File,
    out: File,
    *,
    nj: int = 1,
    cmd: str = "",
    config: File | None = None,
    allow_partial: bool = False,
    speech: Literal["auto", "detect", "reference", "vad"] | None = None,
    **options: Unpack[Keywords],
) -> DataDir:
    """Run the stage `name` (beamform, sad, features, embed or diarize) on `data`, and return the directory `out`."""
    if name not in STAGE_GROUPS:
        raise InputError(f"name must be one of {', '.join(STAGE_GROUPS)}; got {name!r}")
    explicit_options = {**options, "speech": speech}
    stage.run_stage(
        name,
        DataDir(data),
        Path(out),
        overlay_options(config, explicit_options),
        JobConfig(nj, cmd),
        allow_partial,
        explicit_options,
    )
    return DataDir(out)


@check_argument_types
def to_rttm(turns: Iterable[Turn], recording: str) -> str:
    """Format `turns` as the contents of an RTTM file, with the id `recording`."""
    if recording.split() != [recording]:
        raise InputError(f"recording must be one word, as an id in an RTTM; got {recording!r}")
    return join_lines(format_rttm_lines(recording, read_hypothesis(list(turns)).annotations[ANONYMOUS_ID].turns))


@check_argument_types
def to_annotation(turns: Iterable[Turn], uri: str | None = None) -> Any:
    """Convert `turns` to a `pyannote.core.Annotation`. That package must be installed."""
    from pyannote.core import Annotation, Segment

    validated_turns = read_hypothesis(list(turns)).annotations[ANONYMOUS_ID].turns
    records = ((Segment(start, end), track, speaker) for track, (start, end, speaker) in enumerate(validated_turns))
    return Annotation.from_records(records, uri)


def _make_front_end(
    audio: Any, sample_rate: float | None, uem: Any, meeting: str | None, tracks: bool, options: Options
) -> FrontEnd:
    settings = resolve_audio_settings(options)
    if isinstance(audio, Mapping):
        audio, sample_rate = _unpack_pyannote_dict(audio, sample_rate)
    files = [audio] if isinstance(audio, str | PathLike) else audio
    if isinstance(files, list | tuple) and all(isinstance(file, str | PathLike) for file in files):
        if not files or sample_rate is not None:
            raise InputError("audio must be one or more files without sample_rate, or an array with sample_rate")
        key, entries = group_files([Path(file) for file in files], LAYOUT_TRACKS if tracks else LAYOUT_MICS).popitem()
        names = get_track_names(key, entries) if tracks else ()
        return FrontEnd(
            MeetingInput(partial(open_microphones, entries), _resolve_uem(uem, meeting or key), names), settings
        )
    samples = _open_in_memory(audio, sample_rate)
    return FrontEnd(MeetingInput(lambda: samples, _resolve_uem(uem, meeting), ["ch1"] if tracks else ()), settings)


def _unpack_pyannote_dict(audio: Mapping[str, Any], sample_rate: float | None) -> tuple[Any, float | None]:
    if "waveform" not in audio or audio.get("channel") is not None:
        raise AudioError(
            f"a dict holds `waveform` and `sample_rate`, and no `channel`; not {', '.join(map(str, audio))}"
        )
    rate = audio.get("sample_rate", sample_rate)
    if not isinstance(rate, Real) or sample_rate not in (None, rate):
        raise InputError(f"the waveform needs one sample_rate in Hz; the dict has {audio.get('sample_rate')!r}")
    return audio["waveform"], float(rate)


def _open_in_memory(audio: Any, sample_rate: float | None) -> Audio:
    if isinstance(audio, bytes | bytearray) or hasattr(audio, "read"):
        if sample_rate is not None:
            raise InputError("sample_rate does not apply to a file's bytes; convert raw samples with numpy.frombuffer")
        return open_stream(audio if hasattr(audio, "read") else BytesIO(audio))
    array = _to_array(audio)
    if sample_rate is None:
        raise InputError("sample_rate is required when audio is an array")
    return audio_from_array(array, sample_rate)


def _to_array(audio: Any) -> np.ndarray:
    if hasattr(audio, "detach"):  # a tensor, perhaps on a GPU, with gradients, or of a type that NumPy lacks
        audio = (audio.float() if audio.is_floating_point() else audio).detach().cpu()
    with suppress(TypeError, ValueError):  # ragged rows
        array = np.asarray(audio)
        if array.ndim and array.dtype.kind not in "OSU":
            return array
    raise AudioError(
        f"audio takes a path, a list of paths, a file's bytes, or an array of samples; not {reprlib.repr(audio)}"
    )


def _resolve_uem(uem: Any, meeting: str | None) -> list[Region] | None:
    """Return the regions of `meeting` in `uem`. For unnamed audio, such as an array, use a UEM's only recording."""
    if not isinstance(uem, str | PathLike):
        return None if uem is None else [parse_region(region) for region in uem]
    excerpts = read_uem(Path(uem))
    key, first_excerpt = next(iter(excerpts.items()))
    if meeting is None and len(excerpts) == 1:
        return first_excerpt.regions
    if meeting not in excerpts:
        raise first_excerpt.line.make_error(
            f"no id in this UEM is that of the audio: it has {key!r}, not {repr(meeting) if meeting else 'an array'}; "
            f"if it is the same recording, pass meeting={key!r}"
        )
    return excerpts[meeting].regions
