"""JSON with a list for each recording and an item a line, which takes a fraction of the time and memory of `indent`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from diarkit.errors import InputError
from diarkit.formats.exports.labelled_turns import ParsedTurn, parse_turn
from diarkit.formats.text import Line, decode_text, parse_json, read_bytes

_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def format_json_lists(kind: str, recordings: Mapping[str, Iterable[object]], key: str = "") -> Iterator[str]:
    """Yield `{"format": kind, "recordings": {id: [...]}}`. With a `key`, each list is wrapped as `{key: [...]}`."""
    opening, closing = (f"{{{_encode_json(key)}: [", "]}") if key else ("[", "]")
    yield from ["{", f'  "format": {_encode_json(kind)},', '  "recordings": {']
    for number, (recording_id, items) in enumerate(recordings.items(), 1):
        item_lines = ",".join(f"\n      {_encode_json(item)}" for item in items)
        separator = "," if number < len(recordings) else ""
        yield f"    {_encode_json(recording_id)}: {opening}{item_lines}\n    {closing}{separator}"
    yield from ["  }", "}"]


def read_json_turns(path: Path) -> Iterator[ParsedTurn]:
    """Read the output of `convert --to json`."""
    document = parse_json(path, decode_text(path, read_bytes(path)))
    line = Line(path, 1, "")
    try:
        for recording_id, items in document["recordings"].items():
            yield ParsedTurn(line, recording_id, None)
            for item in items:
                confidences = item.get("confidence"), item.get("name_confidence")
                yield parse_turn(line, recording_id, item["start"], item["end"], item["speaker"], confidences)
    except (AttributeError, KeyError, TypeError):
        raise InputError(
            f'{path}: not turns as `diarkit convert` writes them: "recordings" holds a list for each id, '
            'whose items have "start", "end" and "speaker"'
        ) from None
