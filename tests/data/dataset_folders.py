"""Small dataset folders for the readers' tests. An image is an empty file unless a test needs its picture."""

import json
import random
import zipfile
from xml.sax.saxutils import escape

from PIL import Image, ImageDraw

FLICKR = ["1_a.jpg", "2_b.jpg", "3_c.jpg"]


def write(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def drawing(number):
    """Return a picture that differs from those of all other numbers."""
    draw = random.Random(number)
    picture = Image.new("RGB", (128, 96), tuple(draw.randbytes(3)))
    for _ in range(8):
        x, y = draw.randrange(100), draw.randrange(70)
        ImageDraw.Draw(picture).rectangle([x, y, x + 35, y + 25], tuple(draw.randbytes(3)))
    return picture


def coco_name(number, folder):
    return f"COCO_{folder}_{number:012}.jpg" if folder.endswith("2014") else f"{number:012}.jpg"


def coco(root, **folders):
    """coco(root, train2017=[1, 2], val2017=[3]), with the caption "Image 1." and so on."""
    for folder, ids in folders.items():
        images = [{"id": n, "file_name": coco_name(n, folder)} for n in ids]
        annotations = [{"image_id": n, "caption": f"Image {n}."} for n in ids]
        write(root / f"annotations/captions_{folder}.json", {"images": images, "annotations": annotations})
        for image in images:
            write(root / folder / image["file_name"])
    return root


def flickr(root, names=FLICKR, images="images", tokens="Flickr8k.token.txt"):
    write(root / tokens, "".join(f"{name}#0\tA dog .\n" for name in names))
    for name in names:
        write(root / images / name)
    return root


def lists(folder, pattern="{}.txt", **splits):
    for split, names in splits.items():
        write(folder / pattern.format(split), "".join(f"{name}\n" for name in names))
    return folder


def karpathy(path, splits, raw="A dog .", tokens=("his", "dog"), dataset="flickr8k"):
    images = [
        {"filename": name, "imgid": n, "split": split, "sentences": [{"raw": raw, "tokens": tokens}]}
        for n, (name, split) in enumerate(splits.items())
    ]
    return write(path, {"dataset": dataset, "images": images})


def edit(path, change):
    document = json.loads(path.read_text(encoding="utf-8"))
    change(document)
    write(path, document)


def splits_of(dataset):
    return {image.id: image.split for image in dataset.images}


def workbook(path, **sheets):
    """The least that makes an .xlsx file, from each sheet's lines."""
    schemas = "http://schemas.openxmlformats.org"
    kinds = f"{schemas}/officeDocument/2006/relationships"

    def cell(value):
        is_text = isinstance(value, str)
        return (
            f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>' if is_text else f"<c><v>{value}</v></c>"
        )

    def links(kind, targets):
        each = (f'<Relationship Id="{n}" Type="{kinds}/{kind}" Target="{n}.xml"/>' for n in targets)
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{"".join(each)}</Relationships>'

    with zipfile.ZipFile(path, "w") as book:
        listed = "".join(f'<sheet name="{name}" r:id="worksheets/{name}"/>' for name in sheets)
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kinds}"><sheets>{listed}</sheets></workbook>')
        book.writestr("_rels/.rels", links("officeDocument", ["xl/workbook"]))
        book.writestr(
            "xl/_rels/workbook.xml.rels", links("worksheet", [f"worksheets/{name}" for name in sheets])
        )
        for name, lines in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, line))}</row>" for line in lines)
            book.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )


def captions_of(dataset):
    return {image.file: [caption.text for caption in image.captions] for image in dataset.images}
