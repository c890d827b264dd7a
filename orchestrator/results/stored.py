"""What a results folder says of its score table, whichever release wrote it.

The rest of the report sees only today's `About`. What an earlier folder lacks is made up for here.
"""

import json
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from orchestrator.results.about import About
from orchestrator.results.reading import read_table
from orchestrator.statistics import Design
from orchestrator.study import Study, load_study
from orchestrator.study.yaml_files import read_yaml
from trainables import PROBLEMS, Json, content_digest, value_before

OF_ANY_SELECTION = ("disclaimer", "baselines", "references", "told_the_task", "trusted_seeds")
"""What still holds after rows have been taken out of a table, or added to it."""


def read_about(scores: Path, rows: pd.DataFrame | None = None) -> About | None:
    """The about.json beside a score table. Little of it holds if the table has been edited.

    The same goes if the report is of `rows`, and those are not the table's own.
    """
    try:
        described = json.loads(scores.with_name("about.json").read_bytes())
        is_unedited = described["scores_digest"] == content_digest(scores)
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if is_unedited and rows is not None:
        own, given = (np.sort(table.value.astype(float)) for table in (read_table(scores), rows))
        is_unedited = len(own) == len(given) and np.allclose(own, given, equal_nan=True)
    if "references" not in described:
        described |= _left_unsaid(described, read_study(scores))
    if described.get("design"):
        described["design"] = Design(**described["design"])
    names = [field.name for field in fields(About)] if is_unedited else OF_ANY_SELECTION
    known = {name: described[name] for name in names if name in described}
    return replace(About(title=scores.name), **known)


def read_study(scores: Path) -> dict[str, Json]:
    """The settings in the study.yaml beside a score table, if a sweep wrote one there."""
    file = scores.with_name("study.yaml")
    study = read_yaml(file) if file.is_file() else None
    return study if isinstance(study, dict) else {}


def load_recorded_study(folder: Path, *arguments: str) -> Study:
    """The study that a folder holds. A setting that came later does as the code did before it."""
    file = f"study={folder / 'study.yaml'}"
    study, recorded = load_study([file, *arguments]), read_study(folder / "scores.csv")
    earlier = [
        f"{name}.{declared.name}={value_before(declared)}"
        for name, method in study.methods.items()
        for declared in fields(method)
        if "before" in declared.metadata and declared.name not in recorded.get(name, {})
    ]
    return load_study([file, *earlier, *arguments]) if earlier else study


def _left_unsaid(described: dict[str, Json], study: dict[str, Json]) -> dict[str, Json]:
    """The first about.json had only notes where today's has fields."""
    notes, disclaimer = described.get("notes", []), described.get("disclaimer", "")
    if any("measured from the true mask" in note for note in notes):
        disclaimer += " Scored with prompts that describe the true masks."
    told = [note.split()[0].lower() for note in notes if " is told which task " in note]
    is_built_in = study.get("problem") in PROBLEMS and not study.get("define")
    return {
        "disclaimer": disclaimer.strip(),
        "told_the_task": told,
        "trusted_seeds": study.get("methods", []) if is_built_in else [],
    }
