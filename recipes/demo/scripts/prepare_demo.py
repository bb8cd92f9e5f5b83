#!/usr/bin/env python3
"""Make the demo's data directory."""

from pathlib import Path
from typing import Annotated

from corpus import Part, write_data_dir
from prepare_bench import read_rendered_parts
from typer import Argument

from diarkit.cli import script


def main(
    rendered: Annotated[Path, Argument(help="The output of make_demo.py.")],
    data: Annotated[Path, Argument(help="The data directory to write.")],
) -> None:
    """List every microphone in wav.scp, with the reference and the UEM beside it."""
    write_data_dir(data, read_rendered_parts(rendered)[Part("multi", "ADM", "simulated")])


if __name__ == "__main__":
    script(main)
