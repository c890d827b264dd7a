"""The Python names that the released manual shows. They may gain, and must not lose or change."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from pkgutil import resolve_name

import pytest

from tests.release.projects import RECORDED

PUBLIC = {
    "orchestrator": "run Results",
    "orchestrator.statistics": (
        "split_into_arms summarise compare task_scores disparity position_effects pair_effects "
        "forgetting_curves"
    ),
    "trainables": (
        "Method Sequential Problem GradientProblem Learner Training Preparation Stage Trained "
        "Settings setting InputError file_digest"
    ),
    "trainables.segmentation.models.base": "PromptedModel",
}
NAMES = [f"{module}:{name}" for module, names in PUBLIC.items() for name in names.split()]
NOT_SHOWN = {
    *("notes", "disclaimer", "memory_settings", "picture", "starting_weights", "state_bytes"),
    *("autocast", "begin_epoch", "chunks", "distillation", "share_of_batch", "tallies"),
    *("new_bookmark", "in_decoder", "module_group", "projections", "log", "predictions"),
}
"""Recorded members that neither the manual nor an example shows. They are free to change."""
NEVER_CONSTRUCTED = {"trainables:Stage", "trainables:Trained"}
RENAMED = {"arm": "method", "arms": "methods"}
"""First parameters, which the manual passes only by position."""
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
REQUIRED = "(required)"


def describe(thing):
    """What a caller or a subclass can rely on, as JSON. Annotations are left out."""
    if not inspect.isclass(thing):
        return {"parameters": parameters_of(thing)}
    ours = [
        cls for cls in thing.__mro__ if cls.__module__.startswith(("orchestrator", "trainables"))
    ]
    declared = {name for cls in ours for name in (*vars(cls), *inspect.get_annotations(cls))}
    has_own_constructor = "__init__" in declared or "__new__" in declared
    # A base that is not public may be renamed or moved.
    public = {resolve_name(name) for name in NAMES}
    bases = [cls for cls in thing.__mro__[1:] if cls in public or cls not in ours]
    return {
        "bases": [cls.__name__ for cls in bases],
        "parameters": parameters_of(thing) if has_own_constructor else {},
        "fields": [field.name for field in fields(thing)] if is_dataclass(thing) else [],
        "abstract": sorted(getattr(thing, "__abstractmethods__", ())),
        "members": {name: member_of(thing, name) for name in sorted(declared) if name[0] != "_"},
    }


def parameters_of(function):
    """In order, each as its kind and its default."""
    parameters = inspect.signature(function).parameters
    return {name: f"{one.kind.name} {default_of(one)}" for name, one in parameters.items()}


def default_of(parameter):
    if parameter.kind.name.startswith("VAR_"):
        return "(any number)"
    if parameter.default is parameter.empty:
        return REQUIRED
    return "(a function)" if callable(parameter.default) else repr(parameter.default)


def member_of(cls, name):
    member = getattr(cls, name, MISSING)
    if inspect.isfunction(member):
        return {"parameters": parameters_of(member)}
    if isinstance(member, Mapping):
        return {"names": list(member)}  # The values are the places of classes, which may move.
    # The test of known numbers looks after `version`.
    if isinstance(member, str | int | float | tuple | None) and name != "version":
        return {"value": repr(member)}
    return {}


def breaks(released, today):
    """How code that was written against `released` could fail today."""
    for part in ("bases", "fields", "names", "members"):
        for name in released.get(part, ()):
            if name not in today.get(part, ()):
                yield f"{name} is gone from its {part}"
    for name in today.get("abstract", ()):
        if name not in released["abstract"]:
            yield f"a subclass must now define {name}"
    if "value" in released and today.get("value") != released["value"]:
        yield f"it was {released['value']}, and is {today.get('value')}"
    if "parameters" in released:
        yield from broken_calls(released["parameters"], today.get("parameters", {}))
    for name, member in released.get("members", {}).items():
        if name in today["members"]:
            yield from (f"{name}: {fault}" for fault in breaks(member, today["members"][name]))


def broken_calls(released, today):
    released = {RENAMED.get(name, name): was for name, was in released.items()}
    for name, was in released.items():
        if today.get(name) != was:
            yield f"the parameter {name} was {was}, and is {today.get(name, 'gone')}"
    for name, now in today.items():
        if name not in released and now.endswith(REQUIRED):
            yield f"the new parameter {name} has no default"

    def by_position(parameters):
        return [name for name, about in parameters.items() if about.startswith(POSITIONAL)]

    before, now = by_position(released), by_position(today)
    takes_the_rest = any(about.startswith("VAR_POSITIONAL") for about in released.values())
    if now[: len(before)] != before or (takes_the_rest and now != before):
        yield f"the positions were {before}, and are {now}"


@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_can_be_used_as_it_was_released(name):
    released = json.loads((RECORDED / "names.json").read_text())[name]
    for part in released.keys() & {"fields", "members"}:
        kept = [member for member in released[part] if member not in NOT_SHOWN]
        released[part] = kept if part == "fields" else {key: released[part][key] for key in kept}
    if name in NEVER_CONSTRUCTED:
        del released["parameters"]
    assert list(breaks(released, describe(resolve_name(name)))) == []


@pytest.mark.parametrize(
    ("today", "is_a_break"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4: None, False),
        (lambda a, *, d=3: None, True),
        (lambda a, c=1, *, d=3: None, True),
        (lambda a, c=2, b=1, *, d=3: None, True),
        (lambda a, b=2, *, d=3: None, True),
        (lambda a, *, b=1, d=3: None, True),
        (lambda a, b=1, *, d=3, e: None, True),
    ],
    ids=["added", "removed", "renamed", "moved", "default", "by name only", "required"],
)
def test_only_an_optional_addition_passes_as_compatible(today, is_a_break):
    released = describe(lambda a, b=1, *, d=3: None)
    assert any(breaks(released, describe(today))) == is_a_break
