"""The release number. It is part of every stamp, so results of another release are never reused."""

VERSION = "0.4.0"
