"""A run is a conf file on one subdomain and microphone condition."""

from dataclasses import dataclass, replace
from pathlib import Path

from corpus import SUBDOMAINS

from diarkit.config import Options
from diarkit.formats.conf import combine_options, format_conf_lines

CONDITIONS = "ADM", "MDM", "MSLA", "SDM"
SUBDOMAIN_CONDITIONS = [(subdomain, condition) for subdomain in SUBDOMAINS for condition in CONDITIONS]
SELECTIVE_SET = "selective"  # the lectures, with a speaker count of one where only the lecturer speaks


@dataclass(frozen=True)
class Run:
    set: str  # a subdomain, or SELECTIVE_SET
    condition: str
    conf: str  # such as "icsi/p-pursys"
    overrides: tuple[tuple[str, object], ...] = ()  # options, which take precedence over the conf file

    def with_options(self, **overrides: object) -> "Run":
        return replace(self, overrides=(*self.overrides, *overrides.items()))

    @property
    def data(self) -> str:
        """The name of the data directory."""
        return f"{self.set}_{self.condition}"

    @property
    def system(self) -> str:
        return " ".join([self.conf, *format_conf_lines(dict(self.overrides))])

    @property
    def relative_directory(self) -> Path:
        return Path(self.data, self.system.replace(" --", "+"))

    def read_options(self, conf_directory: Path) -> Options:
        return combine_options(conf_directory / f"{self.conf}.conf", dict(self.overrides))
