"""`diarkit separate`."""

from diarkit.cli.options import AllowPartial, Cmd, MeetingsOption, Mics, Nj, OutArgument, RecordingsArgument, Tracks
from diarkit.cli.transcripts import Hypothesis


def separate(
    data: RecordingsArgument,
    hyp: Hypothesis,
    out: OutArgument,
    mics: Mics = False,
    tracks: Tracks = False,
    meeting: MeetingsOption = None,
    nj: Nj = 1,
    cmd: Cmd = "",
    allow_partial: AllowPartial = False,
) -> None:
    """Write each speaker's signal, with the others suppressed, and a data directory of their turns."""
    from diarkit.api import separate as stage

    stage.separate(
        data, hyp, out, mics=mics, tracks=tracks, meetings=meeting or (), nj=nj, cmd=cmd, allow_partial=allow_partial
    )
