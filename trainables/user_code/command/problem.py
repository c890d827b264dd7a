"""A user's commands as a problem and its methods.

These are base classes. `classes.py` makes the subclasses for a study.
"""

import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from trainables.groups import members_in
from trainables.interface import Folder, Metrics, Preparation, Problem, Split, Stage, State
from trainables.settings import InputError, Json, Kind, setting
from trainables.user_code.baselines import Program, ProgramProblem
from trainables.user_code.command import call_reader, files, outputs, process
from trainables.user_code.command.settings import Command, as_argument
from trainables.user_code.command.template import BUILT_IN, fill, placeholders_in
from trainables.user_code.importing import current
from trainables.user_code.items import take_items


class Outline(NamedTuple):
    """All that the classes of a study's commands are made from."""

    metric: str
    splits: tuple[Split, ...]
    settings: tuple[tuple[str, tuple[str, ...]], ...]
    """Each method's name, with the placeholders that are its settings."""
    baselines: tuple[str, ...]
    whole_runs: tuple[str, ...]
    has_several_folders: bool
    """Then one text may be two programs, by files that it opens there, so the folder counts."""


class CommandProblem(ProgramProblem):
    uses_torch: ClassVar[bool] = False

    def task_names(self) -> list[str]:
        return list(self.tasks or ())

    def class_names(self) -> list[str]:
        return []


@dataclass(frozen=True, kw_only=True)
class CommandMethod(Program):
    """Runs command.train and command.score."""

    outline: ClassVar[Outline]
    name: ClassVar[str]

    command: Command = setting(Command, "The programs that train and score.")

    def __post_init__(self) -> None:
        self.command.check(self.name)
        for name in dict(self.outline.settings).get(self.name, ()):
            object.__setattr__(self, f"{name}_", as_argument(name, getattr(self, f"{name}_")))
        for name in sorted(self.command.settings):
            if getattr(self, f"{name}_", None) is None:
                raise InputError(
                    f"unknown placeholder {{{name}}}. Give it a value, as in "
                    f"{self.name}.{name}=VALUE, or use one of: {', '.join(BUILT_IN)}."
                )

    def identity(self, kind: Kind) -> dict[str, Json]:
        """A placeholder counts only for the command that has it."""
        template = self.command.lines.get(kind)
        used = template.placeholders if template else frozenset()
        values = {name: value for name, value in self._settings().items() if name in used}
        command = self.command.identity(kind)
        if self.outline.has_several_folders:
            command["folder"] = self.command.folder
        return {"command": command, **values}

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        """A preparation that writes nothing, but puts the named files' content in the keys."""
        folder, line = self._folder().absolute(), self.command.lines.get(kind)
        words = self._known_words(problem, kind, task, split, seed) if line else []
        if kind == "score" and self.command.reader_file:
            words.append(self.command.reader_file)
        if not (words or line):
            return []
        if kind == "fit" or self.command.score_unlearned:
            words.append(os.path.expanduser(self.command.start or ""))  # noqa: PTH111
        assert isinstance(problem, CommandProblem)
        reads_data = line and "data_root" in line.placeholders
        reads = [problem.data_root] if problem.data_root and reads_data else []
        words += map(str, reads)  # All of it, since a word may be only the start of a file's name.
        files.named_files(self.command.templates, folder)  # So that they can be sent whole
        certain, guessed = files.code_run_by(words, folder)
        if kind == "fit" and self.command.score:
            scoring = self._known_words(problem, "score", task, "test", seed)
            guessed = guessed - {*files.programs_in(scoring, [folder], folder)}
        # A file that it might import travels with it, and counts once it is seen to be opened.
        neighbours = files.code_digests(guessed, folder)
        code = files.code_digests(certain, folder) | current().history.counted(neighbours, folder)
        content = [files.named_files(words, folder), code]
        return [Preparation.of_digests(f"{task}/{split}", content, reads)] if any(content) else []

    def check(self, problem: Problem, task: str) -> None:
        """Raise if a program is not on this machine."""
        assert isinstance(problem, CommandProblem)
        folder = self._folder()
        if not folder.is_dir():
            raise InputError(f"command.folder={folder} is not a folder")
        for kind, template in self.command.lines.items():
            if "data_root" in template.placeholders:
                if not problem.data_root:
                    raise InputError("a command has {data_root}, so pass data_root=FOLDER")
                if not problem.data_root.exists():
                    raise InputError(f"data_root={problem.data_root} does not exist")
                if not files.is_input(Path(os.path.normpath(problem.data_root)), folder.absolute()):
                    raise InputError(
                        f"data_root={problem.data_root} holds more than data, and all of it would "
                        "count. Name a folder that holds only the data."
                    )
            words = self._known_words(problem, kind, task, "test", 0)
            files.check_program(words, folder, template.name)

    def notes(self, problem: Problem) -> list[str]:
        if "seed" in (line := self.command.lines["fit"]).placeholders:
            return []
        return [f"{line.name} has no {{seed}}, so the seeds do not reach your program."]

    def _require_list_of_tasks(self) -> None:
        names = self.command.lines["fit"].placeholders
        if "task" in names or not names & {"tasks", "classes"}:
            raise InputError(
                "joint needs a program that can learn several tasks at once. In command.train, "
                "write {tasks} in place of {task}: it stands for their names, joined by commas. "
                "If this joint is a method of your own, give it another name."
            )

    def _train(self, stage: Stage, state: State, tasks: Sequence[str]) -> State:
        values = self._values(stage, state) | {
            "tasks": ",".join(tasks),
            "classes": ",".join(members_in(tasks)),
        }
        out = self._run("fit", stage, values)
        if not any(path.is_file() for path in out.rglob("*")):
            raise InputError("command.train ended well, but left no file in {out}")
        self._checkpoint_in(out)
        if not stage.outputs.curves:
            for file in sorted(out.glob("*.jsonl")):
                # Others are data, such as a replay buffer.
                if re.search("log|metric|history|curve|loss", file.stem, re.IGNORECASE):
                    process.add_curves(stage, file)
        return Folder(out)

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        command, is_learned = self.command, stage.task in stage.learned
        values = self._values(stage, state) | {"split": split}
        pattern, line = fill(command.scores, values), command.lines.get("score")
        file = f"the {pattern} of {(line or command.lines['fit']).name}"
        is_alone = command.scores_by("task") or command.scores_by("classes")
        if line and (is_learned or command.score_unlearned):
            # A command that scores every task at once is run once, and not again for each.
            key = self, pattern, *(values.get(name) for name in sorted(line.placeholders))
            scores = outputs.once(stage, key, partial(self._score, stage, values, pattern))
        elif isinstance(state, Folder) and not line and (is_learned or not is_alone):
            scores = self._scores_in(state.path, pattern, "command.train", stage)
            if not command.scores_by("split"):
                scores = outputs.of_split(scores, split, command.scored_splits, file)
        else:
            return {}
        own = scores
        if not (is_alone and command.metric in scores):
            own = outputs.of_task(scores, stage.task, command.metric, file)
        if own is None and is_learned and stage.task not in scores:
            raise InputError(
                f"{file} has no '{command.metric}' for {stage.task}, which has been learned. Set "
                "command.metric to the main one of its keys, with {task} where they name a task. "
                f"It has: {', '.join(scores) or 'none'}."
            )
        if isinstance(own, dict):
            own = dict(take_items(own, stage))
        return {} if own is None else outputs.metrics_in(own, stage.problem.metric, file)

    def load(self, stage: Stage, state: State) -> Any:
        return self._checkpoint_in(state.path) if isinstance(state, Folder) else None

    def _checkpoint_in(self, out: Path) -> Path:
        part = self.command.checkpoint
        return outputs.find_one(out, part, "command.train") if part else out

    def _score(self, stage: Stage, values: Mapping[str, str], pattern: str) -> dict[str, Json]:
        out = self._run("score", stage, values)
        scores = self._scores_in(out, pattern, "command.score", stage)
        shutil.rmtree(out, ignore_errors=True)
        return scores

    def _scores_in(self, out: Path, pattern: str, writer: str, stage: Stage) -> dict[str, Json]:
        file = outputs.find_one(out, pattern, writer)
        scores = self._read(stage, file) if self.command.reader_file else outputs.read_json(file)
        if not isinstance(scores, dict):
            raise InputError(f'{pattern} must hold an object, as {{"accuracy": 91.5}}')
        return scores

    def _read(self, stage: Stage, file: Path) -> Json:
        """What the user's own reader makes of a file."""
        result = stage.host.new_folder() / file.name
        words = [sys.executable, call_reader.__file__, self.command.format, file, result]
        process.run("command.format", [*map(str, words)], self._folder(), stage)
        return outputs.read_json(result)

    def _run(self, kind: Kind, stage: Stage, values: Mapping[str, str]) -> Path:
        """Run one of the commands, and return its `{out}`."""
        out, values, line = stage.host.new_folder(), dict(values), self.command.lines[kind]
        start = self._folder() / os.path.expanduser(values["checkpoint"])  # noqa: PTH111
        with ExitStack() as stack:
            if values["checkpoint"] == self.command.start and start.exists():
                values["checkpoint"] = str(stack.enter_context(_copy_of_start(start, stage)))
            words = line.filled(values | {"out": str(out)}, stage.host.new_folder())
            self._start(line.name, words, stage, out)
        for pattern in self.command.exclude if kind == "fit" else ():
            outputs.delete(out, pattern)
        return out

    def _start(self, name: str, words: Sequence[str], stage: Stage, out: Path) -> None:
        process.run(name, words, self._folder(), stage)

    def _folder(self) -> Path:
        return Path(self.command.folder)

    def _settings(self) -> dict[str, str]:
        names = dict(self.outline.settings).get(self.name, ())
        return {"method": self.name} | {name: str(getattr(self, f"{name}_")) for name in names}

    def _planned_values(self, problem: Problem, task: str, seed: int) -> dict[str, str]:
        assert isinstance(problem, CommandProblem)
        given = {"task": task, "tasks": task, "seed": seed, "data_root": problem.data_root or ""}
        given["classes"] = ",".join(members_in([task]))
        return self._settings() | {name: str(value) for name, value in given.items()}

    def _values(self, stage: Stage, state: State) -> dict[str, str]:
        start = self.command.start or ""
        checkpoint = str(self._checkpoint_in(state.path)) if isinstance(state, Folder) else start
        values = self._planned_values(stage.problem, stage.task, stage.seed)
        return values | {"checkpoint": checkpoint, "learned": ",".join(stage.learned)}

    def _known_words(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int
    ) -> list[str]:
        """A command's words, as far as they can be known before it runs."""
        values = self._planned_values(problem, task, seed) | {"split": split}
        unknown = dict.fromkeys(["checkpoint", "out", "learned", "order"], "(unknown)")
        return [
            fill(word, unknown | values)
            for word in self.command.lines[kind].words
            if " " in word or placeholders_in(word) <= values.keys()
        ]


@contextmanager
def _copy_of_start(start: Path, stage: Stage) -> Iterator[Path]:
    """A link to a copy, since the command may write into it and every order starts from it.

    Afterwards the link leads to the original: an adapter notes where its base model was.
    """
    assert stage.host.workspace
    link = stage.host.workspace.parent.with_name("starts") / uuid.uuid4().hex / start.resolve().name
    link.parent.mkdir(parents=True)
    folder, copy = stage.host.new_folder(), shutil.copytree if start.is_dir() else shutil.copy
    link.symlink_to(copy(start, folder / link.name))
    try:
        yield link
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if link.is_symlink():
            link.unlink()
            link.symlink_to(start.resolve())
