"""Every file under `results/`: the function that writes it, and what that function is given."""

import re
from collections.abc import Callable
from dataclasses import replace

from topicap.features.settings import IMPORTED
from topicap.io.errors import InputError
from topicap.io.hints import nearest
from topicap.models.settings import CLTASettings, GuidedSettings
from topicap.pipeline import guided_plan, prior_plan
from topicap.pipeline.config.faults import refuse
from topicap.pipeline.config.rows import Row
from topicap.pipeline.config.schema import TRAININGS
from topicap.pipeline.describe import (
    Arguments,
    as_published,
    describe_data,
    describe_features,
    describe_row,
    look_inside,
    row_named,
    side_by_side,
)
from topicap.pipeline.main_results import MAIN_RESULTS
from topicap.pipeline.plan import Plan
from topicap.pipeline.view import View
from topicap.report import published

KINDS = ("vanilla", "denoising")
PAPER_RESULTS: dict[str, tuple[str, Callable[[Plan], Arguments]]] = {}


def result(name: str, function: str) -> Callable[[Callable[[Plan], Arguments]], None]:
    return lambda arguments: PAPER_RESULTS.update({name: (function, arguments)})


def describe(plan: Plan, name: str) -> View:
    arguments: Arguments
    if name in MAIN_RESULTS:
        function, arguments = MAIN_RESULTS[name][0], MAIN_RESULTS[name][1](plan)
    elif name.startswith("models/"):
        function, arguments = "pipeline.export:export_model", _model(plan, name.removeprefix("models/"))
    elif topics := re.fullmatch(r"prior/topics([2-9]|[1-9]\d+)\.csv", name):
        function, arguments = (
            "report.table:write_topics",
            {"topics": prior_plan.caption_topics(plan, int(topics[1]))},
        )
    elif name in PAPER_RESULTS:
        function, arguments = PAPER_RESULTS[name][0], PAPER_RESULTS[name][1](plan)
    else:
        raise InputError(
            f"There is no result {name}. The nearest is {nearest(name, [*MAIN_RESULTS, *PAPER_RESULTS])}."
        )
    return View(name, f"topicap.{function}", arguments, plan)


def _model(plan: Plan, name: str) -> Arguments:
    model, _, training = name.rpartition("-")
    row = row_named(plan, model or name, training if model else "")
    captioner, features = plan.captioner(row, plan.settings.seeds[0]), row.recipe.features
    backbone = None if plan.settings.features[features].source == IMPORTED else plan.backbone(features)
    return {"row": name, "beam": row.recipe.beam, "captioner": captioner, "backbone": backbone}


# The prior-knowledge paper


@result("prior/table1.csv", "report.prior_tables:write_table1")
def _(plan: Plan) -> Arguments:
    return {
        **describe_data(plan),
        "scores": {kind: prior_plan.reconstructions(plan, kind) for kind in KINDS},
        "budget": plan.settings.priors.sae.model_dump(include={"width", "epochs"}),
        "as_published": as_published(plan),
    }


@result("prior/table2.csv", "report.prior_tables:write_table2")
def _(plan: Plan) -> Arguments:
    """A pair that resolves to the same runs as an earlier one is left out."""
    pairs: dict[tuple[str, ...], list[list[Arguments]]] = {}
    for pair in plan.settings.papers.prior.table2:
        described = [[describe_row(plan, row_named(plan, model, how)) for how in TRAININGS] for model in pair]
        pairs.setdefault(tuple(row["scores"][0].hash for rows in described for row in rows), described)
    return {"pairs": list(pairs.values())}


@result("prior/table3.csv", "report.table:write_table")
def _(plan: Plan) -> Arguments:
    wanted, rows = plan.settings.papers.prior, []
    for model in wanted.table3:
        for share in wanted.table3_shares:
            row = row_named(plan, model)
            row = replace(
                row,
                recipe=row.recipe.model_copy(update={"train_share": share}),
                published_cider=published.PRIOR_TABLE3.get(model, {}).get(share),
            )
            has_priors = {"topics", "sae"} & set(plan.captioner(row, 0).inputs)
            source = "the subset's captions" if plan.settings.priors.from_subset else "all training captions"
            source += " and extra captions" * bool(plan.settings.priors.extra_captions)
            rows.append(
                describe_row(plan, row)
                | {"more": {"train_share": share, "priors_from": source if has_priors else ""}}
            )
    return {"rows": rows}


def _ablation(plan: Plan, models: tuple[str, ...]) -> Arguments:
    rows = []
    for row in (row_named(plan, model) for model in models):
        model, sae = row.recipe.architecture, row.recipe.sae
        more = {
            "attention": model.attention,
            "topics": model.topics if isinstance(model, CLTASettings) else "",
        }
        more |= {"sae": sae.kind, "sae_state": "" if sae.kind == "none" else sae.state}
        rows.append(describe_row(plan, row) | {"more": more})
    return {"rows": rows}


@result("prior/table4a.csv", "report.table:write_table")
def _(plan: Plan) -> Arguments:
    return _ablation(plan, plan.settings.papers.prior.table4a)


@result("prior/table4b.csv", "report.table:write_table")
def _(plan: Plan) -> Arguments:
    return _ablation(plan, plan.settings.papers.prior.table4b)


@result("prior/figure2.png", "report.model_figures:draw_topic_words")
def _(plan: Plan) -> Arguments:
    row = row_named(plan, plan.settings.papers.prior.figure2)
    arguments = look_inside(plan, row)
    if "topics" not in arguments["captioner"].inputs:
        refuse([f"papers.prior.figure2: {row.model} has no topic prior"])
    return arguments | {"topics": arguments["captioner"].inputs["topics"]}


@result("prior/figure4.png", "report.plots:draw_auto_encoder_loss")
def _(plan: Plan) -> Arguments:
    return {"dataset": plan.data.name, "runs": {kind: prior_plan.auto_encoder(plan, kind) for kind in KINDS}}


@result("prior/figure5.png", "report.gallery:draw_side_by_side")
def _(plan: Plan) -> Arguments:
    return side_by_side(plan, plan.settings.papers.prior.figure5)


# The guided-attention paper


@result("guided/table1.csv", "report.guided_tables:write_table1")
def _(plan: Plan) -> Arguments:
    return {
        "rows": [describe_row(plan, row_named(plan, model)) for model in plan.settings.papers.guided.table1]
    }


@result("guided/table2.csv", "report.table:write_table")
def _(plan: Plan) -> Arguments:
    return {
        "rows": [describe_row(plan, row_named(plan, model)) for model in plan.settings.papers.guided.table2]
    }


def _encoder(plan: Plan, stage: Callable[[Plan, str], object]) -> Arguments:
    features = row_named(plan, plan.settings.papers.guided.encoder).recipe.features
    return {
        **describe_data(plan),
        "features": describe_features(plan.settings.features[features]),
        "run": stage(plan, features),
    }


@result("guided/table3.csv", "report.guided_tables:write_table3")
def _(plan: Plan) -> Arguments:
    return _encoder(plan, guided_plan.classifier)


@result("guided/table4.csv", "report.guided_tables:write_table4")
def _(plan: Plan) -> Arguments:
    return _encoder(plan, guided_plan.retrieval)


@result("guided/topics.csv", "report.table:write_topics")
def _(plan: Plan) -> Arguments:
    return {"topics": guided_plan.image_topics(plan)}


@result("guided/figure1.png", "report.gallery:draw_side_by_side")
def _(plan: Plan) -> Arguments:
    return side_by_side(plan, plan.settings.papers.guided.figure1)


@result("guided/figure4.png", "report.plots:draw_violations")
def _(plan: Plan) -> Arguments:
    return {"dataset": plan.data.name, "run": _encoder(plan, guided_plan.retrieval)["run"]}


def _with_mu(plan: Plan, key: str, model: str) -> Row:
    row = row_named(plan, model)
    if not isinstance(row.recipe.architecture, GuidedSettings) or row.recipe.architecture.attention == "none":
        refuse([f"papers.guided.{key}: {model} has no μ; it needs the guided decoder with attention"])
    return row


@result("guided/figure5.png", "report.plots:draw_mu")
def _(plan: Plan) -> Arguments:
    rows = [_with_mu(plan, "figure5", model) for model in plan.settings.papers.guided.figure5]
    runs = {
        row.model: [row.recipe.architecture.model_dump()["mu"], plan.captioner(row, plan.settings.seeds[0])]
        for row in rows
    }
    return {"dataset": plan.data.name, "runs": runs}


@result("guided/figure6.png", "report.model_figures:draw_mu_captions")
def _(plan: Plan) -> Arguments:
    return look_inside(plan, _with_mu(plan, "figure6", plan.settings.papers.guided.figure6))
