"""A user's two functions, `train` and `score`, as a problem and its one method.

These are base classes. `script_classes.py` makes a subclass of each for every script.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from trainables.groups import members_in
from trainables.hashing import folder_digests
from trainables.interface import Method, Metrics, Preparation, Problem, Split, Stage, State, Trained
from trainables.lazy import torch
from trainables.settings import InputError, Json, Kind, setting
from trainables.training.seeding import seed_everything
from trainables.user_code import fingerprints
from trainables.user_code.baselines import Program, ProgramProblem
from trainables.user_code.importing import current
from trainables.user_code.items import take_items
from trainables.user_code.parameters import Parameter, parameters_of
from trainables.user_code.states import from_state, to_state


@dataclass(frozen=True, kw_only=True)
class Script(ProgramProblem):
    """A script's tasks and data. Its text stands in the keys where starting weights would."""

    script: ClassVar[ModuleType]
    path: ClassVar[str]

    version_: str | None = setting(
        None, "Stands for the script's text, so that edits cost nothing."
    )

    def task_names(self) -> list[str]:
        return [str(task) for task in getattr(self.script, "TASKS", self.tasks or ())]

    def class_names(self) -> list[str]:
        return [str(name) for name in _declared_classes(self.script)]

    def needs(self, task: str, split: Split, seed: int) -> list[Preparation]:
        return self._data

    def starting_weights(self) -> Json:
        return self._fingerprint(self.script)

    def code_of(self, method: Method) -> Json:
        """A script has the same keys beside another as it has alone."""
        return self._fingerprint(method.script) if isinstance(method, ScriptMethod) else None

    def _fingerprint(self, script: ModuleType) -> Json:
        name = script.__name__
        if self.version_:
            code: Json = [fingerprints.of_pinned(name), self.version_]
        else:
            code = fingerprints.of_module(name)
        if any(isinstance(value, torch.optim.Optimizer) for value in vars(script).values()):
            # The oldest stores hold results in which its moments passed from order to order.
            return [code, "module-level optimiser"]
        return code

    def notes(self, tasks: Sequence[str]) -> list[str]:
        return [fingerprints.PINNED.format(self.path, self.version_)] if self.version_ else []

    def load(self, stage: Stage, state: State) -> Any:
        return from_state(deepcopy(state))

    def predict(self, trained: Trained, *inputs: Any) -> Any:
        method = trained.method
        assert isinstance(method, ScriptMethod)
        if not hasattr(method.script, "predict"):
            raise InputError(
                f"{method.path} has no predict(state, task, ...); use the model's `loaded`"
            )
        stage, state = method._for_task(trained.stage, deepcopy(trained.state))
        return method.call(method.script.predict, stage, state, *inputs)

    @cached_property
    def _data(self) -> list[Preparation]:
        """A preparation that writes nothing, but puts the content of `data_root` in the keys."""
        root = self.data_root
        if not root:
            return []
        if not root.exists():
            raise InputError(f"data_root={root} does not exist")
        if Path.cwd().is_relative_to(root.resolve()):
            raise InputError(
                f"data_root={root} holds the working folder, so each sweep's results would count "
                "as a change of the data. Name a folder that holds only the data."
            )
        content = folder_digests(root)
        if not content:
            raise InputError(f"data_root={root} holds no file")
        identity = current().history.of_folder(content)
        return [Preparation.of_digests("data_root", identity, [root])]


class ScriptMethod(Program):
    """Calls a script's functions. A subclass's fields are their keyword arguments."""

    # Add no attribute lightly: a script may not have a parameter of the same name.
    script: ClassVar[ModuleType]
    path: ClassVar[str]
    _parameters: ClassVar[Mapping[str, Parameter]]
    _scoring: ClassVar[ModuleType]
    """The module that has `score`: the script, or the file that its `score` names."""

    def __post_init__(self) -> None:
        for name, parameter in self._parameters.items():
            object.__setattr__(self, name, parameter.read(getattr(self, name)))

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        needs = problem.needs(task, split, seed)
        if kind != "score" or self._scoring is self.script:
            return needs
        code = fingerprints.of_module(self._scoring.__name__)
        return [*needs, Preparation.of_digests("score", code)]

    def notes(self, problem: Problem) -> list[str]:
        notes = [
            f"{name}={getattr(self, name)} is passed as text, since {self.path} gives it no type. "
            "For a switch, write true or false."
            for name, parameter in self._parameters.items()
            if parameter.is_untyped_switch(getattr(self, name))
        ]
        if "val" in problem.splits and not takes_split(self._scoring):
            notes.append(f"{self.path} has no validation scores: its score takes no `split`.")
        return notes

    def _require_list_of_tasks(self) -> None:
        train = self.script.train
        if not (takes_tasks(train) or "classes" in inspect.signature(train).parameters):
            raise InputError(
                f"joint needs a script that can learn several tasks at once. Give train in "
                f"{self.path} a parameter `tasks` after `task`, with no default, and train on all "
                "in that list."
            )

    def _train(self, stage: Stage, state: State, tasks: Sequence[str]) -> State:
        more = {"tasks": self._as_declared(tasks)} if takes_tasks(self.script.train) else {}
        if _requires(self.script.train, "classes") and not stage.by_class:
            raise InputError(f"train in {self.path} takes `classes`, so pass increment=")
        if len(tasks) > 1 and not (more or stage.by_class):
            raise InputError(f"joint needs a parameter `tasks` of train in {self.path}")
        seed_everything(stage.seed, stage.task, "fit")  # `joint` gives another task than the node.
        trained = self.call(self.script.train, stage, state, groups=tasks, **more)
        if trained is None:
            raise InputError(f"train in {self.path} returned nothing; return the new state")
        return to_state(trained)

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        declared = vars(self.script) | vars(self._scoring)
        if stage.task not in stage.learned and not declared.get("SCORE_UNLEARNED"):
            return {}
        if split != "test" and not takes_split(self._scoring):
            return {}
        scores = self.call(self._scoring.score, stage, state, split=split)
        if scores is None:
            return {}
        metric = stage.problem.metric
        if not isinstance(scores, Mapping):
            return {metric: scores}
        scores = take_items(scores, stage)
        if scores and metric not in scores:
            raise InputError(
                f"score returned {', '.join(scores)}; say which is the main one in {self.path}, as "
                f'in METRIC = "{next(iter(scores))}"'
            )
        return scores

    def call(
        self,
        function: Callable[..., Any],
        stage: Stage,
        state: State,
        *inputs: Any,
        groups: Sequence[str] = (),
        **more: Any,
    ) -> Any:
        """Call `function(state, task, *inputs)`, with each keyword argument that it asks for.

        `groups` are those that it learns at once, if they are not just the stage's.
        """
        assert isinstance(stage.problem, Script)
        offered = {
            "seed": stage.seed,
            "device": stage.device,
            "learned": self._as_declared(stage.learned),
            "log": stage.log,
            "data_root": stage.problem.data_root,
            **more,
            **deepcopy(self.__getstate__()),  # The settings, copied in case it changes a list
        }
        if stage.by_class:
            own = self._parameters.get("classes")
            if own and offered["classes"] != own.read(own.default):
                raise InputError(
                    f"with increment=, `classes` in {self.path} is each step's group, so its value "
                    "would be lost. To choose the classes to order, write orchestrator.classes=."
                )
            offered["classes"] = self._classes_of(groups or [stage.task])
        parameters = inspect.signature(function).parameters
        keywords = {name: value for name, value in offered.items() if name in parameters}
        if not stage.problem.data_root and "data_root" in parameters_of(function):
            del keywords["data_root"]  # The script's own default holds.
        [task] = self._as_declared([stage.task])
        if stage.by_class and list(parameters)[1] == "classes":
            task = keywords.pop("classes")
        return function(from_state(state), task, *inputs, **keywords)

    def _classes_of(self, groups: Sequence[str]) -> list[Any]:
        declared = {str(name): name for name in _declared_classes(self.script)}
        return [declared.get(name, name) for name in members_in(groups)]

    def _as_declared(self, names: Sequence[str]) -> list[Any]:
        """The sweep knows tasks as text. The script gets them as its TASKS has them, as 0 or 1."""
        tasks = {str(task): task for task in getattr(self.script, "TASKS", ())}
        return [tasks.get(name, name) for name in names]


def takes_split(scoring: ModuleType) -> bool:
    return "split" in inspect.signature(scoring.score).parameters


def takes_tasks(function: Callable[..., Any]) -> bool:
    return _requires(function, "tasks")


def _requires(function: Callable[..., Any], name: str) -> bool:
    """With a default, a parameter is a setting like any other."""
    after_the_task = [*inspect.signature(function).parameters.values()][2:]
    return any(given.name == name and given.default is given.empty for given in after_the_task)


def _declared_classes(script: ModuleType) -> Iterable[Any]:
    """`CLASSES = 10` stands for 0 to 9."""
    declared: Any = getattr(script, "CLASSES", ())
    return range(declared) if isinstance(declared, int) else declared
