"""Which way a metric is better: as declared, or as a name that leaves no doubt says."""

import re
from collections.abc import Mapping
from typing import Literal

from trainables.settings import InputError

Direction = Literal["minimize", "maximize"]
"""Whether a lower or a higher value of a metric is better."""

_KNOWN: dict[Direction, str] = {
    "minimize": "loss|nll|cross entropy|perplexity|ppl|error|error rate|wer|cer|mse|rmse|mae|ece"
    "|hd ?95|assd|false alarms|false negatives",
    "maximize": "accuracy|acc|f1|precision|recall|auc|auroc|dice|surface dice|m?iou|bleu|psnr|ssim"
    "|acc norm|(exact )?match|rouge ?[12l]",
}
# Words that say which items a metric is of, or how it is averaged. Any other word may turn it
# round, as in `error_free_rate` and `accuracy_drop`.
_BEFORE = r"(?:train|val|test|eval|predict|mean|macro|micro|balanced|top ?\d+) "
_AFTER = r" (?:macro|micro|open|closed|non empty|nme|task il|on .+)|@\d+|,.+"  # As in `acc,none`
_WORD_BREAK = re.compile(r"(?<=.)[ _/]+")


def direction_of(metric: str, declared: Mapping[str, Direction] | None = None) -> Direction | None:
    """A metric's declared direction, or that of a well-known name, or else None.

    `val_loss` is minimised and `top5_accuracy` maximised. `latency` has none: a wrong guess would
    reverse every ranking. A script's plain number is named `score`, and is maximised.
    """
    if declared and metric in declared:
        return declared[metric]
    words = _WORD_BREAK.sub(" ", metric).lower()
    for direction, names in _KNOWN.items():
        if re.fullmatch(f"({_BEFORE})*({names})({_AFTER})?", words):
            return direction
    return "maximize" if metric == "score" else None


def required_direction(metric: str, declared: Mapping[str, Direction] | None = None) -> Direction:
    """The direction of a metric that methods are ranked by."""
    if direction := direction_of(metric, declared):
        return direction
    raise InputError(
        f"is a higher or a lower {metric} better? Pass direction=maximize or direction=minimize."
    )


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
