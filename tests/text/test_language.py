"""A dataset's language is detected once, stored with it, and used for its tokens."""

import pyarrow.parquet as pq
import pytest
from data.dataset_folders import drawing, write

from topicap.data.read import read_dataset
from topicap.data.stored import FILE, read_language, read_split, write_dataset
from topicap.text.words import Language


def store(folder, captions):
    """Read a sheet with a caption for each of the three splits, and store it as a dataset."""
    lines = ["image,caption,split"]
    (folder / "photos").mkdir()
    for number, (caption, split) in enumerate(zip(captions, ["train", "val", "test"], strict=True)):
        drawing(number).save(folder / f"photos/{number}.jpg")
        lines.append(f"{number}.jpg,{caption},{split}")
    write(folder / "photos/captions.csv", "\n".join(lines))
    write_dataset(folder / "stored", read_dataset(folder / "photos"), ["a", "b", "c"])
    return folder / "stored"


def test_a_users_captions_are_stored_as_real_words(tmp_path):
    stored = store(tmp_path, ["Au-dessus de l'eau.", "Một xe_đạp đỏ", "A man's hat"])
    assert read_split(stored, "train")[0].tokens == [["au-dessus", "de", "l'eau"]]
    assert read_split(stored, "val")[0].tokens == [["một", "xe_đạp", "đỏ"]]


@pytest.mark.parametrize("as_released", [False, True])
def test_a_split_that_does_not_look_turkish_has_the_language_of_its_dataset(tmp_path, as_released):
    stored = store(tmp_path, ["Il\u0131k su var", "Irmak ve kedi", "İki kedi var"])
    table = pq.read_table(stored / FILE)
    metadata = dict(table.schema.metadata)
    assert metadata.pop(b"language")
    if as_released:
        pq.write_table(table.replace_schema_metadata(metadata), stored / FILE)
    (image,) = read_split(stored, "val")
    assert not Language.detect(image.texts).turkish
    assert image.language.turkish and read_language(stored) == image.language
