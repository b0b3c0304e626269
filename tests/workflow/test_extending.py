import re
import shutil

import yaml
from configs import ROOT, snakemake

from topicap.io.files import read_csv


def test_the_manuals_example_trains_and_is_compared(tmp_path):
    module, line, config, _ = re.findall(
        r"```\w+\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL
    )
    assert (module + line + config).count("\n") < 40
    package = shutil.copytree(ROOT / "src/topicap", tmp_path / "src/topicap")
    (package / "models/bilinear.py").write_text(module)
    registry = package / "registry.py"
    registry.write_text(registry.read_text().replace("\nATTENTIONS = {\n", "\nATTENTIONS = {\n" + line))
    targets = ["--", "results/comparisons.tex"]
    snakemake(tmp_path, yaml.safe_load(config), args=targets, env={"PYTHONPATH": str(package.parent)})
    (claim,) = read_csv(tmp_path / "results/comparisons.csv")
    assert claim["method"] == "updown-bilinear-xe" and float(claim["method_cider"]) > 0
    assert "updown-xe & updown-bilinear-xe" in (tmp_path / "results/comparisons.tex").read_text()
