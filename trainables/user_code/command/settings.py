"""The settings under `command`, and the values that a user gives to placeholders."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from trainables.hashing import digest
from trainables.interface import Split
from trainables.reading import literal
from trainables.settings import ADDED_LATER, InputError, Json, Kind, Settings, setting
from trainables.user_code.command.configs import Config
from trainables.user_code.command.template import (
    BUILT_IN,
    Template,
    check_run,
    check_score,
    check_train,
    placeholders_in,
    read_template,
)
from trainables.user_code.readers import FORMATS


@dataclass(frozen=True, kw_only=True)
class Command(Settings):
    run: str | None = setting(
        None, "Learns and scores a whole {order}, without train.", affects=["fit"], **ADDED_LATER
    )
    train: str | None = setting(
        None, "Learns {task} from {checkpoint}, and leaves the next in {out}.", affects=["fit"]
    )
    score: str | None = setting(
        None, "Scores {checkpoint} into {out}; null if train does.", affects=["score"]
    )
    start: str | None = setting(None, "{checkpoint} before the first task; null for empty text.")
    checkpoint: str | None = setting(
        None, "The part of {out} that is the next {checkpoint}; null for all.", **ADDED_LATER
    )
    exclude: tuple[str, ...] = setting(
        (), "Patterns of what is deleted from {out}, as caches are.", affects=["fit"], **ADDED_LATER
    )
    templates: tuple[str, ...] = setting(
        (), "Files or folders on a command line that have placeholders.", affects=[], **ADDED_LATER
    )
    scores: str = setting(
        "scores.json", "The scores' file in {out}, as a pattern.", affects=["score"], **ADDED_LATER
    )
    format: str | None = setting(
        None,
        f"How to read it: {', '.join(FORMATS)} or FILE.py:function; null to go by its content.",
        affects=["score"],
        **ADDED_LATER,
    )
    metric: str = setting("score", "The main score's key. It may hold {task}.", affects=["score"])
    splits: tuple[Literal["val", "test"], ...] | None = setting(
        None, "The splits to score; null for both if score has {split}, else test.", affects=[]
    )
    score_unlearned: bool = setting(
        False, "Score tasks before they are learned too, for forward transfer.", affects=["score"]
    )
    folder: str = setting(".", "Where the commands start: the study file's folder.", affects=[])

    def __post_init__(self) -> None:
        object.__setattr__(self, "scores", self.scores.removeprefix("{out}/").removeprefix("./"))

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the text of the templates that is in the keys, whatever is edited later."""
        return super().__getstate__() | {"lines": self.lines}

    def identity(self, kind: Kind) -> dict[str, Json]:
        identity = super().identity(kind)
        if kind in self.lines and (configs := self.lines[kind].configs):
            identity["templates"] = [digest(config.texts) for config in configs]
        if kind == "fit" and self.own_folder:
            identity["own folder"] = self.own_folder
        return identity

    @cached_property
    def lines(self) -> dict[Kind, Template]:
        """The command lines, by the kind of stage that runs each."""
        names: dict[Kind, str] = {"fit": "run" if self.run else "train", "score": "score"}
        configs = [Config.read(name, Path(self.folder)) for name in self.templates]
        return {
            kind: read_template(f"command.{name}", text).with_configs(configs)
            for kind, name in names.items()
            if (text := getattr(self, name))
        }

    @property
    def reader_file(self) -> str:
        """The file of the user's own reader, if there is one."""
        return (self.format or "").rpartition(":")[0]

    @property
    def own_folder(self) -> str:
        """Where the scores begin, for a whole run that has no {out} and so writes beside itself."""
        if not self.run or "out" in self.lines["fit"].placeholders:
            return ""
        parts = Path(self.scores).parent.parts
        return "/".join(takewhile(lambda part: not re.search(r"[*?\[]", part), parts))

    @property
    def settings(self) -> set[str]:
        """The placeholders that the sweep does not fill itself."""
        names = {name for template in self.lines.values() for name in template.placeholders}
        return names - {*BUILT_IN, *(["order"] if self.run else [])}

    @property
    def scored_splits(self) -> tuple[Split, ...]:
        return self.splits or (("val", "test") if self.scores_by("split") else ("test",))

    def scores_by(self, name: str) -> bool:
        """Whether each value of this placeholder has a file of scores to itself."""
        of_line = self.lines["score"].placeholders if self.score else ()
        return name in of_line or name in placeholders_in(self.scores)

    def check(self, method: str) -> None:
        """Raise unless these commands make a whole method."""
        if "fit" not in self.lines:
            raise InputError(f"the method {method} needs command.train or command.run")
        for name in ("train", "score", "start", "checkpoint"):
            if self.run and getattr(self, name):
                raise InputError(f"{method} has command.run, and so no use for command.{name}")
        (check_run if self.run else check_train)(self.lines["fit"])
        if self.score:
            check_score(self.lines["score"])
        if "test" not in self.scored_splits:
            raise InputError("command.splits must include test")
        if "val" in self.scored_splits and self.score and not self.scores_by("split"):
            raise InputError("command.splits has val, so command.score needs {split}")
        named = {config.name for line in self.lines.values() for config in line.configs}
        if len(named) < len(self.templates):
            raise InputError(
                f"a command line of {method} must name each of command.templates, spelled as "
                "there, so that it can be given the copy that is filled in"
            )
        self._check_outputs()

    def _check_outputs(self) -> None:
        for pattern in (self.scores, self.checkpoint or "*", *self.exclude):
            parts = Path(pattern).parts
            if not parts or {"/", ".."} & {*parts} or re.search(r"[^/]\*\*|\*\*[^/]", pattern):
                raise InputError(f"{pattern} must be a pattern inside {{out}}, as **/*.json is")
        if odd := placeholders_in(self.scores) - (set() if self.run else {"task", "split"}):
            raise InputError(f"in command.scores, write * in place of {{{min(odd)}}}")
        if self.reader_file and not Path(self.folder, self.reader_file).is_file():
            raise InputError(f"command.format: there is no {self.reader_file} in {self.folder}")
        if self.format and not self.reader_file and not (self.run and self.format in FORMATS):
            raise InputError(
                f"command.format is FILE.py:function, or with command.run one of: "
                f"{', '.join(FORMATS)}"
            )


def as_argument(name: str, value: Json) -> Json:
    """Text stays as typed, as 007 and 1.10 must. A plain number is one, so that it can be swept."""
    if isinstance(value, dict):
        raise InputError(f"{{{name}}} takes one value. To pass JSON, put it in quotes.")
    if isinstance(value, list):
        return ",".join(map(str, value))
    number = literal(value)
    if isinstance(value, str) and type(number) in (int, float):
        is_plain = str(number) == value or re.fullmatch(r"[\d.]+e-\d+", value)
        return number if is_plain and "n" not in value else value  # Not inf or nan
    return value
