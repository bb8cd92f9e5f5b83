"""The list of results that a table is made from: one JSON object a line."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import NoReturn

from console import print_message
from stamps import compute_digest

from diarkit.audio.source import compute_fingerprint
from diarkit.datadir.reader import DataDir
from diarkit.formats.text import read_lines, write_lines

PARTIAL_FAILURE_STATUS = 3  # the exit status that `partly` in recipe.sh tests for


@dataclass(frozen=True)
class Cost:
    """One timed command. CPU seconds are user + system, children included."""

    step: str  # the costs of one step add up over meetings; a pipeline's steps each process all the audio
    cpu: float
    audio: float  # seconds
    startup_cpu: float  # of the same command on a very short clip
    startup_audio: float
    run: str  # only costs of one run may be compared
    kept: bool = False  # measured in an earlier run, whose output was reused


@dataclass(frozen=True)
class SystemResult:
    data: str  # a data directory with a `part` table and a reference
    system: str
    hypothesis: str | None  # an RTTM or a data directory; None for a beamformer timed alone
    speech: str = "detected"  # or "given"
    speakers_given: bool = False
    options: str = ""
    peer: bool = False  # whether the other results' costs are compared with this one's
    costs: list[Cost] = field(default_factory=list)  # empty if it was not timed
    failed: dict[str, str] = field(
        default_factory=dict
    )  # the error message, by meeting; the hypothesis holds the others
    stamp: str = ""  # the digest of the data at the time of the run

    @property
    def key(self) -> tuple[str, str, str]:
        """A later result with the same key replaces this one."""
        return self.data, self.system, self.speech if self.costs else ""  # a timed run tries both kinds of speech


def compute_cpu_per_hour(costs: list[Cost]) -> float | None:
    """Return the CPU seconds per hour of audio, net of start-up, or None if the net cost is not positive."""
    total = 0.0
    for step in {cost.step for cost in costs}:
        cpu_seconds = sum(cost.cpu - cost.startup_cpu for cost in costs if cost.step == step)
        audio_seconds = sum(cost.audio - cost.startup_audio for cost in costs if cost.step == step)
        if cpu_seconds <= 0 or audio_seconds <= 0:
            return None
        total += 3600 * cpu_seconds / audio_seconds
    return total or None


def compute_cpu_ratio(result: SystemResult, peer: SystemResult) -> float | None:
    """Return the CPU time of `result` over that of `peer`, or None unless both were measured in the same run."""
    result_cpu = compute_cpu_per_hour(result.costs)
    peer_cpu = compute_cpu_per_hour(peer.costs)
    is_same_run = len({cost.run for cost in result.costs + peer.costs}) == 1
    return result_cpu / peer_cpu if result_cpu and peer_cpu and is_same_run else None


def read_earlier_results(path: Path) -> list[SystemResult]:
    """Return the results that a new run keeps. One with a failed meeting is not comparable, and is dropped."""
    return [
        replace(result, costs=[replace(cost, kept=True) for cost in result.costs])
        for result in (read_results(path) if path.exists() else [])
        if result.stamp and not result.failed
    ]


def choose_row_name(system: str, options: str, hint: str, earlier_results: Sequence[SystemResult]) -> str:
    """Return the name that `system` has in `earlier_results` with these `options`.

    If it has none, return the first unused one of `<system>`, `<system>+<hint>`, `<system>+2`, and so on.
    """
    options_by_name = {result.system: result.options for result in earlier_results}
    for name, earlier_options in options_by_name.items():
        if earlier_options == options and f"{name}+".startswith(f"{system}+"):
            return name
    preferred_names = [system, f"{system}+{hint}"] if hint else [system]
    numbered_names = (f"{system}+{number}" for number in count(2))
    return next(name for name in chain(preferred_names, numbered_names) if name not in options_by_name)


def to_directory_name(system: str) -> str:
    """Replace colons, since Kaldi reads a colon in a path as an offset."""
    return system.replace(":", ".")


def invalidate_results(path: Path, retained_results: Sequence[SystemResult] = ()) -> None:
    """Remove the tables and all results but `retained_results`, so that an interrupted run leaves nothing stale.

    Call it only after every option has been checked.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    for suffix in ".txt", ".md", ".tex", ".csv", ".meetings.csv":
        path.with_suffix(suffix).unlink(missing_ok=True)
    if retained_results:
        write_results(path, retained_results)
    else:
        path.unlink(missing_ok=True)


def exit_with_partial_failure(message: str) -> NoReturn:
    """Exit with the status that tells a recipe to continue: the results are written, but some runs failed."""
    print_message(f"error: {message}")
    raise SystemExit(PARTIAL_FAILURE_STATUS)


def write_results(path: Path, results: Iterable[SystemResult]) -> None:
    write_lines(path, (json.dumps(asdict(result)) for result in results))


def add_results(path: Path, earlier_results: Iterable[SystemResult], results: Iterable[SystemResult]) -> None:
    """Write `earlier_results` in their order, each replaced by any of `results` with its key, and then the rest."""
    get_digest = cache(_compute_data_digest)
    stamped_results = [replace(result, stamp=get_digest(result.data, result.speech)) for result in results]
    write_results(path, {result.key: result for result in [*earlier_results, *stamped_results]}.values())


def _compute_data_digest(data_path: str, speech: str) -> str:
    """Return a digest of all the inputs in the data directory on which a hypothesis depends."""
    inputs = [
        (
            meeting.id,
            meeting.mics,
            list(map(compute_fingerprint, meeting.mics.values())),
            meeting.utterances,
            meeting.uem,
            meeting.num_speakers,
            meeting.tracks,
            meeting.reference.turns if meeting.reference and speech != "detected" else None,
        )
        for meeting in DataDir(data_path).meetings.values()
    ]
    return compute_digest(inputs)


def read_results(path: Path) -> list[SystemResult]:
    """Return the results that are still valid: their data is unchanged, and their hypothesis exists."""
    get_digest = cache(_compute_data_digest)
    results = []
    for result in _parse_results(path):
        if not Path(result.data).exists() or (result.stamp and result.stamp != get_digest(result.data, result.speech)):
            print_message(f"{result.system} on {result.data} is left out, since the data has changed; run it again")
        elif result.hypothesis and not result.failed and not Path(result.hypothesis).exists():
            print_message(f"{result.system} on {result.data} is left out, since {result.hypothesis} is gone")
        else:
            results.append(result)
    return results


def _parse_results(path: Path) -> list[SystemResult]:
    results = []
    for line in read_lines(path):
        try:
            entry = json.loads(line.text)
            results.append(SystemResult(**entry | {"costs": [Cost(**cost) for cost in entry.get("costs", [])]}))
        except (ValueError, TypeError, AttributeError):
            raise line.make_error("not a result; run the systems again") from None
    return results
