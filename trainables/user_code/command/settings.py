"""The settings under `command`, and the values that a user gives to placeholders."""

import re
from dataclasses import dataclass
from typing import Literal

from trainables.interface import Split
from trainables.reading import literal
from trainables.settings import InputError, Json, Kind, Settings, setting
from trainables.user_code.command.template import (
    BUILT_IN,
    Template,
    check_score,
    check_train,
    read_template,
)


@dataclass(frozen=True, kw_only=True)
class Command(Settings):
    train: str | None = setting(
        None, "Learns {task} from {checkpoint}, and leaves the next in {out}.", affects=["fit"]
    )
    score: str | None = setting(
        None, "Scores {checkpoint} into {out}/scores.json; null if train does.", affects=["score"]
    )
    start: str | None = setting(None, "{checkpoint} before the first task; null for empty text.")
    metric: str = setting("score", "The main one of the keys of scores.json.", affects=["score"])
    splits: tuple[Literal["val", "test"], ...] | None = setting(
        None, "The splits to score; null for both if score has {split}, else test.", affects=[]
    )
    score_unlearned: bool = setting(
        False, "Score tasks before they are learned too, for forward transfer.", affects=["score"]
    )
    folder: str = setting(".", "Where the commands start: the study file's folder.", affects=[])

    @property
    def templates(self) -> dict[Kind, Template]:
        texts: dict[Kind, str | None] = {"fit": self.train, "score": self.score}
        names = {"fit": "command.train", "score": "command.score"}
        return {kind: read_template(names[kind], text) for kind, text in texts.items() if text}

    @property
    def settings(self) -> set[str]:
        """The placeholders that the sweep does not fill itself."""
        names = {name for template in self.templates.values() for name in template.placeholders}
        return names - {*BUILT_IN}

    @property
    def scored_splits(self) -> tuple[Split, ...]:
        if self.splits:
            return self.splits
        score = self.templates.get("score")
        return ("val", "test") if score and "split" in score.placeholders else ("test",)

    def check(self, method: str) -> None:
        """Raise unless these commands make a whole method."""
        templates = self.templates
        if "fit" not in templates:
            raise InputError(f"the method {method} needs command.train")
        check_train(templates["fit"])
        if "score" in templates:
            check_score(templates["score"])
        splits = self.scored_splits
        if "test" not in splits:
            raise InputError("command.splits must include test")
        if (
            "val" in splits
            and "score" in templates
            and "split" not in templates["score"].placeholders
        ):
            raise InputError("command.splits has val, so command.score needs {split}")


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
