"""Check a recipe for settings that are valid separately but conflict with each other."""

from collections.abc import Iterator

from topicap.features.settings import PRETRAINED
from topicap.models.settings import GuidedSettings, NearestSettings, PretrainedSettings
from topicap.settings.schema import Recipe, Settings


def recipe_errors(recipe: Recipe, settings: Settings) -> Iterator[str]:
    """Yield an error for each pair of the recipe's settings that conflict, starting with its key."""
    model = recipe.architecture
    is_pretrained, is_nearest = isinstance(model, PretrainedSettings), isinstance(model, NearestSettings)
    if recipe.beam % recipe.search.groups:
        yield f"beam: {recipe.beam} should be a multiple of search.groups ({recipe.search.groups})"
    if not (recipe.xe.epochs or recipe.start_from or is_pretrained or is_nearest):
        yield "xe.epochs: 0 should be greater than or equal to 1, unless the row has `start_from`"
    if is_nearest and (recipe.xe.epochs or recipe.scst or recipe.start_from):
        yield (
            "model.decoder: nearest learns nothing, so it takes `xe.epochs: 0`, and no `scst` or `start_from`"
        )
    if (is_nearest or is_pretrained) and recipe.sae.kind != "none":
        yield f"sae.kind: the auto-encoder does not share the tokens of the decoder {model.decoder}. Use none"
    if is_pretrained and (recipe.scst or recipe.xe.sampling_step):
        yield (
            "model.decoder: pretrained is tuned on true captions alone, so it takes no `scst` or "
            "`xe.sampling_step`"
        )
    if is_pretrained and settings.features[recipe.features].source != PRETRAINED:
        yield (
            "features: the decoder pretrained needs features whose backbone is "
            f"`{PRETRAINED}:<name or folder>`"
        )
    if isinstance(model, GuidedSettings) and model.one_topic and recipe.start_from:
        yield (
            "start_from: a model with `one_topic` cannot start from another, whose topics are not this row's"
        )
