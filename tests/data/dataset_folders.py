"""Small dataset folders for the readers' tests. Readers never open an image, so the images are empty."""

import json

FLICKR = ["1_a.jpg", "2_b.jpg", "3_c.jpg"]


def write(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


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
