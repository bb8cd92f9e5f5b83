"""Messages and option parsing for the scripts in this directory."""

import sys
from collections.abc import Collection

from diarkit.config.catalogue import PLUGIN_NAME_PATTERN
from diarkit.errors import InputError


def print_message(message: str) -> None:
    sys.stderr.write(f"{message}\n")


def parse_names(text: str, valid_names: Collection[str], kind: str, allow_plugins: bool = False) -> list[str]:
    """Return the distinct names in an option such as `--systems "icsi lia"`, or all `valid_names` if `text` is empty.

    `kind` labels the names in the error message. With `allow_plugins`, a name may also be `module:function`.
    """
    spellings = {name.lower(): name for name in valid_names}
    tokens = text.replace(",", " ").split()
    names = list(dict.fromkeys(name if name in valid_names else spellings.get(name.lower(), name) for name in tokens))
    for name in names:
        if name not in valid_names and not (allow_plugins and PLUGIN_NAME_PATTERN.fullmatch(name)):
            raise InputError(f"there is no {kind} {name!r}; choose from: {' '.join(valid_names)}")
    return names or list(valid_names)
