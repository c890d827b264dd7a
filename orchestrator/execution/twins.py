"""Twins are stages that should differ and do not: the seed or the order misses the program."""

from collections.abc import Mapping, Sequence

from orchestrator.planning.nodes import Evaluation, Node
from orchestrator.planning.plan import Plan
from orchestrator.store import Scores, Store, StoredMetrics, StoreError
from trainables import Json, OrderIgnored, digest, short_order


class SeedWatch:
    """Compares the first stages that differ in their seed alone, as their scores come in."""

    def __init__(self, store: Store) -> None:
        self._store = store.without_retries()
        self._groups: dict[tuple[str, str, str], dict[Node, None]] = {}
        """By study, method and task. Another trial's or benchmark's stage is no twin."""
        self._twins: dict[Node, dict[Node, None]] = {}
        self._scores: Scores = {}
        self._warned: set[str] = set()

    def expect(self, plans: Sequence[Plan]) -> None:
        for plan in plans:
            study = str(plan.graph.study.resolved)
            for node in plan.graph.nodes.values():
                if node.is_first_fit:
                    group = self._groups.setdefault((study, node.name, node.prefix[0]), {})
                    group[node], self._twins[node] = None, group
                    self._scores.setdefault(node.key, plan.stored.scores.get(node.key, {}))

    def warning(self, state: Node, new_scores: Scores) -> str:
        """What to say, once for each method, now that `state` has been scored."""
        if state.key not in self._scores or state.name in self._warned:
            return ""
        self._scores[state.key] = self._scores[state.key] | new_scores[state.key]
        for twin in self._twins.get(state, ()):
            if twin.seed != state.seed and self._are_alike(twin, state):
                self._warned.add(state.name)
                return (
                    f"seeds {twin.seed} and {state.seed} gave {state.name} the same model and "
                    f"scores after {state.prefix[0]}. Unless it is deterministic, the seed does "
                    "not reach it, and its runs will give no interval. Hugging Face's Trainer, "
                    "for one, seeds itself with 42 unless it is given `seed`."
                )
        return ""

    def _are_alike(self, one: Node, other: Node) -> bool:
        """Equal scores alone prove nothing, since an easy task gives every seed 100."""
        if self._metrics(one) != self._metrics(other):
            return False
        sample = self._sample(one)
        return bool(sample) and sample == self._sample(other)

    def _metrics(self, state: Node) -> list[Json]:
        """By task and split, because the keys of the scores may hold the seed."""
        scores = self._scores[state.key]
        return [scores.get(evaluation.key) for evaluation in state.evaluations]

    def _sample(self, state: Node) -> str | None:
        try:
            return (self._store.record(state.key) or {}).get("sample")
        except StoreError:
            return None


def refuse_ignored_order(
    store: Store, run: Node, evaluations: Sequence[Evaluation], scores: Mapping[str, StoredMetrics]
) -> None:
    """A program may log the order that it was given and ignore it, which only this shows."""
    cells = {
        (one.step or 0, run.prefix.index(one.task), one.split): value
        for one in evaluations
        if one.task in run.prefix
        and (value := scores.get(one.key, {}).get(run.problem.metric)) is not None
    }
    # Easy tasks that are learned fully and then forgotten give every order the same few values.
    if len({*cells.values()}) > len(run.prefix):
        name = f"studies/matrix-{digest([run.scope, run.seed, sorted(cells.items())])}.json"
        order = ">".join(run.prefix)
        if (other := store.read_json(name) or order) != order:
            raise OrderIgnored(
                f"with seed {run.seed}, {run.name} gave the same matrix for the orders "
                f"{short_order(other)} and {short_order(order)}"
            )
        store.put_json(name, order)
