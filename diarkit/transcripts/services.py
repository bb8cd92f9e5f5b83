"""The JSON of AssemblyAI and Deepgram, which list words and no segments."""

import heapq
from collections.abc import Iterator

from diarkit.transcripts.cues import Cue, Word, group_into_cues
from diarkit.transcripts.entries import JsonObject

ASSEMBLYAI_KEYS = "audio_duration", "audio_url", "acoustic_model"


def read_service_cues(response: JsonObject) -> list[Cue] | None:
    """Return the cues of `response`, or None if it is from neither service."""
    if any(key in response.values for key in ASSEMBLYAI_KEYS) and "segments" not in response.values:
        if response.values.get("status", "completed") != "completed":
            raise response.make_error(f"the AssemblyAI transcript has the status {response.values['status']!r:.60}")
        return group_into_cues(read_words(response, seconds_per_unit=0.001)) if "words" in response.values else None
    results = response.values.get("results")
    if not isinstance(results, dict) or "channels" not in results:
        return None
    channels = JsonObject(results, f"{response.location}: results").get_objects("channels")
    best_alternatives = [alternative for channel in channels for alternative in channel.get_objects("alternatives")[:1]]
    channel_cues = [group_into_cues(read_words(alternative, seconds_per_unit=1)) for alternative in best_alternatives]
    return list(heapq.merge(*channel_cues, key=lambda cue: cue.start))


def read_words(parent: JsonObject, seconds_per_unit: float) -> Iterator[Word]:
    for entry in parent.get_objects("words"):
        text = entry._replace(values={"text": entry.values.get("punctuated_word") or entry.text}).text
        word = entry.to_word(f" {text.strip()}")
        if word is None:
            raise entry.make_error('no "start" and "end"')
        yield word._replace(start=word.start * seconds_per_unit, end=word.end * seconds_per_unit)
