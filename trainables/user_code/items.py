"""The score of each test item, as a script or a command gives it beside its metrics."""

import math
from collections.abc import Mapping
from typing import Any

from trainables.interface import ItemScore, Stage
from trainables.settings import InputError

ITEMS = "items"
FORMS = (
    'a list of numbers, a dict of numbers by item, or a list of {"value": 100, "item": "a.png", '
    '"group": "patient 1"}'
)


def take_items(scores: Mapping[str, Any], stage: Stage) -> Mapping[str, Any]:
    """Move `items` from the scores to the stage. A mere number of that name is a metric."""
    given = scores.get(ITEMS)
    if getattr(given, "ndim", 0):  # An array or a tensor
        given = scores[ITEMS].tolist()
    if not isinstance(given, Mapping | list | tuple):
        return scores
    named = given.items() if isinstance(given, Mapping) else [("", entry) for entry in given]
    items = [_item(name, entry, stage.problem.metric) for name, entry in named]
    names = [item.item for item in items]
    if any(names) and len({*names}) < len(names):
        raise InputError(f"two of the {ITEMS} of {stage.task} have one name")
    stage.outputs.items[:] = items
    return {name: value for name, value in scores.items() if name != ITEMS}


def _item(name: Any, entry: Any, metric: str) -> ItemScore:
    fields: Any = entry if isinstance(entry, Mapping) else {"value": entry}
    try:
        value = float(fields.get("value", fields.get(metric)))
    except (TypeError, ValueError):
        raise InputError(f"{ITEMS} must be {FORMS}. One is {str(entry)[:60]}.") from None
    item = fields.get("item", fields.get("id", name))
    group = fields.get("group", fields.get("patient"))
    finite = value if math.isfinite(value) else math.nan
    return ItemScore(finite, str(item), "" if group is None else str(group))
