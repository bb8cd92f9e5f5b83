"""`diarkit train`."""

import logging
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from diarkit.cli.options import Config, DataArgument, add_setting_options
from diarkit.config import FeatureSettings, TrainingSettings
from diarkit.config.setting import format_flag
from diarkit.config.unused_options import reject_unused_options
from diarkit.errors import SettingsError

AUGMENTATION_PANEL = "More audio for fusion's detector and embedding"


def _make_directory_option(help_text: str) -> Any:
    return typer.Option(metavar="DIR", help=f"{help_text}; may be repeated.", rich_help_panel=AUGMENTATION_PANEL)


Noises = Annotated[list[Path] | None, _make_directory_option("A directory of continuous noises, with no speech")]
Events = Annotated[
    list[Path] | None, _make_directory_option("A directory of transient sounds, such as typing and knocks")
]
Music = Annotated[list[Path] | None, _make_directory_option("A directory of music")]
Patterns = Annotated[
    list[Path] | None, _make_directory_option("A directory of real meetings' RTTMs, whose turns the detector learns")
]
VoicesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="A data directory of single speakers' utterances, to mix in.",
        rich_help_panel=AUGMENTATION_PANEL,
    ),
]


@add_setting_options(("system", "signal", "features"), extra_group=TrainingSettings)
def train(
    kind: Annotated[
        Literal["sad", "ubm", "fusion"],
        typer.Argument(help="The detectors, LIA's UBMs (world models), or fusion's networks."),
    ],
    data: DataArgument,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The file to write; then give it as --model.")],
    start: Annotated[Path | None, typer.Option(help="The fusion model to adapt; else the built-in one.")] = None,
    config: Config = None,
    nj: Annotated[int, typer.Option(help="Meetings read in parallel; for fusion, threads.")] = 1,
    noises: Noises = None,
    events: Events = None,
    music: Music = None,
    patterns: Patterns = None,
    voices: VoicesOption = None,
    **options: Any,
) -> None:
    """Train a model on a data directory that has a reference rttm, or on single speakers' utterances."""
    from diarkit.datadir.reader import DataDir
    from diarkit.formats.conf import overlay_options
    from diarkit.parallel.runner import JobConfig
    from diarkit.stages import train as stage

    for setting in fields(FeatureSettings) if kind == "sad" else ():
        if options[setting.name] is not None:
            raise SettingsError(
                f"`train sad` does not read {format_flag(setting.name)}; the detectors' cepstra are fixed"
            )
    logging.getLogger("diarkit.training").setLevel(logging.INFO)
    explicit_options = options | {"fusion_model": start}
    merged_options = {"system": stage.SYSTEM_BY_MODEL_KIND[kind], **overlay_options(config, explicit_options)}
    reject_unused_options(
        explicit_options, {name: merged_options[name] for name in ("system", "signal") if name in merged_options}
    )
    extras = stage.AuxiliaryData(noises or (), events or (), music or (), patterns or (), voices)
    stage.train_model(kind, DataDir(data), model, merged_options, JobConfig(nj), extras)
