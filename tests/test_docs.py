"""The manual's links, config keys and flags exist."""

import argparse
import re
import shlex

import pytest
import yaml
from configs import ROOT, config
from snakemake.cli import get_argument_parser

from topicap.cli import COMMANDS
from topicap.settings.load import load_settings

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).strip().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_every_named_source_file_exists(page):
    for link in re.findall(r'(?:\]\(|<img src=")(?!https?:)([^)"]+)', page.read_text()):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
    for file in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text()):
        assert (ROOT / file).exists() or (ROOT / "src/topicap" / file).exists(), file


def blocks(page, language):
    return re.findall(rf"(?ms)^```(?:{language})\n(.*?)^```", page.read_text())


def spans(page):
    """What stands in backticks in the running text."""
    return re.findall(r"`([^`]+)`", re.sub(r"(?ms)^```.*?^```", "", page.read_text()))


def commands(page, program):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    words = [shlex.split(part, comments=True) for line in lines for part in re.split(r"&&", line)]
    return [own[1:] for own in words if own[:1] == [program]]


def parser_of(command):
    parser = argparse.ArgumentParser()
    COMMANDS[command].add_arguments(parser)
    return parser


def key_paths(section, above=""):
    for key, value in section.items():
        yield f"{above}.{key}"
        if isinstance(value, dict):
            yield from key_paths(value, f"{above}.{key}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_config_key_in_the_text_exists(page):
    paths = list(key_paths(config()))
    sections = {part for path in paths for part in path.split(".")[1:-1]}
    for span in spans(page):
        named = re.fullmatch(r"(\w+)((?:\.\w+)+)(: .*)?", span)
        is_file = re.search(r"\.(csv|json|ya?ml|parquet|png)$", span)
        if named and named[1] in sections and not is_file:
            assert any(path.endswith(f".{named[1]}{named[2]}") for path in paths), span


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_config_example_loads(page):
    if page.name == "extending.md":
        pytest.skip("its examples need its classes, and tests/workflow/test_extending.py runs them")
    for block in blocks(page, "yaml"):
        assert load_settings(config(yaml.safe_load(block))).rows


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_its_config_loads(page):
    for command, *arguments in commands(page, "topicap"):
        parser_of(command).parse_args(arguments)
    for arguments in commands(page, "snakemake"):
        found = get_argument_parser().parse_args(arguments)
        files = [ROOT / file for file in found.configfile or () if str(file).startswith("config/")]
        changes = (entry.split("=", 1) for entry in found.config or ())
        assert load_settings(config(*files, {key: yaml.safe_load(value) for key, value in changes})).rows


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_flag_in_the_text_exists(page):
    def flags(text):
        return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))

    own = {name: flags(parser_of(name).format_help()) for name in COMMANDS}
    others = flags(get_argument_parser().format_help() + (ROOT / "benchmarks/__main__.py").read_text())
    for text in spans(page) + blocks(page, "text"):
        command = re.match(r"topicap (\w+)", text)
        known = own[command[1]] if command else others.union(*own.values())
        assert flags(text) - {"--add-opens"} <= known, text  # that one is Java's


@pytest.mark.parametrize("file", sorted(ROOT.glob("config/*.yaml")), ids=lambda file: file.name)
def test_every_shipped_config_loads(file):
    below = [ROOT / "config/flickr8k.yaml"] if file.name == "study.yaml" else []
    assert load_settings(config(*below, file)).rows
