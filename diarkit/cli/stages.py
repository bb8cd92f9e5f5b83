"""`diarkit beamform`, `sad`, `features`, `embed` and `diarize`."""

from collections.abc import Callable
from typing import Any

from diarkit.cli.options import AllowPartial, Cmd, Config, DataArgument, Model, Nj, OutArgument, add_setting_options
from diarkit.config import STAGE_GROUPS

SYSTEM_INPUT_OPTIONS = ("use_feats", "use_xvectors", "oracle_segments")  # read only by a stage that runs a system


def _make_stage_command(
    stage: str, description: str, excluded_names: tuple[str, ...] = SYSTEM_INPUT_OPTIONS
) -> Callable[..., None]:
    @add_setting_options(STAGE_GROUPS[stage], excluded_names)
    def command(
        data: DataArgument,
        out: OutArgument,
        model: Model = None,
        config: Config = None,
        nj: Nj = 1,
        cmd: Cmd = "",
        allow_partial: AllowPartial = False,
        **options: Any,
    ) -> None:
        from diarkit.datadir.reader import DataDir
        from diarkit.formats.conf import overlay_options
        from diarkit.parallel.runner import JobConfig
        from diarkit.stages.stage import run_stage

        merged_options = overlay_options(config, options | {"model": model})
        run_stage(
            stage, DataDir(data), out, merged_options, JobConfig(nj, cmd), allow_partial, explicit_options=options
        )

    command.__name__ = stage
    command.__doc__ = description
    return command


beamform = _make_stage_command("beamform", "Write one enhanced WAV for each meeting, with its delays and weights.")
sad = _make_stage_command("sad", "Find the speech, and write it as segments.")
features = _make_stage_command("features", "Write the cepstra of the speech, as feats.ark and feats.scp.")
embed = _make_stage_command("embed", "Write an x-vector for each 1.5 s of speech, as xvector.scp with its segments.")
diarize = _make_stage_command(
    "diarize", "Write OUT/rttm, and the turns as utterances. Computes whatever DATA lacks.", excluded_names=()
)
