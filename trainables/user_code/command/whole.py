"""`command.run`: a program that learns a whole order itself, and leaves a matrix of scores."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from trainables.groups import SEEN, Order, members_of
from trainables.interface import (
    ITEM_COUNT,
    Folder,
    Metrics,
    Preparation,
    Problem,
    Split,
    Stage,
    State,
)
from trainables.settings import InputError, Kind
from trainables.user_code.command import outputs, process, view
from trainables.user_code.command.problem import CommandMethod
from trainables.user_code.readers import LoggedRun, read_runs

Table = dict[tuple[str, int, str], dict[str, float]]
"""The metrics of one run, by split, step and task."""


class OrderIgnored(InputError):
    """A program did not run the order that its scores would be filed under."""

    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"{evidence.rstrip('.')}. Pass {{order}} in a way that the program heeds. If it draws "
            "its order from its seed, use orders=by_seed, or for Mammoth orders=by_seed:inverse."
        )


@dataclass(frozen=True, kw_only=True)
class WholeRun(CommandMethod):
    """Runs command.run."""

    runs_whole_order: ClassVar[bool] = True

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        return super().needs(problem, kind, "", split, seed, tasks)  # No word depends on a task.

    def trains(self, position: int) -> bool:
        return not position

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        order = [name for step in (*stage.learned, stage.task) for name in members_of(step)]
        out = self._run("fit", stage, self._values(stage, state) | {"order": ",".join(order)})
        # The scores then say what is missing, and end the sweep.
        if not any(path.is_file() for path in out.rglob("*")):
            (out / "nothing").touch()
        return Folder(out)

    def _start(self, name: str, words: Sequence[str], stage: Stage, out: Path) -> None:
        own, scratch = self.command.own_folder, stage.host.new_folder()
        here = view.make_view(self._folder(), scratch, own, self.command.scores)
        try:
            process.run(name, words, here, stage)
            view.move_new_files(here, out)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        assert isinstance(state, Folder)
        is_learned = stage.task in (*stage.learned[: stage.step], SEEN)
        if not (is_learned or self.command.score_unlearned):  # Programs pad those cells.
            return {}
        # All of it is checked at once, so that no part of a bad matrix is stored.
        table = outputs.once(stage, (self, state.path), partial(self._table, stage, state.path))
        return table.get((split, stage.step or 0, stage.task), {})

    def _table(self, stage: Stage, out: Path) -> Table:
        order, metric, table = Order(stage.learned), self.command.metric, Table()
        for run in (runs := self._runs(stage, out)):
            try:
                run.check_order(order)
            except InputError as error:
                is_other_order = run.order and run.steps == len(order)
                raise OrderIgnored(str(error)) if is_other_order else error from None
            for step, task, name, value in run.scores(order):
                metrics = table.setdefault((run.split, step, task), {})
                if metrics.setdefault(name, value) != value:
                    raise InputError(
                        f"command.scores={self.command.scores} finds several runs' {name}, as in "
                        f"{run.source}. The program must run one order with one seed."
                    )
                if stage.by_class and run.items and task != SEEN:
                    metrics[ITEM_COUNT] = run.items[order.index(task)]
        for split in self.command.scored_splits:
            last = {task: table.get((split, len(order), task), {}) for task in (*order, SEEN)}
            if metric not in last[SEEN] and not all(metric in last[task] for task in order):
                if any(run.split == split and metric in run.matrices for run in runs):
                    raise FloatingPointError(
                        f"a task's {split} {metric} after the last step is NaN or missing"
                    )
                names = sorted({name for metrics in last.values() for name in metrics})
                raise InputError(
                    f"{self.command.scores} must hold every task's {split} {metric} after the last "
                    f"step. Its metrics there are: {', '.join(names) or 'none'}. See "
                    "command.metric and command.splits."
                )
        return table

    def _runs(self, stage: Stage, out: Path) -> list[LoggedRun]:
        command = self.command
        reader = partial(self._read, stage) if command.reader_file else command.format or ""
        files = outputs.find(out, command.scores, "command.run")
        return [run for file in files for run in read_runs(file, reader, command.metric)]
