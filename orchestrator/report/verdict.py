"""The answer in a few sentences: which method, by how much, and whether the order matters."""

from collections.abc import Iterator

import pandas as pd

from orchestrator.report.findings import Findings
from orchestrator.report.formats import fixed, interval_aside, listed, listing, span
from orchestrator.statistics.intervals import ALPHA
from orchestrator.wording import count


def verdict(findings: Findings) -> list[str]:
    """No sentence claims more than its numbers allow."""
    if len(findings.ranked):
        which = _trivial_winner(findings) or _which(findings)
        sentences = [which, _by_how_much(findings), _order(findings), _references(findings)]
    elif findings.has_unsearched_scores:
        sentences = ["Some runs have a final score, but none of those that the means rest on."]
    elif findings.runs.final.notna().any():
        sentences = ["An order search chose these orders for their scores, so they give no mean."]
    else:
        sentences = ["No run has a final score, so there is nothing to conclude."]
    return [*filter(None, sentences), *_found_orders(findings)]


def _trivial_winner(findings: Findings) -> str:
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
    return list(means.index[means == means.iloc[0]])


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
    size = fixed(abs(lead.difference), digits)
    if pd.isna(lead.difference):
        return f"{leader} shares no runs with {named}, so they cannot be compared."
    if lead.difference < 0 and rival in findings.references:
        gap = interval_aside(-lead.high, -lead.low, digits)
        return f"{leader} is behind the reference {rival} by {size}{gap}."
    if lead.difference < 0:
        return f"On the runs that they share, however, {named} is ahead of {leader} by {size}."
    if lead.difference == lead.low == lead.high == 0:
        return f"{leader} and {named} score the same in every run that they share."
    if pd.isna(lead.low):
        return f"{leader} is ahead of {named} by {size}, but there are too few runs for a test."
    size += f" ({span(lead.low, lead.high, digits)})"
    others = leads.iloc[1:]
    doubts = [method for method in findings.unbeaten_baselines if method != rival]
    level = [f"the trivial baseline {method}" for method in doubts]
    level += [method for method in others.index[~others.is_beaten] if method not in doubts]
    if lead.is_beaten:
        is_unclear = _trivial_winner(findings) or len(_tied(findings)) > 1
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


def _order(findings: Findings) -> str:
    best, others = findings.ranked.iloc[0], findings.ranked.iloc[1:]
    if findings.design.steps == 1:
        return ""
    if best.orders < 2:
        return "One order cannot show whether the order matters."
    extent = f"from {span(best.worst, best.best, findings.digits)}"
    if pd.isna(best.order_p) and pd.isna(best["range"]):
        return f"There are too few runs to tell whether the order matters to {best.arm}."
    if pd.isna(best.order_p) and best["range"] > 1e-9:
        return f"Orders run {extent} for {best.arm}, with too few runs to tell that from noise."
    # The other method is picked for its effect, so its test is corrected for their number.
    affected = others[others.order_p * len(others) < ALPHA].nlargest(1, "order_effect")
    effects = [_effect(findings, row) for _, row in affected.iterrows()]
    if best.order_p < ALPHA:
        return f"Order matters: {', and '.join([_effect(findings, best), *effects])}."
    is_flat = best["range"] <= 1e-9  # A range that is missing is not zero.
    text = f"Order makes no {'' if is_flat else 'detectable '}difference to {best.arm}"
    if effects:
        return f"{text}, but {effects[0]}."
    return f"{text}, whose orders run {extent}." if best["range"] > 1e-9 else f"{text}."


def _effect(findings: Findings, row: pd.Series) -> str:
    size = f"by {fixed(row.order_effect, findings.digits)} for {row.arm}"
    # Where groups of classes do not repeat, no one position can be singled out.
    if pd.isna(row.order_position) or findings.design.has_groups:
        return f"orders differ {size}"
    ends = {1: "first task", findings.design.steps: "last task"}
    place = ends.get(row.order_position, f"task in position {row.order_position:.0f}")
    return f"the choice of the {place} moves the score {size}"
