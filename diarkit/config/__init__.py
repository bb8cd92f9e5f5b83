"""Every setting and its default. Options, conf keys and Python keywords all come from these dataclasses.

Nothing here imports NumPy, so that `--help` is fast.
"""

from collections.abc import Iterable
from dataclasses import Field, dataclass, fields
from difflib import get_close_matches
from typing import Any

from diarkit.config.catalogue import SYSTEMS, Options, get_system_spec
from diarkit.config.clustering import (
    BottomUpSettings,
    Bounds,
    DecisionSettings,
    EmbeddingSettings,
    GivenSettings,
    SpeakerSettings,
    TopDownSettings,
)
from diarkit.config.front_end import DelaySettings, FeatureSettings, SadSettings, SignalSettings
from diarkit.config.setting import allow_plugin, format_flag, make_field, parse_setting_value
from diarkit.config.training import TrainingSettings
from diarkit.errors import SettingsError

__all__ = [
    "SYSTEMS",
    "BottomUpSettings",
    "Bounds",
    "DecisionSettings",
    "DelaySettings",
    "FeatureSettings",
    "GivenSettings",
    "Options",
    "SadSettings",
    "SignalSettings",
    "TopDownSettings",
    "TrainingSettings",
]

PRESETS = {name: system.preset for name, system in SYSTEMS.items()}


@dataclass(frozen=True)
class SystemSettings:
    """System"""

    system: str = allow_plugin(
        make_field("fusion", "The system, which selects the signal, the detector and the features."), SYSTEMS
    )


@dataclass(frozen=True)
class Settings:
    system: SystemSettings
    speakers: SpeakerSettings
    given: GivenSettings
    signal: SignalSettings
    sad: SadSettings
    features: FeatureSettings
    delays: DelaySettings
    bottom_up: BottomUpSettings
    top_down: TopDownSettings
    embeddings: EmbeddingSettings
    decisions: DecisionSettings

    def __post_init__(self) -> None:
        """Reject a model or a method that would be unused, even in a conf file. `refuse_unread` checks the rest."""
        system = self.system.system
        sad = self.sad.sad
        flags = f"--system {system} --sad {sad}"
        if self.given.use_xvectors and self.embeddings.is_external:
            raise SettingsError("give --use-xvectors or --embedding-model; not both")
        if system not in SYSTEMS:  # a plugin system may read any setting
            return
        if system != "lia" and (self.delays.delay_weight or self.given.oracle_segments or self.top_down.world_model):
            raise SettingsError(f"delay features, oracle segments and world models are for --system lia, not {system}")
        if self.sad.sad_model and sad not in ("hmm", "lia"):
            raise SettingsError(f"{flags} does not use a model from `train sad`; add --sad hmm or lia")
        if self.sad.fusion_model and {system, sad}.isdisjoint({"fusion", "listener", "neural"}):
            raise SettingsError(
                f"a model from `train fusion` is for --system fusion or neural, or --sad listener; not {flags}"
            )
        if self.sad.segmentation_model and "neural" not in (system, sad):
            raise SettingsError(f"--segmentation-model is for --system neural or --sad neural, not {flags}")
        if self.embeddings.is_external and system not in ("fusion", "neural"):
            raise SettingsError(f"--embedding-model is for --system fusion or neural, not {system}")

    @classmethod
    def from_options(cls, options: Options, inherited_options: Options | None = None) -> "Settings":
        """Merge `get_options` over `inherited_options`, those of an earlier stage, over the system's defaults.

        An option whose value is None is ignored.
        """
        parsed_options = {name: parse_option(name, value) for name, value in options.items() if value is not None}
        preset = get_system_spec(parsed_options.get("system", SystemSettings.system)).preset
        values = {**preset, **(inherited_options or {}), **parsed_options}
        groups = {}
        for group, group_class in GROUPS.items():
            names = [setting.name for setting in fields(group_class) if setting.name in values]
            groups[group] = group_class(**{name: values[name] for name in names})
        return cls(**groups)

    def get_options(self, groups: Iterable[str]) -> dict[str, Any]:
        """Return the values of all settings in `groups`, by name."""
        return {name: value for group in groups for name, value in vars(getattr(self, group)).items()}


GROUPS: dict[str, Any] = {group.name: group.type for group in fields(Settings)}
FIELDS: dict[str, Field[Any]] = {
    setting.name: setting for group_class in GROUPS.values() for setting in fields(group_class)
}

# The groups on which each stage's result depends.
STAGE_GROUPS = {
    "beamform": ("system", "signal"),
    "sad": ("system", "given", "signal", "sad"),
    "features": ("system", "given", "signal", "sad", "features", "delays", "embeddings"),
    "embed": ("system", "given", "signal", "sad", "embeddings"),
    "diarize": tuple(GROUPS),
}

# The setting that takes each kind of model.
MODEL_SETTINGS = {"sad": "sad_model", "ubm": "world_model", "fusion": "fusion_model"}


def parse_option(name: str, value: object) -> Any:
    if name not in FIELDS:
        hint = "".join(f"; did you mean {format_flag(match)}?" for match in get_close_matches(name, FIELDS, 1))
        raise SettingsError(f"{format_flag(name)} is not a setting{hint or '; `diarkit diarize --help` lists them'}")
    return parse_setting_value(FIELDS[name], value)
