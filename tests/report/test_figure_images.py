"""Planning refuses a figure whose images it cannot show, and a submission that lacks images."""

import shutil

import numpy as np
import pytest
from coco_scenes import write_scenes
from configs import make, nested, tiny_plan

from topicap.data.read import read_dataset
from topicap.io.errors import InputError
from topicap.io.files import write_json
from topicap.pipeline.preflight import machine_errors
from topicap.pipeline.results import add_result
from topicap.pipeline.stage import Job
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.submission import write_submission

WITH_IMAGES = ["prior/figure2", "prior/figure5", "guided/figure1", "guided/figure3", "guided/figure6"]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "data"
    write_scenes(folder, {"train": 4, "val": 2, "test": 2}, seed=0)
    return folder


@pytest.fixture
def data(scenes, tmp_path):
    return shutil.copytree(scenes, tmp_path / "data")


def images_of(data, split):
    return [image for image in read_dataset(data).images if image.split == split]


def imported_plan(data, *layers):
    np.savez(data.parent / "1.npz", feat=np.ones((2, 4)))
    features = {"backbone": "imported", "files": str(data.parent / "1.npz")}
    settings = {
        "dataset": {"path": str(data)},
        "features": dict.fromkeys(("regions", "resnet", "vgg"), features),
    }
    return tiny_plan(data.parent, settings, *layers)


@pytest.mark.parametrize("splits", [("test",), ("train", "val", "test")])
def test_without_test_images_only_the_figures_that_show_them_are_refused(data, splits):
    for image in [image for split in splits for image in images_of(data, split)]:
        (data / image.file).unlink()
    plan = imported_plan(data)
    for figure in WITH_IMAGES:
        with pytest.raises(InputError, match=f"{figure} cannot be drawn.*none of their files"):
            add_result(plan, f"{figure}.pdf")
    for name in ("prior/figure4.pdf", "guided/figure5.png", "prior/table2.csv", "report.html"):
        assert add_result(plan, name).needs


@pytest.mark.parametrize("dataset_is_stored", [False, True])
def test_a_chosen_image_must_be_a_test_image_whose_file_exists(data, dataset_is_stored):
    (present, absent), trained_on = images_of(data, "test"), images_of(data, "train")[0]
    (data / absent.file).unlink()
    if dataset_is_stored:
        plan = imported_plan(data)
        make(plan, add_dataset(plan))

    def plan_figure(name):
        plan = imported_plan(data, nested("papers.images", {"guided/figure1": [name]}))
        return add_result(plan, "guided/figure1.png")

    for name in (present.id, present.file, present.file.rpartition("/")[2]):
        assert plan_figure(name).writer.keywords["gallery"].chosen == (str(name),)
    with pytest.raises(InputError, match=f"{trained_on.file}, which is not in the test split"):
        plan_figure(trained_on.file)
    with pytest.raises(InputError, match=f"{absent.file} is missing"):
        plan_figure(absent.id)


def test_a_submission_that_lacks_images_stops_before_any_job_and_is_never_packed(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/COCO_val2014_000000000042.jpg").touch()
    plan = tiny_plan(
        tmp_path, {"submission": dict.fromkeys(("val2014", "test2014"), str(tmp_path / "images"))}
    )
    (folder,) = add_result(plan, "submission/updown-xe.zip").needs
    errors = "\n".join(machine_errors(plan, [plan.runs[folder]]))
    assert "exactly the 40,504 of val2014" in errors and "exactly the 40,775 of test2014" in errors
    with pytest.raises(InputError, match="holds 1 images"):
        plan.runs[folder].stage.run(Job(folder))

    write_json(folder / "val2014.json", [{"image_id": 42, "caption": "a dog"}])
    with pytest.raises(InputError, match="needs all 40,504"):
        write_submission(tmp_path / "results.zip", "updown-xe", folder)
    assert not list(tmp_path.glob("*.zip*"))
