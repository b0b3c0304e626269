"""Describing the config's rows for `report/`: their runs, their data and the notes on them."""

from collections.abc import Sequence
from pathlib import Path

from topicap.data.trained_on import UNKNOWN
from topicap.features.settings import DETECTRON2, IMPORTED, PRETRAINED, USER_CLASS, FeatureSettings
from topicap.io.shared_paths import shorten_path
from topicap.models.settings import NearestSettings
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.published import Published, published_scores_of
from topicap.pipeline.results.row_settings import confounds, differing_keys, row_settings
from topicap.pipeline.seen_pictures import pictures_of_folder
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset, data_of, dataset_root
from topicap.pipeline.stages.scores import add_scores
from topicap.report.inputs import Gallery, Member, Pair, TableRow
from topicap.report.notes import join_notes
from topicap.settings.rows import Row

WEB_NOTE = "the backbone's training pairs are not public, and may hold these images"
SEEN_NOTE = "the detector was trained on images of COCO that this split holds out"
UNCHECKED_NOTE = "the detector's weights were not checked, and may be untrained"
SPLIT_NOTES = {
    "karpathy": "Karpathy split",
    "karpathy-subset": "part of the Karpathy split",
    "official": "official split",
    "lists": "own split lists",
    "seeded": "seeded split",
    "partly-seeded": "own split, completed by a seeded draw",
}


def data_note(plan: Plan) -> str:
    """Return the note that says which split of the dataset is used."""
    data = data_of(plan)
    note = "synthetic scenes, not photographs" if data.name == "synthetic" else SPLIT_NOTES[data.split_name]
    if data.is_limited:
        counts = " / ".join(f"{count:,}" for count in data.counts.values())
        note += f", limited to {counts} images by dataset.limit"
    if data.dropped:
        note += f" (images dropped for having a held-out copy or group: {data.dropped:,})"
    return note


def describe_features(features: FeatureSettings) -> str:
    """Return the text of the column `features`, such as "resnet152 224px 7x7 grid"."""
    if features.files:
        return f"imported from {features.files.name}"
    name = features.backbone if features.source in (DETECTRON2, USER_CLASS) else features.network
    name = shorten_path(name)
    if features.weights == "untrained":
        name = f"untrained {name}"
    elif features.weights != "pretrained":
        name = f"{name} ({Path(features.weights).name})"
    if features.source == DETECTRON2:
        counts = " to ".join(map(str, dict.fromkeys([features.min_regions, features.max_regions])))
        return f"{name} {counts} bottom-up regions"
    if features.source == PRETRAINED:
        return f"the vision encoder of {name}"
    return f"{name} {features.image_size}px {features.grid}x{features.grid} grid"


def is_nearest(row: Row) -> bool:
    """Return whether the row's model holds the training captions, and only copies them."""
    if row.members:
        return any(is_nearest(member) for member, _ in row.members)
    return isinstance(row.recipe.architecture, NearestSettings)


def _is_trained(row: Row) -> bool:
    return bool(row.recipe.xe.epochs) or row.training == "scst"


def is_baseline(row: Row) -> bool:
    """Return whether no part of the row was trained, so that its scores do not depend on a seed."""
    if row.members:
        return all(is_baseline(member) for member, _ in row.members)
    return not (_is_trained(row) or row.start)


def share_notes(row: Row) -> list[str]:
    """Return a note for each part of the row that saw only a share of the training images."""
    if row.members:
        members = {member.name: member for member, _ in row.members}
        return [f"its member {name}: {note}" for name, own in members.items() for note in share_notes(own)]
    notes = []
    share = f"{100 * row.recipe.train_share:g}% of the training images"
    if row.recipe.train_share < 1 and _is_trained(row):
        notes.append(f"trained on {share}")
    elif row.recipe.train_share < 1 and is_nearest(row):
        notes.append(f"copies from {share}")
    if isinstance(row.start, Row):
        notes += [f"its starting model {row.start.name}: {note}" for note in share_notes(row.start)]
    return notes


def _unchecked_starts(plan: Plan, row: Row) -> list[str]:
    """Return a note for each model folder that the row builds on, and whose training pictures are unknown."""
    parts = [member for member, _ in row.members] + ([row.start] if isinstance(row.start, Row) else [])
    notes = [note for part in parts for note in _unchecked_starts(plan, part)]
    if isinstance(row.start, Path) and UNKNOWN in pictures_of_folder(row.start, plan.settings.work_dir):
        notes.append(f"{row.start.name} has no full record of its training pictures, and may have seen these")
    return notes


def _members(plan: Plan, row: Row) -> list[Member]:
    members = []
    for member, own_seed in row.members:
        seeds = plan.settings.seeds if own_seed is None else [own_seed]
        runs = [add_captioner(plan, member, seed) for seed in seeds]
        members.append(Member(member.name, member.training, seeds, runs))
    return members


def table_row(plan: Plan, row: Row, published: Published | None = None, **more_columns: object) -> TableRow:
    """Add the row's runs to the plan, and describe the row for a table.

    `published` replaces the row's usual published scores. `more_columns` are extra cells of its line.
    """
    published = published or published_scores_of(plan, row)
    data, seeds = data_of(plan), plan.settings.seeds
    features = [plan.settings.features[name] for name in row.features]
    missing = 0 if all(own.source == IMPORTED for own in features) else len(data.missing)
    seen = [SEEN_NOTE for own in features if own.detector_has_seen_test_images(data.name, data.split_name)]
    seen += [UNCHECKED_NOTE for own in features if not own.as_read().check_weights]
    seen += [WEB_NOTE for own in features if own.is_trained_on_the_web and data.name != "synthetic"]
    training = row.training if _is_trained(row) else "none"
    return TableRow(
        name=row.name,
        paper=row.paper,
        model=row.model,
        training="ensemble" if row.members else training,
        dataset=data.name,
        note=data_note(plan),
        missing_images=missing,
        features=" + ".join(dict.fromkeys(map(describe_features, features))),
        features_note=join_notes(seen),
        seeds=seeds,
        published=published.scores,
        published_note=published.note,
        beam=row.recipe.beam,
        is_pretrained=row.is_pretrained,
        captioners=[add_captioner(plan, row, seed) for seed in seeds],
        captions=[add_captions(plan, row, seed) for seed in seeds],
        scores=[add_scores(plan, row, seed) for seed in seeds],
        more_columns=more_columns,
        is_baseline=is_baseline(row),
        is_nearest=is_nearest(row),
        start_from=shorten_path(row.recipe.start_from or ""),
        training_data_notes=[*share_notes(row), *_unchecked_starts(plan, row)],
        members=_members(plan, row),
    )


def table_pairs(plan: Plan, names: Sequence[tuple[str, str]]) -> list[Pair]:
    """Return the pairs of a baseline and a method that `names` lists.

    If a pair also differs in how it is trained, and another pair tests the same method without that
    difference, the first pair names the other's baseline as its control.
    """
    confounded_by = {}
    for baseline, method in names:
        rows = plan.row(baseline), plan.row(method)
        if not any(map(is_baseline, rows)):
            confounded_by[baseline, method] = confounds(plan.settings, *rows)
    controlled = [pair for pair, keys in confounded_by.items() if not keys]

    pairs = []
    for baseline, method in names:
        keys = confounded_by.get((baseline, method), [])
        # A control is the same baseline with the method's settings, so it differs from it in those alone.
        controls = [
            other
            for other, same_method in controlled
            if keys and same_method == method and set(_differences(plan, baseline, other)) == set(keys)
        ]
        described = table_row(plan, plan.row(baseline)), table_row(plan, plan.row(method))
        pairs.append(Pair(*described, keys, controls[0] if controls else ""))
    return pairs


def _differences(plan: Plan, first: str, second: str) -> list[str]:
    return differing_keys(*(row_settings(plan.settings, plan.row(name)) for name in (first, second)))


def gallery(plan: Plan, count: int) -> Gallery:
    """Return where the dataset's image files are, for a result that shows up to `count` test images."""
    return Gallery(add_dataset(plan), dataset_root(plan), count)
