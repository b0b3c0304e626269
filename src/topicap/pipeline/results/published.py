"""Deciding whether a paper's scores may be shown beside ours: only with the paper's data and settings.

The papers' settings are those of the `config.yaml` that comes with topicap. A project's own copy of that
file cannot be the reference, because its user may have edited it.
"""

from dataclasses import dataclass, field, replace
from functools import cache

from topicap import bundle
from topicap.features.settings import DETECTORS, DETECTRON2, IMPORTED, FeatureSettings
from topicap.io.errors import some_of
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.row_settings import auto_encoder_settings, differing_keys, row_settings
from topicap.pipeline.stages.dataset import data_of
from topicap.report.published import scores_in_papers
from topicap.settings.files import read_config
from topicap.settings.load import load_settings
from topicap.settings.rows import Row, all_rows
from topicap.settings.schema import Settings


@dataclass(frozen=True)
class Published:
    scores: dict[str, float] = field(default_factory=dict)  # by metric
    note: str = ""  # says why scores that a reader would expect are left out

    @property
    def cider(self) -> float | None:
        return self.scores.get("cider")


def published_scores_of(plan: Plan, row: Row, table3_share: float | None = None) -> Published:
    """Return the paper's scores for this row, if the row reproduces the paper's.

    With `table3_share`, return the scores for that share in the prior-knowledge paper's Table 3.
    """
    if not _is_papers_data(plan):
        return Published()
    reference = _packaged_rows().get(row.name)
    if reference and table3_share is not None:
        recipe = reference.recipe.model_copy(update={"train_share": table3_share})
        reference = replace(reference, recipe=recipe)
    scores = scores_in_papers(row.name, table3_share or 1.0)
    if reference is None or reference.published_cider is None or not scores:
        if row.published_cider and table3_share is None:
            return Published(note="no published figure: topicap does not know that paper's settings")
        return Published()

    keys = differing_keys(row_settings(_packaged(), reference), row_settings(plan.settings, row))
    keys = [key for key in keys if not key.startswith("features.")]
    own_features = plan.settings.features[row.recipe.features]
    if not _are_papers_features(own_features, _packaged().features[reference.recipe.features]):
        keys.insert(0, "features")
    if keys:
        return Published(note=f"no published figure: the row differs from the paper's in {some_of(keys)}")
    return Published(scores)


def is_papers_auto_encoder(plan: Plan, kind: str) -> bool:
    """Return whether this auto-encoder has the data and settings of the prior-knowledge paper's Table 1."""
    if not _is_papers_data(plan):
        return False
    ours, papers = plan.settings, _packaged()
    same_priors = auto_encoder_settings(ours.priors, kind) == auto_encoder_settings(papers.priors, kind)
    return same_priors and ours.text == papers.text


def _is_papers_data(plan: Plan) -> bool:
    data = data_of(plan)
    return (data.name, data.split_name) == ("coco", "karpathy") and not data.is_limited


def _are_papers_features(ours: FeatureSettings, packaged: FeatureSettings) -> bool:
    """Return whether `ours` are the features that the paper used where the packaged config has `packaged`.

    The Visual Genome detector's regions may also be imported, or come from a local copy of its weights.
    """
    if packaged.source != DETECTRON2:
        return ours.as_read() == packaged.as_read()
    if ours.source == IMPORTED:
        return True
    region_keys = {"min_regions", "max_regions", "proposals", "check_weights"}
    return (
        ours.backbone == packaged.backbone
        and ours.weights != "untrained"
        and ours.short_side in (None, DETECTORS[packaged.network].short_side)
        and ours.model_dump(include=region_keys) == packaged.model_dump(include=region_keys)
    )


@cache
def _packaged() -> Settings:
    return load_settings(read_config(bundle.DEFAULT_CONFIG))


@cache
def _packaged_rows() -> dict[str, Row]:
    return all_rows(_packaged())
