"""manifest.json: what a folder's results rest on, and what of that differs on this machine.

It is meant to be handed on, so it holds no git remote, and not even a digest of a variable's value.
"""

import json
import os
import platform
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrator.execution.jobs import code_digest
from orchestrator.planning.changes import describe_inputs
from orchestrator.planning.environment import OURS, Libraries
from orchestrator.planning.graph import Graph
from orchestrator.planning.inputs import EXISTS, Inputs
from orchestrator.results.folder import MANIFEST, replacing
from orchestrator.store import Store
from orchestrator.version import __version__
from trainables import Json, content_digest

LIBRARIES = ("torch", "transformers", "numpy", "scipy", "pandas", "pillow", "optuna", "ray")
"""Recorded beside those that the stages were seen to use."""


def write_manifest(out: Path, graph: Graph, store: Store, commits: Mapping[str, str]) -> None:
    planned, inputs, installed = describe_inputs(graph), Inputs(graph.study, store), Libraries()
    libraries = {OURS: {name: installed.version(OURS, name) for name in LIBRARIES}}
    files, variables = dict(planned["inputs"]), dict[str, str]()
    nodes = [*graph.nodes.values(), *(prepared.node for prepared in graph.preparations.values())]
    scopes = {node.scope for node in nodes}
    scopes |= {evaluation.scope for node in nodes for evaluation in node.evaluations}
    for opened in (opened for scope in sorted(scopes) for opened in inputs.of(scope)):
        for place, name, version in opened.libraries:
            libraries.setdefault(place, {})[name] = version
        for name, (seen, content) in opened.files.items():
            if seen and not seen[0] and content != EXISTS and name not in opened.written:
                files[name] = content
        variables |= {name: "set" if value else "unset" for name, value in opened.variables.items()}
    manifest = {
        "commits": {folder: commit for folder, commit in commits.items() if commit},
        "versions": _versions(),
        "libraries": libraries,
        "variables": variables,
        "code": planned["files"],
        "data": planned["data"],
        "files": files,
    }
    with replacing(out / MANIFEST) as file:
        file.write_text(json.dumps(manifest, indent=1, sort_keys=True) + "\n")


def differences(manifest: Json, graph: Graph) -> Iterator[tuple[str, str]]:
    """The kind of each difference, and a line on it. `graph` is of the same runs, planned here."""
    planned, installed = describe_inputs(graph), Libraries()
    for folder, commit in manifest["commits"].items():
        yield from _changed("git", folder, commit, commit_of(folder))
    for name, version in _versions().items():
        yield from _changed("version", name, manifest["versions"].get(name), version)
    for place, versions in manifest["libraries"].items():
        for name, version in versions.items():
            yield from _changed("library", name, version, installed.version(place, name))
    for name, was in manifest["variables"].items():
        yield from _changed("variable", name, was, "set" if name in os.environ else "unset")
    for kind, now in {"code": planned["files"], "data": planned["data"]}.items():
        was = manifest[kind]
        yield from ((kind, name) for name in now if was.get(name, now[name]) != now[name])
    contents = set(planned["inputs"].values())  # A file that was only moved is the same.
    for name, content in manifest["files"].items():
        if content not in contents and (found := content_digest(name)) != content:
            yield "file", name if found else f"{name} is missing"


def commit_of(folder: str | Path) -> str:
    """With `-dirty` if a tracked file has been edited. Empty text outside a git repository."""
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]
    try:
        git = subprocess.run(describe, cwd=folder, capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return git.stdout.strip()


def _versions() -> dict[str, str]:
    """The digest is of the built-in problems and methods, which a checkout may have changed."""
    ours = f"{__version__} ({code_digest()[:8]})"
    return {"Python": platform.python_version(), "task-order-sweep": ours}


def _changed(kind: str, name: str, was: str | None, now: str | None) -> Iterator[tuple[str, str]]:
    if was != now:
        yield kind, f"{name} was {was}, and is {now or 'absent'}"
