"""Every form of region features that users hold."""

import base64
import io
import shutil

import h5py
import lmdb
import numpy as np
import pytest
from coco_scenes import write_scenes
from configs import make, nested, result, tiny_plan

from topicap.cli import main
from topicap.data.stored import Identity
from topicap.features.importers import import_features
from topicap.features.store import FeatureStore
from topicap.io.errors import InputError
from topicap.io.files import read_csv
from topicap.pipeline.stages.features import add_features
from topicap.pipeline.stages.scores import add_scores

IDS = (7, 42, 300)
COCO = [Identity(n, f"val2014/COCO_val2014_{n:012}.jpg", imgid) for imgid, n in enumerate(IDS)]


def regions(n):
    return np.random.default_rng(n).random((2 + n % 5, 2048), np.float32)


def boxes(n):
    return regions(n)[:, :4] * 100


def line(n, lxmert=False):
    tail = [str(len(regions(n))), *(base64.b64encode(x(n).tobytes()).decode() for x in (boxes, regions))]
    head = [f"COCO_val2014_{n:012}", "480", "640", *["AAAA"] * 4] if lxmert else [str(n), "640", "480"]
    return "\t".join(head + tail) + "\r\n"


def anderson(folder):
    (folder / "train.tsv.0").write_text(line(7) + line(999))
    (folder / "train.tsv.1").write_text(line(42)[:-5000] + "\n" + line(300) + line(42))


def lxmert(folder):
    (folder / "val_obj36.tsv").write_text("".join(line(n, lxmert=True) for n in IDS))


def npz(folder):
    for n, key in zip(IDS, ("feat", "z", "att_feat"), strict=True):
        np.savez_compressed(folder / f"{n}.npz", **{key: regions(n)})


def npz_by_stem(folder):
    for n in IDS:
        np.savez(folder / f"COCO_val2014_{n:012}.npz", x=regions(n), bbox=boxes(n))


def in_lmdb(folder):
    with lmdb.open(str(folder / "att.lmdb"), subdir=False) as database, database.begin(write=True) as writing:
        writing.put(b"__keys__", b"\x80 never unpickled")
        for n in IDS:
            np.savez_compressed(packed := io.BytesIO(), feat=regions(n))
            writing.put(str(n).encode(), packed.getvalue())


def hdf5(folder):
    with h5py.File(folder / "coco_detections.hdf5", "w") as file:
        for n in IDS:
            file[f"{n}_features"], file[f"{n}_boxes"], file[f"{n}_cls_prob"] = regions(n), boxes(n), [0.5]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


def run(source, images=COCO, rule="auto"):
    return import_features(source, images, rule, source.parent / "store", "id"), FeatureStore(
        source.parent / "store"
    )


@pytest.mark.parametrize("write", [anderson, lxmert, npz, npz_by_stem, in_lmdb, hdf5])
def test_each_form_gives_the_same_store(source, write):
    write(source)
    errors, store = run(source)
    assert errors == [] and "999" not in store
    for n in IDS:
        found = store[str(n)]
        np.testing.assert_array_equal(found.regions, regions(n).astype(np.float16))
        np.testing.assert_allclose(found.pooled, regions(n).mean(0), rtol=1e-3)
        np.testing.assert_array_equal(found.boxes, None if write in (npz, in_lmdb) else boxes(n))


def test_real_bottom_up_features(source, real_data):
    shutil.copy(real_data / "bottom-up-573223.npz", source / "573223.npz")
    found = run(source, [Identity(573223, "a.jpg", None)])[1]["573223"].regions
    np.testing.assert_allclose(found, np.load(source / "573223.npz")["att_feat"], rtol=1e-3, atol=1e-6)


def test_a_map_becomes_regions_row_by_row(source):
    np.savez(source / "7.npz", feat=np.arange(2 * 3 * 4).reshape(2, 3, 4))
    assert run(source, COCO[:1])[1]["7"].regions[:, 0].tolist() == [0, 4, 8, 12, 16, 20]


def test_flickr_is_known_by_imgid_or_name_and_a_clash_is_refused(source):
    for n in (0, 1):
        np.savez(source / f"{n}.npz", feat=regions(n))
    store = run(source, [Identity("b_1.jpg", "b_1.jpg", 0), Identity("a_2.jpg", "a_2.jpg", 1)])[1]
    assert (len(store["b_1.jpg"].regions), len(store["a_2.jpg"].regions)) == (2, 3)
    clashing = [Identity("1.jpg", "1.jpg", 0), Identity("2.jpg", "2.jpg", 1)]
    with pytest.raises(InputError, match=r"1 could be any of the images 1\.jpg, 2\.jpg"):
        run(source, clashing)
    assert len(run(source, clashing, "imgid")[1]["1.jpg"].regions) == 2


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (line(300)[:-4002] + "\n", "has 3,346 floats where 2 boxes need 4,096"),
        (line(300)[:-4003], "floats where 2 boxes need"),
        (line(300)[:20], "has 5 columns"),
        (line(300).replace("\t2\t", "\t3\t"), "where 3 boxes need"),
    ],
    ids=["few floats", "ends mid-row", "ends early", "wrong count"],
)
def test_a_bad_row_is_named_by_file_line_and_id(source, last, cause):
    (source / "a.tsv").write_text(line(7) + line(42) + last)
    (message,), store = run(source)
    assert message.startswith(f"{source}/a.tsv, line 3: image 300 ") and cause in message
    assert "42" in store and "300" not in store


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"other": regions(1)}, "has the keys other"),
        ({"feat": regions(1) * np.nan}, "not finite"),
        ({"feat": regions(1)[:, :9]}, "9 wide"),
        ({"feat": regions(1)[0]}, "of shape (2048,)"),
        ({"feat": np.array([print])}, "not a NumPy array of numbers"),
    ],
)
def test_a_bad_array_is_named(source, arrays, cause):
    npz(source)
    np.savez(source / "7.npz", **arrays)
    (message,), _ = run(source)
    assert "7.npz" in message and cause in message


@pytest.mark.parametrize("write", [in_lmdb, hdf5])
def test_a_cut_database_is_named(source, write):
    write(source)
    path = max(source.iterdir(), key=lambda path: path.stat().st_size)
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(InputError, match=path.name):
        run(source)


def test_features_of_other_images_are_refused(source):
    (source / "a.tsv").write_text(line(999))
    with pytest.raises(InputError, match="holds none of the dataset's images: it has 999"):
        run(source)


def test_a_table_needs_no_image_file_and_a_lacking_image_stops_it_until_skipped(source, tmp_path, capsys):
    write_scenes(tmp_path / "data", {"train": 10, "val": 2, "test": 3}, seed=0)
    (source / "a.tsv").write_text("".join(line(n) for n in range(1, 15)) + line(15)[:-99])
    layers = [
        {"rows": ["updown-xe"], "dataset": {"path": str(tmp_path / "data")}},
        nested("features.regions", {"backbone": "imported", "files": str(source)}),
    ]
    plan = tiny_plan(tmp_path, *layers)
    with_images = add_scores(plan, plan.row("updown-xe"), 1)
    for half in ("train2014", "val2014"):
        shutil.rmtree(tmp_path / "data" / half)
    plan = tiny_plan(tmp_path, *layers)
    with pytest.raises(SystemExit):
        make(plan, add_features(plan, "regions"))
    assert "line 15: image 15 has" in capsys.readouterr().err
    assert not plan.is_finished(add_features(plan, "regions"))

    plan = tiny_plan(tmp_path, *layers, nested("dataset.skip_bad_images", True))
    (row,) = read_csv(result(plan, "table2.csv"))
    assert row["features"] == "imported from source" and "skipped: 1" in row["notes"] and row["cider"]
    assert add_scores(plan, plan.row("updown-xe"), 1) == with_images
    assert "<h1>" in result(plan, "report.html").read_text()
    assert main(["caption", str(result(plan, "models/updown-xe")), "a.jpg"]) == 1
    assert "trained on imported features" in capsys.readouterr().err


def narrow_line(n, width, count=3):
    values = np.random.default_rng(n).random((count, width), np.float32)
    cells = [base64.b64encode(x.tobytes()).decode() for x in (np.ones((count, 4), np.float32), values)]
    return "\t".join([str(n), "640", "480", str(count), *cells]) + "\n", values


@pytest.mark.parametrize("width", [1, 30, 1024, 2054])
def test_a_tsv_may_have_any_width(source, width):
    (source / "a.tsv").write_text("".join(narrow_line(n, width)[0] for n in IDS))
    errors, store = run(source)
    assert errors == []
    np.testing.assert_array_equal(store["42"].regions, narrow_line(42, width)[1].astype(np.float16))


def test_a_first_line_that_is_cut_to_a_smaller_whole_width_does_not_set_the_width(source):
    cut = narrow_line(7, 30)[0][: -1 - 16 * 10] + "\n"  # 16 characters hold one float for each of 3 boxes
    (source / "a.tsv").write_text(cut + narrow_line(42, 30)[0] + narrow_line(300, 30)[0])
    (message,), store = run(source)
    assert "line 1: image 7 has 60 floats where 3 boxes need 90" in message and store.widths == (30, 30)


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        ("7\ta dog runs\n", "has 2 columns"),
        (line(7).replace("\t4\t", "\tfour\t"), "has 'four' as its number of boxes"),
        (line(7)[:-50] + "[0.1, 0.2]" + line(7)[-40:], "not base64"),
    ],
    ids=["captions", "count", "text"],
)
def test_a_bad_first_line_of_any_file_stops_planning(source, tmp_path, first, cause):
    (source / "a.tsv").write_text(line(300))
    (source / "b.tsv").write_text(first + line(42))
    plan = tiny_plan(tmp_path, nested("features.regions", {"backbone": "imported", "files": str(source)}))
    with pytest.raises(InputError, match=rf"b\.tsv, line 1: image 7 .*{cause}"):
        add_features(plan, "regions")


def test_tsv_files_of_two_widths_are_refused_before_anything_is_stored(source):
    (source / "a.tsv").write_text(narrow_line(7, 8)[0])
    (source / "b.tsv").write_text(narrow_line(42, 16)[0])
    with pytest.raises(InputError, match=r"8 in .*a\.tsv and 16 in .*b\.tsv"):
        run(source)
    assert not (source.parent / "store").exists()


def test_absent_image_files_raise_no_alarm_when_features_are_imported(source, tmp_path):
    write_scenes(tmp_path / "data", {"train": 4, "val": 1, "test": 1}, seed=0)
    for half in ("train2014", "val2014"):
        shutil.rmtree(tmp_path / "data" / half)
    (source / "a.tsv").write_text("".join(narrow_line(n, 8)[0] for n in range(1, 7)))
    features = nested("features.regions", {"backbone": "imported", "files": str(source)})
    plan = tiny_plan(tmp_path, features, nested("dataset.path", str(tmp_path / "data")))
    assert "6" in FeatureStore(make(plan, add_features(plan, "regions")))
    log = tmp_path / "work/jobs.log"
    assert "missing" not in log.read_text()
