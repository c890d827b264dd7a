"""What a store holds. Listing a large one takes seconds, so all of a sweep's plans share this."""

from collections.abc import Collection

from orchestrator.store.contents import Scores, Store, scores_file


class Index:
    """The names that were there when it was listed, and those that this sweep has added since.

    It lacks what other sweeps add meanwhile, so `make_plan` looks whether there is any.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.list_again()

    def list_again(self) -> None:
        self._score_files = self.store.score_files()
        self.checkpoints = self.store.checkpoint_sizes()
        """The size of each, whichever sweep made it."""
        self.recorded = self.store.recorded()

    def scores(self, states: Collection[str]) -> Scores:
        return self.store.scores(states, self._score_files)

    def add_scores(self, state: str, evaluations: Collection[str]) -> None:
        self._score_files.setdefault(state, []).append(scores_file(state, evaluations))
