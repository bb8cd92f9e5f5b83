"""ELAN's annotation format, EAF 3.0: a time-aligned tier for each speaker."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from diarkit.errors import InputError, format_name_list
from diarkit.formats.exports.labelled_turns import ParsedTurn, check_tier_names, find_tier_speakers, parse_turn
from diarkit.formats.text import Line, read_bytes
from diarkit.timeline import Turn, group_regions_by_speaker

log = logging.getLogger(__name__)

TIER_TYPE = "turn"
DOCUMENT_ATTRIBUTES = {
    "AUTHOR": "diarkit",
    "DATE": "1970-01-01T00:00:00Z",  # required; constant, so that the output is deterministic
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
INVALID_XML_CHARACTER = re.compile(r"[\x00-\x1f\ufffe\uffff]")


def format_elan(turns: Sequence[Turn]) -> list[str]:
    """Return EAF lines. ELAN allows no overlap within a tier, so a speaker's overlapping turns are merged."""
    root = Element("ANNOTATION_DOCUMENT", DOCUMENT_ATTRIBUTES)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    time_order = SubElement(root, "TIME_ORDER")
    regions_by_speaker = group_regions_by_speaker(turns)
    annotation_count = 0
    times = sorted(
        (time, speaker) for speaker, regions in regions_by_speaker.items() for region in regions for time in region
    )
    slot_ids = {key: f"ts{number}" for number, key in enumerate(times, 1)}
    for (time, _), slot_id in slot_ids.items():
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot_id, TIME_VALUE=str(round(1000 * time)))
    for speaker, regions in regions_by_speaker.items():
        name = INVALID_XML_CHARACTER.sub("_", speaker)
        tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF=TIER_TYPE, PARTICIPANT=name, TIER_ID=name)
        for start, end in regions:
            annotation_count += 1
            attributes = {
                "ANNOTATION_ID": f"a{annotation_count}",
                "TIME_SLOT_REF1": slot_ids[start, speaker],
                "TIME_SLOT_REF2": slot_ids[end, speaker],
            }
            annotation = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", attributes)
            SubElement(annotation, "ANNOTATION_VALUE").text = name
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(annotation_count)
    SubElement(root, "LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID=TIER_TYPE, TIME_ALIGNABLE="true")
    ElementTree.indent(root, " ")
    return ['<?xml version="1.0" encoding="UTF-8"?>', *ElementTree.tostring(root, "unicode").split("\n")]


def read_elan(path: Path, selected_tiers: Sequence[str] = ()) -> Iterator[ParsedTurn]:
    """Read the tiers whose ids are `selected_tiers`; by default, those of speakers."""
    try:
        root = ElementTree.fromstring(read_bytes(path))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not the XML that ELAN saves: {error}") from None
    if root.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"{path}: not an ELAN file: it holds <{root.tag!s:.60}>")
    line = Line(path, 1, "")
    origin = read_time_origin(root, line)
    times = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE", "") for slot in root.iter("TIME_SLOT")}
    tiers = select_tiers(root, path, selected_tiers)
    names = list(map(get_tier_speaker, tiers))
    for tier, name in zip(tiers, names, strict=True):
        annotations = list(tier.iter("ALIGNABLE_ANNOTATION"))
        speakers = find_tier_speakers(name, list_texts(tier), set(names))
        for annotation, speaker in zip(annotations, speakers, strict=True):
            slot_times = [times.get(annotation.get(f"TIME_SLOT_REF{number}"), "") for number in (1, 2)]
            if not all(map(str.isdecimal, slot_times)):
                raise InputError(f"{path}: the annotation {annotation.get('ANNOTATION_ID')!r} of {name!r} has no times")
            start, end = ((origin + float(milliseconds)) / 1000 for milliseconds in slot_times)
            yield parse_turn(line, None, start, end, speaker)


def read_time_origin(root: Element, line: Line) -> float:
    """Return the milliseconds of the audio file, or else of the first media file, at which the annotation starts."""
    media = sorted(
        root.iter("MEDIA_DESCRIPTOR"), key=lambda descriptor: not descriptor.get("MIME_TYPE", "").startswith("audio")
    )
    origin = media[0].get("TIME_ORIGIN", "0") if media else "0"
    if not origin.isdecimal():
        raise line.make_error(f"TIME_ORIGIN must be a whole number of milliseconds from 0 up; got {origin!r:.60}")
    return float(origin)


def select_tiers(root: Element, path: Path, selected_tiers: Sequence[str]) -> list[Element]:
    """Return `selected_tiers`. By default, skip dependent tiers, and those with no participant if any has one.

    A tier that the user adds to an export has the export's linguistic type, and counts without a participant.
    """
    tiers = list(root.iter("TIER"))
    if selected_tiers:
        check_tier_names(path, selected_tiers, [tier.get("TIER_ID", "") for tier in tiers])
        return [tier for tier in tiers if tier.get("TIER_ID") in selected_tiers]
    tiers = [tier for tier in tiers if not tier.get("PARENT_REF")]
    is_speaker = [bool(tier.get("PARTICIPANT")) or tier.get("LINGUISTIC_TYPE_REF") == TIER_TYPE for tier in tiers]
    if not any(is_speaker):
        return tiers
    skipped = [tier for tier, flag in zip(tiers, is_speaker, strict=True) if not flag and list_texts(tier)]
    if skipped:
        names = format_name_list([repr(tier.get("TIER_ID")) for tier in skipped])
        log.warning(
            "%s: tiers with no participant are skipped: %s; `diarkit convert --tier` selects tiers", path, names
        )
    return list(compress(tiers, is_speaker))


def list_texts(tier: Element) -> list[str]:
    return [annotation.findtext("ANNOTATION_VALUE", "") for annotation in tier.iter("ALIGNABLE_ANNOTATION")]


def get_tier_speaker(tier: Element) -> str:
    """Return the participant; or the tier's id, if the participant is still what an export wrote there."""
    participant = tier.get("PARTICIPANT", "")
    is_exported = tier.get("LINGUISTIC_TYPE_REF") == TIER_TYPE and participant in list_texts(tier)
    if not participant or is_exported or re.fullmatch(r"spk\d+", participant):
        return tier.get("TIER_ID", "")
    return participant
