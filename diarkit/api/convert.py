"""`diarkit convert`: a hypothesis in another program's format."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from diarkit.core.arguments import check_argument_types
from diarkit.datadir.ids import encode_file_name
from diarkit.errors import InputError, format_name_list
from diarkit.formats.exports import EXPORTS, ExportFormat, RecordingTurns, find_export_format
from diarkit.formats.exports.reader import read_turns
from diarkit.formats.output_files import check_overwrite
from diarkit.formats.text import join_lines, write_lines
from diarkit.stages.label_sets import (
    ANONYMOUS_ID,
    LabelSet,
    LabelSource,
    check_meeting_ids,
    list_label_files,
    read_hypothesis,
)


class ConvertSelection(NamedTuple):
    meetings: Sequence[str] = ()
    allow_partial: bool = False
    tiers: Sequence[str] = ()


@check_argument_types
def convert(
    hypothesis: LabelSource,
    to: str,
    *,
    meetings: Sequence[str] = (),
    allow_partial: bool = False,
    tiers: Sequence[str] = (),
) -> str:
    """Format the turns as rttm, csv, json, audacity, textgrid or eaf. `hypothesis` is as for `score`.

    `tiers` selects those of a TextGrid or an EAF.
    """
    export = choose_export(to, None)
    hyp = _read_selection(hypothesis, ConvertSelection(meetings, allow_partial, tiers))
    return join_lines(_format_recordings(export, _select_recordings(hyp, meetings)))


def convert_to_file(hypothesis: Path, output: Path, to: str | None, selection: ConvertSelection, force: bool) -> None:
    export = choose_export(to, output)
    hyp = _read_selection(hypothesis, selection)
    _write_files(
        {output: _format_recordings(export, _select_recordings(hyp, selection.meetings))},
        list_label_files(hypothesis, hyp),
        force,
    )


def convert_to_directory(
    hypothesis: Path, output_directory: Path, to: str | None, selection: ConvertSelection, force: bool
) -> None:
    """Write a file for each meeting."""
    export = choose_export(to, None)
    hyp = _read_selection(hypothesis, selection)
    recordings = _select_recordings(hyp, selection.meetings)
    output_directory.mkdir(parents=True, exist_ok=True)
    files = {
        output_directory / f"{encode_file_name(key)}{export.suffix}": _format_recordings(export, {key: recording})
        for key, recording in recordings.items()
    }
    _write_files(files, list_label_files(hypothesis, hyp), force)


def choose_export(to: str | None, output: Path | None) -> ExportFormat:
    """Return the format named `to`, or else the one for the suffix of `output`."""
    export = EXPORTS.get(to.lower()) if to else output and find_export_format(output)
    if export:
        return export
    formats = ", ".join(f"{name} ({candidate.suffix})" for name, candidate in EXPORTS.items())
    raise InputError(f"{to!r} is none of {formats}" if to else f"name the format with --to, or by a suffix: {formats}")


def _read_selection(hypothesis: LabelSource, selection: ConvertSelection) -> LabelSet:
    meetings, allow_partial, tiers = selection
    if not tiers:
        hyp = read_hypothesis(hypothesis, allow_partial, "convert", meetings)
    elif isinstance(hypothesis, str | PathLike):
        hyp = LabelSet(read_turns(Path(hypothesis), tiers))
    else:
        raise InputError("tiers applies only to the path of a .TextGrid or .eaf file")
    check_meeting_ids(meetings, hyp.annotations, hypothesis if isinstance(hypothesis, str | PathLike) else "the turns")
    return hyp


def _select_recordings(hyp: LabelSet, meetings: Sequence[str]) -> dict[str, RecordingTurns]:
    lengths = hyp.durations
    return {
        "recording" if key == ANONYMOUS_ID else key: RecordingTurns(hyp.annotations[key].turns, lengths.get(key, 0.0))
        for key in sorted(set(meetings or hyp.annotations).difference(hyp.failed))
    }


def _format_recordings(export: ExportFormat, recordings: dict[str, RecordingTurns]) -> list[str]:
    if not export.is_multi_recording and len(recordings) > 1:
        raise InputError(
            f"{export.description} holds one meeting, and there are {format_name_list(list(recordings))}; "
            "pick one with --meeting, or write a file for each with --out-dir"
        )
    return list(
        export.format_lines(
            recordings if recordings or export.is_multi_recording else {ANONYMOUS_ID: RecordingTurns([])}
        )
    )


def _write_files(files: dict[Path, list[str]], inputs: list[Path], force: bool) -> None:
    for path, lines in files.items():
        check_overwrite(path, lines, inputs, force)
    for path, lines in files.items():
        write_lines(path, lines)
