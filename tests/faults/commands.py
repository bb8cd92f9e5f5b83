"""The commands that write files, their execution modes, and their outputs."""

import re
from dataclasses import dataclass
from pathlib import Path

Files = dict[str, bytes]  # keyed by the path relative to the working directory

DEFAULT_MODE = ""
ONE_JOB = "--nj 1"
TWO_JOBS = "--nj 2"
JOB_ARRAY = "--nj 2 --cmd diarkit-run-local"
SETTINGS_OPTIONS = "--config my.conf --model model.npz"
AUDIO_PATHS = "audio/a1.wav audio/b.wav audio/c.flac"
# The digests in meeting2origin that depend on when the output was written.
TIMESTAMP_DIGESTS = re.compile(rb'"audio":"\w*"|"archives":\{[^}]*\}')


@dataclass(frozen=True)
class CommandUnderTest:
    line: str
    input_changes: tuple[str, ...]  # the inputs that affect it, as subdirectories of the template directory
    modes: tuple[str, ...] = (DEFAULT_MODE,)
    directories: tuple[str, ...] = ()  # the data directories that it writes
    weight: int = 1  # relative probability of being drawn

    @property
    def decodes_audio(self) -> bool:
        return self.modes != (DEFAULT_MODE,)

    def build_arguments(self, mode: str) -> list[str]:
        return f"{self.line} {mode}".split()

    def read_output(self, work_directory: Path) -> Files:
        """Read all outputs but logs and hidden files, without the parts that depend on the run's path and time."""
        roots = [work_directory / name for name in self.directories] or [work_directory / "out"]
        paths = {
            str(path.relative_to(work_directory)): path for root in roots for path in root.rglob("*") if path.is_file()
        }
        outputs = {name: path for name, path in paths.items() if not re.search(r"/(\.|log/|text$)", name)}
        return {
            name: TIMESTAMP_DIGESTS.sub(b"", path.read_bytes().replace(bytes(work_directory), b""))
            for name, path in outputs.items()
        }


def _build_stage_command(name: str) -> CommandUnderTest:
    input_changes = "audio", "wav.scp", "segments", "conf", "model"
    return CommandUnderTest(
        f"{name} data out/dir {SETTINGS_OPTIONS}", input_changes, (ONE_JOB, TWO_JOBS, JOB_ARRAY), ("out/dir",), weight=3
    )


COMMANDS = {
    **{name: _build_stage_command(name) for name in ("beamform", "sad", "features", "diarize")},
    "run": CommandUnderTest(
        f"run {AUDIO_PATHS} -o out/all.rttm {SETTINGS_OPTIONS}", ("audio", "conf", "model"), (ONE_JOB, TWO_JOBS)
    ),
    "run-dir": CommandUnderTest(
        f"run {AUDIO_PATHS} --out-dir out/dir {SETTINGS_OPTIONS}",
        ("audio", "conf", "model"),
        (ONE_JOB, TWO_JOBS),
        weight=2,
    ),
    "train": CommandUnderTest("train sad data out/sad.npz", ("audio", "wav.scp"), (ONE_JOB, TWO_JOBS)),
    "report": CommandUnderTest(
        "report data hyp.rttm -o out/all.html", ("audio", "turns"), (ONE_JOB, TWO_JOBS), weight=2
    ),
    "prepare": CommandUnderTest("prepare audio out/dir", ("recordings",), directories=("out/dir",)),
    "fix": CommandUnderTest("fix broken", ("text",), directories=("broken",), weight=2),
    "subset": CommandUnderTest("subset data out/dir --first 2", ("wav.scp", "segments"), directories=("out/dir",)),
    "split": CommandUnderTest(
        "split data 2", ("wav.scp", "lengths"), directories=("data/split2/1", "data/split2/2"), weight=2
    ),
    "combine": CommandUnderTest("combine out/dir data more", ("wav.scp",), directories=("out/dir",)),
    "convert": CommandUnderTest("convert hyp.rttm --to csv --out-dir out/dir --force", ("turns",)),
    "attribute": CommandUnderTest("attribute hyp.rttm words.ctm -o out/words.srt --force", ("turns",)),
}
