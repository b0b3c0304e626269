"""Which artefacts a row needs: its captioner, that captioner's test captions, and their scores."""

from functools import cached_property

from topicap.metrics.tools import unavailable
from topicap.models.settings import CLTASettings, GuidedSettings
from topicap.pipeline import guided_plan, prior_plan
from topicap.pipeline.artefact import Artefact
from topicap.pipeline.config.rows import Row, all_rows
from topicap.pipeline.config.schema import Recipe
from topicap.pipeline.feature_plan import FeaturePlan

CORENLP = "corenlp"


class Plan(FeaturePlan):
    @cached_property
    def rows(self) -> dict[str, Row]:
        return all_rows(self.settings)

    def captioner(self, row: Row, seed: int) -> Artefact:
        """Settings that a recipe does not use stay out of its hash."""
        recipe = row.recipe
        prior_settings, priors = self._priors(recipe)
        common = {"text": self.settings.text, "seed": seed, **self.subset(recipe.train_share)}
        xe = self.trained_on_images(
            "captioner",
            f"{recipe.architecture.decoder}-xe-seed{seed}",
            {"model": recipe.architecture, "xe": recipe.xe, **common, **prior_settings},
            recipe.features,
            vocabulary=self.vocabulary,
            **priors,
            **self._guides(recipe),
        )
        if row.training == "xe" or recipe.scst is None:
            return xe
        if not recipe.scst.keep_priors:
            prior_settings, priors = {}, {}
        name, settings = (
            f"{recipe.architecture.decoder}-scst-seed{seed}",
            {"scst": recipe.scst, **common, **prior_settings},
        )
        return self.trained_on_images("captioner", name, settings, recipe.features, start=xe, **priors)

    def _priors(self, recipe: Recipe) -> tuple[dict[str, object], dict[str, Artefact]]:
        settings: dict[str, object] = {}
        inputs = {}
        if isinstance(recipe.architecture, CLTASettings) and recipe.kl_weight:
            settings["kl_weight"] = recipe.kl_weight
            inputs["topics"] = prior_plan.caption_topics(self, recipe.architecture.topics, recipe.train_share)
        if recipe.sae.kind != "none":
            settings["sae"] = recipe.sae
            inputs["sae"] = prior_plan.auto_encoder(self, recipe.sae.kind, recipe.train_share)
        return settings, inputs

    def _guides(self, recipe: Recipe) -> dict[str, Artefact]:
        if not isinstance(recipe.architecture, GuidedSettings):
            return {}
        guides = {"classifier": guided_plan.classifier(self, recipe.features)}
        if recipe.architecture.order_embeddings:
            guides["retrieval"] = guided_plan.retrieval(self, recipe.features)
        return guides

    def captions(self, row: Row, seed: int) -> Artefact:
        captioner, features = self.captioner(row, seed), row.recipe.features
        return Artefact(
            "captions",
            f"{captioner.name}-beam{row.recipe.beam}",
            {"beam": row.recipe.beam},
            inputs={"captioner": captioner, "dataset": self.dataset, "features": self.features(features)},
            parts={"dataset": self.pictures(features, "test")[0], "features": self.extractor(features)},
            context=self.compute,
        )

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The wanted metrics that this machine cannot compute, with the reasons."""
        return unavailable(self.settings.evaluation.metrics, self.settings.work_dir / CORENLP)

    def scores(self, row: Row, seed: int) -> Artefact:
        """Its hash covers the tools at hand, so that installing Java or CoreNLP scores again."""
        captions = self.captions(row, seed)
        metrics = sorted(self.settings.evaluation.metrics)
        return Artefact(
            "scores",
            captions.name,
            {"metrics": metrics, "left_out": sorted(self.left_out), "java": self.java},
            inputs={"captions": captions, "dataset": self.dataset},
            parts={"dataset": [*self.pictures(row.recipe.features, "test"), *self.texts("test")]},
        )
