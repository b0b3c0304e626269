"""The results that show the config's `rows`: the table, comparisons, captions, report and models."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from topicap.features.settings import IMPORTED
from topicap.inference.model_folder import write_model_folder
from topicap.pipeline.cache import FINISHED, files_of
from topicap.pipeline.config.rows import select_rows
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.result import Writer
from topicap.pipeline.results.rows import gallery, table_row, trained_model
from topicap.pipeline.stage import Role
from topicap.pipeline.stages.backbone import BackboneStage, add_backbone
from topicap.pipeline.stages.captioner import CaptionerStage, add_captioner
from topicap.pipeline.stages.dataset import add_dataset
from topicap.report.inputs import Provenance, TableRow
from topicap.report.table import write_captions, write_table

NOT_REPORTED = ("download", "scenes", "detector_env", "regions", "dataset", "backbone", "extra_captions")
GALLERY_IMAGES = 8


def selected_rows(plan: Plan) -> list[TableRow]:
    return [table_row(plan, row) for row in select_rows(plan.settings)]


def _pairs(plan: Plan) -> list[tuple[TableRow, TableRow]]:
    rows = {row.name: row for row in selected_rows(plan)}
    return [(rows[a], rows[b]) for a, b in plan.settings.comparisons if a in rows and b in rows]


def comparisons(plan: Plan) -> Writer:
    from topicap.report.comparisons import write_comparisons

    return partial(write_comparisons, pairs=_pairs(plan))


def report(plan: Plan) -> Writer:
    from topicap.report.page import write_page

    rows = selected_rows(plan)
    models = {row.name: trained_model(plan, plan.row(row.name)) for row in rows}
    captioners = {row.name: [plan.runs[f].needs["captioner"] for f in row.captions] for row in rows}
    provenance = {
        row.name: [
            Provenance(run.stage.rule, run.folder, run.stage.dump(Role.SETTING), run.folder / FINISHED)
            for run in plan.lineage(row.scores)
            if run.stage.rule not in NOT_REPORTED
        ]
        for row in rows
    }
    page = partial(write_page, rows=rows, pairs=_pairs(plan), gallery=gallery(plan, GALLERY_IMAGES))
    return partial(page, models=models, captioners=captioners, provenance=provenance)


def model(plan: Plan, name: str) -> Writer:
    row = plan.row(name)
    captioner, features = add_captioner(plan, row, plan.settings.seeds[0]), row.recipe.features
    backbone = None if plan.settings.features[features].source == IMPORTED else add_backbone(plan, features)
    return partial(_export, row=name, beam=row.recipe.beam, captioner=captioner, backbone=backbone)


def _export(folder: Path, row: str, beam: int, captioner: Path, backbone: Path | None) -> None:
    files = [path for path in files_of(CaptionerStage, captioner) if path.parent != captioner]
    backbone_files = files_of(BackboneStage, backbone) if backbone else []
    write_model_folder(folder, files, backbone_files, row=row, beam=beam, run=captioner.name)


RESULTS: dict[str, Callable[[Plan], Writer]] = {
    "table2.csv": lambda plan: partial(write_table, rows=selected_rows(plan)),
    "comparisons.csv": comparisons,
    "captions.csv": lambda plan: partial(write_captions, dataset=add_dataset(plan), rows=selected_rows(plan)),
    "report.html": report,
}
