"""What has changed since the store was filled, so that the plan can say why there is work to do."""

import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from orchestrator.planning.graph import Graph
from orchestrator.planning.inputs import Inputs
from orchestrator.store import Store
from orchestrator.study import Study
from orchestrator.study.fields import dotted
from trainables import (
    Json,
    Method,
    Problem,
    Settings,
    digest,
    fingerprinted,
    known_digests,
    user_code,
    value_before,
)

MAX_FILES_NAMED = 6


def changes(graph: Graph, store: Store) -> str:
    """What differs from the last sweep of this name in the store."""
    before, now = store.read_json(_name(graph.study)) or {}, describe_inputs(graph)
    files = [f"the file {name}" for name in _differing(before, now, "files")]
    if before.get("files"):
        files += [f"the new file {name}" for name in now["files"] if name not in before["files"]]
    if inputs := _differing(before, now, "data"):
        edited = _changed_files(before["inputs"], now["inputs"]) if "inputs" in before else []
        files += edited or [f"the input {name}" for name in inputs]
    if graph.study.code.inputs:
        files = [*dict.fromkeys([*files, *graph.study.code.inputs.changed])]
    found = files[:MAX_FILES_NAMED]
    if more := files[MAX_FILES_NAMED:]:
        found.append(f"{len(more):,} more inputs")
    if before:
        before["settings"] = _left_out_of_keys(graph.study.problem) | before["settings"]
    for name in _differing(before, now, "settings"):
        was, value = (
            json.dumps(side["settings"][name], separators=(",", ":")) for side in (before, now)
        )
        found.append(f"{name} (was {was}, now {value})")
    return ", ".join(found)


def save_history(graph: Graph, store: Store) -> None:
    """Keep the study's files, settings and inputs in the store, for the next `changes`."""
    before, now = store.read_json(_name(graph.study)) or {}, describe_inputs(graph)
    # Files that are gone would else be named as removed ever after.
    before["inputs"] = {
        name: content for name, content in before.get("inputs", {}).items() if Path(name).exists()
    }
    now |= graph.study.code.history.plain()
    merged = {part: before.get(part, {}) | values for part, values in now.items()}
    merged["digests"] = {path: known_digests[path] for path in known_digests.keys() & fingerprinted}
    store.put_json(_name(graph.study), merged)


def load_history(study: Study, store: Store) -> None:
    """Take up what the store knows of the study's code and files, before any graph is made."""
    before, code = store.read_json(_name(study)) or {}, study.code
    known_digests.update(before.get("digests", {}))
    files = {module: _file(module, source.path) for module, source in code.sources.items()}
    code.history, code.inputs = user_code.History.of(before, files), Inputs(study, store)


def _differing(before: Json, now: Json, part: str) -> list[str]:
    earlier = before.get(part, {})
    return [name for name, value in now[part].items() if earlier.get(name, value) != value]


def _changed_files(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """A file that was only moved has a content that is on both sides."""
    if edited := [name for name in now if before.get(name, now[name]) != now[name]]:
        return [f"the file {name}" for name in edited]
    contents_before, contents_now = set(before.values()), set(now.values())
    new = [name for name in now if name not in before]
    gone = [name for name in before if name not in now and not Path(name).exists()]
    other_new = [name for name in new if now[name] not in contents_before]
    other_gone = [name for name in gone if before[name] not in contents_now]
    if other_new or other_gone:
        new, gone = other_new, other_gone
    return [
        *(f"the new file {name}" for name in new),
        *(f"the removed file {name}" for name in gone),
    ]


def _name(study: Study) -> str:
    return f"studies/{digest(study.name)}.json"


def describe_inputs(graph: Graph) -> dict[str, Mapping[str, Json]]:
    """What its keys were made from: `files` of code, `settings`, `data`, and `inputs` by path."""
    study = graph.study
    settings = _counted(study.problem) | graph.compute._asdict()
    for name, method in study.methods.items():
        settings |= {f"{name}.{path}": value for path, value in _counted(method).items()}
    settings["early stopping"] = "at the lowest score" if graph.minimizes else "as usual"
    sources = study.code.sources
    data = {
        prepared.node.name: digest(prepared.preparation.identity)
        for prepared in graph.preparations.values()
    }
    return {
        "files": {
            _file(module, sources[module].path): content
            for module, content in study.code.counted.items()
        },
        "settings": json.loads(json.dumps(settings)),
        "data": data | {"depends": digest(study.depends)},
        "inputs": {
            user_code.shown(path): found.digest
            for path, found in sorted(fingerprinted.items())
            if found.signature and not found.signature.is_folder
        },
    }


def _file(module: str, path: str) -> str:
    depth = module.count(".") + 1 + path.endswith("__init__.py")
    return "/".join(Path(path).parts[-depth:])


def _counted(settings: Problem | Method) -> dict[str, Json]:
    kinds = (settings.identity(kind) for kind in ("fit", "consolidate", "score"))
    values = {
        path.removesuffix("_"): value
        for identity in kinds
        for path, value in dotted(identity).items()
    }
    return {"version": settings.version} | _left_out_of_keys(settings) | values


def _left_out_of_keys(settings: Settings) -> dict[str, Json]:
    """The defaults of the settings that count only at other values."""
    defaults: dict[str, Json] = {}
    for declared in fields(settings):
        name, value = declared.name.removesuffix("_"), getattr(settings, declared.name)
        if isinstance(value, Settings):
            defaults |= {f"{name}.{inner}": one for inner, one in _left_out_of_keys(value).items()}
        elif declared.metadata.get("added_later"):
            defaults[name] = value_before(declared)
    return defaults
