"""The figures of the papers and of sweeps. Each is saved as PNG or PDF, by the suffix of its path."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from topicap.data.images import open_image
from topicap.data.stored import Example, read_split
from topicap.inference.captions_file import read_captions
from topicap.io.files import RECORD_FORMAT, atomic, is_number, read_record
from topicap.io.parquet import open_parquet
from topicap.report.images import captioned_images
from topicap.report.inputs import Gallery, Sweep
from topicap.report.labels import DATASETS, model_name
from topicap.report.sweeps import trial_lines
from topicap.topics.stored import top_words
from topicap.training.curve import read_curve

# matplotlib's own font has no Chinese, Japanese, Korean or Thai. These come with Linux, macOS and Windows.
FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Noto Sans Thai", "Arial Unicode MS"),
    *("Microsoft YaHei", "Malgun Gothic", "Leelawadee UI"),
)
IMAGES_ACROSS = 4  # a figure with more images than this continues below
IMAGE_INCHES, LINE_INCHES = 2.4, 0.17  # the height of an image, and of a line of the text under it
MAX_TICK_LABELS = 6  # a sweep's setting with more distinct numbers than this gets a numeric axis


def save(figure: Figure, path: Path) -> None:
    """Save a figure as PDF if `path` ends in `.pdf`, and otherwise as PNG."""
    _add_fallback_fonts(figure)
    # Publishers reject matplotlib's default Type 3 fonts, so embed TrueType (Type 42) instead.
    with atomic(path) as scratch, matplotlib.rc_context({"pdf.fonttype": 42}):
        if path.suffix == ".pdf":
            figure.savefig(scratch, format="pdf", dpi=300, metadata={"CreationDate": None})
        else:
            figure.savefig(scratch, format="png", dpi=130)


def _add_fallback_fonts(figure: Figure) -> None:
    installed = set(fontManager.get_font_names())
    fallbacks = [name for name in FALLBACK_FONTS if name in installed]
    for text in figure.findobj(Text):
        text.set_fontfamily([*text.get_fontfamily(), *fallbacks])


def draw_side_by_side(path: Path, gallery: Gallery, captions: Mapping[str, Path]) -> None:
    """Draw test images with each model's caption. `captions` maps each model to its captions' folder."""
    by_model, images = _captions_and_images(gallery, captions)
    images = images if gallery.chosen else images[: gallery.count]
    texts = [{model_name(model): own[image.id] for model, own in by_model.items()} for image in images]
    _draw_images(path, gallery, images, texts)


def draw_failures(path: Path, gallery: Gallery, captions: Mapping[str, Path], scores: Path) -> None:
    """Draw the test images on which the last model has its lowest CIDEr, with each model's caption.

    `scores` is the folder of the last model's scores. Images that the user chose replace the lowest ones.
    """
    by_model, images = _captions_and_images(gallery, captions)
    judged = list(by_model)[-1]
    cider = dict(zip(by_model[judged], read_record(scores, "scores")["cider_per_image"], strict=True))
    if not gallery.chosen:
        images = sorted(images, key=lambda image: cider[image.id])[: gallery.count]
    texts = []
    for image in images:
        labels = {model: model_name(model) for model in by_model}
        labels[judged] += f" (CIDEr {cider[image.id]:.1f})"
        texts.append({labels[model]: own[image.id] for model, own in by_model.items()})
    _draw_images(path, gallery, images, texts)


def _captions_and_images(
    gallery: Gallery, captions: Mapping[str, Path]
) -> tuple[dict[str, dict[int | str, str]], list[Example]]:
    """Return each model's captions by image id, and the chosen images or else all that can be shown."""
    by_model = {model: read_captions(run) for model, run in captions.items()}
    captioned_by_all = set.intersection(*map(set, by_model.values()))
    return by_model, captioned_images(gallery.dataset, captioned_by_all, gallery.chosen)


def draw_topic_words(path: Path, gallery: Gallery, examples: Path, topics: Path) -> None:
    """Draw each image's caption, with the top words of the two topics that CLTA used most to write it."""
    entries, words = read_record(examples, "examples")["images"], top_words(topics, 20)
    texts = []
    for entry in entries:
        text = {"Generated": entry["caption"]}
        for topic, probability in entry["topics"]:
            text[f"Topic {topic} ({probability:.0%})"] = ", ".join(words[topic])
        texts.append(text)
    _draw_images(path, gallery, _images_of(gallery, entries), texts)


def draw_mu_captions(path: Path, gallery: Gallery, examples: Path) -> None:
    """Draw each image's caption with the learned share of spatial attention, μ, and with fixed shares."""
    record = read_record(examples, "examples")
    texts = []
    for entry in record["images"]:
        text = {f"μ = {record['learned_mu']:.2f}, as learned": entry["caption"]}
        texts.append(text | {f"μ = {mu}": caption for mu, caption in entry["captions_by_mu"]})
    _draw_images(path, gallery, _images_of(gallery, record["images"]), texts)


def _images_of(gallery: Gallery, entries: Sequence[Mapping[str, int | str]]) -> list[Example]:
    by_id = {image.id: image for image in read_split(gallery.dataset, "test")}
    return [by_id[entry["id"]] for entry in entries]


def _draw_images(
    path: Path, gallery: Gallery, images: Sequence[Example], texts: Sequence[Mapping[str, str]]
) -> None:
    """Draw the images, and under each its first reference caption and its `texts`, which are by label."""
    blocks = []
    for image, own_texts in zip(images, texts, strict=True):
        labelled = {"Reference": image.texts[0], **own_texts}
        blocks.append({label: textwrap.wrap(text, 42) for label, text in labelled.items()})
    label_height = 1.4  # in lines, with the gap before the next label
    height = max(sum(len(lines) + label_height for lines in block.values()) for block in blocks)

    across = min(len(images), IMAGES_ACROSS)
    down = math.ceil(len(images) / across)
    size = (3.1 * across, down * (IMAGE_INCHES + 0.2 + LINE_INCHES * height))
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(2 * down, across, height_ratios=[IMAGE_INCHES, LINE_INCHES * height] * down)
    folder = gallery.source
    for number, (image, block) in enumerate(zip(images, blocks, strict=True)):
        band, column = divmod(number, across)
        above, below = (
            figure.add_subplot(grid[2 * band, column]),
            figure.add_subplot(grid[2 * band + 1, column]),
        )
        above.imshow(open_image(folder / image.file))
        above.set_anchor("SW")
        below.set_ylim(height, 0)
        top = 0.0
        for label, lines in block.items():
            below.text(0, top, label, va="top", fontsize=9, weight="bold", parse_math=False)
            below.text(0, top + 1, "\n".join(lines), va="top", fontsize=9, parse_math=False)
            top += len(lines) + label_height
        above.set_axis_off()
        below.set_axis_off()
    save(figure, path)


def draw_auto_encoder_loss(path: Path, dataset: str, runs: Mapping[str, Path]) -> None:
    """Plot each auto-encoder's validation loss by epoch."""
    curves = {kind: _curve(run, "val_loss") for kind, run in runs.items()}
    title = f"Sentence auto-encoders ({DATASETS.get(dataset, dataset)})"
    _draw_curves(path, curves, title, "validation cross-entropy per word")


def draw_mu(path: Path, dataset: str, runs: Mapping[str, tuple[float, Path]]) -> None:
    """Plot μ by epoch. `runs` holds each model's initial μ and its training run."""
    curves = {model: [(0.0, start), *_curve(run, "mu")] for model, (start, run) in runs.items()}
    title = f"Spatial against temporal attention ({DATASETS.get(dataset, dataset)})"
    _draw_curves(path, curves, title, "μ, the share of spatial attention")


def _curve(run: Path, column: str) -> list[tuple[float, float]]:
    return [(epoch["epoch"], epoch[column]) for epoch in read_curve(run) if column in epoch]


def _draw_curves(path: Path, curves: Mapping[str, list[tuple[float, float]]], title: str, label: str) -> None:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for model, points in curves.items():
        axes.plot(*zip(*points, strict=True), marker="o", markersize=3, label=model_name(model))
    axes.set(title=title, xlabel="epoch", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend()
    save(figure, path)


def draw_violations(path: Path, dataset: str, run: Path) -> None:
    """Plot histograms of the three order violations, for matching pairs and for random ones."""
    with open_parquet(run / "violations.parquet", RECORD_FORMAT) as file:
        table = file.read()
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    figure.suptitle(f"Order violations on validation images ({DATASETS.get(dataset, dataset)})")
    orders = ("image_caption", "image_topic", "caption_topic")
    for axes, order in zip(figure.subplots(1, 3), orders, strict=True):
        violations = {pairing: table[f"{order}_{pairing}"].to_numpy() for pairing in ("true", "random")}
        bins = np.histogram_bin_edges(np.concatenate(list(violations.values())), 40)
        for pairing, values in violations.items():
            axes.hist(values, bins, alpha=0.6, label=f"{pairing} pairs")
        axes.set(title=order.replace("_", " ≥ "), xlabel="violation (equation 5)", ylabel="pairs")
        axes.legend()
    save(figure, path)


def draw_sweeps(path: Path, sweeps: Sequence[Sweep]) -> None:
    """Plot, for each sweep, validation CIDEr against each of its settings."""
    columns = max(len(sweep.trials[0]) for sweep in sweeps)
    figure = Figure(figsize=(0.8 + 3.2 * columns, 2.7 * len(sweeps)), layout="constrained")
    for sweep, part in zip(sweeps, figure.subfigures(len(sweeps), squeeze=False)[:, 0], strict=True):
        keys = list(sweep.trials[0])
        panels = part.subplots(1, len(keys), sharey=True, squeeze=False)[0]
        part.suptitle(f"{sweep.name}: {len(sweep.trials)} trials of {sweep.row}; ★ is the best", fontsize=10)
        panels[0].set_ylabel("validation CIDEr")
        for axes, key in zip(panels, keys, strict=True):
            _plot_trials(axes, sweep, key)
    save(figure, path)


def sweep_svg(sweep: Sweep, key: str) -> bytes:
    """Return a plot of validation CIDEr against one setting of a sweep, as SVG that fits a phone's screen."""
    figure = Figure(figsize=(3.7, 2.5), layout="constrained")
    axes = figure.subplots()
    axes.set_ylabel("validation CIDEr")
    _plot_trials(axes, sweep, key)
    _add_fallback_fonts(figure)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _plot_trials(axes: Axes, sweep: Sweep, key: str) -> None:
    trials = [trial for trial in trial_lines(sweep) if trial["val_cider"]]
    positions = _set_up_x_axis(axes, [trial[key] for trial in trials])
    for position, trial in zip(positions, trials, strict=True):
        if trial["winner"]:
            axes.plot(position, float(trial["val_cider"]), marker="*", markersize=13, color="#b3372e")
        else:
            axes.plot(position, float(trial["val_cider"]), marker="o", color="#33608c")
    axes.set_xlabel(key)
    axes.grid(alpha=0.3)


def _set_up_x_axis(axes: Axes, values: Sequence[str]) -> list[float]:
    """Give the axis a numeric scale or a tick for each distinct value, and return each value's position."""
    distinct, numeric = list(dict.fromkeys(values)), all(map(is_number, values))
    if numeric and len(distinct) > MAX_TICK_LABELS:
        numbers = list(map(float, values))
        axes.set_xscale("log" if 0 < 10 * min(numbers) < max(numbers) else "linear")
        return numbers
    if numeric:
        distinct.sort(key=float)
    labels = [textwrap.fill(value, 22) for value in distinct]
    axes.set_xticks(range(len(distinct)), labels, fontsize=8, parse_math=False)
    axes.set_xlim(-0.5, len(distinct) - 0.5)
    return [distinct.index(value) for value in values]
