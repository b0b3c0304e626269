"""The default path's download, from a server on loopback that holds a COCO of twelve scenes."""

import errno
import hashlib
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from coco_scenes import write_scenes
from configs import make, nested, tiny_plan
from loopback import zipped

from topicap.data import coco_download
from topicap.data.read import read_dataset
from topicap.io.errors import InputError
from topicap.pipeline.preflight import machine_errors
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.download import add_download
from topicap.pipeline.stages.scores import add_scores
from topicap.pipeline.stages.vocabulary import add_vocabulary

COCO = Path("data/coco")


def checksum(content, algorithm="md5"):
    return f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"


@pytest.fixture
def plan(server, tmp_path, monkeypatch):
    origin, counts = tmp_path / "origin", {"train": 8, "val": 2, "test": 2}
    write_scenes(origin, counts, seed=0)
    images = read_dataset(origin).images
    his = [
        {"filename": Path(i.file).name, "split": i.split, "sentences": [{"raw": c.text} for c in i.captions]}
        for i in images
    ]
    for half in ("train2014", "val2014"):
        server.files[f"{half}.zip"] = zipped(
            {f"{half}/{p.name}": p.read_bytes() for p in (origin / half).iterdir()}
        )
    annotations = {
        f"annotations/{p.name}": json.loads(p.read_text()) | {"info": {}}
        for p in origin.glob("annotations/*.json")
    }
    server.files["annotations_trainval2014.zip"] = zipped(
        {name: json.dumps(a) for name, a in annotations.items()}
    )
    server.files["caption_datasets.zip"] = zipped(
        {"dataset_coco.json": json.dumps({"images": his}), "dataset_flickr8k.json": "{}"}
    )

    for split in ("val", "test"):
        name = f"karpathy_{split}_images.txt"
        server.files[name] = "".join(f"{i.file} {i.id}\n" for i in images if i.split == split).encode()
        monkeypatch.setitem(coco_download.SPLIT_LIST_CHECKSUMS, split, checksum(server.files[name], "sha256"))
    for part, archive in coco_download.ARCHIVES.items():
        if archive.checksum:
            scenes = replace(archive, checksum=checksum(server.files[archive.name]))
            monkeypatch.setitem(coco_download.ARCHIVES, part, scenes)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(coco_download, "SPLIT_LISTS_URL", server.url)
    monkeypatch.setattr(coco_download, "IMAGES", counts)
    monkeypatch.setattr(coco_download, "CAPTIONS", sum(len(image.captions) for image in images))
    monkeypatch.setattr("topicap.data.splits._name", lambda *_: "karpathy")
    return lambda *layers: tiny_plan(
        tmp_path, {"dataset": {"path": str(COCO), "mirror": server.url}}, *layers
    )


def folders(plan):
    runs = plan.lineage([add_scores(plan, plan.row("updown-clta-sae-xe"), 1)])
    return {f"{run.stage.rule}/{run.folder.name}" for run in runs if run.stage.rule != "download"}


def download(plan):
    make(plan, add_download(plan))


def test_runs_planned_before_the_download_keep_their_names_after_it(plan):
    before = plan()
    make(before, add_vocabulary(before))
    assert add_download(plan()) is None and folders(plan()) == folders(before)
    assert not list(COCO.rglob("*.zip*"))
    shutil.move(COCO, "elsewhere")
    assert folders(plan(nested("dataset.path", "elsewhere"))) == folders(before)

    with next(Path("elsewhere/val2014").glob("*12.jpg")).open("ab") as test_image:
        test_image.write(b"\0")
    changed = folders(plan(nested("dataset.path", "elsewhere"))) - folders(before)
    assert {folder.split("/")[0] for folder in changed} == {"dataset", "features", "captions", "scores"}


def test_only_what_is_lacking_is_fetched_and_nothing_of_the_users_is_touched(plan, server):
    shutil.copytree("origin/train2014", COCO / "train2014")
    (COCO / "annotations").mkdir()
    mine = json.loads(Path("origin/annotations/captions_train2014.json").read_text()) | {"info": {"by": "me"}}
    (COCO / "annotations/captions_train2014.json").write_text(json.dumps(mine))
    (COCO / "val2014.zip").write_bytes(server.files["val2014.zip"])
    download(plan())
    assert {name for name, _ in server.asked} == {"caption_datasets.zip", "annotations_trainval2014.zip"}
    assert json.loads((COCO / "annotations/captions_train2014.json").read_text()) == mine
    assert (COCO / "val2014.zip").exists() and len(list((COCO / "val2014").iterdir())) == 4


def test_losing_the_record_of_the_download_retrains_nothing(plan):
    before = plan()
    download(before)
    (COCO / coco_download.RECORD).unlink()
    assert folders(plan()) == folders(before)
    with next((COCO / "val2014").glob("*12.jpg")).open("ab") as test_image:
        test_image.write(b"\0")
    assert not any(folder.startswith("captioner") for folder in folders(plan()) - folders(before))


def test_an_older_projects_record_is_copied_and_then_serves_a_moved_folder(plan):
    before = plan()
    download(before)
    Path("work", coco_download.RECORD_COPY).unlink()
    folders(plan())
    shutil.copytree(COCO, "copy/coco", ignore=shutil.ignore_patterns(".*"))
    assert folders(plan(nested("dataset.path", "copy/coco"))) == folders(before)


def test_an_archive_with_another_checksum_is_kept_and_not_unpacked(plan, server, capsys):
    server.files["val2014.zip"] += b"a comment"
    found = checksum(server.files["val2014.zip"])
    with pytest.raises(SystemExit):
        download(plan())
    assert f'val2014.zip: "{found}"' in capsys.readouterr().err and not list(COCO.rglob("*.jpg"))
    download(plan({"dataset": {"checksums": {"val2014.zip": found}}}))
    assert not read_dataset(COCO).missing and server.asked.count(("val2014.zip", 0)) == 1


def test_a_sample_with_its_own_checksums_downloads_and_shares_no_run_with_coco(plan, server, monkeypatch):
    monkeypatch.setattr(coco_download, "CAPTIONS", 616_767)
    before = plan({"dataset": {"checksums": {"val2014.zip": checksum(server.files["val2014.zip"])}}})
    download(before)
    assert {folder.split("/")[0] for folder in folders(plan()) & folders(before)} == {"backbone"}


def test_an_image_folder_may_be_a_link_to_another_disk(plan, tmp_path, monkeypatch):
    disk = tmp_path / "disk"
    COCO.mkdir(parents=True)
    (COCO / "train2014").symlink_to(disk / "images")
    planned = plan()
    folder = add_download(planned)
    stage = planned.runs[folder].stage
    (message,) = stage.preflight_errors(tmp_path)
    assert "train2014 is a link" in message and "does not exist" in message

    def within_one_disk(move):
        def checked(source, target):
            if len({Path(path).resolve().is_relative_to(disk) for path in (source, target)}) > 1:
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            move(source, target)

        return checked

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, within_one_disk(getattr(os, name)))
    (disk / "images").mkdir(parents=True)
    assert stage.disk_bytes(tmp_path, 0) == {COCO: 7.2e9, COCO / "train2014": 27.2e9}
    download(planned)
    assert (COCO / "train2014").is_symlink() and not read_dataset(COCO).missing
    assert len(list((disk / "images").iterdir())) == 8


def test_a_folder_that_was_left_half_filled_is_completed(plan, server, monkeypatch):
    rename = Path.rename

    def interrupted(source, target):
        if list(COCO.glob("train2014/*.jpg")):
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", interrupted)
        download(plan())
    download(plan())
    assert not read_dataset(COCO).missing and server.asked.count(("train2014.zip", 0)) == 1


@pytest.mark.parametrize("first_source", [None, b"<html>Moved</html>"])
def test_the_split_has_a_second_source(plan, server, first_source):
    del server.files["caption_datasets.zip"]
    if first_source:
        server.files["caption_datasets.zip"] = first_source
    before = plan()
    folder = add_download(before)
    assert not list(before.runs[folder].stage.preflight_errors(folder))
    download(before)
    ours, original = ({i.id: i.split for i in read_dataset(Path(p)).images} for p in (COCO, "origin"))
    assert ours == original and add_download(plan()) is None and folders(plan()) == folders(before)


def test_without_a_split_no_images_are_downloaded(plan, server, capsys):
    del server.files["caption_datasets.zip"]
    server.files["karpathy_test_images.txt"] += b"val2014/another.jpg 1\n"
    with pytest.raises(SystemExit):
        download(plan())
    assert "Put caption_datasets.zip into data/coco" in capsys.readouterr().err
    assert not {"val2014.zip", "train2014.zip"} & {name for name, _ in server.asked}


def test_deleted_data_is_fetched_again(plan):
    download(plan())
    shutil.rmtree(COCO / "val2014")
    download(plan())
    assert not read_dataset(COCO).missing


def test_a_download_that_is_not_coco_is_never_known_by_its_name(plan, monkeypatch, capsys):
    monkeypatch.setattr(coco_download, "CAPTIONS", 616_767)
    before = plan()
    with pytest.raises(SystemExit):
        make(before, add_dataset(before))
    assert "is still not the whole of COCO" in capsys.readouterr().err
    assert {folder.split("/")[0] for folder in folders(plan()) & folders(before)} == {"backbone"}


@pytest.mark.parametrize(("key", "value"), [("dataset.path", "data/cocoo"), ("dataset.download", False)])
def test_another_path_is_an_error_and_no_download(plan, key, value):
    with pytest.raises(InputError, match="does not exist"):
        folders(plan(nested(key, value)))


def test_a_users_own_dataset_in_the_default_folder_is_left_alone(plan):
    shutil.copytree("origin/train2014", COCO / "pictures")
    assert add_download(plan()) is None


def test_an_archive_that_cannot_be_had_is_named_before_any_job(plan, server):
    del server.files["val2014.zip"]
    planned = plan()
    errors = [
        message
        for message in machine_errors(planned, [planned.runs[add_download(planned)]])
        if "GB" not in message
    ]
    assert len(errors) == 1 and "404" in errors[0] and "Put val2014.zip into data/coco" in errors[0]


def test_each_archive_can_have_a_mirror_of_its_own(plan, server):
    mirror = {name: f"{server.url}/copy-of-{name}" for name in server.files if name.endswith(".zip")}
    server.files.update({f"copy-of-{name}": server.files.pop(name) for name in mirror})
    mirrored = plan(nested("dataset.mirror", mirror))
    download(mirrored)
    assert not read_dataset(COCO).missing
    karpathy, images = coco_download.ARCHIVES["split"], coco_download.ARCHIVES["val2014"]
    one = {karpathy.name: mirror[karpathy.name]}
    assert (karpathy.address(one), images.address(one)) == (mirror[karpathy.name], images.url)


@pytest.mark.parametrize(
    ("mirror", "message"),
    [({"train.zip": "http://127.0.0.1/a"}, "train2014.zip"), ({"val2014.zip": "ftp:a"}, "http or https")],
)
def test_a_wrong_mirror_is_refused(plan, mirror, message):
    with pytest.raises(InputError, match=f"dataset.mirror.*{message}"):
        plan(nested("dataset.mirror", mirror))


def test_a_second_download_with_other_captions_gets_runs_of_its_own(plan, server, capsys):
    before = plan()
    download(before)
    record = Path("work", coco_download.RECORD_COPY)
    stored = json.loads(record.read_text())
    digest = next(digest for digest, name in stored["names"].items() if name == "coco train captions")
    stored["names"]["the other source's"] = stored["names"].pop(digest)
    record.write_text(json.dumps(stored))
    shutil.rmtree(COCO)
    with pytest.raises(SystemExit):
        download(plan())
    assert "differs from the download" in capsys.readouterr().err
    new = folders(plan()) - folders(before)
    assert any(folder.startswith("vocabulary") for folder in new)
