"""Nothing that a model or a prior has learned from is scored."""

import shutil

import pytest
from configs import make, nested, prepare, result, tiny_plan, trained
from data.dataset_folders import drawing, write

from topicap.data import trained_on
from topicap.data.stored import read_split
from topicap.io.errors import InputError
from topicap.pipeline.results.rows import table_row
from topicap.pipeline.stage import Job
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.sae import add_sae

ONE_EPOCH = nested("recipes.updown.xe.epochs", 1)


def dataset(folder, train, val, test, size=(128, 96)):
    """Write the drawings with these numbers, and return the config that reads them."""
    folder.mkdir(exist_ok=True)
    lines = ["image,caption,split"]
    for split, numbers in {"train": train, "val": val, "test": test}.items():
        for number in numbers:
            drawing(number).resize(size).save(folder / f"{folder.name}{number}.jpg")
            lines.append(f"{folder.name}{number}.jpg,A box's side shows {number} dots,{split}")
    write(folder / "captions.csv", "\n".join(lines))
    return nested("dataset.path", str(folder))


def tuning(home, start, *layers):
    model = {"like": "updown", "overrides": {"start_from": str(start)}}
    return tiny_plan(home, ONE_EPOCH, nested("models.tuned", model), *layers)


def planned(plan):
    return add_captioner(plan, plan.row("tuned-xe"), 1)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The folder of a model that was trained on drawings 0 to 3, in its project."""
    home = tmp_path_factory.mktemp("first")
    return result(tiny_plan(home, ONE_EPOCH, dataset(home / "a", range(4), [4], [5])), "models/updown-xe")


@pytest.mark.parametrize(("val", "test"), [([0, 20], [21]), ([20], [0, 21])])
def test_a_resized_and_renamed_training_picture_is_never_scored(first, tmp_path, val, test):
    data = dataset(tmp_path / "b", [10, 11], val, test, size=(100, 75))
    with pytest.raises(InputError, match=r"trained on 1 of the validation and test images \(b0.jpg\)"):
        planned(tuning(tmp_path, first, data))

    plan = tuning(tmp_path, first, data, nested("dataset.keep_in_training", [str(first)]))
    planned(plan)
    assert "b0.jpg" in {image.file for image in read_split(make(plan, add_dataset(plan)), "train")}


def test_a_tuned_model_remembers_what_its_start_was_trained_on(first, tmp_path):
    plan = tuning(tmp_path, first, dataset(tmp_path / "b", [10, 11], [4], [5]))
    second = shutil.copytree(result(plan, "models/tuned-xe"), tmp_path / "second")
    with pytest.raises(InputError, match=r"trained on 2 of .* \(c0.jpg, c10.jpg\)"):
        planned(tuning(tmp_path, second, dataset(tmp_path / "c", [20, 21], [0], [10])))


def test_a_folder_with_no_record_is_looked_up_in_its_project(first, tmp_path):
    project = shutil.copytree(first.parents[2], tmp_path / "project")
    for record in list(project.rglob(trained_on.FILE)):
        record.unlink()
    data = dataset(tmp_path / "b", [10, 11], [20], [3])
    with pytest.raises(InputError, match="trained on 1 of"):
        planned(tuning(tmp_path, project / "results/models/updown-xe", data))


def test_a_folder_whose_pictures_cannot_be_known_is_marked_in_the_table(first, tmp_path):
    lone = shutil.copytree(first, tmp_path / "lone")
    plan = tuning(tmp_path, lone, dataset(tmp_path / "b", [10, 11], [20], [21]))
    assert table_row(plan, plan.row("tuned-xe")).training_data_notes == []
    (lone / trained_on.FILE).unlink()
    (note,) = table_row(plan, plan.row("tuned-xe")).training_data_notes
    assert note.startswith("lone has no full record of its training pictures")
    assert trained_on.UNKNOWN in trained_on.read_trained_on(trained(plan, "tuned-xe") / "model")


@pytest.mark.parametrize(("folder", "message"), [("results/models/best", "Copy it"), ("typo", "not a model")])
def test_keep_in_training_needs_a_model_that_stays(tmp_path, folder, message):
    kept = nested("dataset.keep_in_training", str(tmp_path / folder))
    with pytest.raises(InputError, match=message):
        add_dataset(tiny_plan(tmp_path, dataset(tmp_path / "a", [0], [1], [2]), kept))


def test_a_dropped_copy_is_counted_in_the_table_and_not_trained_on(tmp_path):
    data = dataset(tmp_path / "a", [0, 1, 2], [3], [4])
    drawing(4).resize((100, 75)).save(tmp_path / "a/a2.jpg")
    plan = tiny_plan(tmp_path, data)
    assert (
        "images dropped for having a held-out copy or group: 1" in table_row(plan, plan.row("updown-xe")).note
    )
    assert [image.file for image in read_split(make(plan, add_dataset(plan)), "train")] == [
        "a0.jpg",
        "a1.jpg",
    ]


def test_the_job_checks_data_that_was_not_there_when_it_was_planned(tmp_path):
    run = trained(tiny_plan(tmp_path, ONE_EPOCH))
    plan = tuning(tmp_path, run / "model", nested("dataset.scenes.train", 20))  # later scenes are held out
    folder = prepare(plan, planned(plan))
    with pytest.raises(InputError, match="trained on 14 of the validation and test images"):
        plan.runs[folder].stage.run(Job(folder))


def test_published_images_are_known_by_their_ids_where_there_are_no_files():
    def picture(dataset_name, image_id):
        return trained_on.Picture("", "", trained_on.published_id(dataset_name, image_id))

    seen = [picture("flickr8k", "1.jpg"), picture("coco", 2), picture("own", "3.jpg")]
    now = [picture("flickr30k", "1.jpg"), picture("coco", 2), picture("coco", 1), picture("own", "3.jpg")]
    assert trained_on.among(now, seen) == [True, True, False, False]


def test_the_priors_learn_no_held_out_caption_however_it_is_typed(tmp_path):
    lines = ["A BOX'S side shows 4 dots.", "a box 's side shows 5 dots .", "A box's side shows 6 dots"]
    extra = nested("priors.extra_captions", str(write(tmp_path / "more.txt", "\n".join(lines))))

    def numbers_learned(test):
        plan = tiny_plan(tmp_path, dataset(tmp_path / "a", [0, 1], [4], [test]), extra)
        stage = plan.runs[prepare(plan, add_sae(plan, "vanilla"))].stage
        return [tokens[-2] for tokens in stage.training_text()]

    assert numbers_learned(test=5) == ["0", "1", "6"]
    assert numbers_learned(test=6) == ["0", "1", "5"]
    write(tmp_path / "more.txt", "a5.jpg#0\tA box's side shows 5 dots")
    with pytest.raises(SystemExit):
        numbers_learned(test=5)
    assert "line 1 starts with the image name a5.jpg" in (tmp_path / "work/jobs.log").read_text()
