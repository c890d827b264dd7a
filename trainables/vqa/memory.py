"""The key-value memory (§3.3): a set of answered questions, searched by cosine."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from trainables.interface import State
from trainables.lazy import Array, Tensor, np, torch
from trainables.training.learner import under_prefix, with_prefix
from trainables.vqa.questions import Entry, Neighbour, Question

# More than float32 arithmetic can add to a cosine of unit vectors.
_ROUNDING = 1e-4
# faiss on a GPU returns no more results for one query.
_MAX_GPU_RESULTS = 2048


@dataclass(frozen=True)
class Memory:
    """Entries in the order of their ids, so that the order of insertion leaves no trace."""

    entries: Sequence[Entry] = ()
    keys: Tensor = field(default_factory=lambda: torch.empty(0))
    """A unit vector for each entry, on the CPU. Baselines that never search have empty rows."""

    @classmethod
    def of(cls, state: State) -> Memory:
        """The memory that a state holds, or an empty one."""
        if not (own := under_prefix(state, "memory")):
            return cls()
        return cls(
            [Entry(*row) for row in json.loads(own["entries"].numpy().tobytes())], own["keys"]
        )

    def state(self) -> State:
        """The memory as tensors, to be stored beside the weights."""
        entries = torch.frombuffer(bytearray(json.dumps(self.entries).encode()), dtype=torch.uint8)
        return with_prefix("memory", {"keys": self.keys, "entries": entries})

    def add(self, task: str, questions: Sequence[Question], keys: Tensor) -> Memory:
        """The memory with a task's questions too (eq. 12). An item has an entry for each task."""
        new = [
            Entry(question.id, task, question.text, question.answers[0]) for question in questions
        ]
        entries = [*self.entries, *new]
        in_order = sorted(range(len(entries)), key=entries.__getitem__)
        return Memory(entries, torch.cat([self.keys, keys]))._rows(in_order)

    def distinct(self) -> Memory:
        """Each item once, so that none votes twice. The task that sorts first gives its key."""
        first: dict[str, int] = {}
        for row, entry in enumerate(self.entries):
            first.setdefault(entry.id, row)
        return self if len(first) == len(self.entries) else self._rows(list(first.values()))

    def only(self, task: str) -> Memory:
        return self._rows([row for row, entry in enumerate(self.entries) if entry.task == task])

    def search(self, queries: Tensor, k: int, device: str) -> list[list[Neighbour]]:
        """Eq. 14: each query's `k` nearest entries, nearest first. A tie goes to the lower id."""
        k = min(k, len(self.entries))
        if not k:
            return [[] for _ in queries]
        keys, vectors = self.keys.numpy(), queries.numpy()
        found: dict[int, list[Neighbour]] = {}
        # faiss may round equal keys differently and orders ties as it likes. So it only shortlists,
        # more widely for a query whose list ends in a near-tie, and the ranking is done here.
        width = 4 * k
        while waiting := [query for query in range(len(vectors)) if query not in found]:
            width = min(width, len(keys))
            index = _index(keys, device if width <= _MAX_GPU_RESULTS else "cpu")
            rough_cosines, shortlists = index.search(vectors[waiting], width)
            for query, rough, rows in zip(waiting, rough_cosines, shortlists, strict=True):
                if width == len(keys) or rough[k - 1] - rough[-1] > _ROUNDING:
                    exact = (keys[rows].astype(np.float64) * vectors[query]).sum(1)
                    found[query] = [
                        Neighbour(self.entries[rows[place]], float(exact[place]))
                        for place in np.lexsort((rows, -exact))[:k]
                    ]
            width *= 2
        return [found[query] for query in range(len(vectors))]

    def _rows(self, rows: list[int]) -> Memory:
        return Memory([self.entries[row] for row in rows], self.keys[rows])


def _index(keys: Array, device: str) -> Any:
    import faiss

    faiss.omp_set_num_threads(torch.get_num_threads())
    index: Any = faiss.IndexFlatIP(keys.shape[1])
    # faiss-cpu and faiss-gpu are the same module, and the first counts no GPUs.
    if device.startswith("cuda") and faiss.get_num_gpus():
        resources = faiss.StandardGpuResources()
        resources.noTempMemory()  # Its default scratch space would crowd stages that share a GPU.
        index = faiss.index_cpu_to_gpu(resources, torch.cuda.current_device(), index)
    index.add(keys)
    return index
