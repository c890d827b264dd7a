"""The answer in a few sentences: which method, by how much, and whether the order matters."""

import math
from collections.abc import Iterator

import pandas as pd

from orchestrator.report.findings import Findings
from orchestrator.report.formats import fixed, interval_aside, listed, listing, span
from orchestrator.statistics.advice import is_by_seed, with_repeats
from orchestrator.statistics.comparisons import swaps
from orchestrator.statistics.intervals import ALPHA
from orchestrator.wording import count

TINY = 1e-9
"""A smaller difference is an error of rounding."""


def verdict(findings: Findings) -> list[str]:
    """No sentence claims more than its numbers allow."""
    if len(findings.ranked):
        which = trivial_winner(findings) or _which(findings)
        sentences = [which, _by_how_much(findings), *_order(findings), _references(findings)]
    elif findings.has_unsearched_scores:
        sentences = ["Some runs have a final score, but none of those that the means rest on."]
    elif findings.runs.final.notna().any():
        sentences = ["An order search chose these orders for their scores, so they give no mean."]
    else:
        sentences = ["No run has a final score, so there is nothing to conclude."]
    return [*filter(None, sentences), *_found_orders(findings)]


def trivial_winner(findings: Findings) -> str:
    """A sentence, if no method is better than the untrained model or a trivial baseline."""
    ranked, (what, score) = findings.ranked, _best_score(findings)
    winners = [method for method in _tied(findings) if method in findings.baselines]
    if winners and not ranked.arm.isin(findings.baselines).all():
        return f"No method beats the trivial baseline {winners[0]}, whose {what} is {score}."
    start, gain = findings.untrained
    if gain.mean <= 0:
        return (
            f"No method beats the untrained model, whose {what} is "
            f"{fixed(start.mean, findings.digits)}: {ranked.arm.iloc[0]} reaches {score}."
        )
    return ""


def _which(findings: Findings) -> str:
    tied, (what, score) = _tied(findings), _best_score(findings)
    if len(tied) > 1:
        text = f"{listing(tied)} tie for the best {what}, {score}"
    elif len(findings.ranked) > 1:
        text = f"{tied[0]} has the best {what}, {score}"
    else:
        text = f"{tied[0]} reaches a {what} of {score}"
    _, gain = findings.untrained
    if gain.interval()[0] <= 0:
        text += ", which is not significantly better than the untrained model's"
    return f"{text}."


def _tied(findings: Findings) -> list[str]:
    means = findings.ranked.set_index("arm")["mean"]
    return list(means.index[(means - means.iloc[0]).abs() < TINY])


def _best_score(findings: Findings) -> tuple[str, str]:
    """Its name, and its value."""
    best, digits = findings.ranked.iloc[0], findings.digits
    name = f"final {findings.about.split} {findings.metric.label}"
    value = fixed(best["mean"], digits) + interval_aside(best.low, best.high, digits)
    return name if findings.complete else f"{name} so far", value


def _by_how_much(findings: Findings) -> str:
    ranked, digits = findings.ranked, findings.digits
    leader, leads = ranked.arm.iloc[0], findings.leads
    if len(ranked) == 1 and leads.empty:
        lost = findings.rows("forgetting")
        if lost.empty:
            return ""
        return f"Its forgetting is {fixed(lost['mean'].iloc[0], digits)}."
    if leads.empty:
        return "It has no comparison, since the method to compare with has no final score."
    rival, lead = leads.index[0], leads.iloc[0]
    named = f"the trivial baseline {rival}" if rival in findings.baselines else rival
    if pd.isna(lead.difference):
        return f"{leader} shares no runs with {named}, so they cannot be compared."
    if abs(lead.difference) < TINY:
        gap = fixed(0, digits) + interval_aside(lead.low, lead.high, digits)
        return f"The difference between {leader} and {named} is {gap}."
    if not float(fixed(lead.difference, digits)):  # No method is ahead by 0.0.
        digits = -math.floor(math.log10(abs(lead.difference)))
    size = fixed(abs(lead.difference), digits)
    if lead.difference < 0 and rival in findings.references:
        gap = interval_aside(-lead.high, -lead.low, digits)
        return f"{leader} is behind the reference {rival} by {size}{gap}."
    if lead.difference < 0:
        return f"On the runs that they share, however, {named} is ahead of {leader} by {size}."
    if pd.isna(lead.low):
        return f"{leader} is ahead of {named} by {size}, with too few independent runs for a test."
    size += f" ({span(lead.low, lead.high, digits)})"
    others = leads.iloc[1:]
    doubts = [method for method in findings.unbeaten_baselines if method != rival]
    level = [f"the trivial baseline {method}" for method in doubts]
    level += [method for method in others.index[~others.is_beaten] if method not in doubts]
    if lead.is_beaten:
        is_unclear = trivial_winner(findings) or len(_tied(findings)) > 1
        text = f"{leader if is_unclear else 'It'} beats {named} by {size}"
        if level:
            return f"{text}, but is not significantly better than {listing(level)}."
        return f"{text}, and every other method too." if len(others) else f"{text}."
    text = f"{leader} leads {named} by {size}, which is not significant"
    if doubts:
        return f"{text}, and neither is its lead over the trivial baseline {doubts[0]}."
    if beaten := list(others.index[others.is_beaten]):
        whom = beaten[0] if len(beaten) == 1 else count(len(beaten), "other method")
        return f"{text}, but it beats {whom}."
    return f"{text}."


def _references(findings: Findings) -> str:
    rows = findings.by_final[findings.by_final.arm.isin(findings.references)]
    means = [f"{row.arm} reaches {fixed(row.mean, findings.digits)}" for row in rows.itertuples()]
    return f"As a reference, outside the ranking, {listing(means)}." if means else ""


def _found_orders(findings: Findings) -> Iterator[str]:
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


def _order(findings: Findings) -> Iterator[str]:
    """Of every method that is not trivial, with the test corrected for their number."""
    if findings.design.possible == 1:
        return
    real = findings.ranked[~findings.ranked.arm.isin(findings.baselines)]
    real = real if len(real) else findings.ranked
    matters = real.order_p * real.order_p.count() < ALPHA
    is_flat = ~matters & (real["range"] <= TINY)
    is_known = real.order_sd_high.notna()
    if matters.any():
        yield _how_much(findings, real[matters])
    if len(rows := real[is_known & ~matters & ~is_flat]):
        yield (
            f"Order has no significant effect on {listing([*rows.arm])}, whose orders may have a "
            f"standard deviation of up to {fixed(rows.order_sd_high.max(), findings.digits)}."
        )
    if is_flat.any():
        yield f"Order makes no difference to {listing([*real.arm[is_flat]])} in these runs."
    if len(rows := real[~is_known & ~is_flat]):
        yield _cannot_tell(findings, rows)
    if len(real) > 1 and (is_known | is_flat).sum() > 1:
        yield _ranking(findings, real)


def _how_much(findings: Findings, rows: pd.DataFrame) -> str:
    digits, text = findings.digits, f"Order matters for {listing([*rows.arm])}"
    most = rows.sort_values(["order_sd", "order_effect"], ascending=False).iloc[0]
    text += f", and most for {most.arm}" * (len(rows) > 1)
    parts = []
    if pd.notna(most.order_sd_high):
        parts.append(
            f"its orders have a standard deviation of {fixed(most.order_sd, digits)} "
            f"({span(most.order_sd_low, most.order_sd_high, digits)}), beside "
            f"{fixed(most.noise_sd, digits)} from training noise"
        )
    if pd.notna(most.order_position):
        ends = {1: "first task", findings.design.steps: "last task"}
        place = ends.get(most.order_position, f"task in position {most.order_position:.0f}")
        size = fixed(most.order_effect, digits)
        parts.append(f"the choice of the {place} moves its score by {size}")
    return f"{text}: {', and '.join(parts)}." if parts else f"{text}."


def _cannot_tell(findings: Findings, rows: pd.DataFrame) -> str:
    text = f"These runs cannot tell how much order matters for {listing([*rows.arm])}"
    method = findings.labelled[rows.arm.iloc[0]]
    if method.has_idle_seeds or not rows.complete.iloc[0]:  # A warning says why.
        return f"{text}."
    if rows.order_sd.notna().any():
        return f"{text}, since the seeds may have tied by luck. More seeds could."
    lack = "they have only one order" if rows.orders.iloc[0] < 2 else "no order has two seeds"
    way = "run several orders with two seeds each"
    if findings.about.sweep:
        way = f"run the sweep with {with_repeats(method)}"
        way += ", if your program can be given an order" * is_by_seed(method)
    return f"{text}, since {lack}. To find out, {way}."


def _ranking(findings: Findings, real: pd.DataFrame) -> str:
    pairs: dict[str, list[str]] = {"yes": [], "no": [], "unknown": []}
    for first, second, answer in swaps([findings.labelled[label] for label in real.arm]):
        pairs[answer].append(f"{second} ahead of {first}")
    if pairs["yes"]:
        return f"Order can change the ranking: some orders put {listing(pairs['yes'], 'or')}."
    if pairs["unknown"]:
        return f"These runs cannot tell whether some order puts {listing(pairs['unknown'], 'or')}."
    return "Order is unlikely to change the ranking."
