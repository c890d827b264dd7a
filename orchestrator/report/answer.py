"""The sentences of the report and of the command. None claims more than its numbers allow."""

from collections.abc import Iterator

import pandas as pd

from orchestrator.report.findings import Findings, coverage
from orchestrator.report.formats import (
    MAX_NAMED,
    beside,
    fixed,
    interval_aside,
    listed,
    listing,
    percent,
    span,
)
from orchestrator.statistics.arms import Arm
from orchestrator.statistics.comparisons import PAPER_ORDERS
from orchestrator.wording import count
from trainables import sign_of

NO_SCORE = "No run has a final score, so there is nothing to conclude."
NO_MEAN_YET = "Some runs have a final score, but none of those that the means rest on."


def answer(findings: Findings) -> list[str]:
    """A few short paragraphs."""
    final = findings.ranked
    found = [[sentence] for sentence in _found_sentences(findings)]
    if final.empty:
        if findings.has_unsearched_scores:
            return [NO_MEAN_YET, *_found_sentences(findings)]
        if findings.runs.final.notna().any():
            return [" ".join(sentences) for sentences in (*found, _limits(findings, final))]
        return [NO_SCORE]
    paragraphs = [
        _means(findings, final),
        _verdict(findings, "final"),
        _verdict(findings, "forgetting"),
        *(_order_matters(row, findings) for _, row in final.head(MAX_NAMED).iterrows()),
        *found,
        _limits(findings, final),
    ]
    return [text for sentences in paragraphs if (text := " ".join(sentences))]


def _means(findings: Findings, final: pd.DataFrame) -> Iterator[str]:
    about, digits, named = findings.about, findings.digits, final.head(MAX_NAMED)
    scopes = [coverage(row, findings.arms[0]) for _, row in named.iterrows()]
    same = len({*scopes}) == 1
    means = [
        f"{fixed(row['mean'], digits)} for {row.arm}"
        + interval_aside(row.low, row.high, digits)
        + ("" if same else f" over {scope}")
        for (_, row), scope in zip(named.iterrows(), scopes, strict=True)
    ]
    opening = f"Over {scopes[0]}, the" if same else "The"
    so_far = "" if findings.complete else " so far"
    yield f"{opening} mean final {about.split} {about.metric}{so_far} is {listing(means)}."
    if findings.direction == "minimize":
        yield "Lower is better."
    if rest := len(final) - len(named):
        yield f"These are the best; the tables have {rest} more."
    if unscored := [
        arm.label for arm in findings.arms if arm.label not in {*findings.by_final.arm}
    ]:
        yield f"There is no mean for {listing(unscored)}."


def _verdict(findings: Findings, score: str) -> Iterator[str]:
    """The leader against each of the others."""
    table, digits = findings.comparisons, findings.digits
    is_ranked = ~(table.better.isin(findings.references) | table.worse.isin(findings.references))
    table = table[is_ranked & (table.score == score)]
    if table.empty:
        return
    what = "final score" if score == "final" else score
    if table.low.isna().all():
        if score == "final":
            cause = "too few shared seeds or orders" if table.orders.any() else "no shared runs"
            yield f"With {cause} there is no test, so no difference is significant."
            yield from _reversal(table.iloc[0])
        return
    so_far = "" if findings.complete else " so far"
    tested, untested = table[table.low.notna()], table[table.low.isna()]
    leader = tested.better.iloc[0]
    own = tested[tested.better == leader].sort_values("difference")
    row = own.iloc[0]
    if tested.told_apart.any():
        beaten, level = list(own.worse[own.told_apart]), list(own.worse[~own.told_apart])
        claims = [f"better than {listing(beaten)}"] if beaten else []
        claims += [f"not significantly better than {listing(level)}"] if level else []
        yield f"On {what}{so_far}, {leader} is {', but '.join(claims)}."
    else:
        who = listing(_arms(tested)) if len(untested) else "these methods"
        yield f"On {what}{so_far}, {who} do not differ significantly."
        if row.seeds == 2:
            yield "With two seeds the test can miss even a large lead."
        elif row.low < row.high:
            yield "That does not show that they are equal."
    if rivals := [arm for arm in _arms(untested) if arm not in {leader, *own.worse}]:
        yield f"{leader} shares too few runs with {listing(rivals)} for a test."
    if row.low == row.high == 0:
        yield f"{leader} and {row.worse} score the same in every run that they share."
        return
    corrected = f", corrected for {row.corrected_for} comparisons" if row.corrected_for > 1 else ""
    lead = fixed(row.difference, digits)
    claim = (
        f"leads {row.worse} by {lead}"
        if score == "final"
        else f"forgets {lead} less than {row.worse}"
    )
    interval = f"95% interval {span(row.low, row.high, digits)}{corrected}"
    pairing = "Paired by order" if row.own_seeds else "Paired by order and seed"
    yield f"{pairing if row.paired else 'Without pairing'}, {leader} {claim} ({interval})."
    if score == "final":
        yield from _reversal(row)


def _arms(pairs: pd.DataFrame) -> list[str]:
    return [*dict.fromkeys([*pairs.better, *pairs.worse])]


def _reversal(row: pd.Series) -> Iterator[str]:
    chances = {
        papers: row[f"reversed_{papers}"]
        for papers in PAPER_ORDERS
        if pd.notna(row[f"reversed_{papers}"])
    }
    if not chances or row.orders * row.seeds == 1:
        return
    if chances[1] == 0:
        yield f"No single order and seed puts {row.worse} ahead of {row.better}."
        return
    orders = listing([str(papers) for papers in chances], "or")
    yield (
        f"A paper with one of these seeds and {orders} of these orders, "
        f"drawn at random, would have put {row.worse} ahead of {row.better} "
        f"{listing([percent(chance) for chance in chances.values()], 'or')} of the time."
    )


def _order_matters(row: pd.Series, findings: Findings) -> Iterator[str]:
    digits, sign = findings.digits, sign_of(findings.direction)
    if row.spread_orders < 2:
        return
    if row["range"] < 1e-9:
        yield f"For {row.arm}, every order gives the same final score."
        return
    extent = (
        f"For {row.arm}, orders run from {fixed(row.worst, digits)} to {fixed(row.best, digits)}, "
        f"a range of {fixed(row['range'], digits)}"
    )
    if row.spread_seeds < 2:
        runs = "single runs" if row.own_seeds else "one seed"
        yield f"{extent}; {runs} cannot say how much of that is noise."
        return
    yield f"{extent}, where noise alone would give about {fixed(row.noise_floor, digits)}."
    gap = sign * (row.best_held_out - row.worst_held_out)
    if gap <= 0:
        yield "On seeds that did not pick them, the best orders do no better than the worst."
    else:
        yield (
            f"On seeds that did not pick them, the best and the worst are {fixed(gap, digits)} "
            f"apart; order accounts for an estimated {percent(row.order_share)} of the variance."
        )


def _limits(findings: Findings, final: pd.DataFrame) -> Iterator[str]:
    one_seed = final.arm[(final.seeds == 1) & ~final.own_seeds.astype(bool)]
    if len(final) and final.own_seeds.all():
        has_map = any(arm.has_map for arm in findings.arms)
        yield f"Each run {'that the means rest on ' if has_map else ''}has a seed of its own."
    elif len(one_seed):
        which = f" for {listing([*one_seed])}" if len(one_seed) < len(final) else ""
        yield f"With one seed there is no interval{which}: orders share their training noise."
    elif (final.low.isna() & (final.orders == 1)).any():
        yield "One order cannot give an interval for the mean over all orders."
    elif (final.seeds == 2).any():
        yield "With two seeds, an interval can be far too wide or too narrow; add a third."
    if (final.design == "fixed").any() and findings.steps > 1:
        chosen = final.design == "fixed"
        whose = "" if chosen.all() else f" of {listing([*final.arm[chosen]])}"
        yield (
            f"The orders{whose} are marked neither `all` nor `sample`, so the numbers speak only "
            "for those orders."
        )
    if ((final.spread_seeds > 1) & (final.spread_orders > 1)).any():
        yield "What is said of orders and noise is a rough estimate, not a test."
    if final.low.notna().any():
        yield f"Intervals leave out the sampling of the {findings.about.split} set."
        if looks := findings.arms[0].looks:
            yield (
                f"A stopping rule set the size of this sweep, at interim analysis {looks}. The "
                "intervals of means and differences are widened to allow for that."
            )
    left_out = findings.runs[~findings.runs.counted.astype(bool)]
    searched = left_out.order_source == "search"
    for rows, how in (
        (searched, "found by an order search"),
        (~searched, "named beside the sample"),
    ):
        if rows.any():
            yield (
                f"Every mean and interval leaves out {count(rows.sum(), 'run')} of orders {how}, "
                "which the table of orders lists."
            )


def _overview(findings: Findings) -> str:
    final, forgetting = (
        findings.summary[findings.summary.score == score].itertuples()
        for score in ("final", "forgetting")
    )
    digits = findings.digits
    table = pd.DataFrame(
        {
            "method": findings.with_role(arm.label),
            "orders": row.orders if row.own_seeds else f"{row.orders}/{_counted_orders(arm)}",
            "seeds": row.orders * row.seeds if row.own_seeds else row.seeds,
            "final": fixed(row.mean, digits),
            "95% interval": span(row.low, row.high, digits),
            "range (noise)": beside(row.range, row.noise_floor, digits),
            "forgetting": fixed(lost.mean, digits),
        }
        for arm, row, lost in zip(findings.arms, final, forgetting, strict=True)
    )
    return "\n".join(
        [
            table.to_string(index=False),
            *filter(None, [findings.about.disclaimer]),
            *findings.warnings,
        ]
    )


def _counted_orders(arm: Arm) -> int:
    return arm.runs.order[arm.runs.counted].nunique()


def _found_sentences(findings: Findings) -> Iterator[str]:
    for found in findings.found_orders:
        word = "better" if found.which == "best" else "worse"
        score = f"final {found.metric}" if found.score == "final" else found.score
        verdicts = found.verdicts()
        confirmed = (
            f"On fresh seeds its {score} on test data is {listed(found.test, findings.digits)}, "
            f"{word} than a random order's on {sum(verdicts)} of {count(len(verdicts), 'seed')}."
            if verdicts
            else "It is not confirmed: no fresh seed ended."
        )
        yield (
            f"Of {count(found.tried, 'order')} that the order search tried for {found.method}, the "
            f"{found.which} on validation data is {findings.names.order(found.order)}. {confirmed}"
        )


def closing_table(findings: Findings, subject: str = "") -> str:
    """What a sweep prints at its end."""
    lines = [""]
    only_searched = findings.about.found and all(arm.design == "search" for arm in findings.arms)
    if not only_searched:
        # Scores of at most 1 get more digits, and are not in points.
        unit = " in points" if findings.digits == 1 and findings.direction == "maximize" else ""
        lines.append(f"Test {findings.metric.label}{subject}{unit}, over orders and seeds:")
        lines.append(_overview(findings))
    return "\n".join([*lines, *_found_sentences(findings)])
