"""All the exceptions that diarkit raises deliberately. Their messages are shown to the user verbatim."""

import re
from collections.abc import Sequence

MAX_WORD_LENGTH = 300  # in a message; a long path fits
MAX_LINE_LENGTH = 1500
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def sanitize_message(text: str) -> str:
    """Escape control characters, and elide the middle of any very long word or line, whatever value it came from."""
    text = re.sub(r"\S+", lambda match: elide_middle(match[0], MAX_WORD_LENGTH), text)
    text = "\n".join(elide_middle(line, MAX_LINE_LENGTH) for line in text.split("\n"))
    return CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def elide_middle(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length // 3]}...{text[-max_length // 3 :]}"


class DiarkitError(Exception):
    """Base class of all diarkit errors."""

    def __str__(self) -> str:
        return sanitize_message(super().__str__())


class InputError(DiarkitError, ValueError):
    """A table, RTTM, archive or argument that cannot be used."""


class AudioError(InputError):
    """A recording that cannot be decoded completely."""


class SettingsError(InputError):
    """An unknown setting, or a value out of range."""


class OutputError(DiarkitError):
    """An output path that must not, or cannot, be written."""


class Cancelled(DiarkitError):
    """The caller set the `cancel` event."""


class FailedMeetings(DiarkitError):
    """Some meetings have no result. `reasons` maps their ids to the causes."""

    def __init__(self, reasons: dict[str, str], advice: str) -> None:
        super().__init__(reasons, advice)
        self.reasons = reasons
        self.advice = advice

    def __str__(self) -> str:
        lines = [f"{meeting} failed: {reason}" for meeting, reason in self.reasons.items()]
        return sanitize_message("\n".join([*lines, self.advice]))


def format_name_list(names: Sequence[str], max_count: int = 20) -> str:
    """Join the first `max_count` names for a message, and append the number of the others."""
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count} more" if len(names) > max_count else "")
