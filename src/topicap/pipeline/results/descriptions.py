"""Describing rows in plain words for the HTML report: their names, their baselines and what a pair tests.

The words come from a row's settings, so a user's own model is described like a built-in one. No run reads
them, so they are in no run's hash.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from topicap.io.shared_paths import shorten_path
from topicap.models.settings import CLTASettings, GuidedSettings, NearestSettings, PretrainedSettings
from topicap.pipeline.plan import Plan
from topicap.pipeline.results.row_settings import PROCEDURE, row_settings
from topicap.pipeline.results.rows import describe_features, is_baseline, is_nearest
from topicap.report.claims import PAPERS
from topicap.report.inputs import Claim, Pair
from topicap.report.labels import MODELS
from topicap.runtime.user_code import is_class_name
from topicap.settings.rows import Row

# Each built-in decoder's name, and what it is.
DECODERS = {
    "updown": ("Up-Down", "Two LSTMs that attend to the image's regions (Anderson et al., 2018)"),
    "aoanet": ("AoANet", "An LSTM with attention on attention (Huang et al., 2019)"),
    "guided": ("Topic-guided LSTM", "Two LSTMs, guided by the topics that a classifier finds in the image"),
    "transformer": ("Transformer", "A transformer encoder and decoder over the image's regions"),
    "nearest": ("Nearest neighbour", "It copies the caption on which the most similar training images agree"),
}
# The parts that the papers add to a decoder, each with its paper and what it is.
PARTS = {
    "CLTA": ("prior", "attention through latent topics (CLTA)"),
    "SAE": ("prior", "a denoising sentence auto-encoder (SAE) as a regulariser"),
    "vanilla SAE": ("prior", "a sentence auto-encoder (SAE) as a regulariser"),
    "order embeddings": ("guided", "order embeddings of images, topics and captions"),
    "attention": ("guided", "spatial and temporal attention"),
}
PART_KEYS = {"model.attention", "model.order_embeddings"}  # the settings whose value a part changes
# What tells a built-in model from another that has the same decoder and parts.
VARIANTS = {
    "updown-low-rate": "low learning rate",
    "updown-clta256": "{topics} topics",
    "updown-clta512": "{topics} topics",
    "updown-clta512-sae": "{topics} topics",
    "updown-clta-sae-first": "first state",
    "updown-clta-vanilla-first": "first state",
    "t-oe-vgg": "{features} features",
}


def titles_of(plan: Plan) -> dict[str, str]:
    """Return a readable name for each of the config's `rows`, such as "Up-Down + CLTA (self-critical)"."""
    titles = {name: title_of(plan, plan.row(name)) for name in plan.settings.rows}
    uses = Counter(titles.values())  # A config may have made two built-in models alike.
    return {name: title if uses[title] == 1 else f"{title} [{name}]" for name, title in titles.items()}


def title_of(plan: Plan, row: Row) -> str:
    """Return the row's decoder and parts. A user's own model also keeps the name that the user gave it."""
    name = " + ".join([_decoder_name(plan, row), *_parts(row)])
    qualifiers = []
    if row.model in VARIANTS and not row.members:
        topics = getattr(row.recipe.architecture, "topics", "no")
        qualifiers.append(VARIANTS[row.model].format(topics=topics, features=row.recipe.features))
    elif row.model not in MODELS and row.model.lower() not in name.lower().split(" + "):
        qualifiers.append(row.model)
    if row.is_pretrained and not row.members:
        qualifiers.append("zero-shot" if is_baseline(row) else "fine-tuned")
    if row.training == "scst":
        qualifiers.append("self-critical")
    return f"{name} ({', '.join(qualifiers)})" if qualifiers else name


def _decoder_name(plan: Plan, row: Row) -> str:
    model = row.recipe.architecture
    if row.members:
        return f"Ensemble of {len(row.members)}"
    if isinstance(model, PretrainedSettings):
        network = plan.settings.features[row.recipe.features].network
        return shorten_path(network).rstrip("/").rpartition("/")[2].removesuffix("-Instruct")
    return DECODERS[model.decoder][0] if model.decoder in DECODERS else _class_name(model.decoder)


def _class_name(name: str) -> str:
    return name.rpartition(":")[2]


def _parts(row: Row) -> list[str]:
    """Return what the row adds to its plain decoder: keys of `PARTS`, and the name of a user's attention."""
    if row.members:
        return []
    model, parts = row.recipe.architecture, []
    if isinstance(model, GuidedSettings) and model.order_embeddings:
        parts.append("order embeddings")
    if is_class_name(model.attention):
        parts.append(_class_name(model.attention))
    elif isinstance(model, CLTASettings):
        parts.append("CLTA")
    elif isinstance(model, GuidedSettings) and model.attention != "none":
        parts.append("attention")
    if row.recipe.sae.kind != "none":
        parts.append("SAE" if row.recipe.sae.kind == "denoising" else "vanilla SAE")
    return parts


def summary_of(plan: Plan, row: Row) -> str:
    """Return a sentence or two on what the row's model is, and how it was trained."""
    model = row.recipe.architecture
    if row.members:
        members = dict.fromkeys(title_of(plan, member) for member, _ in row.members)
        return f"It averages the word probabilities of {len(row.members)} models: {'; '.join(members)}."
    if isinstance(model, PretrainedSettings):
        how = "used as published" if is_baseline(row) else "fine-tuned on the training captions with LoRA"
        return f"A pretrained vision-language model, {how}."

    what = DECODERS[model.decoder][1] if model.decoder in DECODERS else f"The decoder {model.decoder}"
    if isinstance(model, NearestSettings):
        return f"{what}, and needs no training."
    if parts := [
        PARTS[part][1] if part in PARTS else f"the attention {model.attention}" for part in _parts(row)
    ]:
        what += f", with {' and '.join(parts)}"
    training = "Trained with cross-entropy" if row.recipe.xe.epochs else "Taken from its starting model"
    if row.training == "scst":
        training += ", and then by self-critical training, which optimises a score directly"
    return f"{what}. {training}."


def baseline_of(plan: Plan, row: Row, pairs: Sequence[Pair]) -> str:
    """Return the one of the config's `rows` that this row should improve on, or an empty string.

    A comparison's baseline comes first, and a controlled one before any other. Then comes the row that this
    one was made from, and last a row that needs no training.
    """
    own_pairs = sorted(
        (pair for pair in pairs if pair.method.name == row.name), key=lambda p: bool(p.confounds)
    )
    candidates = [pair.baseline.name for pair in own_pairs]
    if row.training == "scst":
        candidates.append(f"{row.model}-xe")
    if isinstance(row.start, Row):
        candidates.append(row.start.name)
    candidates += [member.name for member, _ in row.members]
    # A built-in model may be `like` the method of which it is the ablation, as `topic` is.
    if row.model not in MODELS and (base := plan.settings.models[row.model].like):
        candidates += [f"{base}-{row.training}", base]
    untrained = [other for other in map(plan.row, plan.settings.rows) if is_baseline(other)]
    if row.is_pretrained and not is_baseline(row):
        candidates += [other.name for other in untrained if other.is_pretrained]
    if not is_nearest(row):
        candidates += [other.name for other in untrained if is_nearest(other)]
    return next((name for name in candidates if name in plan.settings.rows and name != row.name), "")


def claim_of(plan: Plan, pair: Pair, titles: Mapping[str, str]) -> Claim:
    """Return what a pair tests.

    Its paper follows from the parts that the method adds. A row's `paper` would not do, because a user's
    model that is `like` Up-Down inherits it, and says nothing about that paper's claim.
    """
    baseline, method = plan.row(pair.baseline.name), plan.row(pair.method.name)
    before, after = row_settings(plan.settings, baseline), row_settings(plan.settings, method)
    shared = before.keys() & after.keys()
    changed = {key for key in shared if before[key] != after[key] and key.partition(".")[0] not in PROCEDURE}
    features = [describe_features(plan.settings.features[row.recipe.features]) for row in (baseline, method)]
    is_comparable = baseline.training == method.training and not (baseline.members or method.members)
    adds_parts = set(_parts(baseline)) < set(_parts(method))
    changes_only_features = _parts(baseline) == _parts(method) and all(
        key.startswith("features.") for key in changed
    )

    paper, change, tests_paper = "", "", False
    if is_comparable and adds_parts and changed <= PART_KEYS:
        added = [part for part in _parts(method) if part not in _parts(baseline)]
        change = f"Adding {' and '.join(added)} to {titles[baseline.name]}"
        papers = {PARTS[part][0] if part in PARTS else "" for part in added}
        paper = papers.pop() if len(papers) == 1 else ""
        tests_paper = bool(paper)
    elif is_comparable and changes_only_features and features[0] != features[1]:
        change = f"Changing the image features from {features[0]} to {features[1]}"
        if isinstance(method.recipe.architecture, GuidedSettings):  # That paper compares two backbones.
            paper = "guided"
    elif baseline.model == method.model and (baseline.training, method.training) == ("xe", "scst"):
        change = f"Self-critical training of {titles[baseline.name]}"

    if method.paper and method.paper not in PAPERS:
        paper, tests_paper = method.paper, False
    # With confounds, no one change can be named as the cause of the difference.
    return Claim(pair, paper, "" if pair.confounds else change, tests_paper)
