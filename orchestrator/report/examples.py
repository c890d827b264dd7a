"""Examples for the report: what a few final models draw, and some right and wrong answers.

They are made after the sweep and kept nowhere in the store, so they can change no score or key.
"""

import io
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL.Image import Image

from orchestrator.execution.calls import scoring_stage
from orchestrator.execution.checkpoints import from_bytes
from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Run
from orchestrator.report.findings import Findings
from orchestrator.report.formats import data_url
from orchestrator.report.paper import PAGE, Chart, wrapped
from orchestrator.store import Store
from trainables import Prediction, Problem, Trained, digest

MAX_METHODS = 3
EXAMPLES = 3
"""How many right, and how many wrong, the report shows."""
PICTURE_SIDE = 224


class Drawings(NamedTuple):
    """What a few final states predict."""

    caption: str
    rows: dict[str, dict[str, Image]]
    """Pictures by a description of the state, and then by task."""


class Example(NamedTuple):
    task: str
    prediction: Prediction
    picture: str | None
    """A data URL."""
    others: dict[str, Prediction]
    """What the other methods made of the same item."""


class Gallery(NamedTuple):
    method: str
    seed: int
    order: str
    examples: list[Example]


def draw_extremes(graph: Graph, store: Store, findings: Findings) -> Drawings | None:
    """The worst and the best order of the leading methods, on the first seed."""
    caption = graph.study.problem.drawing
    if not caption:
        return None
    runs = {(run.method, str(run.seed), ">".join(run.order)): run for run in graph.runs}
    leading = {*findings.ranked.head(MAX_METHODS).arm}
    rows, lost = {}, []
    for method in (method for method in findings.methods if method.label in leading):
        grid = method.grid("final")
        if not grid.values.size:  # Only the balanced runs beside it have ended.
            continue
        own = method.runs.iloc[grid.iloc[:, 0]]
        means = method.sign("final") * method.order_means("final")[grid.index].to_numpy()
        picks = {means.argmin(): "worst order", means.argmax(): "best order"}
        for row, which in picks.items():
            seed, order = own.seed.iloc[row], own.order.iloc[row]
            name = f"{method.label}, {which}" if len(picks) > 1 else method.label
            try:
                pictures = _draw(graph, store, runs[method.name, str(seed), order])
            except Exception as error:  # No picture is worth the report of a whole sweep.
                lost.append(f"Not drawn: {name} ({error}).")
            else:
                rows[f"{name}\n{findings.names.brief(order)}\nseed {seed}"] = pictures
    chosen = f"Each row is the model at the end of one run. {findings.names.key}".strip()
    return Drawings(" ".join([caption, chosen, *lost] if rows else lost), rows)


def _draw(graph: Graph, store: Store, run: Run) -> dict[str, Image]:
    problem, (state, evaluations) = graph.study.problem, run.steps[-1]
    checkpoint = from_bytes(store.checkpoint(state.key))
    if checkpoint is None:
        raise LookupError("the store no longer holds its checkpoint")
    pictures = {}
    for evaluation in evaluations:
        if evaluation.split != "test" or evaluation.task in pictures:
            continue
        # On the CPU, since the driver may have no GPU, and a few images need none.
        stage = scoring_stage(state, evaluation, store, "cpu")
        pictures[evaluation.task] = problem.draw(Trained(stage, evaluation.method, checkpoint))
    return pictures


def predictions(findings: Findings, drawings: Drawings) -> Chart:
    tasks = [*dict.fromkeys(task for row in drawings.rows.values() for task in row)]
    left, side = 1.5, min((PAGE - 1.5) / len(tasks), 1.0)
    figure = Figure(figsize=(left + side * len(tasks), 0.3 + max(side, 0.7) * len(drawings.rows)))
    grid = figure.subplots(len(drawings.rows), len(tasks), squeeze=False)
    for row, (name, pictures) in zip(grid, drawings.rows.items(), strict=True):
        row[0].set_ylabel(wrapped(name, left - 0.1), rotation=0, ha="right", va="center")
        for axes, task in zip(row, tasks, strict=True):
            axes.set(xticks=[], yticks=[], frame_on=False)
            if task in pictures:
                axes.imshow(pictures[task], interpolation="none")
    for axes, task in zip(grid[0], tasks, strict=True):
        axes.set_title(wrapped(findings.names.task(task), side))
    title = "What the worst and best orders predict"
    return Chart("figures/predictions", title, drawings.caption, figure)


def gallery(graph: Graph, store: Store) -> Gallery | None:
    """Test items after the last task of the study's first order and seed, for its first method."""
    study = graph.study
    seed = study.settings.seeds[0]
    run_orders = dict.fromkeys(run.order for run in graph.runs)
    order = next(
        (candidate for candidate in [*study.orders, *run_orders] if candidate in run_orders), ()
    )
    found = {
        run.method: {
            (evaluation.task, prediction["item"]): prediction
            for state, evaluations in run.steps[-1:]
            for evaluation in evaluations
            if evaluation.split == "test"
            for prediction in store.predictions(state.key, evaluation.key)
        }
        for run in graph.runs
        if (run.seed, run.order) == (seed, order)
    }
    method = next(iter(study.methods))
    own = found.pop(method, {})
    # In the order of a hash: neither picked by us nor all from one task.
    drawn = sorted(own, key=digest)
    examples = [
        Example(
            key[0],
            own[key],
            _picture(study.problem, *key),
            {name: other[key] for name, other in found.items() if key in other},
        )
        for correct in (True, False)
        for key in [item for item in drawn if own[item]["correct"] == correct][:EXAMPLES]
    ]
    return Gallery(method, seed, ">".join(order), examples) if examples else None


def _picture(problem: Problem, task: str, item: str) -> str | None:
    image = problem.picture(task, "test", item)
    if image is None:
        return None
    image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    file = io.BytesIO()
    image.convert("RGB").save(file, "PNG")
    return data_url("png", file.getvalue())
