"""The list of all stages, and the function that makes a plan of them.

To add a stage, write its file in `stages/`, add its class to the list below, and give it a rule of the same
name in `workflow/rules/`, whose script is `run_stage.py`.
"""

from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Stage
from topicap.pipeline.stages import (
    attention,
    backbone,
    caption_topics,
    captioner,
    captions,
    classifier,
    dataset,
    detector_env,
    diagnostics,
    download,
    examples,
    extra_captions,
    features,
    image_topics,
    imported,
    joined_regions,
    reconstructions,
    regions,
    retrieval,
    sae,
    scenes,
    scores,
    submission,
    sweep,
    validation,
    vocabulary,
)
from topicap.settings.schema import Settings

_ALL: list[type[Stage]] = [
    download.DownloadStage,
    scenes.ScenesStage,
    dataset.DatasetStage,
    vocabulary.VocabularyStage,
    extra_captions.ExtraCaptionsStage,
    detector_env.DetectorEnvStage,
    backbone.BackboneStage,
    features.FeaturesStage,
    regions.RegionsStage,
    joined_regions.JoinedRegionsStage,
    imported.ImportedStage,
    caption_topics.CaptionTopicsStage,
    image_topics.ImageTopicsStage,
    classifier.ClassifierStage,
    retrieval.RetrievalStage,
    sae.SaeStage,
    reconstructions.ReconstructionsStage,
    captioner.CaptionerStage,
    validation.ValidationStage,
    sweep.SweepStage,
    captions.CaptionsStage,
    scores.ScoresStage,
    attention.AttentionStage,
    examples.ExamplesStage,
    diagnostics.DiagnosticsStage,
    submission.SubmissionStage,
]
STAGES = {stage.rule: stage for stage in _ALL}


def make_plan(settings: Settings, errors: list[str] | None = None, guess: bool = False) -> Plan:
    """Return an empty plan for this config. `Plan` describes the arguments."""
    return Plan(settings, errors, guess, find_winner=sweep.find_winner)
