"""`diarkit score`: match the recordings of a reference, a hypothesis and a UEM, and score them."""

import logging
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from diarkit.core.arguments import check_argument_types
from diarkit.errors import InputError, SettingsError, format_name_list
from diarkit.formats.datadir import Meeting
from diarkit.formats.rttm import Annotation
from diarkit.formats.uem import read_uem
from diarkit.scoring.compare import compare_recording, map_speakers_globally
from diarkit.scoring.scores import Scores, ScoringProtocol, UnmatchedRecordings, clip_regions
from diarkit.scoring.tally import Tally, pool_tallies
from diarkit.stages.label_sets import (
    ANONYMOUS_ID,
    AudioDurations,
    LabelSet,
    LabelSource,
    group_by_recording,
    read_hypothesis,
    read_reference,
)
from diarkit.timeline import Region, parse_region

log = logging.getLogger("diarkit")

UemSource = str | PathLike[str] | Iterable[Region] | Mapping[str, Iterable[Region]]

NO_SUBDOMAIN = "(none)"
END_TOLERANCE_SECONDS = 0.01  # by which a label may exceed the audio duration, through rounding


@check_argument_types
def score(
    reference: LabelSource,
    hypothesis: LabelSource,
    *,
    uem: UemSource | None = None,
    collar: float = 0.0,
    skip_overlap: bool = False,
    allow_partial: bool = False,
    linked: bool = False,
) -> Scores:
    """Compute DER and its parts, speech detection error, JER and speaker counts, by recording, subdomain and overall.

    Args:
        reference: an RTTM, a data directory, the turns of one recording, or turns by recording.
        hypothesis: the turns to score, in any of those forms.
        uem: the regions to score: a file, the regions of one recording, or regions by recording.
        collar: the seconds left out before and after each reference boundary.
        skip_overlap: whether to leave out the time in which reference turns overlap.
        allow_partial: whether a data directory's failed meetings are left out, instead of raising.
        linked: whether a label stands for one person in all recordings, so that one mapping must serve them all.
    """
    ref = read_reference(reference)
    hyp = read_hypothesis(hypothesis, allow_partial, "score")
    return score_labels(ref, hyp, AudioDurations.from_label_sets(ref, hyp), uem, collar, skip_overlap, linked=linked)


def score_hypotheses(
    reference: Path,
    hypotheses: Sequence[Path],
    uem: Path | None,
    collar: float,
    skip_overlap: bool,
    allow_partial: bool,
    linked: bool,
) -> list[Scores]:
    """Score all `hypotheses` on the same meetings: a meeting that failed in one is excluded from all."""
    ref = read_reference(reference)
    hyps = [read_hypothesis(path, allow_partial, "score") for path in hypotheses]
    failed_ids = {name for hyp in hyps for name in hyp.failed}
    lengths = AudioDurations.from_label_sets(ref, *hyps)
    log_prefixes = [f"{path}: " if len(hyps) > 1 else "" for path in hypotheses]
    return [
        score_labels(ref, hyp, lengths, uem, collar, skip_overlap, failed_ids, log_prefix, linked=linked)
        for hyp, log_prefix in zip(hyps, log_prefixes, strict=True)
    ]


def score_labels(
    ref: LabelSet,
    hyp: LabelSet,
    lengths: AudioDurations,
    uem: UemSource | None,
    collar: float,
    skip_overlap: bool,
    failed_elsewhere: Collection[str] = (),
    log_prefix: str = "",
    selected_ids: Collection[str] | None = None,
    linked: bool = False,
) -> Scores:
    """Score label sets that are already read.

    Args:
        failed_elsewhere: the meetings to exclude because they failed in another hypothesis.
        log_prefix: the start of each warning.
        selected_ids: if given, other recordings are neither scored nor reported.
    """
    if not 0 <= collar < math.inf:
        raise SettingsError(f"the collar must be a number of seconds from 0 up, such as 0.25, not {collar}")
    hyp.assign_anonymous_turns(ref.annotations)
    ref.assign_anonymous_turns(hyp.annotations)
    explicit_uem = _resolve_uem(uem, {*ref.annotations, *hyp.annotations})
    _name_plain_lists(ref.annotations, hyp.annotations, explicit_uem)

    regions = hyp.uem | ref.uem | explicit_uem
    unlabelled = {name for name in ref.unlabelled if selected_ids is None or name in selected_ids}

    def select_ids(ids: Iterable[str]) -> set[str]:
        return {name for name in ids if selected_ids is None or name in selected_ids} - unlabelled

    names, unmatched = _match_recordings(
        reference=select_ids(ref.annotations),
        hypothesis=select_ids(hyp.annotations),
        uem=select_ids(ref.uem | explicit_uem),
        any_uem=select_ids(regions),
        failed=select_ids([*hyp.failed, *failed_elsewhere]),
    )
    if unlabelled:
        log.warning("%swithout a reference, so not scored: %s", log_prefix, format_name_list(sorted(unlabelled)))
    _warn_of_unmatched(unmatched, log_prefix)
    recordings = {}
    clipped = {}
    for name in names:
        annotation = ref.annotations.get(name, Annotation())
        turns = hyp.annotations.get(name, Annotation()).turns
        label_end = _get_label_end(annotation, regions.get(name))
        seconds = lengths.get_duration_if_below(name, label_end - END_TOLERANCE_SECONDS)
        if seconds is not None:
            clipped[name] = seconds
        recordings[name] = annotation, turns, clip_regions(regions.get(name), clipped.get(name))
    global_mapping = map_speakers_globally(recordings.values()) if linked else None
    tallies = {}
    mappings = {}
    for name, recording in recordings.items():
        tallies[name], mappings[name] = compare_recording(*recording, collar, skip_overlap, global_mapping)
    if clipped:
        ends = [f"{name} at {seconds:.2f} s" for name, seconds in clipped.items()]
        log.warning(
            "%sthe reference or UEM runs past the end of the audio, so it is clipped: %s",
            log_prefix,
            format_name_list(ends),
        )
    overall = pool_tallies(tallies.values())
    if overall.der is None:
        log.warning("%sno reference speech is left to score, so DER is undefined", log_prefix)

    covered_count = sum(name in regions for name in names)
    coverage = "none" if not covered_count else "all" if covered_count == len(names) else "some"
    prior_information = _get_prior_information(hyp.meetings, names)
    protocol = ScoringProtocol(
        float(collar), bool(skip_overlap), coverage, *prior_information, bool(clipped), bool(linked)
    )
    subdomains = _pool_by_subdomain(tallies, hyp.subdomains | ref.subdomains)
    return Scores(protocol, overall, tallies, subdomains, mappings, unmatched, regions, clipped)


def _get_label_end(reference: Annotation, uem: list[Region] | None) -> float:
    """Return the end of `uem`, or that of the last reference turn if `uem` is None or unbounded."""
    end = math.inf if uem is None else max((end for _, end in uem), default=0.0)
    return end if end < math.inf else max((turn.end for turn in reference.turns), default=0.0)


def _resolve_uem(source: UemSource | None, recording_ids: Collection[str]) -> dict[str, list[Region]]:
    if source is None:
        return {}
    if not isinstance(source, str | PathLike):
        return {
            name: [parse_region(region) for region in regions] for name, regions in group_by_recording(source).items()
        }
    excerpts = read_uem(Path(source))
    regions: dict[str, list[Region]] = {}
    for name, excerpt in excerpts.items():
        # As for md-eval, a UEM may name the audio file. A known id with a dot is not truncated.
        file = PurePosixPath(name)
        recording = next((candidate for candidate in (name, file.name, file.stem) if candidate in recording_ids), name)
        if recording == name or recording not in excerpts:
            regions.setdefault(recording, []).extend(excerpt.regions)
    if recording_ids and ANONYMOUS_ID not in recording_ids and regions.keys().isdisjoint(recording_ids):
        name, excerpt = next(iter(excerpts.items()))
        raise excerpt.line.make_error(
            f"no id in this UEM is a recording to score: it has {name!r}, not {min(recording_ids)!r}"
        )
    return regions


def _name_plain_lists(reference: dict[str, Any], hypothesis: dict[str, Any], uem: dict[str, Any]) -> None:
    """Rename each plain list, in place, to the single recording id that the other inputs have."""
    unnamed_tables = [table for table in (reference, hypothesis, uem) if ANONYMOUS_ID in table]
    names = sorted({*reference, *hypothesis} - {ANONYMOUS_ID} or {*uem} - {ANONYMOUS_ID}) or ["recording"]
    if unnamed_tables and len(names) > 1:
        raise InputError(
            f"a plain list is one recording, but there are {format_name_list(names)}; pass {{recording: list}}"
        )
    for table in unnamed_tables:
        table[names[0]] = table.pop(ANONYMOUS_ID)


def _match_recordings(
    reference: Iterable[str],
    hypothesis: Iterable[str],
    uem: Collection[str],
    any_uem: Collection[str],
    failed: Collection[str],
) -> tuple[list[str], UnmatchedRecordings]:
    """Return the ids to score, and the unmatched ones.

    An RTTM has no line for a silent recording, so only a UEM can exclude one. `uem` has the ids of the UEMs that can
    do so, which omits the hypothesis's; `any_uem` includes that one.
    """
    ref, hyp, in_uem = (set(names).difference(failed) for names in (reference, hypothesis, uem))
    unscored = hyp - ref - in_uem if uem else set()
    unmatched = UnmatchedRecordings(
        missing=sorted(ref - hyp),
        extra=sorted(hyp - ref - unscored),
        unscored=sorted(unscored),
        without_uem=sorted(ref.difference(any_uem)) if any_uem else [],
        uem_only=sorted(in_uem - ref - hyp),
        failed=sorted(failed),
    )
    return sorted((ref | hyp) - unscored), unmatched


def _warn_of_unmatched(unmatched: UnmatchedRecordings, log_prefix: str) -> None:
    warnings = {
        "not in the hypothesis, so any speech is missed": unmatched.missing,
        "not in the reference, so any speech is false alarm": unmatched.extra,
        "in the hypothesis, but in neither the reference nor the UEM, so not scored": unmatched.unscored,
        "not in the UEM, so scored whole": unmatched.without_uem,
        "only in the UEM, so nothing to score": unmatched.uem_only,
        "failed, and left out of every figure": unmatched.failed,
    }
    for message, names in warnings.items():
        if names:
            log.warning("%s%s: %s", log_prefix, message, format_name_list(names))


def _get_prior_information(meetings: Mapping[str, Meeting], names: Iterable[str]) -> tuple[str | None, bool | None]:
    """Return the source of the system's speech regions, and whether it was given speaker counts."""
    origins = [meetings[name].origin for name in names if name in meetings and meetings[name].origin.stage]
    if not origins:
        return None, None
    speech = {origin.speech for origin in origins if origin.speech}
    return "mixed" if len(speech) > 1 else min(speech, default=None), any(origin.bounded for origin in origins)


def _pool_by_subdomain(tallies: Mapping[str, Tally], subdomains: Mapping[str, str]) -> dict[str, Tally]:
    groups: dict[str, list[Tally]] = {}
    for name, tally in tallies.items():
        groups.setdefault(subdomains.get(name, NO_SUBDOMAIN), []).append(tally)
    return {name: pool_tallies(groups[name]) for name in sorted(groups)} if subdomains else {}
