"""The top of the HTML report: each comparison as a plain sentence, grouped by the paper that it tests."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from topicap.metrics.comparison import BETTER, NEEDS_SEEDS, UNCLEAR, WORSE
from topicap.report.inputs import Claim


class Paper(NamedTuple):
    title: str
    authors: str = ""
    claim: str = ""


PAPERS = {
    "guided": Paper(
        "Guiding Attention using Partial-Order Relationships for Image Captioning",
        "Popattia et al.",
        "The paper claims that an LSTM's captions improve when it is guided by order embeddings, which place "
        "images, topics and captions in one space, and improve again with attention.",
    ),
    "prior": Paper(
        "Injecting Prior Knowledge into Image Caption Generation",
        "Goel et al.",
        "The paper claims that two additions improve a captioner: attention through latent topics (CLTA), "
        "and a sentence auto-encoder (SAE) as a regulariser.",
    ),
}
# How a paper's outcome counts each verdict: of one comparison, and of several.
OUTCOMES = {
    BETTER: ("supports it", "support it"),
    WORSE: ("contradicts it", "contradict it"),
    UNCLEAR: ("shows no clear difference", "show no clear difference"),
    NEEDS_SEEDS: ("needs more seeds", "need more seeds"),
}


@dataclass(frozen=True)
class Finding:
    """One comparison in words."""

    baseline: str  # the rows' names in the config
    method: str
    verdict: str  # empty if CIDEr was not computed
    sentence: str
    interval: str
    notes: str


@dataclass(frozen=True)
class Group:
    """The comparisons that belong to one paper, or to none."""

    paper: Paper
    outcome: str  # says what the comparisons make of the paper's claim
    findings: Sequence[Finding]


def group_by_paper(claims: Sequence[Claim], lines: Sequence[Mapping[str, str]]) -> list[Group]:
    """Return the claims in words, grouped by paper.

    `lines` holds each claim's cells of `comparisons.csv`, with readable names in place of the rows' own.
    """
    by_paper: dict[str, list[tuple[Claim, Mapping[str, str]]]] = {}
    for claim, line in zip(claims, lines, strict=True):
        by_paper.setdefault(claim.paper, []).append((claim, line))
    groups = []
    for name, members in by_paper.items():
        paper = PAPERS.get(name) or Paper(name or "Your own comparisons")
        outcome = _outcome([line for claim, line in members if claim.tests_paper]) if name in PAPERS else ""
        groups.append(Group(paper, outcome, [_finding(claim, line) for claim, line in members]))
    return groups


def _outcome(lines: Sequence[Mapping[str, str]]) -> str:
    """Return a sentence that counts the verdicts on a paper's methods. Only controlled comparisons count."""
    counts = Counter(line["verdict"] for line in lines if line["controlled"] == "yes")
    total = sum(counts[verdict] for verdict in OUTCOMES)
    if not total:
        return "No verdict: no controlled comparison here tests it."
    if counts[NEEDS_SEEDS] == total:
        return "No verdict yet: each model was trained only once."
    if total == 1:
        return f"The one controlled test of this claim {OUTCOMES[counts.most_common(1)[0][0]][0]}."
    tallies = [
        f"{counts[verdict]} {singular if counts[verdict] == 1 else plural}"
        for verdict, (singular, plural) in OUTCOMES.items()
        if counts[verdict]
    ]
    listed = " and ".join(filter(None, [", ".join(tallies[:-1]), tallies[-1]]))
    return f"Of {total} controlled tests of this claim, {listed}."


def _finding(claim: Claim, line: Mapping[str, str]) -> Finding:
    interval = ""
    if line["low"]:
        interval = f"95% interval {signed(line['low'])} to {signed(line['high'])}"
    names = claim.pair.baseline.name, claim.pair.method.name
    return Finding(*names, line["verdict"], _sentence(claim.change, line), interval, line["notes"])


def _sentence(change: str, line: Mapping[str, str]) -> str:
    """Return what was measured, such as "Adding CLTA to Up-Down raised CIDEr by 1.7"."""
    method, baseline = line["method"], line["baseline"]
    if not line["difference"]:
        return f"{method} cannot be compared with {baseline}, because CIDEr was not computed"
    difference = float(line["difference"])
    size = f"{abs(difference):.1f}"
    if not float(size):
        return f"{change} left CIDEr unchanged" if change else f"{method} scored the same as {baseline}"
    if change:
        return f"{change} {'raised' if difference > 0 else 'lowered'} CIDEr by {size}"
    return f"{method} scored {size} CIDEr {'above' if difference > 0 else 'below'} {baseline}"


def signed(cell: str) -> str:
    """Return a number with one decimal and its sign. A line can break after a hyphen, but not a minus."""
    return f"{float(cell):+.1f}".replace("-", "\N{MINUS SIGN}")
