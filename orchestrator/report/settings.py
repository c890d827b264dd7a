"""What a hyper-parameter search adds to the page: the chosen trial, and which settings matter."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from orchestrator.report.exhibits import Exhibits
from orchestrator.report.findings import Findings
from orchestrator.report.formats import Table, cells_of, fixed, interval_aside, listing
from orchestrator.report.main_tables import main_table
from orchestrator.report.narrator import Narration
from orchestrator.report.paper import COLOURS, COLUMN, Chart, paper_style
from orchestrator.report.sensitivity import SMALL, Sensitivity
from orchestrator.report.sensitivity_figure import OTHER_SETTINGS, sensitivity_figure
from orchestrator.results.outcomes import Search
from orchestrator.results.search_tables import trial_table
from orchestrator.results.trials import shown_value
from orchestrator.store import Store
from orchestrator.wording import count

MATTERS = {
    "yes": "The score depends on {}.",
    "unclear": "The score moves with {}, but that may be noise.",
    "hardly": "The score hardly moves with {}.",
}


def of_search(
    search: Search, tested: Mapping[str, Findings], store: Store
) -> tuple[Narration, Exhibits]:
    """`tested` is the chosen trial on test data, for each variant."""
    methods = next(iter(tested.values())).methods
    is_idle = any(one.has_idle_seeds for one in methods if one.name == search.space.method)
    found = Sensitivity(search, store, is_idle)
    return _narration(found, tested), _exhibits(found, tested)


def _narration(found: Sensitivity, tested: Mapping[str, Findings]) -> Narration:
    trials, digits = found.search.trials, _digits(tested)
    states = pd.Series([trial.state for trial in trials]).value_counts()
    basis = (
        f"Trials on validation data: {', '.join(f'{n} {state}' for state, n in states.items())}."
    )
    method = found.space.study.settings.labels.get(found.space.method, found.space.method)
    choice = (
        f"Of {count(len(trials), 'trial')}, {found.chosen} has the best {_objective(found)} for "
        f"{method}: {fixed(found.chosen.objective, digits)}"
    )
    if found.chosen.values == found.space.defaults:
        choice += ", and those are the study's own values"
    elif own := [trial for trial in found.complete if trial.values == found.space.defaults]:
        choice += f", against {fixed(own[0].objective, digits)} for the study's own values"
    sizes: dict[str, list[str]] = {word: [] for word in MATTERS}
    for effect in found.effects.dropna(subset="size").itertuples():
        sizes[effect.matters].append(f"{effect.setting} (by {fixed(effect.size, digits)})")
    matters = " ".join(MATTERS[word].format(listing(sizes[word])) for word in sizes if sizes[word])
    matters = matters or "Too few trials are complete to say which settings matter."
    return Narration(basis, [*_warnings(found)], [f"{choice}.", matters, _on_test(found, tested)])


def _on_test(found: Sensitivity, tested: Mapping[str, Findings]) -> str:
    scores = [
        fixed(row.mean, findings.digits)
        + interval_aside(row.low, row.high, findings.digits)
        + (variant and f" on {variant}")
        for variant, findings in tested.items()
        for row in findings.by_final[findings.by_final.method == found.space.method].itertuples()
    ]
    if not scores:
        return "The chosen trial has no test score."
    return (
        "The best of several trials owes something to luck, so quote its final test "
        f"{found.space.study.problem.metric}: {listing(scores)}."
    )


def _warnings(found: Sensitivity) -> Iterator[str]:
    for effect in found.effects[found.effects.edge != ""].itertuples():
        advice = "A better value may lie beyond it: widen the space."
        if effect.matters == "hardly":
            advice = "It hardly matters within the space, but may beyond it."
        yield (
            f"The chosen {effect.setting}={shown_value(found.chosen.values[effect.setting])} is "
            f"at the edge: the {effect.edge} value of the space, or close to it. {advice}"
        )
    curves = found.curves
    if missing := [metric for metric in found.settings.metrics if metric not in {*curves.metric}]:
        known = ", ".join(sorted(pd.concat(found.centre.scores.values()).metric.unique()))
        yield f"Not every run has {listing(missing)}, so it is not drawn. The metrics are {known}."
    if found.settings.paired_over == "items" and curves.margin[curves.score == "final"].hasnans:
        yield "The figure has no band where the validation items have no scores of their own."


def _exhibits(found: Sensitivity, tested: Mapping[str, Findings]) -> Exhibits:
    exhibits, digits = Exhibits(found.space.study.problem.disclaimer), _digits(tested)
    failed = sum(trial.state == "failed" for trial in found.search.trials)
    remark = f"Left out: {count(failed, 'failed trial')}." if failed else ""
    exhibits.add_table(_effects(found, digits), remark)
    exhibits.add_table(_trials(found, digits), "")
    for variant, findings in tested.items():
        if len(findings.ranked):
            name, title = f"test-{variant}" if variant else "test", f"{variant} on test data"
            table = replace(main_table(findings), name=name, title=title)
            exhibits.add_table(table, findings.remark)
    exhibits.add_numbers("sensitivity", found.curves)
    if len(found.references):
        exhibits.add_numbers("references", found.references)
    with paper_style():
        if len(found.curves):
            exhibits.add_chart(_sensitivity(found), remark)
        if len(found.importances):
            exhibits.add_numbers("importances", found.importances.reset_index())
            exhibits.add_chart(_importances(found.importances), remark)
    return exhibits


def _effects(found: Sensitivity, digits: int) -> Table:
    mode, rows = found.settings.mode, found.effects
    test = "a rough F test over trials, with a range cut into thirds"
    caption = (
        f"The effect is the gap in {_objective(found)} between a setting's best and worst value, "
        f"while {OTHER_SETTINGS[mode]}. The p-value is of "
        f"{test if mode == 'tpe' else 'an F test over seeds'}, corrected for the number of "
        f"settings. An effect that is not significant hardly matters if it is under {SMALL:.0%} of "
        "the final score. All this speaks only for these orders and this validation set."
    )
    shown = rows.assign(
        effect=rows["size"],
        chosen=[shown_value(found.chosen.values[path]) for path in rows.setting],
        default=[shown_value(found.space.defaults[path]) for path in rows.setting],
    )
    columns = ["setting", "matters", "effect", "p", "chosen", "default", "values"]
    cells = cells_of(shown, columns, digits)
    return Table("settings", "Which settings matter", caption, cells, 2, rows)


def _trials(found: Sensitivity, digits: int) -> Table:
    caption = f"The objective is the {_objective(found)}. The chosen trial's is bold."
    numbers = trial_table(found.search)
    if (numbers.state == "pruned").any():
        orders = count(found.settings.prune_after or 0, "order")
        caption += f" A pruned trial's covers only its first {orders}."
    shown = numbers.map(shown_value).rename(columns={"point": "trial"})
    shown["objective"] = [fixed(objective, digits) for objective in numbers.objective]
    cells = shown[["trial", "state", *shown.columns[1:-2], "objective"]]
    bold = {(found.chosen.number, cells.shape[1] - 1)}
    return Table("trials", "Every trial", caption, cells, 2, numbers, bold)


def _sensitivity(found: Sensitivity) -> Chart:
    over = "The worst order" if found.settings.over == "worst" else "The mean over orders"
    caption = f"{over}, while {OTHER_SETTINGS[found.settings.mode]}."
    if len(found.references):
        caption += " The level lines are the study's other methods, beside the chosen trial."
    if found.curves.margin.notna().any():
        caption += (
            f" Each interval is of the difference from {found.centre}. Where it holds that trial's "
            "score, the difference may be noise. The intervals speak only for these orders, and "
            "are not corrected for their number."
        )
    return Chart(
        "sensitivity", "The score against each setting", caption, sensitivity_figure(found)
    )


def _importances(shares: pd.Series) -> Chart:
    figure = Figure(figsize=(COLUMN, 0.6 + 0.25 * len(shares)))
    axes = figure.add_subplot(xlabel="share of the importance", xlim=(0, 1))
    axes.barh(shares.index[::-1], shares[::-1], color=COLOURS[0])
    caption = (
        "Optuna's rough estimate (PED-ANOVA), from the better half of the complete trials. The "
        "shares add up to one even if no setting matters."
    )
    return Chart("importances", "Importances", caption, figure)


def _objective(found: Sensitivity) -> str:
    score, metric = found.settings.score, found.space.study.problem.metric
    name = f"final {metric}" if score == "final" else score.replace("_", " ")
    return f"validation {name}{' of the worst order' if found.settings.over == 'worst' else ''}"


def _digits(tested: Mapping[str, Findings]) -> int:
    return max(2, *(findings.digits for findings in tested.values()))
