"""Turns: excerpts of real turn-taking, adapted to a scene. Speakers are named "0", "1" and so on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from numpy.random import Generator

from diarkit.errors import InputError
from diarkit.formats.rttm import read_rttm
from diarkit.simulation.scenes import MeetingScene
from diarkit.timeline import Turn

TurnPattern = list[tuple[float, float, str]]  # onset, duration and speaker, as the RTTM has them


def read_pattern(path: Path) -> TurnPattern:
    """Read an RTTM. Durations come from the text: end minus start rounds differently, and would change the meetings."""
    rows = [line.text.split() for annotation in read_rttm(path).values() for line in annotation.lines]
    pattern = [(float(row[3]), float(row[4]), row[7]) for row in rows if row[0].upper() == "SPEAKER"]
    if max((onset + duration for onset, duration, _ in pattern), default=0) <= 121:
        raise InputError(f"{path}: a turn pattern must last more than two minutes, since its first two are skipped")
    return pattern


def draw_excerpt(patterns: Sequence[Path], seconds: float, rng: Generator) -> list[Turn]:
    """Return `seconds` of turns from a random meeting, followed by others if it is too short."""
    turns: list[Turn] = []
    offset = 0.0
    for index in rng.permutation(len(patterns)):
        rows = read_pattern(patterns[index])
        names = [name for name, _ in Counter(name for *_, name in rows).most_common()]
        end = max(onset + duration for onset, duration, _ in rows)
        skipped_seconds = rng.uniform(120, max(121, end - seconds - 60))
        for onset, duration, name in rows:
            start = onset - skipped_seconds
            if start + duration > 0.6 and start + offset < seconds - 1:
                stop = min(start + duration + offset, seconds - 0.5)
                turns.append(Turn(max(start, 0.5) + offset, stop, str(names.index(name))))
        offset += end - skipped_seconds
        if offset >= seconds:
            break
    return sorted(turns)


def assign_roles(turns: Sequence[Turn], scene: MeetingScene) -> dict[str, int]:
    """Return each speaker's role: their rank by speech duration, from 0. A lecturer takes the turns of the top two."""
    speech_seconds: dict[str, float] = defaultdict(float)
    for start, stop, name in turns:
        speech_seconds[name] += stop - start
    shift = 1 if scene.subdomain == "lecture" else 0
    ranked_names = sorted(speech_seconds, key=lambda name: -speech_seconds[name])
    return {name: max(0, rank - shift) for rank, name in enumerate(ranked_names)}


def list_role_speakers(role: int, role_count: int, scene: MeetingScene) -> list[int]:
    """Return the scene's speakers who share `role`."""
    if scene.subdomain == "lecture" and scene.speakers > 1:
        return [0] if role == 0 else list(range(role, scene.speakers, role_count - 1)) or [1]
    return list(range(role, scene.speakers, role_count)) or [0]


def reassign_speakers(turns: Sequence[Turn], scene: MeetingScene, rng: Generator) -> list[Turn]:
    """Adapt `turns` to the scene's speaker count. Speakers who share a role are drawn again every 40 s."""
    roles = assign_roles(turns, scene)
    role_count = max(roles.values(), default=0) + 1
    assignments: dict[tuple[int, int], int] = {}
    last_ends: dict[int, float] = {}
    scene_turns = []
    for start, stop, name in turns:
        role = roles[name]
        candidate = int(rng.choice(list_role_speakers(role, role_count, scene)))
        speaker = assignments.setdefault((role, int(start // 40)), candidate)
        if start > last_ends.get(speaker, 0) + 0.01:
            last_ends[speaker] = stop
            scene_turns.append(Turn(round(start, 2), round(stop, 2), str(speaker)))
    return [turn for turn in scene_turns if turn.end - turn.start >= 0.1]
