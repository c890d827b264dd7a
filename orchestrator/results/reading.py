"""The reader of results: our own files, and score tables as other tools and people save them."""

import re
import sys
from array import array
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from orchestrator.statistics.scores import (
    COUNT_COLUMNS,
    DIRECTION_COLUMN,
    KEY_COLUMNS,
    KNOWN_COLUMNS,
    REQUIRED_COLUMNS,
    RUN,
)
from trainables import InputError, Order, open_table, plain_name, spelled, spelled_order

MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
WRITTEN = [*RUN, "step", "task", "value"]
"""The columns that every table must have."""
BENCHMARK = "benchmark"
SIDE_BY_SIDE = "To report them side by side, name each in a column `benchmark`."
MIN_SCALE_GAP = 10
"""How many times as large the points must be, for small scores to be taken for fractions."""


def read_scores(path: Path, metric: str = "") -> pd.DataFrame:
    """Indexed by line. `step` and `value` are numbers, and every other column is text.

    A table without a `split` column is of test scores. `metric` is for one without that column.
    """
    return _checked(path, _rows(path, metric))


def read_by_benchmark(
    path: Path, metric: str = "", column: str = BENCHMARK
) -> dict[str, pd.DataFrame]:
    """Each benchmark has tasks of its own. A table without that column is of one, named ""."""
    table = _rows(path, metric)
    if column not in table:
        return {"": _checked(path, table)}
    _refuse(path, table.value[table[column] == ""], "the value {!r} has no benchmark")
    parts = {}
    for name, own in table.groupby(column, observed=True):
        # A column that only the other benchmarks fill is none of this one's.
        unused = [key for key in own if key not in REQUIRED_COLUMNS and (own[key] == "").all()]
        own = own.drop(columns=[column, *unused])
        used = {key: own[key].cat.remove_unused_categories() for key in own.columns.drop("value")}
        parts[str(name)] = _checked(path, own.assign(**used))
    return parts


def _rows(path: Path, metric: str) -> pd.DataFrame:
    table = _cells(path)
    for name, default in {"split": "test", "metric": metric or "score"}.items():
        if name not in table:
            table[name] = default
    for name in table.columns.drop("value"):
        table[name] = _respelled(table[name], SPELLINGS.get(name, _number_or_text))
    empty = table[WRITTEN[:-1]] == ""
    table = table[~(empty.all(axis=1) & (table.value == ""))]
    repeated_header = table.step.isin(
        [step for step in table.step.cat.categories if plain_name(step) == "step"]
    )
    table = table[~repeated_header]
    if table.empty:
        raise InputError(f"{path} has no scores under its header.")
    return table


def _checked(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    for name in KEY_COLUMNS:
        _refuse(path, table.value[table[name] == ""], f"the value {{!r}} has no {name}")
    for name in table.columns.intersection(COUNT_COLUMNS):
        whole = table[name].isin(
            [cell for cell in table[name].cat.categories if cell.isdecimal() or not cell]
        )
        _refuse(path, table[name][~whole], f"{name} is {{!r}}, which is not a whole number")
    if "allowed_orders" in table:
        allowed = table.allowed_orders
        other = allowed[allowed != allowed.iloc[0]]
        _refuse(path, other, "allowed_orders changes to {!r}, so these rows are of another sweep")
    tasks = _tasks(path, table.order)
    _refuse(
        path,
        table.step[~table.step.isin([str(step) for step in range(tasks + 1)])],
        f"the step {{!r}} is not the number of tasks learned, from 0 to {tasks}, in an order "
        "written a>b>c",
    )
    steps = table.step.cat.remove_unused_categories().astype(int)
    return table.assign(step=steps, value=_values(path, table.value))


def join_tables(by_path: Mapping[Path, pd.DataFrame]) -> pd.DataFrame:
    """Score tables as one, indexed by line and file. A column that one lacks is empty there."""
    filled = {path: table for path, table in by_path.items() if len(table)} or by_path
    paths, tables = [*filled], [*filled.values()]
    if len(tables) == 1 or tables[0].empty:
        return tables[0]
    for path, table in zip(paths, tables, strict=True):
        if _members_and_sizes(table.order.iloc[0]) != _members_and_sizes(tables[0].order.iloc[0]):
            raise InputError(
                f"{paths[0]} and {path} are of sweeps with other tasks. {SIDE_BY_SIDE}"
            )
        if {*table.get("allowed_orders", [""])} != {*tables[0].get("allowed_orders", [""])}:
            raise InputError(f"{paths[0]} and {path} are of sweeps with other restrictions.")
        table.index = table.index.astype(str) + f" of {path}"
    joined = pd.concat(tables)
    text = joined.columns.drop(["step", "value"])
    return joined.assign(
        **{name: joined[name].astype(object).fillna("").astype("category") for name in text}
    )


def _members_and_sizes(order: str) -> tuple[list[str], list[int]]:
    """What all the orders of one sweep have in common."""
    return Order.parse(order).members, Order.parse(order).sizes


def read_table(path: Path) -> pd.DataFrame:
    """Any CSV file of a results folder. A task named 007 or NA keeps its name."""
    as_text = dict.fromkeys(["method", "order", "task"], str)
    table = pd.read_csv(path, dtype=as_text, keep_default_na=False, na_values="")
    # An order that begins with the class -1 has an apostrophe, so that no spreadsheet runs it.
    marked = table.columns.intersection(["order", "task"])
    return table.assign(**{name: table[name].str.removeprefix("'") for name in marked})


def count_changed_scores(earlier: Path, scores: pd.DataFrame) -> int:
    """How many values in a scores.csv of ours are now gone or other, to the last digit."""
    try:
        before = pd.read_csv(earlier, usecols=REQUIRED_COLUMNS, dtype=str, na_filter=False)
        before["value"] = before.value.map(float)
    except ValueError:  # It is no longer our table, as after saving it from a spreadsheet.
        return 0
    both = before.merge(
        scores[KEY_COLUMNS].astype(str).assign(now=scores.value.astype(float)), "left", KEY_COLUMNS
    )
    # A search's table has a row for each trial, so a score is changed if it matches none.
    same = (both.value == both.now).groupby([both[name] for name in REQUIRED_COLUMNS]).any()
    return int((~same).sum())


def _cells(path: Path) -> pd.DataFrame:
    header, rows = open_table(path, WRITTEN)
    spelled = {plain_name(name): name for name in (*KNOWN_COLUMNS, BENCHMARK)}
    names = [spelled.get(plain_name(cell), cell) for cell in header]
    names = [name or f"column {at}" for at, name in enumerate(names, 1)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path} has more than one column named {twice[0]!r}.")
    lines, cells = array("q"), list[str]()
    for line, row in rows:
        lines.append(line)
        cells += map(sys.intern, row)  # Millions of rows repeat a few names.
    grid = np.array(cells, object).reshape(-1, len(names))
    return pd.DataFrame(grid, np.array(lines, int), names, dtype=object, copy=False)


def _number_or_text(text: str) -> str:
    """43 and 43.0 are one seed, and 1e-05 and 0.00001 one setting."""
    if re.fullmatch(r"[-+]?\d+(\.\d*)?([eE][-+]?\d\d?)?", text):
        plain = format(Decimal(text), "f")
        return plain.rstrip("0").rstrip(".") if "." in plain else plain
    return text


SPELLINGS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("method", "metric", BENCHMARK), str),
    **dict.fromkeys(("split", "order_source", DIRECTION_COLUMN), str.lower),
    **dict.fromkeys(("seed", "step"), lambda text: _number_or_text(re.sub(",0+$", "", text))),
    "task": lambda text: spelled(text.removeprefix("'")),
    "order": lambda text: spelled_order(text.removeprefix("'")),
}


def _respelled(column: pd.Series, spell: Callable[[str], str]) -> pd.Categorical:
    """Only the distinct cells are touched, since there may be millions of rows."""
    rows, cells = pd.factorize(column)
    codes, names = pd.factorize(np.array([spell(cell.strip()) for cell in cells], object))
    return pd.Categorical.from_codes(codes[rows], names)


def _tasks(path: Path, orders: pd.Series) -> int:
    distinct = orders.drop_duplicates().astype(str)
    members, sizes = _members_and_sizes(distinct.iloc[0])
    expected = sorted(set(members)), sizes
    _refuse(
        path,
        distinct[[_members_and_sizes(order) != expected for order in distinct]],
        "the order {!r} does not hold the first order's tasks, once each. Scores compare only "
        "between orders of the same tasks, or of the same classes in steps of the same sizes. A "
        "column `benchmark` can keep other tasks apart",
    )
    return len(sizes)


def _values(path: Path, cells: pd.Series) -> pd.Series:
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    odd = cells[~np.isfinite(values)].astype(str).str.strip()
    odd = odd[~odd.str.lower().isin(MISSING)]
    comma = odd.str.contains(",")
    if comma.any() and cells.str.contains(".", regex=False).any():
        _refuse(path, odd[comma], "the value {!r} has a comma, and others a decimal point")
    plain = odd.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-").str.rstrip("%").str.strip()
    mended = pd.to_numeric(plain, errors="coerce").astype(float)
    _refuse(
        path, odd[~np.isfinite(mended)], "the value {!r} is not a number. Leave a missing one empty"
    )
    return values.fillna(mended)


def _refuse(path: Path, cells: pd.Series, problem: str) -> None:
    if len(cells):
        raise InputError(f"{path}, line {cells.index[0]}: {problem.format(cells.iloc[0])}.")


def mixed_scales(scores: pd.DataFrame) -> str:
    """Which of one metric's scores seem to be fractions while the others are points, if any."""
    scores = scores[scores.step > 0].dropna(subset="value")
    for columns in (["method"], ["seed"], ["task"], ["method", "seed"], KEY_COLUMNS[:3]):
        groups = scores.value.abs().groupby([scores[name] for name in columns], observed=True)
        largest = groups.max()
        fractions, others = largest[(largest > 0) & (largest <= 1)], largest[largest > 1]
        if len(fractions) and others.max() > MIN_SCALE_GAP * fractions.max():
            first = fractions.index.to_frame().iloc[0]
            which = ", ".join(f"{name} {value}" for name, value in first.items())
            return f"no score of {which} is above 1, while others reach {others.max():.3g}"
    return ""


def swept_settings(scores: pd.DataFrame) -> list[str]:
    """The columns that tell apart rows which are otherwise the same score of the same run."""
    extra = [name for name in scores if name not in KNOWN_COLUMNS]
    if not extra:
        return []
    repeats = scores[scores.duplicated(KEY_COLUMNS, keep=False)]
    if repeats.empty:
        return []
    copies = repeats.groupby(KEY_COLUMNS, observed=True).size().groupby(RUN, observed=True).max()
    # A time stamp or a row number also differs, but it changes from row to row within a run.
    values = scores.groupby(RUN, observed=True)[extra].nunique().loc[copies.index]
    extra = [name for name in extra if (values[name] <= copies).all()]

    fewest_first = sorted(extra, key=lambda name: scores[name].nunique())
    settings = telling_apart(repeats, KEY_COLUMNS, fewest_first)
    apart = _distinct(scores, ["method", *settings])
    if (
        settings
        and apart == _distinct(scores, [*RUN, *settings])
        and _distinct(scores, RUN[1:]) > 1
    ):
        raise InputError(
            f"runs are in the table more than once, and the column {settings[-1]!r}, which tells "
            "them apart, differs for every run. Keep one of each, or give each a seed of its own."
        )
    # Settings that were drawn together tell the same rows apart, and all belong in the tables.
    methods = scores.method.nunique()
    return [
        name
        for name in extra
        if _distinct(scores, list({"method", *settings, name})) == apart
        and _distinct(scores, ["method", name]) > methods
    ]


def telling_apart(table: pd.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Those of the columns that tell more rows apart than the keys and the earlier ones do."""
    chosen: list[str] = []
    for name in columns:
        if _distinct(table, [*keys, *chosen, name]) > _distinct(table, [*keys, *chosen]):
            chosen.append(name)
    return chosen


def without_repeats(scores: pd.DataFrame, settings: Sequence[str]) -> pd.DataFrame:
    """One row for each score. Two values for it are refused, since either could be wrong."""
    key = [*KEY_COLUMNS, *settings]
    repeated = scores.duplicated(key, keep=False)
    if not repeated.any():
        return scores
    values = scores[repeated].dropna(subset="value").drop_duplicates([*key, "value"])
    clashes = values[values.duplicated(key)]
    if clashes.size:
        second = clashes.iloc[0]
        first = values[(values[key] == second[key]).all(axis=1)].iloc[0]
        raise InputError(
            f"lines {first.name} and {second.name} give {first.value} and {second.value} for the "
            f"same score ({', '.join(f'{name} {second[name]}' for name in key)}). Remove one, or "
            "add a column for the setting in which they differ."
        )
    # Of equal rows, keep the one with a value; and a drawn order stays drawn if a search met it.
    rank = 2 * scores.value.isna() + ~scores.order_source.isin(["all", "sample"])
    by_rank = rank.to_numpy().argsort(kind="stable")
    return scores.iloc[np.sort(by_rank[~scores.iloc[by_rank].duplicated(key).to_numpy()])]


def _distinct(scores: pd.DataFrame, columns: Sequence[str]) -> int:
    return int((~scores.duplicated(columns)).sum())
