"""The papers' tables for the COCO config, as CSV and as LaTeX. The runs' scores are made up, not trained."""

import re
import shutil
import subprocess
from contextlib import chdir
from dataclasses import asdict

import numpy as np
import pytest
from configs import config, nested

from topicap.inference.captions_file import write_captions
from topicap.io.files import read_csv, write_csv, write_record
from topicap.metrics.scoring import Scores
from topicap.pipeline.registry import make_plan
from topicap.pipeline.results import add_result
from topicap.report import published
from topicap.report.latex import as_latex
from topicap.report.table import USUAL_METRICS
from topicap.settings.load import load_settings
from topicap.settings.rows import all_rows

GENOME = nested("features.regions.backbone", "detectron2:visual-genome")
TABLES = [
    *("table2", "comparisons", "prior/table1", "prior/table2", "prior/table3", "prior/table4a"),
    *("prior/table4b", "guided/table1", "guided/table2", "guided/table3", "guided/table4"),
]
TYPICAL = dict(zip(USUAL_METRICS, (77, 60, 46, 36, 27, 56, 114, 21), strict=True))
MARKUP = r"""\input{other.tex} 100% a_b & $x^2$ #1 ~ <b> | [c] * "q" --flag ^^5c }{"""


def make_up_run(run, rule, rng):
    """Write the files that the tables read from a run of this stage."""
    if rule == "captioner":
        write_csv(
            run / "curve.csv", [{"epoch": 1, "val_cider": rng.normal(110)}, {"epoch": 2, "val_cider": 0}]
        )
    elif rule == "captions":
        write_captions(run, dict.fromkeys(range(20), "a caption"))
        write_record(run, "summary", unreadable_images=0)
    elif rule == "scores":
        values = {
            metric: rng.normal(mean) for metric, mean in (TYPICAL | {"my_length": 9, "beam": 3}).items()
        }
        noise = rng.normal(0, 5, 20)
        per_image = (values["cider"] + noise - noise.mean()).tolist()
        by_metric = {name: (values[name] + noise - noise.mean()).tolist() for name in ("rouge_l", "spice")}
        scores = Scores(values, by_metric | {"cider": per_image}, per_image)
        write_record(run, "scores", **asdict(scores))
    elif rule == "reconstructions":
        write_record(run, "scores", bleu4=rng.normal(90), loss=rng.random(), notes=[])
    elif rule == "classifier":
        names = ("classifier at threshold 0.5", "classifier at threshold 0.2", "the three commonest topics")
        scores = {
            name: {key: rng.normal(60) for key in ("precision", "recall", "f1", "f2")} for name in names
        }
        write_record(run, "scores", scores=scores)
    elif rule == "retrieval":
        recalls = {"recall1": 40.0, "recall5": 70.0, "recall10": 80.0}
        pools = [{"images": 1000, "folds": 5, **recalls}, {"images": 5000, "folds": 1, **recalls}]
        write_record(run, "scores", pools=pools)


def write_tables(folder, names, *layers):
    with chdir(folder):
        plan, rng = make_plan(load_settings(config(GENOME, *layers)), errors=[]), np.random.default_rng(0)
        results = {name: add_result(plan, f"{name}.csv") for name in names}
        for run in plan.runs.values():
            make_up_run(run.folder, run.stage.rule, rng)
        for result in results.values():
            result.writer(result.path)
        return {name: read_csv(result.path) for name, result in results.items()}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("tables"), TABLES)


def published_cells(line):
    return {
        name.removeprefix("published_"): cell for name, cell in line.items() if "published" in name and cell
    }


def test_the_ablations_have_every_published_metric_beside_the_measured_one(tables):
    topic, *_, full = map(published_cells, tables["guided/table2"])
    assert topic == {"bleu4": "25.5", "meteor": "22.9", "rouge_l": "50.1", "cider": "80.2"}
    assert len(full) == 7 and full["bleu3"] == "47.1"
    assert published_cells(tables["prior/table3"][0]) == {"bleu4": "35.4", "cider": "112.0"}
    assert published_cells(tables["prior/table4b"][-1]) == {"bleu4": "37.2", "cider": "115.9"}
    for name in ("prior/table3", "prior/table4a", "prior/table4b", "guided/table2"):
        assert all(line["published_bleu4"] and line["published_cider"] for line in tables[name])
    assert [line["model"] for line in tables["table2"] if not published_cells(line)] == ["updown-low-rate"]


def test_the_published_differences_equal_the_improvements_that_the_paper_prints(tables):
    """The paper prints these separately, so they also check how its 48 scores were transcribed."""
    differences = [
        " ".join(cell for name, cell in line.items() if name.startswith(("xe_", "scst_")) and cell)
        for line in tables["prior/table2"]
        if line["source"] == "published" and line["model"].startswith("difference")
    ]
    assert differences == [
        "+0.8 +1.1 +0.8 +1.0 +2.9 +0.9 +1.0 +1.1 +0.7 +0.8 +6.6 +0.8",
        "+0.8 +1.0 -0.1 +0.2 +1.5 +0.1 +0.3 +0.2 +0.1 +0.2 +1.2 +0.2",
    ]


def test_a_changed_setting_removes_the_published_scores_of_the_rows_that_read_it(tmp_path):
    only_aoanet = nested("papers.prior.table2", [["aoanet", "aoanet-clta-sae"]])
    lines = write_tables(tmp_path, ["prior/table2"], only_aoanet, nested("recipes.aoanet.scst.epochs", 1))
    own = [line for line in lines["prior/table2"][5:] if line["source"] == "published"]
    assert [(line["xe_spice"], line["scst_spice"]) for line in own] == [
        ("21.6", ""),
        ("21.7", ""),
        ("+0.1", ""),
    ]


def test_the_published_scores_agree_with_the_config_and_across_the_papers_tables():
    rows = all_rows(load_settings(config()))
    assert {name: published.scores_in_papers(name).get("cider") for name in rows} == {
        name: row.published_cider for name, row in rows.items()
    }
    for name in published.PRIOR_TABLE3.keys() & published.PRIOR_TABLE2_ROWS.keys():
        _, bleu4, _, _, cider, _ = published.PRIOR_TABLE2_ROWS[name]
        assert published.PRIOR_TABLE3[name][1.0] == (bleu4, cider)


def test_a_metric_that_topicap_does_not_know_gets_a_column_and_replaces_none(tables):
    for name, column in {
        "table2": "my_length",
        "prior/table2": "scst_my_length",
        "guided/table1": "my_length",
    }.items():
        measured = [line for line in tables[name] if line.get("source", "measured") == "measured"]
        assert all(4 < float(line[column]) < 14 for line in measured)
        assert re.search(r"(?i)my( |\\_)length", as_latex(tables[name]))
    assert tables["table2"][0]["beam"] == "1" and "." in tables["table2"][0]["beam_score"]


def test_latex_has_readable_names_grouped_headers_and_published_lines_in_italics(tables):
    latex = as_latex(tables["prior/table2"])
    assert r"\multicolumn{8}{c}{Cross-entropy} & \multicolumn{8}{c}{Self-critical}" in latex
    assert "\nUp-Down + CLTA + SAE" in latex and "\nDifference from AoANet" in latex
    assert r"\quad\textit{published} & \textit{75.9\phantom{0}}" in latex
    assert r"\multicolumn{4}{c}{BLEU}" in as_latex(tables["table2"])


def bold(lines):
    return re.findall(r"\\textbf{([\d.]+)", as_latex(lines))


def test_the_best_value_is_bold_among_lines_that_can_be_compared():
    def line(cider, loss="", **more):
        return {"model": "m", "source": "measured", "train_share": "1.0", "cider": cider, "loss": loss} | more

    assert bold([line("9.5", "0.3"), line("10.5", "0.4"), line("10.5", "0.5")]) == ["0.3", "10.5", "10.5"]
    assert bold([line("1.0"), line("2.0"), line("99.0", source="published")]) == ["2.0"]
    half = {"train_share": "0.5"}
    assert bold([line("1.0", **half), line("2.0", **half), line("4.0"), line("3.0")]) == ["2.0", "4.0"]
    assert bold([line("1.0", errors="5"), line("1.0", errors="7")]) == []


def test_a_note_is_a_footnote_of_its_lines_unless_all_lines_share_it():
    notes = {"a": "everywhere; only a; a and c", "b": "everywhere", "c": "a and c; everywhere"}
    latex = as_latex([{"model": model, "cider": "1.0", "notes": own} for model, own in notes.items()])
    assert "a\\textsuperscript{a,b} & 1.0 \\\\\nb & 1.0 \\\\\nc\\textsuperscript{b} & 1.0" in latex
    assert "Everywhere.\\par\n\\textsuperscript{a}only a.\n\\textsuperscript{b}a and c." in latex


def compile_latex(folder, lines, class_options="", in_float=True):
    """Compile a table with pdflatex, and return its pages' text. Nothing may stick out of the page."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    (folder / "table.tex").write_text(as_latex(lines), encoding="utf-8")
    body = r"\begin{table*}\caption{Scores.}\input{table}\end{table*}" if in_float else r"\input{table}"
    packages = "booktabs,graphicx" if in_float else "booktabs,longtable"
    (folder / "page.tex").write_text(
        rf"\documentclass[{class_options}]{{article}}\usepackage{{{packages}}}"
        rf"\begin{{document}}{body}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "page.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search("Overfull|Float too large", done.stdout), done.stdout[-2000:]
    text = subprocess.run(
        ["pdftotext", "page.pdf", "-"], cwd=folder, capture_output=True, text=True, check=True
    )
    return text.stdout.split("\f")[:-1]


@pytest.mark.slow
@pytest.mark.parametrize("class_options", ["", "twocolumn"])
@pytest.mark.parametrize("name", TABLES)
def test_every_table_compiles_and_fits_one_page(tables, tmp_path, name, class_options):
    (page,) = compile_latex(tmp_path, tables[name], class_options)
    assert "Karpathy split" in " ".join(page.split())


@pytest.mark.slow
def test_users_text_stays_text_in_names_headers_cells_and_notes(tmp_path):
    lines = [{"model": MARKUP, MARKUP: "1.5", "caption": f"[{MARKUP}\x07\n\n`Ça va` é", "notes": MARKUP}] * 2
    (page,) = compile_latex(tmp_path, lines)
    assert page.count("other.tex") == page.count("100%") == 6


@pytest.mark.slow
def test_a_long_table_of_text_goes_over_pages_and_loses_no_line(tmp_path):
    caption = "a man riding a wave on top of a surfboard in the ocean"
    lines = [
        {"image": f"val2014/COCO_val2014_{number:012}.jpg", "true_caption": f"#{number}: {caption}"}
        | dict.fromkeys(config()["rows"], caption)
        for number in range(30)
    ]
    pages = compile_latex(tmp_path, lines, in_float=False)
    assert len(pages) > 1 and re.findall(r"#(\d+):", "".join(pages)) == [str(number) for number in range(30)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["table2", "comparisons"])
def test_a_long_table_of_scores_goes_over_pages(tables, tmp_path, name):
    assert len(compile_latex(tmp_path, tables[name] * 12, in_float=False)) > 1


def test_latex_gives_each_compared_metric_a_line_and_no_columns(tables):
    first = tables["comparisons"][0]
    printed = as_latex([first])
    assert "Spice" not in printed and "Rouge" not in printed
    (line,) = [line for line in printed.splitlines() if "& SPICE &" in line]
    assert first["spice_high"].lstrip("-") in line and first["spice_verdict"] in line
