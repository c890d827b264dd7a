"""The report of a hyper-parameter search: what it chose, and which settings matter."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from orchestrator.report.findings import Findings
from orchestrator.report.formats import Table, fixed, interval_aside, listing, p_value
from orchestrator.report.main_tables import main_table
from orchestrator.report.narrator import Narration, narrate
from orchestrator.report.paper import paper_style
from orchestrator.report.search_figures import importance_figure, sensitivity_figure
from orchestrator.report.search_findings import (
    SMALL,
    Effect,
    effects,
    importances,
)
from orchestrator.report.sensitivity import Sensitivity, sensitivity_of
from orchestrator.report.writing import write_figure, write_numbers, write_page, write_table_files
from orchestrator.results.about import About
from orchestrator.results.folder import chosen_folder
from orchestrator.results.outcomes import SearchResult
from orchestrator.results.search_tables import trial_table
from orchestrator.store import Store
from orchestrator.study.space import Range
from orchestrator.wording import count
from trainables import Json

OTHER_SETTINGS = {
    "one_at_a_time": "the other settings are at their defaults",
    "grid": "the other settings are at the chosen trial",
    "tpe": "the other settings vary too",
}


def write_search_report(
    out: Path, search: SearchResult, about: About, tested: Mapping[str, Findings], store: Store
) -> str:
    """Write the page with its figures and tables, and return what to tell the user.

    `tested` is the chosen trial's own report, for each variant.
    """
    space, chosen, trials = search.space, search.chosen, trial_table(search)
    assert chosen
    found, shares = effects(search), importances(search)
    digits = max(2, *(findings.digits for findings in tested.values()))
    verdict = [
        _choice(search, about, digits),
        _what_matters(found, digits),
        _on_test(search, tested),
    ]
    sensitivity = sensitivity_of(search, store)
    warnings = [*_edges(search, found), *_not_drawn(search, sensitivity)]
    ranked = {variant: findings for variant, findings in tested.items() if len(findings.ranked)}
    for variant, findings in ranked.items():
        verdict += [
            f"{variant}: {which}" if variant else which for which in narrate(findings).verdict[:1]
        ]
    stamp = about.disclaimer
    if failed := (trials.state == "failed").sum():
        stamp = f"{stamp} Left out: {count(failed, 'failed trial')}.".strip()
    tables = [_effects_table(search, found, digits), _trials_table(search, trials, digits)]
    for variant, findings in ranked.items():
        name = f"test-{variant}" if variant else "test"
        title = f"{variant}, on test data" if variant else "On test data"
        tables.append(replace(main_table(findings), name=name, title=title))
    with paper_style():
        figures = {
            name: write_figure(out, name, title, figure, caption, stamp)
            for name, title, figure, caption in _figures(out, search, sensitivity, shares)
        }
    command = space.command_for(chosen.values)
    write_page(
        out,
        "search.html",
        Narration(_basis(search, trials), warnings, verdict),
        about=about,
        stamp=stamp,
        figures=figures,
        tables=[
            write_table_files(
                out / "tables",
                replace(
                    table, caption=f"{table.caption} {stamp}".strip(), disclaimer=about.disclaimer
                ),
            )
            for table in tables
        ],
        reports=[chosen_folder(Path(), variant) / "report.html" for variant in tested],
        best_command=command,
    )

    lines = [*verdict[:2], *warnings]
    if shares:
        listed = ", ".join(f"{path} {share:.0%}" for path, share in shares.items())
        complete = count((trials.state == "complete").sum(), "complete trial")
        lines.append(f"Importances, roughly, from {complete}: {listed}")
    lines += [
        f"The study without the space, with these settings:\n  {command}",
        f"Search   {out / 'report.html'}, sensitivity.pdf, points.csv",
        f"Optuna   optuna-dashboard {shlex.quote('sqlite:///' + str(out / 'optuna.db'))}",
    ]
    return "\n".join(lines)


def _objective(search: SearchResult) -> str:
    space = search.space.settings
    name = space.score.replace("_", " ")
    if space.score == "final":
        name += f" {search.space.study.problem.metric}"
    return f"validation {name}{' of the worst order' if space.over == 'worst' else ''}"


def _basis(search: SearchResult, trials: pd.DataFrame) -> str:
    assert search.chosen
    states = ", ".join(f"{number} {state}" for state, number in trials.state.value_counts().items())
    runs = pd.concat(search.chosen.runs.values())
    variants = f" in {len(search.chosen.runs)} variants" if len(search.chosen.runs) > 1 else ""
    return (
        f"It rests on {count(len(trials), 'trial')} ({states}). A complete one is "
        f"{count(len(runs), 'run')}{variants}, of {count(runs.order.nunique(), 'order')} and "
        f"{count(runs.seed.nunique(), 'seed')}, scored on validation data."
    )


def _choice(search: SearchResult, about: About, digits: int) -> str:
    chosen, space = search.chosen, search.space
    assert chosen
    text = (
        f"Of {count(len(search.trials), 'trial')}, {chosen} has the best {_objective(search)} for "
        f"{about.labels.get(space.method, space.method)}: {fixed(chosen.objective, digits)}"
    )
    if chosen.values == space.defaults:
        return f"{text}, and those are the study's own values."
    for trial in search.trials:
        if trial.values == space.defaults and trial.state == "complete":
            return f"{text}, against {fixed(trial.objective, digits)} for the study's own values."
    return f"{text}."


def _what_matters(found: Sequence[Effect], digits: int) -> str:
    def sizes(chosen: Sequence[Effect]) -> str:
        return listing([f"{effect.setting} (by {fixed(effect.size, digits)})" for effect in chosen])

    matter, idle, unclear = (
        [effect for effect in found if effect.matters == word and pd.notna(effect.size)]
        for word in ("yes", "hardly", "unclear")
    )
    parts = []
    if matter:
        parts.append(f"the score depends on {sizes(matter)}")
    if unclear:
        parts.append(
            f"{'it' if parts else 'the score'} moves with {sizes(unclear)}, but that may be noise"
        )
    if idle:
        names = listing([effect.setting for effect in idle], "or")
        largest = fixed(max(effect.size for effect in idle), digits)
        parts.append(
            f"{'it' if parts else 'the score'} hardly moves with {names} (by at most {largest})"
        )
    text = "; ".join(parts) or "too few trials are complete to say which settings matter"
    return f"{text[0].upper()}{text[1:]}."


def _on_test(search: SearchResult, tested: Mapping[str, Findings]) -> str:
    scores = []
    for variant, findings in tested.items():
        for row in findings.ranked[findings.ranked.method == search.space.method].itertuples():
            text = fixed(row.mean, findings.digits)
            text += interval_aside(row.low, row.high, findings.digits)
            scores.append(f"{text} on {variant}" if variant else text)
    if not scores:
        return "The chosen trial has no test score."
    metric = search.space.study.problem.metric
    luck = "The best of several trials owes something to luck"
    return f"{luck}, so quote its final test {metric}: {listing(scores)}."


def _edges(search: SearchResult, found: Sequence[Effect]) -> Iterator[str]:
    assert search.chosen
    for effect in found:
        if effect.edge:
            is_range = isinstance(search.space.axes[effect.setting], Range)
            advice = "A better value may lie beyond it: widen the space."
            if effect.matters == "hardly":
                advice = "It hardly matters within the space, but may beyond it."
            value = _shown(search.chosen.values[effect.setting])
            end = f"{'about ' if is_range else ''}the {effect.edge} value of the space"
            yield f"The chosen {effect.setting}={value} is at the edge: {end}. {advice}"


def _not_drawn(search: SearchResult, sensitivity: Sensitivity) -> Iterator[str]:
    space, curves = search.space.settings, sensitivity.curves
    for metric in space.metrics:
        if metric not in {*curves.metric}:
            scores = pd.concat(sensitivity.centre.scores.values())
            known = ", ".join(sorted(scores.metric.unique()))
            yield f"Not every run has {metric}, so it is not drawn. The metrics are {known}."
    if space.paired_over == "items" and curves.margin[curves.score == "final"].isna().any():
        yield "The figure has no band where the validation items have no scores of their own."


def _shown(value: Json) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _effects_table(search: SearchResult, found: Sequence[Effect], digits: int) -> Table:
    assert search.chosen
    mode = search.space.settings.mode
    how = "an F test over seeds"
    if mode == "tpe":
        how = "a rough F test over trials, with a range cut into thirds"
    return Table(
        "settings",
        "Which settings matter",
        f"The effect is the gap in {_objective(search)} between a setting's best and worst value, "
        f"while {OTHER_SETTINGS[mode]}. The p-value is of {how}, corrected for the number of "
        f"settings. An effect that is not significant hardly matters if it is under {SMALL:.0%} of "
        "the final score. All this speaks only for these orders and this validation set.",
        pd.DataFrame(
            {
                "setting": effect.setting,
                "matters": effect.matters,
                "effect": fixed(effect.size, digits),
                "p": p_value(effect.p),
                "chosen": _shown(search.chosen.values[effect.setting]),
                "default": _shown(search.space.defaults[effect.setting]),
                "values": str(effect.values),
            }
            for effect in found
        ),
        text_columns=2,
        numbers=pd.DataFrame(found),
    )


def _trials_table(search: SearchResult, trials: pd.DataFrame, digits: int) -> Table:
    assert search.chosen
    caption = f"The objective is the {_objective(search)}. The chosen trial's is bold."
    if (trials.state == "pruned").any():
        orders = count(search.space.settings.prune_after or 0, "order")
        caption += f" A pruned trial's covers only its first {orders}."
    cells = pd.DataFrame(
        (
            [
                str(trial.number),
                trial.state,
                *map(_shown, trial.values.values()),
                fixed(trial.objective, digits),
            ]
            for trial in search.trials
        ),
        columns=["trial", "state", *search.chosen.values, "objective"],
    )
    chosen = [trial.number for trial in search.trials].index(search.chosen.number)
    return Table("trials", "Every trial", caption, cells, 2, trials, {(chosen, cells.shape[1] - 1)})


def _figures(
    out: Path, search: SearchResult, sensitivity: Sensitivity, shares: Mapping[str, float]
) -> Iterator[tuple[str, str, Figure, str]]:
    """Each goes beside its numbers."""
    settings, disclaimer = search.space.settings, search.space.study.problem.disclaimer
    write_numbers(out / "sensitivity.csv", sensitivity.curves, disclaimer)
    if len(sensitivity.references):
        write_numbers(out / "references.csv", sensitivity.references, disclaimer)
    if len(sensitivity.curves):
        over = "The worst order" if settings.over == "worst" else "The mean over orders"
        caption = f"{over}, while {OTHER_SETTINGS[settings.mode]}."
        if len(sensitivity.references):
            caption += " The level lines are the study's other methods, beside the chosen trial."
        if sensitivity.curves.margin.notna().any():
            caption += (
                f" Each interval is of the difference from {sensitivity.centre}, paired over "
                f"{settings.paired_over}. Where it holds that trial's score, the difference may be "
                "noise. The intervals are not corrected for their number."
            )
        figure = sensitivity_figure(search, sensitivity)
        yield "sensitivity", "The score against each setting", figure, caption
    if shares:
        numbers = pd.DataFrame(shares.items(), columns=["setting", "importance"])
        write_numbers(out / "importances.csv", numbers, disclaimer)
        caption = (
            "Optuna's rough estimate (PED-ANOVA), from the better half of the complete trials. The "
            "shares add up to one even if no setting matters."
        )
        yield "importances", "Importances", importance_figure(shares), caption
