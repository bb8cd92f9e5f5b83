"""The programs to time. Each builds a command that reads a data directory and writes to an output directory."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from stamps import read_file_states

import diarkit
from bench.clips import prepare_mono_wavs
from bench.process import ProcessCommand, build_shell_command
from diarkit.audio.source import list_entry_paths
from diarkit.datadir.prepare import replace_recording_id
from diarkit.datadir.reader import DataDir
from diarkit.errors import DiarkitError, InputError
from diarkit.formats.rttm import read_rttm
from diarkit.formats.table import write_table
from diarkit.formats.text import read_lines, write_lines

PLACEHOLDERS = {"diarizer": ("{wavs}", "{out}"), "beamformer": ("{mics}", "{out}")}


class Program(Protocol):
    def get_cache_key(self) -> object:
        """Return a value that changes whenever the program's output might."""

    def build_command(self, data: DataDir, output_directory: Path) -> ProcessCommand:
        """Prepare the inputs, which is not timed, and return the command.

        `output_directory` is absolute, and the program may use its parent for temporary files.
        """

    def collect_output(self, data: DataDir, output_directory: Path) -> None:
        """Check what the command wrote."""


@dataclass(frozen=True)
class DiarkitStage:
    """`diarkit NAME DATA OUT OPTIONS`, in one process."""

    name: str
    options: tuple[str, ...] = ()

    def get_cache_key(self) -> object:
        package_files = [file for file in Path(diarkit.__file__).parent.rglob("*") if "__pycache__" not in file.parts]
        return (
            self,
            read_file_states(package_files),
            read_file_states(Path(option.rpartition("=")[2]) for option in self.options),
        )

    def build_command(self, data: DataDir, output_directory: Path) -> ProcessCommand:
        return ProcessCommand(
            [
                sys.executable,
                "-m",
                "diarkit",
                self.name,
                str(data.path),
                str(output_directory),
                *self.options,
                "--nj",
                "1",
            ]
        )

    def collect_output(self, data: DataDir, output_directory: Path) -> None:
        DataDir(output_directory)


@dataclass(frozen=True)
class Peer:
    name: str
    template: str
    cwd: Path

    def get_cache_key(self) -> object:
        return self, read_file_states(
            self.cwd / path for path in list_entry_paths(f"{self.template} |") if len(path) < 200
        )

    def fill_template(self, values: Mapping[str, Sequence[object]]) -> ProcessCommand:
        """Substitute the placeholders in `values`. Other braces are left for the shell."""
        quoted = {f"{{{name}}}": shlex.join(map(str, items)) for name, items in values.items()}
        line = re.sub(r"(?<!\$)\{\w+\}", lambda match: quoted.get(match[0], match[0]), self.template)
        return build_shell_command(line, self.cwd)


class Diarizer(Peer):
    """Runs once on a list of WAVs, and writes `<id>.rttm` for each."""

    def build_command(self, data: DataDir, output_directory: Path) -> ProcessCommand:
        wavs = {}
        for meeting in data.meetings.values():
            wavs[meeting.id], *others = prepare_mono_wavs(meeting, output_directory.with_name("audio"))
            if others:
                raise InputError(f"{meeting.id} has several channels in one file, and {self.name} takes one")
        write_table(output_directory.with_name("wavs"), wavs)
        output_directory.mkdir()
        return self.fill_template({"wavs": [output_directory.with_name("wavs")], "out": [output_directory]})

    def collect_output(self, data: DataDir, output_directory: Path) -> None:
        """Merge the turns into `rttm`, under the id in each file's name. A missing file is a failure, not silence."""
        lines = []
        for meeting in data.meetings:
            if not (output_directory / f"{meeting}.rttm").is_file():
                raise DiarkitError(
                    f"it did not write {output_directory / meeting}.rttm; for no speech, an empty file is expected"
                )
            for annotation in read_rttm(output_directory / f"{meeting}.rttm").values():
                lines += [replace_recording_id(line.text, meeting) for line in annotation.lines]
        write_lines(output_directory / "rttm", lines)


class Beamformer(Peer):
    """Runs on one meeting, and writes one WAV."""

    def build_command(self, data: DataDir, output_directory: Path) -> ProcessCommand:
        (meeting,) = data.meetings.values()
        output_directory.mkdir()
        mics = prepare_mono_wavs(meeting, output_directory.with_name("audio"))
        return self.fill_template({"id": [meeting.id], "mics": mics, "out": [output_directory / f"{meeting.id}.wav"]})

    def collect_output(self, data: DataDir, output_directory: Path) -> None:
        (meeting,) = data.meetings
        if not (output_directory / f"{meeting}.wav").is_file():
            raise DiarkitError(f"it did not write {output_directory / meeting}.wav")


def read_peers(path: Path, reserved_names: Sequence[str]) -> list[Peer]:
    """Read lines of `diarizer|beamformer NAME COMMAND`. The commands run in the file's directory."""
    peers: list[Peer] = []
    for line in read_lines(path, comments=("#",)):
        kind, name, template = [*line.text.split(maxsplit=2), "", ""][:3]
        if kind not in PLACEHOLDERS or not template:
            raise line.make_error("expected `diarizer NAME COMMAND` or `beamformer NAME COMMAND`")
        if not re.fullmatch(r"\w[\w-]*", name):
            raise line.make_error(f"a name is made of letters, digits, _ and -, unlike {name!r}")
        if name in [*reserved_names, *(peer.name for peer in peers)]:
            raise line.make_error(f"the name {name!r} is taken; choose another")
        if not all(placeholder in template for placeholder in PLACEHOLDERS[kind]):
            raise line.make_error(f"a {kind}'s command needs {' and '.join(PLACEHOLDERS[kind])}")
        peer_class = Diarizer if kind == "diarizer" else Beamformer
        peers.append(peer_class(name, template, path.absolute().parent))
    return peers
