"""Running a command again into its results folder.

If nothing has changed, the folder is left as it is and the command repeats what it said. If the
same runs now have other numbers, the user is told, and the earlier table is kept.
"""

from __future__ import annotations

import itertools
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.planning.graph import ScoredGraph
from orchestrator.planning.plan import Plan
from orchestrator.results.folder import PLANNED, replacing, written
from orchestrator.study import Study
from orchestrator.wording import count
from trainables import content_digest, digest

if TYPE_CHECKING:
    import pandas as pd

MARK, SET_ASIDE = ".finished.json", ".scores.before.csv"
ALL_STORED = "Everything was in the store already."


def mark_finished(
    out: Path, study: Study, stored: Sequence[ScoredGraph], scores: str, files: str
) -> None:
    """`scores` and `files` are what the command said of them."""
    message = "\n".join([scores, "", ALL_STORED, files])
    (out / MARK).write_text(json.dumps({"of": _fingerprint(out, study, stored), "said": message}))


def message_if_finished(out: Path, study: Study, plans: Sequence[Plan]) -> str | None:
    """What the command said when it finished, if nothing has changed since."""
    if any(plan.has_work for plan in plans):
        return None
    with suppress(OSError, ValueError, LookupError, TypeError):
        mark = json.loads((out / MARK).read_bytes())
        if mark["of"] == _fingerprint(out, study, [plan.stored for plan in plans]):
            return mark["said"]
    return None


def set_scores_aside(out: Path) -> None:
    """The copy outlives an interruption, since a running sweep overwrites scores.csv."""
    if (out / "scores.csv").exists() and not (out / SET_ASIDE).exists():
        with replacing(out / SET_ASIDE) as file:
            shutil.copyfile(out / "scores.csv", file)


def note_replaced_scores(out: Path, scores: pd.DataFrame) -> list[str]:
    """A note if any score differs from the one set aside, which is then kept for good."""
    from orchestrator.results.reading import count_changed_scores

    aside = out / SET_ASIDE
    changed = count_changed_scores(aside, scores) if aside.exists() else 0
    if not changed:
        aside.unlink(missing_ok=True)
        return []
    names = (out / f"scores.replaced-{number}.csv" for number in itertools.count(1))
    kept = aside.rename(next(name for name in names if not name.exists()))
    return [
        f"The numbers have changed: this folder held {count(changed, 'score')} that it now has "
        f"otherwise, or not at all. The earlier table is kept as {kept.name}. If you changed "
        "nothing, then the machine differs, or the code does not repeat itself."
    ]


def _fingerprint(out: Path, study: Study, stored: Sequence[ScoredGraph]) -> str:
    """A hash of the folder's files, our code, the settings and the final scores."""
    results = [path for path in written(out) if path.name not in PLANNED]
    files = {
        str(file.relative_to(out)): [file.stat().st_size, file.stat().st_mtime_ns]
        for path in results
        for file in (path, *path.rglob("*"))
        if file.is_file()
    }
    sources = sorted(Path(__file__).parents[1].rglob("*.*"))
    code = [content_digest(source) for source in sources if source.suffix != ".pyc"]
    # Another store can hold other numbers under the same keys.
    scores = [
        scored.metrics(state, evaluation)
        for scored in stored
        for run in scored.graph.runs
        for state, evaluations in run.steps[-1:]
        for evaluation in evaluations
    ]
    return digest([files, code, json.dumps(study.resolved), str(out), scores])
