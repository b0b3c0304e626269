"""The prior-knowledge paper's tables and figures."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from topicap.models.settings import CLTASettings
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.published import is_papers_auto_encoder, published_cider_of
from topicap.pipeline.results.result import Writer
from topicap.pipeline.results.rows import (
    data_note,
    gallery,
    side_by_side,
    table_pairs,
    table_row,
    trained_model,
)
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner
from topicap.pipeline.stages.dataset import data_of
from topicap.pipeline.stages.reconstructions import add_reconstructions
from topicap.pipeline.stages.sae import add_sae
from topicap.report.inputs import Pair
from topicap.report.prior_tables import write_table1, write_table2
from topicap.report.table import write_table
from topicap.settings.faults import refuse
from topicap.training.settings import TRAININGS

KINDS = ("vanilla", "denoising")


def table1(plan: Plan) -> Writer:
    return partial(
        write_table1,
        dataset=data_of(plan).name,
        note=data_note(plan),
        scores={kind: add_reconstructions(plan, kind) for kind in KINDS},
        budget=plan.settings.priors.sae.model_dump(include={"width", "epochs"}),
        as_published=[kind for kind in KINDS if is_papers_auto_encoder(plan, kind)],
    )


def table2(plan: Plan) -> Writer:
    """Plan the main table, leaving out a pair that resolves to the same runs as an earlier one."""
    models = plan.settings.papers.prior.table2
    by_training = [
        table_pairs(plan, [(f"{baseline}-{how}", f"{method}-{how}") for baseline, method in models])
        for how in TRAININGS
    ]
    distinct: dict[tuple[Path, ...], Sequence[Pair]] = {}
    for pairs in zip(*by_training, strict=True):
        runs = tuple(row.scores[0] for pair in pairs for row in (pair.baseline, pair.method))
        distinct.setdefault(runs, pairs)
    return partial(write_table2, comparisons=list(distinct.values()))


def table3(plan: Plan) -> Writer:
    wanted, rows = plan.settings.papers.prior, []
    for model in wanted.table3:
        priors = plan.row(f"{model}-xe").priors
        source = "the subset's captions" if priors.from_subset else "all training captions"
        source += " and extra captions" * bool(priors.extra_captions)
        for share in wanted.table3_shares:
            row = plan.row(f"{model}-xe")
            recipe = row.recipe.model_copy(update={"train_share": share})
            row = replace(row, recipe=recipe)
            stage = plan.stage(add_captioner(plan, row, plan.settings.seeds[0]), CaptionerStage)
            priors_from = source if stage.inputs.keys() & {"topics", "sae"} else ""
            published = published_cider_of(plan, row, table3_share=share)
            rows.append(table_row(plan, row, published, train_share=share, priors_from=priors_from))
    return partial(write_table, rows=rows)


def ablation(plan: Plan, models: Sequence[str]) -> Writer:
    rows = []
    for row in (plan.row(f"{model}-xe") for model in models):
        model, sae = row.recipe.architecture, row.recipe.sae
        topics, state = (
            model.topics if isinstance(model, CLTASettings) else "",
            sae.state * (sae.kind != "none"),
        )
        rows.append(
            table_row(plan, row, attention=model.attention, topics=topics, sae=sae.kind, sae_state=state)
        )
    return partial(write_table, rows=rows)


def figure2(plan: Plan) -> Writer:
    from topicap.report.model_figures import draw_topic_words

    model = trained_model(plan, plan.row(f"{plan.settings.papers.prior.figure2}-xe"))
    if not (topics := plan.stage(model.captioner, CaptionerStage).inputs.get("topics")):
        refuse([f"papers.prior.figure2: {plan.settings.papers.prior.figure2} has no topic prior"])
    return partial(draw_topic_words, gallery=gallery(plan), model=model, topics=topics)


def figure4(plan: Plan) -> Writer:
    from topicap.report.plots import draw_auto_encoder_loss

    runs = {kind: add_sae(plan, kind) for kind in KINDS}
    return partial(draw_auto_encoder_loss, dataset=data_of(plan).name, runs=runs)


RESULTS: dict[str, Callable[[Plan], Writer]] = {
    "prior/table1.csv": table1,
    "prior/table2.csv": table2,
    "prior/table3.csv": table3,
    "prior/table4a.csv": lambda plan: ablation(plan, plan.settings.papers.prior.table4a),
    "prior/table4b.csv": lambda plan: ablation(plan, plan.settings.papers.prior.table4b),
    "prior/figure2.png": figure2,
    "prior/figure4.png": figure4,
    "prior/figure5.png": lambda plan: side_by_side(plan, plan.settings.papers.prior.figure5),
}
