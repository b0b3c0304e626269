"""The demo on a real Slurm. `make test-slurm` runs it, as root, with Debian's slurm-wlm and munge."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from configs import DEMO, ROOT, config, snakemake
from workflow.one_node_slurm import cluster, until

from topicap.io.files import read_csv

pytestmark = pytest.mark.slurm
OPTIONS = [
    *("--workflow-profile", ROOT / "profiles/slurm", "--slurm-no-account"),
    *(
        "--slurm-status-command",
        "squeue",
        "--slurm-init-seconds-before-status-checks",
        "2",
        "--seconds-between-status-checks",
        "2",
    ),
]


def test_the_demo_completes_and_a_cancelled_job_resumes(tmp_path, tmp_path_factory):
    assert os.geteuid() == 0 and shutil.which("slurmctld"), "run as root, with slurm-wlm and munge installed"
    on_the_node = {"compute": {"device": "cpu", "local_copy": str(tmp_path / "node")}}
    with ThreadPoolExecutor(1) as pool, cluster(tmp_path_factory.mktemp("slurm")) as (variables, ask):
        workflow = pool.submit(snakemake, tmp_path, on_the_node, base=[DEMO], args=OPTIONS, env=variables)

        def mid_training():
            assert not workflow.done(), workflow.result().stdout
            for line in ask("squeue", "--noheader", "--states=RUNNING", "--format=%i %k").splitlines():
                job, _, run = line.partition(" rule_captioner_wildcards_")
                curve = tmp_path / "work/captioner" / run / "curve.csv"
                if "-xe-" in run and curve.exists() and len(read_csv(curve)) < 4:
                    return job, run
            return None

        job, run = until(mid_training, 1800)
        ask("scancel", job)
        workflow.result()
        assert "CANCELLED" in ask("squeue", "--states=all", f"--jobs={job}", "--format=%T")

    assert "Resuming after" in (tmp_path / f"work/logs/captioner/{run}.log").read_text()
    assert [row["epoch"] for row in read_csv(tmp_path / "work/captioner" / run / "curve.csv")] == [
        str(epoch) for epoch in range(1, 11)
    ]
    rows = read_csv(tmp_path / "results/table2.csv")
    assert [f"{row['model']}-{row['training']}" for row in rows] == config(DEMO)["rows"]
    assert all(float(row["cider"]) > 0 for row in rows) and any((tmp_path / "node").rglob("*.arrow"))


@pytest.mark.parametrize(("preempt_mode", "submissions"), [("REQUEUE", 1), ("CANCEL", 2)])
def test_a_preempted_job_resumes(tmp_path, tmp_path_factory, preempt_mode, submissions):
    assert os.geteuid() == 0 and shutil.which("slurmctld"), "run as root, with slurm-wlm and munge installed"
    settings = {"rows": ["updown-xe"], "compute": {"device": "cpu"}}
    arguments = [*OPTIONS, "--", "results/models/updown-xe"]
    with (
        ThreadPoolExecutor(1) as pool,
        cluster(tmp_path_factory.mktemp("slurm"), preempt_mode) as (variables, ask),
    ):
        workflow = pool.submit(snakemake, tmp_path, settings, base=[DEMO], args=arguments, env=variables)

        def mid_training():
            assert not workflow.done(), workflow.result().stdout
            return next(tmp_path.glob("work/captioner/*/curve.csv"), None)

        curve = until(mid_training, 1800)
        ask("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
        workflow.result()
        comments = ask("squeue", "--states=all", "--noheader", "--format=%k")

    assert comments.count("rule_captioner") == submissions
    assert "Resuming after" in (tmp_path / f"work/logs/captioner/{curve.parent.name}.log").read_text()
    assert [row["epoch"] for row in read_csv(curve)] == [str(epoch) for epoch in range(1, 11)]
