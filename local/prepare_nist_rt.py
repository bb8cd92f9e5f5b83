#!/usr/bin/env python3
"""Make the data directories of NIST's Rich Transcription meetings, RT'04s to RT'07."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from corpora.files import Tree
from corpora.inventory import (
    AllowMissingOption,
    AnnotationsOption,
    ConditionsOption,
    CorpusArgument,
    DataArgument,
    Expected,
    MoreSetsOption,
    PartRequest,
    SetsOption,
    prepare_corpus,
)
from corpora.nist_index import CONDITIONS, IndexRecords, NistIndex, parse_recording_id
from corpus import CONFERENCE, LECTURE, SUBDOMAINS, Part
from typer import Option

from diarkit.cli import script
from diarkit.datadir.ids import sanitize_id
from diarkit.datadir.prepare import AUDIO_SUFFIXES, replace_recording_id
from diarkit.errors import InputError
from diarkit.formats.datadir import Meeting
from diarkit.formats.rttm import Annotation
from diarkit.formats.text import Line, read_lines

FALLBACK_LIST_PATH = Path(__file__).with_name("lists") / "nist_rt.meetings"
EXCLUSION_REASONS = {("rt06s", "TNO_20041103-1130"): "NIST withdrew it after the evaluation"}
TABLE_MIC_PATTERN = re.compile(r"(d|ci|c)\d+", re.IGNORECASE)  # single microphones, and circular arrays
DEFAULT_SET = "own"


class MeetingListing(NamedTuple):
    id: str
    set: str
    subdomain: str


def infer_subdomain(meeting_id: str) -> str:
    return LECTURE if re.search(r"^CHIL|-E\d$", meeting_id) else CONFERENCE


def read_rows(path: Path, syntax: str, max_fields: int) -> Iterator[tuple[Line, list[str]]]:
    """Yield each line of a list with its fields. `syntax` describes a line in error messages."""
    lines = read_lines(path, comments=("#", ";"))
    if not lines:
        raise InputError(f"{path}:1: the list is empty; each line is `{syntax}`")
    for line in lines:
        fields = line.text.split()
        if not 1 <= len(fields) <= max_fields or any(sanitize_id(field) != field or "," in field for field in fields):
            raise line.make_error(f"expected `{syntax}`, with spaces between, not {line.text!r}")
        yield line, fields


def read_meeting_list(path: Path) -> list[MeetingListing]:
    listings: dict[tuple[str, str], MeetingListing] = {}
    for line, fields in read_rows(path, "<meeting> [<set> [<subdomain>]]", 3):
        defaults = [fields[0], DEFAULT_SET, infer_subdomain(fields[0])]
        listing = MeetingListing(*fields, *defaults[len(fields) :])
        if listing.subdomain not in SUBDOMAINS:
            raise line.make_error(f"the subdomain is one of {', '.join(SUBDOMAINS)}, not {listing.subdomain!r}")
        if (listing.id, listing.set) in listings:
            raise line.make_error(f"{listing.id} is in {listing.set} already")
        listings[listing.id, listing.set] = listing
    return list(listings.values())


def read_sdm_list(path: Path) -> dict[str, str]:
    mics: dict[str, str] = {}
    for line, fields in read_rows(path, "<meeting> <microphone>", 2):
        meeting_id, mic = fields if len(fields) == 2 else parse_recording_id(fields[0])
        if not mic or meeting_id in mics:
            raise line.make_error(
                "expected each meeting once, as `ICSI_20000807-1000 d05` or `ICSI_20000807-1000_d05_NONE`"
            )
        mics[meeting_id] = mic
    return mics


def list_official_meetings(index: NistIndex) -> list[MeetingListing]:
    """Return the meetings in the index files. `FALLBACK_LIST_PATH` supplies the conference sets that have none."""
    listings: dict[tuple[str, str], MeetingListing] = {}
    collections: list[IndexRecords[Any]] = [index.audio_lists, index.excerpts]
    for collection in collections:
        for meeting_id, records in collection.by_meeting.items():
            for record in records:
                if record.set and meeting_id not in record.path.name:
                    subdomain = record.subdomain or infer_subdomain(meeting_id)
                    listings.setdefault((meeting_id, record.set), MeetingListing(meeting_id, record.set, subdomain))
    indexed = {(listing.set, listing.subdomain) for listing in listings.values()}
    fallbacks = [
        listing for listing in read_meeting_list(FALLBACK_LIST_PATH) if (listing.set, listing.subdomain) not in indexed
    ]
    return sorted([*listings.values(), *fallbacks], key=lambda listing: (listing.set, listing.id))


@dataclass
class NistRelease:
    audio: Tree
    index: NistIndex
    listings: list[MeetingListing]
    sdm_overrides: dict[str, str]  # the user's microphone, by meeting id
    is_official: bool  # whether `listings` are NIST's, and not the user's

    @cached_property
    def mic_paths(self) -> dict[str, dict[str, Path]]:
        """The files `<meeting>_<microphone>_NONE`, by lower-case meeting and microphone. SPHERE has priority."""
        paths: dict[str, dict[str, Path]] = defaultdict(dict)
        for path in sorted(self.audio.paths, key=lambda path: (path.suffix.lower() != ".sph", path.name)):
            meeting_id, mic = parse_recording_id(path.name)
            if mic and path.suffix.lower() in AUDIO_SUFFIXES:
                paths[meeting_id.lower()].setdefault(mic.lower(), self.audio.find(path.name) or path)
        return paths

    def find_listed_files(self, meeting_id: str, condition: str) -> dict[str, Path | None]:
        names = self.index.audio_lists.get_value(meeting_id, condition) or []
        return {name: self.audio.find(name) or self.find_mic_file(*parse_recording_id(name)) for name in names}

    def find_mic_file(self, meeting_id: str, mic: str | None) -> Path | None:
        return self.mic_paths[meeting_id.lower()].get(mic.lower()) if mic else None

    def find_table_files(self, meeting_id: str) -> dict[str, Path | None]:
        paths: dict[str, Path | None] = {
            path.name: path
            for mic, path in self.mic_paths[meeting_id.lower()].items()
            if TABLE_MIC_PATTERN.fullmatch(mic)
        }
        return self.find_listed_files(meeting_id, "MDM") or paths or {f"{meeting_id}_d01_NONE.sph": None}

    def find_sdm_audio(self, meeting: Meeting) -> Expected:
        """Find the SDM by the user's list, NIST's audio list, or the id and channel in the UEM, in that order.

        If none of them names it, use the first table microphone, with a note.
        """
        uem_mics = set()
        for record in self.index.excerpts.get_records(meeting.id, "SDM", None):
            mic = parse_recording_id(record.recording_id)[1]
            if mic and TABLE_MIC_PATTERN.fullmatch(mic):
                uem_mics.add((mic, record.value.line.text.split()[1]))
        mic, channel = uem_mics.pop() if len(uem_mics) == 1 else (None, "1")
        if meeting.id in self.sdm_overrides:
            mic = self.sdm_overrides[meeting.id]
            channel = "1"
        elif paths := self.find_listed_files(meeting.id, "SDM"):
            return Expected(meeting, paths, channel=1)
        if mic:
            paths = {f"{meeting.id}_{mic}_NONE.sph": self.find_mic_file(meeting.id, mic)}
            return Expected(meeting, paths, channel=max(int(channel), 1) if channel.isdecimal() else 1)
        first, *others = self.find_table_files(meeting.id).items()
        note = "nothing names the SDM, so it is the first microphone, and perhaps not NIST's; see --sdm-list"
        return Expected(meeting, dict([first]), channel=1, note=note if others else "")

    def find_meeting_files(self, listing: MeetingListing, condition: str) -> Expected:
        meeting = Meeting(listing.id, subdomain=listing.subdomain)
        if condition == "SDM":
            expected = self.find_sdm_audio(meeting)
        elif condition == "MDM":
            expected = Expected(meeting, self.find_table_files(meeting.id))
        else:
            expected = Expected(meeting, self.find_listed_files(meeting.id, condition))
        if self.is_official and (listing.set, meeting.id) in EXCLUSION_REASONS:
            return replace(expected, exclusion_reason=EXCLUSION_REASONS[listing.set, meeting.id])
        if expected.audio_paths:
            search_order = condition, None, "MDM", *CONDITIONS.values()
            excerpt = self.index.excerpts.get_value(meeting.id, *search_order)
            reference = self.index.references.get_value(meeting.id, *search_order)
            meeting.uem = excerpt.regions if excerpt else None
            lines = reference.lines if reference else []
            meeting.reference = Annotation(
                lines=[line._replace(text=replace_recording_id(line.text, meeting.id)) for line in lines]
            )
            expected.missing_annotations = [
                f"{kind} of {meeting.id}" for kind, value in [("UEM", excerpt), ("RTTM", reference)] if not value
            ]
        return expected

    def list_expected(self, part: Part) -> Iterator[Expected]:
        """Yield the meetings of `part` that were recorded in its condition; not all have wall arrays.

        Lectures are sold separately from conferences, so a whole subdomain may be absent.
        """
        items = [
            self.find_meeting_files(listing, part.condition) for listing in self.listings if listing.set == part.set
        ]
        present_subdomains = {item.meeting.subdomain for item in items if item.audio_paths}
        for item in items:
            if self.is_official and item.meeting.subdomain not in present_subdomains:
                item.exclusion_reason = f"this copy has no {item.meeting.subdomain} audio"
            if item.audio:
                yield item


def main(
    corpus: CorpusArgument,
    data: DataArgument,
    annotations: AnnotationsOption = None,
    meetings: Annotated[Path | None, Option(help="Your own list: lines of MEETING, then any SET, SUBDOMAIN.")] = None,
    sdm_list: Annotated[Path | None, Option(help="Lines of MEETING MICROPHONE, which override NIST's.")] = None,
    sets: SetsOption = "",
    more_sets: MoreSetsOption = "",
    conditions: ConditionsOption = "",
    allow_missing: AllowMissingOption = False,
) -> None:
    """Make a set of each evaluation, in the conditions SDM and MDM, and MSLA and ADM where NIST lists their files."""
    request = PartRequest(sets, conditions, more_sets, allow_missing)
    audio = Tree(corpus)
    index = NistIndex([Tree(annotations), audio] if annotations else [audio])
    listings = read_meeting_list(meetings) if meetings else list_official_meetings(index)
    sdm_overrides = read_sdm_list(sdm_list) if sdm_list else {}
    if sdm_overrides and sdm_overrides.keys().isdisjoint(listing.id for listing in listings):
        raise InputError(
            f"{sdm_list}: none of its ids is a meeting here; it has {min(sdm_overrides)!r}, not {listings[0].id!r}"
        )
    parts = request.list_parts(dict.fromkeys(listing.set for listing in listings), CONDITIONS.values())
    release = NistRelease(audio, index, listings, sdm_overrides, is_official=not meetings)
    prepare_corpus(corpus, data, parts, release.list_expected, request)


if __name__ == "__main__":
    script(main)
