"""Defaults are left out of a run's hash, so a changed one would give two different models the same folder."""

import json
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from topicap.models.settings import ATTENTIONS, DECODERS, ModelSettings
from topicap.pipeline.registry import STAGES
from topicap.pipeline.stage import Role

SNAPSHOT = json.loads(Path(__file__).with_name("defaults.json").read_text())


def classes_in(annotation):
    """Yield the settings classes that a field of this type can hold."""
    if annotation is ModelSettings:
        yield from (part.settings for part in (DECODERS | ATTENTIONS).values())
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from classes_in(argument)


def defaults_of(cls, names, prefix=""):
    """Return the defaults of these fields and of the classes within them, by dotted key."""
    found = {}
    for name in names:
        field = cls.model_fields[name]
        if not field.is_required():
            found[prefix + name] = to_jsonable_python(field.get_default(call_default_factory=True))
        classes = list(classes_in(field.annotation))
        for inner in classes:
            which = f"[{inner.__name__}]" if len(classes) > 1 else ""
            found |= defaults_of(inner, inner.model_fields, f"{prefix}{name}{which}.")
    return found


def state_of(stage):
    """Include the subclasses that share the stage's rule, such as the four kinds of captioner."""
    defaults = defaults_of(stage, stage.keys(Role.SETTING))
    for subclass in stage.__subclasses__():
        if subclass.rule == stage.rule:
            defaults |= state_of(subclass)["defaults"]
    return {"version": stage.version, "defaults": defaults}


@pytest.mark.parametrize("rule", STAGES)
def test_a_default_changes_only_with_the_stages_version(rule):
    now = state_of(STAGES[rule])
    before = SNAPSHOT.get(rule, {"version": None, "defaults": {}})
    if now["version"] == before["version"]:
        shared = now["defaults"].keys() & before["defaults"].keys()
        changed = sorted(key for key in shared if now["defaults"][key] != before["defaults"][key])
        assert not changed, f"The default of {changed} has changed. Raise the version of the stage {rule}."
    assert now == before, f"Set {rule} in defaults.json to {json.dumps(now)}"
