"""Rejection of options that the selected system, detector and signal do not read."""

from collections.abc import Collection
from dataclasses import fields
from difflib import get_close_matches

from diarkit.config import FIELDS, GROUPS, Options, Settings
from diarkit.config.catalogue import DETECTORS, SYSTEMS, get_detector_spec, get_system_spec
from diarkit.config.setting import format_flag
from diarkit.errors import SettingsError

BEAMFORMER_SETTINGS = (
    "weights",
    "gcc_split",
    "gcc_peaks",
    "max_delay",
    "noise_threshold",
    "noise_percent",
    "continuity",
    "weight_rate",
)
# The settings that each choice reads, by the setting that selects it.
USED_SETTINGS: dict[str, dict[str, Collection[str] | None]] = {
    "system": {name: system.reads for name, system in SYSTEMS.items()},
    "sad": {name: detector.reads for name, detector in DETECTORS.items()},
    "signal": {"beam": BEAMFORMER_SETTINGS},
}
# Settings that take effect only if one of their prerequisites is set.
PREREQUISITES = {
    "delay_reference": ("delay_weight", "oracle_segments"),
    "delay_window": ("delay_weight", "oracle_segments"),
    "delay_median": ("delay_weight",),
}
# The detectors' models, and the systems that run them even where the speech is given.
SHARED_MODELS = {"fusion_model": ("fusion", "neural"), "segmentation_model": ("neural",)}
MIN_SUGGESTION_SIMILARITY = 0.8


def reject_unused_options(explicit_options: Options, options: Options, runs_detector: bool = True) -> None:
    """Raise SettingsError if one of `explicit_options` would have no effect.

    Args:
        explicit_options: those from the command line or from keywords.
        options: the same, merged with the conf file. Its settings are not checked, since it may serve several systems.
        runs_detector: false if the speech of every meeting is given.
    """
    if not runs_detector:
        _reject_detector_options(explicit_options, Settings.from_options(options).system.system)
    for name in [name for name, value in explicit_options.items() if value is not None and _list_readers(name)]:
        values = Settings.from_options(options).get_options(GROUPS)
        missing_options = _describe_missing_options(name, values)
        if missing_options and values[name] != "":  # an empty path selects no model
            used_names = [other for other in FIELDS if not _describe_missing_options(other, values)]
            matches = get_close_matches(name, used_names, 1, MIN_SUGGESTION_SIMILARITY)
            hint = f"; did you mean {format_flag(matches[0])}?" if matches else ""
            selectors = dict.fromkeys(["system", *(selector for selector, _ in _list_readers(name))])
            flags = " ".join(f"{format_flag(selector)} {values[selector]}" for selector in selectors)
            raise SettingsError(f"{flags} does not read {format_flag(name)}, which needs {missing_options}{hint}")


def _reject_detector_options(explicit_options: Options, system: str) -> None:
    used_settings = get_system_spec(system).reads
    if used_settings is None:
        return
    for name in (setting.name for setting in fields(GROUPS["sad"])):
        if (
            explicit_options.get(name) not in (None, "")
            and name not in used_settings
            and system not in SHARED_MODELS.get(name, ())
        ):
            raise SettingsError(
                f"the speech is given, so no detector runs and {format_flag(name)} is not read; "
                "leave it out, or have the speech detected with --speech detect"
            )


def _list_readers(name: str) -> list[tuple[str, str]]:
    """Return the (selector, choice) pairs that list the setting `name` or its group; [] if every choice reads it."""
    groups = [
        group for group, group_class in GROUPS.items() if any(setting.name == name for setting in fields(group_class))
    ]
    return [
        (selector, choice)
        for selector, choices in USED_SETTINGS.items()
        for choice, used_settings in choices.items()
        if {name, *groups}.intersection(used_settings or ())
    ]


def _describe_missing_options(name: str, values: Options) -> str:
    """Return the options that the setting `name` requires, or "" if it is read under `values`."""
    readers = _list_readers(name)
    prerequisites = PREREQUISITES.get(name, ())
    if not readers or get_system_spec(values["system"]).reads is None or get_detector_spec(values["sad"]).reads is None:
        return ""
    if not any(values[selector] == choice for selector, choice in readers):
        return " or ".join(f"{format_flag(selector)} {choice}" for selector, choice in readers)
    return "" if any(values[other] for other in prerequisites) else " or ".join(map(format_flag, prerequisites))
