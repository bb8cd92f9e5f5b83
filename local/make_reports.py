#!/usr/bin/env python3
"""Write a report for each of a list of results."""

from pathlib import Path
from typing import Annotated

from console import print_message
from corpus import Part
from make_table import CollarOption, SkipOverlapOption
from results import read_results, to_directory_name
from typer import Argument, Option

import diarkit
from diarkit.cli import script
from diarkit.cli.output import NoAudio


def main(
    results: Annotated[Path, Argument(help="A list of results.")],
    output_directory: Annotated[Path, Argument(help="Output directory: <set>_<condition>_<system>.html.")],
    collar: CollarOption = 0,
    skip_overlap: SkipOverlapOption = False,
    no_audio: NoAudio = False,
    nj: Annotated[int, Option(help="Number of parallel jobs.")] = 1,
) -> None:
    """Write a report for each result, scored as in the table: with the same protocol, over the same meetings."""
    output_directory.mkdir(parents=True, exist_ok=True)
    failures: dict[str, str] = {}
    for result in read_results(results):
        data = diarkit.DataDir(result.data)
        part = Part.from_data_dir(Path(result.data))
        html_path = output_directory / f"{part.name}_{to_directory_name(result.system)}.html"
        if result.hypothesis is None or data.meetings.keys() <= result.failed.keys():
            print_message(
                f"{html_path} is not written{' anew' if html_path.exists() else ''}, since no meeting has a result"
            )
            continue
        has_reference = any(meeting.reference for meeting in data.meetings.values())
        try:
            report_path = diarkit.write_report(
                data,
                result.hypothesis,
                html_path,
                collar=collar if has_reference else 0,
                skip_overlap=skip_overlap and has_reference,
                audio="none" if no_audio else "auto",
                note=f"{part.name}, {result.system}, {part.audio} audio",
                nj=nj,
            )
            print_message(str(report_path))
        except diarkit.FailedMeetings as error:
            failures |= error.reasons
    if failures:
        raise diarkit.FailedMeetings(failures, f"The reports in {output_directory} were written without their audio.")


if __name__ == "__main__":
    script(main)
