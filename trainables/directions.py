"""Which way a metric is better: as declared, as typed, or as its name suggests."""

import re
from collections.abc import Mapping
from typing import Literal

from trainables.settings import InputError

Direction = Literal["minimize", "maximize"]
"""Whether a lower or a higher value of a metric is better."""

_MINIMIZED = re.compile(
    r"\b(nll|perplexity|ppl|wer|cer|ter|bpc|bpb|xent|cross ?entropy|hd ?\d*|hausdorff\d*|ass?d"
    r"|msd|distance|dist|r?mse|mae|mape|errors?|err|eer|fpr\d*|fnr|ece|brier|fid|lpips"
    r"|false (alarm|positive|negative)s?|neg(ative)? log likelihood)\b"
)
_MAXIMIZED = re.compile(r"\b(acc|accuracy|f1|auc|auroc|dice|iou|precision|recall|reduction)\b")
_LOSS = re.compile(r"(?<!g)loss(es)?\b")  # Also logloss, but not a sign language's gloss
_NEGATED = re.compile(r"^(-|1 ?-)|\b(neg|negative|minus|inv|inverse)\b")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=.)[\W_]+")


def direction_of(metric: str, declared: Mapping[str, Direction] | None = None) -> Direction:
    """A metric's declared direction, or else a guess from its name.

    `val_loss`, `HD95` and `word error rate` are minimised. `neg_loss` and any name that is not
    recognised are maximised.
    """
    if declared and metric in declared:
        return declared[metric]
    words = _WORD_BREAK.sub(" ", metric).lower()
    if _LOSS.search(words):
        other_words = _LOSS.sub("", words)  # A dice_loss is a loss.
    elif _MINIMIZED.search(words) and not _MAXIMIZED.search(words):
        other_words = _MINIMIZED.sub("", words)
    else:
        return "maximize"
    is_negated = _NEGATED.search(other_words) or _NEGATED.match(metric)
    return "maximize" if is_negated else "minimize"


def read_direction(typed: object) -> Direction:
    """The direction that a user typed, in any of its usual spellings."""
    word = str(typed).strip().lower()
    if word in ("min", "minimize", "minimise"):
        return "minimize"
    if word in ("max", "maximize", "maximise"):
        return "maximize"
    raise InputError(f"a direction is minimize or maximize, not {typed!r}")


def sign_of(direction: Direction) -> int:
    """What a metric is multiplied by, so that higher is better."""
    return 1 if direction == "maximize" else -1
