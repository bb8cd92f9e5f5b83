"""The stages by name. A task names its stage, so that it stays plain JSON."""

from diarkit.stages import link, pipeline, separate
from diarkit.stages.task import Stage

STAGES: dict[str, type[Stage]] = {
    stage.name: stage
    for stage in (
        pipeline.BeamformStage,
        pipeline.SadStage,
        pipeline.FeaturesStage,
        pipeline.EmbedStage,
        pipeline.DiarizeStage,
        pipeline.RunStage,
        separate.SeparateStage,
        link.LinkStage,
    )
}


def create_pipeline_stage(name: str) -> pipeline.PipelineStage:
    stage_class = STAGES[name]
    assert issubclass(stage_class, pipeline.PipelineStage)
    return stage_class()
