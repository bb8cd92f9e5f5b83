"""Results of `diarkit diarize`, written without diarizing."""

from signals import write_tables

from diarkit.config import Settings
from diarkit.formats.origin import Origin
from diarkit.formats.rttm import format_rttm_lines

# No spaces, so that it can be an id or a speaker in an RTTM.
HTML_INJECTION = """=</script><script>alert(1)</script>"'-->&amp;<img/src=x/onerror=alert(2)>"""
SETTINGS = {group: vars(getattr(Settings.from_options({"system": "icsi"}), group)) for group in ("signal", "sad")}
ORIGIN = Origin("diarize", "icsi", speech="detected", settings=SETTINGS)


def write_diarization_result(directory, turns, failed=None, **tables):
    """Write an output directory. `turns` and the failure reasons in `failed` are keyed by meeting."""
    statuses = dict.fromkeys(turns, "ok") | {key: f"failed {reason}" for key, reason in (failed or {}).items()}
    return write_tables(
        directory,
        wav=[f"{key} absent.wav" for key in turns],
        rttm=[line for key in turns for line in format_rttm_lines(key, turns[key])],
        mic2meeting=[f"{key} {key}" for key in statuses],
        meeting2status=[f"{key} {status}" for key, status in statuses.items()],
        meeting2origin=[f"{key} {ORIGIN}" for key in statuses],
        **{"mics.scp": [f"{key} absent.wav" for key in statuses]},
        **tables,
    )
