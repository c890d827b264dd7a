"""How long nodes take, as measured, and so how long a plan will."""

from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Evaluation, Node, Run
from orchestrator.store import Store
from trainables import Json, digest, members_of


class StageKind(NamedTuple):
    """Nodes of one kind are taken to last equally long."""

    name: str
    """fit, consolidate, score or prepare."""
    size: int
    """Whether a fit trains, how many evaluations a score has, or a preparation's level."""
    method: str = ""
    task: str = ""


def kind_of(node: Node) -> StageKind:
    if node.kind == "score":
        return _score_kind(node.evaluations)
    # Groups hardly ever repeat, and those of one size take about as long.
    task = str(len(members_of(node.prefix[-1]))) if node.by_class else node.prefix[-1]
    return StageKind(node.kind, int(node.trains), type(node.method).__name__, task)


class Timings:
    def __init__(self) -> None:
        self._timed: dict[StageKind, tuple[int, float]] = {}
        """How many nodes, and their seconds. An empty field stands for all its values."""
        self._recent: dict[StageKind, float] = {}
        """A mean in which the nth node that this process timed weighs n(n + 1)."""

    def add(self, kind: StageKind, seconds: float) -> None:
        for broader in {*_likes(kind)}:
            done, total = self._timed.get(broader, (0, 0.0))
            self._timed[broader] = done + 1, total + seconds
            recent = self._recent.get(broader, seconds)
            self._recent[broader] = recent + (seconds - recent) * 3 / (done + 3)

    def seconds(self, kind: StageKind, of_its_method: bool = False) -> float | None:
        """The mean of the kind, or else of the nodes most like it.

        While a sweep runs, its later nodes count for more, as the first ones fill the caches.
        """
        for broader in _likes(kind):
            if broader in self._timed and (broader.method == kind.method or not of_its_method):
                done, total = self._timed[broader]
                return self._recent.get(broader, total / done)
        return None

    def wall_seconds(self, nodes: Sequence[Node], workers: int) -> float | None:
        """The time for nodes listed after their inputs. None until each method is timed."""
        work, ends = 0.0, dict[Node, float]()
        kinds = [*map(kind_of, nodes)]
        lasts = {kind: self.seconds(kind, of_its_method=True) for kind in {*kinds}}
        for node, kind in zip(nodes, kinds, strict=True):
            seconds = lasts[kind]
            if seconds is None:
                return None
            work += seconds
            ends[node] = seconds + max((ends.get(source, 0) for source in node.inputs), default=0)
        return max(work / workers, *ends.values(), 0)

    def run_seconds(self, run: Run) -> float | None:
        """The worker time of one run that shares nothing, with its scoring."""
        scores = [_score_kind(state.evaluations) for state in dict(run.steps[1:])]
        seconds = [self.seconds(kind) for kind in (*map(kind_of, run.nodes()), *scores)]
        return None if None in seconds else sum(filter(None, seconds))

    def save(self, name: str, store: Store) -> None:
        """Keep these timings for later plans, in place of earlier ones of the same kinds."""
        timed = Timings.load(name, store)._timed | self._timed
        store.put_json(name, [[*kind, *measured] for kind, measured in timed.items()])

    @staticmethod
    def load(name: str, store: Store) -> "Timings":
        timings = Timings()
        timings._timed = {
            StageKind(*row[:4]): (row[4], row[5]) for row in store.read_json(name) or ()
        }
        return timings


def timings_file(graph: Graph) -> str:
    """One file serves all the sweeps with the same data and the same settings of the problem."""
    study = graph.study
    problem, seed = study.problem, study.settings.seeds[0]
    data: list[Json] = sorted(study.tasks)
    # The problem's own needs may be models to fetch, which trivial baselines can do without.
    if not all(method.is_trivial for method in study.methods.values()):
        data = [
            [need.identity for need in problem.needs(task, split, seed)]
            for task in sorted(study.tasks)
            for split in ("train", "test")
        ]
    settings = [problem.identity(kind) for kind in ("fit", "score")]
    if not problem.uses_torch:  # All commands are one problem, whatever they run.
        settings.append({"study": study.name})
    compute = graph.compute.identity
    return f"studies/timings-{digest([type(problem).__name__, settings, data, compute])}.json"


def _score_kind(evaluations: Sequence[Evaluation]) -> StageKind:
    return StageKind("score", len(evaluations), type(evaluations[0].method).__name__)


def _likes(kind: StageKind) -> list[StageKind]:
    """The kind itself, and then ever broader ones that hold it."""
    name, size, method, task = kind
    return [
        kind,
        StageKind(name, size, method),
        StageKind(name, size, "", task),
        StageKind(name, size),
    ]
