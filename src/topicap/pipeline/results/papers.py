"""The two papers' own tables and figures, in `results/prior/` and `results/guided/`.

Each function adds the runs that one result shows to the plan, and returns the writer of that result. A
figure's function imports matplotlib only when it is called, which keeps other dry runs quick.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from topicap.data.read import read_dataset
from topicap.data.stored import read_split
from topicap.io.errors import InputError
from topicap.models.settings import CLTASettings, GuidedSettings
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.published import is_papers_auto_encoder, published_scores_of
from topicap.pipeline.results.result import Writer
from topicap.pipeline.results.rows import data_note, describe_features, gallery, table_pairs, table_row
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.classifier import add_classifier
from topicap.pipeline.stages.dataset import add_dataset, data_of
from topicap.pipeline.stages.download import add_download
from topicap.pipeline.stages.examples import add_examples
from topicap.pipeline.stages.image_topics import add_image_topics
from topicap.pipeline.stages.reconstructions import add_reconstructions
from topicap.pipeline.stages.retrieval import add_retrieval
from topicap.pipeline.stages.sae import add_sae
from topicap.pipeline.stages.scores import add_scores
from topicap.report import paper_tables
from topicap.report.images import NamedImage, choose_images
from topicap.report.inputs import Encoder, Gallery, Pair, TableRow
from topicap.report.table import write_table, write_topics
from topicap.settings.errors import refuse
from topicap.settings.schema import GuidanceSettings, ImageFigure
from topicap.training.settings import TRAININGS

AUTO_ENCODERS = ("vanilla", "denoising")


def prior_table1(plan: Plan) -> Writer:
    """Plan the table of the auto-encoders' reconstruction scores."""
    return partial(
        paper_tables.write_prior_table1,
        dataset=data_of(plan).name,
        note=data_note(plan),
        scores={kind: add_reconstructions(plan, kind) for kind in AUTO_ENCODERS},
        budget=plan.settings.priors.sae.model_dump(include={"width", "epochs"}),
        as_published=[kind for kind in AUTO_ENCODERS if is_papers_auto_encoder(plan, kind)],
    )


def prior_table2(plan: Plan) -> Writer:
    """Plan the paper's main table, leaving out a pair that has the same runs as an earlier one."""
    models = plan.settings.papers.prior.table2
    by_training = [
        table_pairs(plan, [(f"{baseline}-{training}", f"{method}-{training}") for baseline, method in models])
        for training in TRAININGS
    ]
    distinct: dict[tuple[Path, ...], Sequence[Pair]] = {}
    for pairs in zip(*by_training, strict=True):
        runs = tuple(row.scores[0] for pair in pairs for row in (pair.baseline, pair.method))
        distinct.setdefault(runs, pairs)
    return partial(paper_tables.write_prior_table2, comparisons=list(distinct.values()))


def prior_table3(plan: Plan) -> Writer:
    """Plan the table of models that are trained on shares of the training images."""
    wanted, rows = plan.settings.papers.prior, []
    for model in wanted.table3:
        full_row = plan.row(f"{model}-xe")
        source = "the subset's captions" if full_row.priors.from_subset else "all training captions"
        if full_row.priors.extra_captions:
            source += " and extra captions"
        for share in wanted.table3_shares:
            row = replace(full_row, recipe=full_row.recipe.model_copy(update={"train_share": share}))
            stage = plan.stage(add_captioner(plan, row, plan.settings.seeds[0]), CaptionerStage)
            priors_from = source if stage.inputs.keys() & {"topics", "sae"} else ""
            published = published_scores_of(plan, row, table3_share=share)
            rows.append(table_row(plan, row, published, train_share=share, priors_from=priors_from))
    return partial(write_table, rows=rows)


def prior_ablation(plan: Plan, models: Sequence[str]) -> Writer:
    """Plan Table 4a or 4b, with a column for each setting that the ablations vary."""
    rows = []
    for name in models:
        row = plan.row(f"{name}-xe")
        model, sae = row.recipe.architecture, row.recipe.sae
        topics = model.topics if isinstance(model, CLTASettings) else ""
        state = "" if sae.kind == "none" else sae.state
        rows.append(
            table_row(plan, row, attention=model.attention, topics=topics, sae=sae.kind, sae_state=state)
        )
    return partial(write_table, rows=rows)


def prior_figure2(plan: Plan) -> Writer:
    """Plan the figure of captions with the words of their strongest topics."""
    from topicap.report.figures import draw_topic_words

    model = plan.settings.papers.prior.figure2
    row = plan.row(f"{model}-xe")
    topics = plan.stage(add_captioner(plan, row, plan.settings.seeds[0]), CaptionerStage).inputs.get("topics")
    if not topics or not isinstance(row.recipe.architecture, CLTASettings):
        refuse([f"papers.prior.figure2: {model} has no topic prior. Name a model with CLTA"])
    images = _figure_images(plan, "prior/figure2")
    examples = add_examples(plan, row, "topics", images)
    return partial(draw_topic_words, gallery=images, examples=examples, topics=topics)


def prior_figure4(plan: Plan) -> Writer:
    """Plan the plot of the auto-encoders' validation loss."""
    from topicap.report.figures import draw_auto_encoder_loss

    runs = {kind: add_sae(plan, kind) for kind in AUTO_ENCODERS}
    return partial(draw_auto_encoder_loss, dataset=data_of(plan).name, runs=runs)


def side_by_side(plan: Plan, figure: ImageFigure, models: Sequence[str]) -> Writer:
    """Plan a figure of several models' captions for the same images."""
    from topicap.report.figures import draw_side_by_side

    return partial(draw_side_by_side, gallery=_figure_images(plan, figure), captions=_captions(plan, models))


def guided_figure3(plan: Plan) -> Writer:
    """Plan the figure of the captions on which the last of its models fails worst."""
    from topicap.report.figures import draw_failures

    models = plan.settings.papers.guided.figure3
    images = _figure_images(plan, "guided/figure3")
    scores = add_scores(plan, plan.row(f"{models[-1]}-xe"), plan.settings.seeds[0])
    return partial(draw_failures, gallery=images, captions=_captions(plan, models), scores=scores)


def guided_figure4(plan: Plan) -> Writer:
    """Plan the histograms of order violations."""
    from topicap.report.figures import draw_violations

    return partial(draw_violations, dataset=data_of(plan).name, run=_encoder(plan, add_retrieval).run)


def guided_figure5(plan: Plan) -> Writer:
    """Plan the plot of μ, the learned share of spatial attention."""
    from topicap.report.figures import draw_mu

    runs = {}
    for model in plan.settings.papers.guided.figure5:
        initial_mu = _require_mu(plan, "figure5", model)
        runs[model] = initial_mu, add_captioner(plan, plan.row(f"{model}-xe"), plan.settings.seeds[0])
    return partial(draw_mu, dataset=data_of(plan).name, runs=runs)


def guided_figure6(plan: Plan) -> Writer:
    """Plan the figure of captions for several values of μ."""
    from topicap.report.figures import draw_mu_captions

    model = plan.settings.papers.guided.figure6
    _require_mu(plan, "figure6", model)
    images = _figure_images(plan, "guided/figure6")
    examples = add_examples(plan, plan.row(f"{model}-xe"), "mu", images)
    return partial(draw_mu_captions, gallery=images, examples=examples)


def _require_mu(plan: Plan, figure: str, name: str) -> float:
    """Return the model's initial μ, or stop with an error if the model has no such parameter."""
    row = plan.row(f"{name}-xe")
    model = row.recipe.architecture
    if row.members or not isinstance(model, GuidedSettings) or model.attention == "none":
        refuse(
            [f"papers.guided.{figure}: {name} has no μ. Name a model with the guided decoder and attention"]
        )
    return model.mu


def _encoder(plan: Plan, add_run: Callable[[Plan, str, GuidanceSettings], Path]) -> Encoder:
    """Plan the classifier or the order embeddings of the model that `papers.guided.encoder` names."""
    row = plan.row(f"{plan.settings.papers.guided.encoder}-xe")
    features = describe_features(plan.settings.features[row.recipe.features])
    return Encoder(
        data_of(plan).name, data_note(plan), features, add_run(plan, row.recipe.features, row.guidance)
    )


def _xe_rows(plan: Plan, models: Sequence[str]) -> list[TableRow]:
    return [table_row(plan, plan.row(f"{model}-xe")) for model in models]


def _captions(plan: Plan, models: Sequence[str]) -> dict[str, Path]:
    """Plan each model's test captions after cross-entropy training with the first seed."""
    return {model: add_captions(plan, plan.row(f"{model}-xe"), plan.settings.seeds[0]) for model in models}


def _figure_images(plan: Plan, figure: ImageFigure) -> Gallery:
    """Return the images of a figure, after checking that they are test images and that their files exist.

    Imported features need no image files, so without this check the figure could fail after days of training.
    """
    papers, missing = plan.settings.papers, set(data_of(plan).missing)
    chosen = papers.images.get(figure, ())
    test_images = _test_images(plan) if chosen or missing else None
    if test_images:
        try:
            choose_images(test_images, missing, chosen)
        except InputError as error:
            raise InputError(f"{plan.settings.results_dir / figure} cannot be drawn. {error}") from None
    return replace(gallery(plan, papers.figure_images), chosen=chosen)


@cache
def _test_images(plan: Plan) -> Sequence[NamedImage] | None:
    """Return the captioned test images, or None if the dataset is unreadable or does not exist yet."""
    settings, run = plan.settings.dataset, add_dataset(plan)
    if plan.is_finished(run):
        return read_split(run, "test")
    if not settings.path or add_download(plan) or not data_of(plan).counts:
        return None
    dataset = read_dataset(settings.path, **settings.reading, memory=plan.digests)
    return [
        image for image in (*dataset.images, *dataset.missing) if image.split == "test" and image.captions
    ]


TABLES: dict[str, Callable[[Plan], Writer]] = {
    "prior/table1": prior_table1,
    "prior/table2": prior_table2,
    "prior/table3": prior_table3,
    "prior/table4a": lambda plan: prior_ablation(plan, plan.settings.papers.prior.table4a),
    "prior/table4b": lambda plan: prior_ablation(plan, plan.settings.papers.prior.table4b),
    "guided/table1": lambda plan: partial(
        paper_tables.write_guided_table1, rows=_xe_rows(plan, plan.settings.papers.guided.table1)
    ),
    "guided/table2": lambda plan: partial(
        write_table, rows=_xe_rows(plan, plan.settings.papers.guided.table2)
    ),
    "guided/table3": lambda plan: partial(
        paper_tables.write_guided_table3, encoder=_encoder(plan, add_classifier)
    ),
    "guided/table4": lambda plan: partial(
        paper_tables.write_guided_table4, encoder=_encoder(plan, add_retrieval)
    ),
    "guided/topics": lambda plan: partial(write_topics, topics=add_image_topics(plan)),
}
FIGURES: dict[str, Callable[[Plan], Writer]] = {
    "prior/figure2": prior_figure2,
    "prior/figure4": prior_figure4,
    "prior/figure5": lambda plan: side_by_side(plan, "prior/figure5", plan.settings.papers.prior.figure5),
    "guided/figure1": lambda plan: side_by_side(plan, "guided/figure1", plan.settings.papers.guided.figure1),
    "guided/figure3": guided_figure3,
    "guided/figure4": guided_figure4,
    "guided/figure5": guided_figure5,
    "guided/figure6": guided_figure6,
}
RESULTS = {
    **{f"{name}.csv": table for name, table in TABLES.items()},
    **{f"{name}.{suffix}": figure for name, figure in FIGURES.items() for suffix in ("png", "pdf")},
}
