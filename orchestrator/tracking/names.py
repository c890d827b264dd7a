"""Users' names and values, in a form that MLflow accepts.

The metric `test/acc@1/isic` is logged as `test/acc_1/isic-` and eight digits of its hash, which
keep it apart from `test/acc#1/isic`. A tag on the run holds the original.
"""

import posixpath
import re
from functools import cache, lru_cache

from trainables import Order, digest

MAX_NAME, MAX_PARAM, MAX_TAG = 250, 6000, 5000
"""MLflow's limits, in characters. Servers of release 2 have these, and some refuse `:` in names."""
HASH_DIGITS = 8


@cache
def safe_name(name: str) -> str:
    """A metric's or a parameter's name. One that MLflow accepts stays as it is."""
    # MLflow may use a name as a path, so it refuses those such as a//b and ../a.
    is_plain_path = posixpath.normpath(name) == name and not re.match(r"/|\.\.|\.$", name)
    if is_plain_path and re.fullmatch(r"[\w ./-]+", name) and len(name) <= MAX_NAME:
        return name
    parts = [re.sub(r"[^\w -]", "_", part) or "_" for part in name.split("/")]
    return _with_hash("/".join(parts), name, MAX_NAME)


@lru_cache(maxsize=16)
def curve_names(written: str) -> dict[str, str]:
    """What each step's curves are logged under: a task's name, or a group's place in the order.

    Groups hardly ever repeat, so their own names would leave no two runs a metric in common.
    """
    order = Order.parse(written)
    if max(order.sizes) == 1:
        return {task: task for task in order}
    return {group: f"group{place}" for place, group in enumerate(order, 1)}


def shortened(text: str, limit: int) -> str:
    """Texts that differ only beyond the limit still differ."""
    return text if len(text) <= limit else _with_hash(text, text, limit)


def _with_hash(text: str, original: str, limit: int) -> str:
    suffix = f"-{digest(original)[:HASH_DIGITS]}"
    return text[: limit - len(suffix)] + suffix
