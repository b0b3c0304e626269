import shutil

from configs import ROOT

from topicap.cli import main
from topicap.settings.project import project_config


def test_it_reads_the_files_that_the_snakefile_names_and_then_the_given_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["init", "."])
    snakefile = tmp_path / "Snakefile"
    edited = snakefile.read_text().replace('.yaml", ', '.yaml",  # not "old.yaml"\n \'mine (2).yaml\', ')
    snakefile.write_text('# read_configs("gone.yaml")\n' + edited)
    (tmp_path / "mine (2).yaml").write_text("seeds: [4]\nrows: [nearest]\n")
    (tmp_path / "last.yaml").write_text("seeds: [5]\n")
    config = project_config(tmp_path / "last.yaml")
    assert (config["seeds"], config["rows"]) == ([5], ["nearest"])


def test_the_checkouts_own_snakefile_gives_the_default_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "Snakefile", tmp_path)
    assert project_config()["dataset"]["path"] == "data/coco"
