#!/usr/bin/env python3
"""Make one data directory to train on from several renderings."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from console import print_message
from corpus import Part, write_data_dir
from prepare_bench import read_rendered_parts
from typer import Argument

from diarkit.cli import script
from diarkit.formats.datadir import Meeting
from diarkit.formats.rttm import Annotation


def add_id_prefix(meeting: Meeting, prefix: str) -> Meeting:
    reference = meeting.reference or Annotation()
    lines = [line._replace(text=line.text.replace(meeting.id, prefix + meeting.id, 1)) for line in reference.lines]
    mics = {prefix + mic: entry for mic, entry in meeting.mics.items()}
    return replace(meeting, id=prefix + meeting.id, mics=mics, reference=replace(reference, lines=lines))


def main(
    data: Annotated[Path, Argument(help="The data directory to write.")],
    rendered: Annotated[list[Path], Argument(help="Outputs of make_meetings.py.")],
) -> None:
    """List every meeting with all its microphones. Each id is prefixed with the name of its directory."""
    meetings = [
        add_id_prefix(meeting, f"{root.name}_")
        for root in rendered
        for meeting in read_rendered_parts(root)[Part("multi", "ADM", "simulated")]
    ]
    write_data_dir(data, meetings)
    print_message(f"{data}: {len(meetings)} meetings")


if __name__ == "__main__":
    script(main)
