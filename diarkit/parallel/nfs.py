"""Visibility of files that another machine has written over NFS."""

import uuid
from contextlib import suppress
from pathlib import Path


def refresh_nfs_cache(directory: Path) -> None:
    """Modify `directory`. Otherwise an NFS client may report a new file as missing for a minute, from its cache."""
    marker = directory / f".{uuid.uuid4().hex}"
    with suppress(OSError):
        marker.touch()
        marker.unlink()
