"""`individual` and `joint` for a user's script or command, made from its own way to train."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

from trainables.groups import short_step
from trainables.interface import Folder, Method, Metrics, Preparation, Problem, Split, Stage, State
from trainables.settings import InputError, Kind, setting
from trainables.training.learner import under_prefix, with_prefix
from trainables.user_code.made import made_class

BASELINES = ("individual", "joint")


@dataclass(frozen=True, kw_only=True)
class ProgramProblem(Problem):
    """The tasks and the data of a user's scripts or commands."""

    tasks: tuple[str, ...] | None = setting(None, "As the sweep's.", affects=[])
    data_root: Path | None = setting(
        None, "The program's file or folder of data. Only its content counts.", affects=[]
    )

    def __post_init__(self) -> None:
        if self.data_root:
            # A program starts in another folder.
            object.__setattr__(self, "data_root", self.data_root.expanduser().absolute())

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        raise InputError("only a program's own method can score what it trains")


class Program(Method):
    """A method that is a user's script or command.

    The names here begin with an underscore, since a script may have a parameter of any other.
    """

    _again: ClassVar[Callable[[], Any]]
    """See `made_class`."""

    @abstractmethod
    def _train(self, stage: Stage, state: State, tasks: Sequence[str]) -> State:
        """Learn these tasks at once."""

    @abstractmethod
    def _require_list_of_tasks(self) -> None:
        """Raise, and say what it takes, unless `_train` can be given several."""

    def _for_task(self, stage: Stage, state: State) -> tuple[Stage, State]:
        """The model to use on the stage's task, as the user's own code knows it."""
        return stage, state

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        return self._train(stage, state, [stage.task])


class _Baseline(Program):
    is_reference: ClassVar[bool] = True
    _program: ClassVar[type[Program]]

    def _plain(self) -> Program:
        """The user's own method, with this one's settings."""
        return self._program(**{field.name: getattr(self, field.name) for field in fields(self)})

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        return self._plain().score(*self._for_task(stage, state), split)

    def load(self, stage: Stage, state: State) -> Any:
        return self._plain().load(*self._for_task(stage, state))

    def equivalent(self, prefix: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(prefix))


class Joint(_Baseline):
    """Trains from the start on all the tasks so far, at once."""

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        # Nothing may depend on the order in which the tasks came.
        tasks = sorted([*stage.learned, stage.task])
        return self._train(replace(stage, task=tasks[-1], learned=()), {}, tasks)

    def _for_task(self, stage: Stage, state: State) -> tuple[Stage, State]:
        return replace(stage, learned=tuple(sorted(stage.learned))), state

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        self._require_list_of_tasks()
        plain = self._plain()
        if kind != "fit":
            return plain.needs(problem, kind, task, split, seed, tasks)
        return [
            replace(need, name=f"{other}/{need.name}")
            for other in tasks
            for need in plain.needs(problem, kind, other, split, seed, tasks)
        ]

    def acting(self, position: int) -> Method:
        return self if position else self._plain()

    def restarts(self) -> bool:
        return True


class Individual(_Baseline):
    """A model for each task, trained from the start."""

    needs_task: ClassVar[bool] = True

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        # The task's model comes as the memory, through `apart`, unless stages are not shared.
        model = memory or self._plain().fit(replace(stage, learned=()), {}, {})
        if not isinstance(model, Folder):
            return {**state, **with_prefix(stage.task, model)}
        models = stage.host.new_folder()
        if isinstance(state, Folder):
            state.path.replace(models)
        model.path.rename(models / short_step(stage.task))
        return Folder(models)

    def _for_task(self, stage: Stage, state: State) -> tuple[Stage, State]:
        if stage.task not in stage.learned:
            return replace(stage, learned=()), {}
        stage = replace(stage, learned=(stage.task,))
        if isinstance(state, Folder):
            return stage, Folder(state.path / short_step(stage.task))
        return stage, under_prefix(state, stage.task)

    def apart(self) -> Method:
        return self._plain()


@lru_cache
def baseline_of(program: type[Program], name: str) -> type[Program]:
    """One of `BASELINES`, with the settings of the user's method."""
    baseline = Joint if name == "joint" else Individual
    again = partial(_baseline_again, program._again, name)
    return made_class((baseline, program), again, _program=program)


def _baseline_again(program: Callable[[], type[Program]], name: str) -> type[Program]:
    return baseline_of(program(), name)
