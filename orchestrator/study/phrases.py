"""Settings that are typed as a short phrase, such as `orders=paper+sample:20` or `budget=1d12h`.

Each is parsed once, when pydantic builds the settings, and keeps its text for study.yaml.
"""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from orchestrator.study.designs import OWN_SEEDS
from orchestrator.study.fields import Phrase
from orchestrator.wording import count, duration
from trainables import InputError, Json

SAMPLERS = {"search": "orchestrator.samplers.order_search:OrderSearch"}
"""The words in `orders=` whose orders a sampler chooses as the sweep goes, and its class."""
DESIGNS = ("all", "williams", "sample", *OWN_SEEDS)
UNITS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 24 * 3600),
}


class Draw(NamedTuple):
    """A word such as `all`, `sample` or `balanced`, with any `:N`."""

    word: str
    size: int | None
    """None without an N, and 0 for one that is no whole number."""


@dataclass(frozen=True)
class Orders(Phrase):
    named: tuple[Json, ...] = ()
    """Lists of orders, and names of `order_sets`."""
    williams: bool = False
    drawn: Draw | None = None
    with_own_seeds: Draw | None = None
    sampler: str | None = None

    @classmethod
    def read(cls, typed: Json) -> "Orders":
        if not isinstance(typed, str):
            return cls(named=(typed,), typed=typed)
        named, found = list[str](), dict[str, Any]()
        for part in map(str.strip, typed.split("+")):
            word, colon, size = map(str.strip, part.partition(":"))
            value: Any
            if part in OWN_SEEDS:
                kind, value = "with_own_seeds", Draw(part, None)
            elif part == "all" or word in ("sample", *OWN_SEEDS):
                kind = "with_own_seeds" if word in OWN_SEEDS else "drawn"
                value = Draw(word, int(size) if size.isdecimal() else 0 if colon else None)
            elif part in SAMPLERS:
                kind, value = "sampler", part
            elif part == "williams":
                kind, value = part, True
            else:
                named.append(part)
                continue
            if kind in found:
                raise InputError(f"orders={typed} has {part} and another of its kind; keep one")
            found[kind] = value
        return cls(named=tuple(named), **found, typed=typed)


@dataclass(frozen=True)
class Budget(Phrase):
    """One of the two at most is finite."""

    trainings: float = math.inf
    seconds: float = math.inf

    @classmethod
    def read(cls, typed: Json) -> "Budget":
        if typed is None:
            return cls()
        text = re.sub(r"(?<=\d)[,_ ](?=\d{3}\b)", "", str(typed).strip().lower())
        whole = re.fullmatch(r"(\d+)( ?trainings?)?", text)
        if whole and int(whole[1]):
            return cls(trainings=int(whole[1]), typed=typed)
        seconds = read_seconds(text)
        if not seconds:
            raise InputError(
                f"budget={typed} is neither a time, such as 90min, 1d12h or 48:00:00, nor a number "
                "of trainings, such as 2000"
            )
        return cls(seconds=seconds, typed=typed)

    def __bool__(self) -> bool:
        return self != Budget()

    def __str__(self) -> str:
        is_time = self.seconds < self.trainings
        return duration(self.seconds) if is_time else count(int(self.trainings), "training")


def read_seconds(typed: str) -> float:
    """A time such as 90min, 1d12h, 48:00:00 or Slurm's 2-00:00:00. It is 0 for any other text."""
    text = typed.strip().lower()
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
        days, hours, minutes, seconds = (int(number or 0) for number in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60.0 + seconds
    part = rf"(\d+(?:\.\d+)?) ?({'|'.join(sorted(UNITS, key=len, reverse=True))})s? ?"
    if "ms" in text or not re.fullmatch(f"({part})+", text):
        return 0
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(part, text))
