"""Template rendering. Every value is escaped, and a page's CSP allows only its own script and no fetches."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from diarkit.report.speaker_statistics import format_duration
from diarkit.version import VERSION

ERROR_KIND_LABELS = {"miss": "Missed", "false_alarm": "False alarm", "confusion": "Confusion"}
# Each module comes after those that it imports.
SCRIPTS = {
    "meeting.html": "edits history words page meeting view player selection editor bars charts draw sort speakers "
    "transcript pointer controls",
    "index.html": "sort",
}
IMPORTS = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)


def render_template(template: str, **values: Any) -> bytes:
    script = _bundle_scripts(template)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    common_values = {
        "script": Markup(script),
        "digest": digest,
        "style": Markup(_read_asset("style.css")),
        "version": VERSION,
    }
    return (
        _get_environment()
        .get_template(template)
        .render(common_values | values, error_kinds=ERROR_KIND_LABELS)
        .encode(errors="replace")
    )


@cache
def _bundle_scripts(template: str) -> str:
    """Concatenate the modules of `template`, as a file:// page cannot import. Their top-level names must be unique."""
    return IMPORTS.sub("", "\n".join(_read_asset(f"{name}.js") for name in SCRIPTS[template].split()))


def _read_asset(name: str) -> str:
    return files("diarkit.report").joinpath(f"templates/{name}").read_text("utf-8")


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("diarkit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": format_duration, "decimal": _format_decimal}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _format_decimal(value: float | None, digits: int = 2) -> str:
    """Format `value`, by default with the scorer's precision."""
    return "-" if value is None else f"{value:.{digits}f}"
