"""`diarkit link`: read a result, and run the stage."""

from os import PathLike
from pathlib import Path

from diarkit.core.arguments import check_argument_types
from diarkit.datadir.reader import DataDir
from diarkit.errors import InputError
from diarkit.parallel.runner import JobConfig
from diarkit.stages.label_sets import read_hypothesis
from diarkit.stages.link import LinkStage
from diarkit.stages.stage import run_tasks


@check_argument_types
def link(
    hypothesis: str | PathLike[str],
    out: str | PathLike[str],
    *,
    model: str | PathLike[str] | None = None,
    embedding_model: str | PathLike[str] | None = None,
    nj: int = 1,
    cmd: str = "",
    allow_partial: bool = False,
) -> DataDir:
    """Give each person one label over all the meetings that `diarkit diarize` wrote to `hypothesis`.

    `out` becomes a data directory like that one, whose speakers are people. `model` is a `fusion` model whose embedding
    is to be used, and `embedding_model` a further one, as for `diarize`.
    With `allow_partial`, the meetings that failed to be diarized are left out.
    """
    jobs = JobConfig(nj, cmd)
    hyp = read_hypothesis(hypothesis, allow_partial, "link")
    if not hyp.data or not hyp.data.is_diarized:
        raise InputError(f"{hypothesis}: linking needs the audio too, so give a directory that `diarkit diarize` wrote")
    turns = {key: annotation.turns for key, annotation in hyp.annotations.items()}
    if not any(turns.values()):
        raise InputError(f"{hypothesis}: the hypothesis has no turns, so there are no speakers to link")
    options = {
        "fusion_model": str(Path(model).absolute()) if model else "",
        "embedding_model": str(embedding_model or ""),
    }
    stage = LinkStage(hyp.data, turns, options)
    run_tasks(stage, stage.tasks, Path(out), jobs, [hyp.data.path], {}, stage.write_output)
    return DataDir(out)
