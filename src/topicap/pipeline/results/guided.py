"""The guided-attention paper's tables and figures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from topicap.models.settings import GuidedSettings
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.result import Writer
from topicap.pipeline.results.rows import (
    data_note,
    describe_features,
    gallery,
    side_by_side,
    trained_model,
    xe_rows,
)
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.classifier import add_classifier
from topicap.pipeline.stages.dataset import data_of
from topicap.pipeline.stages.image_topics import add_image_topics
from topicap.pipeline.stages.retrieval import add_retrieval
from topicap.report.guided_tables import Encoder, write_table1, write_table3, write_table4
from topicap.report.table import write_table, write_topics
from topicap.settings.faults import refuse
from topicap.settings.schema import GuidanceSettings


def _encoder(plan: Plan, add: Callable[[Plan, str, GuidanceSettings], Path]) -> Encoder:
    features = (row := plan.row(f"{plan.settings.papers.guided.encoder}-xe")).recipe.features
    described = describe_features(plan.settings.features[features])
    return Encoder(data_of(plan).name, data_note(plan), described, add(plan, features, row.guidance))


def figure4(plan: Plan) -> Writer:
    from topicap.report.plots import draw_violations

    return partial(draw_violations, dataset=data_of(plan).name, run=_encoder(plan, add_retrieval).run)


def _starting_mu(plan: Plan, key: str, name: str) -> float:
    model = plan.row(f"{name}-xe").recipe.architecture
    if not isinstance(model, GuidedSettings) or model.attention == "none":
        refuse([f"papers.guided.{key}: {name} has no μ; it needs the guided decoder with attention"])
    return model.mu


def figure5(plan: Plan) -> Writer:
    from topicap.report.plots import draw_mu

    runs = {
        name: (
            _starting_mu(plan, "figure5", name),
            add_captioner(plan, plan.row(f"{name}-xe"), plan.settings.seeds[0]),
        )
        for name in plan.settings.papers.guided.figure5
    }
    return partial(draw_mu, dataset=data_of(plan).name, runs=runs)


def figure6(plan: Plan) -> Writer:
    from topicap.report.model_figures import draw_mu_captions

    _starting_mu(plan, "figure6", name := plan.settings.papers.guided.figure6)
    return partial(draw_mu_captions, gallery=gallery(plan), model=trained_model(plan, plan.row(f"{name}-xe")))


RESULTS: dict[str, Callable[[Plan], Writer]] = {
    "guided/table1.csv": lambda plan: partial(
        write_table1, rows=xe_rows(plan, plan.settings.papers.guided.table1)
    ),
    "guided/table2.csv": lambda plan: partial(
        write_table, rows=xe_rows(plan, plan.settings.papers.guided.table2)
    ),
    "guided/table3.csv": lambda plan: partial(write_table3, encoder=_encoder(plan, add_classifier)),
    "guided/table4.csv": lambda plan: partial(write_table4, encoder=_encoder(plan, add_retrieval)),
    "guided/topics.csv": lambda plan: partial(write_topics, topics=add_image_topics(plan)),
    "guided/figure1.png": lambda plan: side_by_side(plan, plan.settings.papers.guided.figure1),
    "guided/figure4.png": figure4,
    "guided/figure5.png": figure5,
    "guided/figure6.png": figure6,
}
