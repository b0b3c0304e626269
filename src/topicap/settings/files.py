"""Read and merge YAML config files. Every project's Snakefile imports `read_configs` from here."""

from collections.abc import Iterable, Mapping
from functools import cache, reduce
from pathlib import Path
from typing import Any

import yaml

from topicap import bundle
from topicap.io.errors import InputError
from topicap.io.text import read_text
from topicap.runtime.reporting import reporting

files_read: dict[Path, str] = {}  # the text of each config file that this process has read


class _Loader(yaml.SafeLoader):
    """A YAML loader that rejects a repeated key, where PyYAML would silently keep only the last value."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"`{key.value}` is given twice, which would drop the first; join the two"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_config(path: Path) -> dict[str, Any]:
    """Return one config file's content. A syntax error raises an InputError that names the line."""
    try:
        files_read[path] = read_text(path)
        found = yaml.load(files_read[path], _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = str(error.problem)
        if "\\t" in cause:
            cause += ". Indent with spaces"
        elif "escape" in cause or "hexadecimal" in cause:
            cause += ". Put a Windows path in single quotes"
        raise InputError(f"{path}, line {line}: {cause}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(found, dict):
        raise InputError(f"{path} should hold keys and their values, as in `seeds: [1]`.")
    return found


@cache
def default_config() -> dict[str, Any]:
    """Return the packaged config/config.yaml. The caller must not change it."""
    return yaml.safe_load(read_text(bundle.DEFAULT_CONFIG))


def own_model_keys(place: str, recipe: Mapping[str, Any]) -> set[str]:
    """Return the keys under `model` that the user added to a recipe, or to overrides of one.

    `place` is its dotted key in the config. Keys that the default config has there are left out: merging
    cannot remove them when the user chooses an attention that does not read them.
    """
    model = recipe.get("model")
    if not isinstance(model, Mapping):
        return set()
    default = default_config()
    for key in f"{place}.model".split("."):
        default = default.get(key, {})
    return model.keys() - default.keys()


def place_of(value: str) -> str | None:
    """Return "<file>, line <n>" for the last config file that contains this text, or None."""
    for path, text in reversed(files_read.items()):
        for number, line in enumerate(text.split("\n"), 1):
            if value in line.partition("#")[0]:
                return f"{path}, line {number}"
    return None


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `overrides` applied recursively, as Snakemake merges config files."""
    merged = dict(base)
    for key, value in overrides.items():
        both_sections = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_sections else value
    return merged


def read_configs(*layers: str | Path | Mapping[str, Any]) -> dict[str, Any]:
    """Merge config files and dictionaries, each overriding those before it. Snakefiles call this."""
    with reporting():
        configs = [layer if isinstance(layer, Mapping) else read_config(Path(layer)) for layer in layers]
        return reduce(merge, configs, {})


def check_configs(paths: Iterable[str | Path]) -> None:
    """Check the --configfile files for repeated keys, which Snakemake's own YAML reader accepts."""
    for path in paths:
        read_config(Path(path))
