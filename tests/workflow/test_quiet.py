"""What the workflow prints under Snakemake's `--quiet`."""

import pytest
from configs import nested, snakemake

ONE_ROW = {"rows": ["updown-xe"], "evaluation": {"metrics": ["cider"]}}


@pytest.mark.slow
def test_it_prints_a_line_for_each_model_and_the_closing_message(tmp_path):
    said = snakemake(tmp_path, ONE_ROW, args=["--quiet"]).stdout
    progress, _, closing = said.partition("\n\n")
    lines = [line for line in progress.splitlines() if "profile" not in line]
    assert [line.split()[0] for line in lines] == ["Models", "Stored", "Trained"], said
    assert closing.splitlines()[-1] == "The whole table: results/table2.csv"
    assert "(best so far)" in next(tmp_path.glob("work/logs/captioner/*.log")).read_text()
    assert "The best model" in snakemake(tmp_path, ONE_ROW, args=["--quiet"]).stdout


@pytest.mark.parametrize("options", [[], pytest.param(["all"], marks=pytest.mark.slow)], ids=["alone", "all"])
def test_a_failed_job_is_shown_with_its_message_its_rule_and_its_log(tmp_path, options):
    no_words = nested("text.min_count", 10_000)
    arguments = ["--quiet", *options, "--until", "vocabulary"]
    done = snakemake(tmp_path, ONE_ROW, no_words, args=arguments, check=False)
    assert done.returncode and "Error in rule vocabulary. See work/logs/vocabulary/" in done.stdout
    assert "min_count" in done.stdout and "a job execution failed" in done.stdout
    assert "Select jobs" not in done.stdout and "rule scenes" not in done.stdout
