"""A paragraph for a paper's methods section, with this sweep's design and procedures."""

from collections.abc import Iterator

from orchestrator.report.findings import Findings
from orchestrator.report.narrator import coverage, further_runs
from orchestrator.statistics.samples import Sample, Units
from orchestrator.wording import count

CHOSEN = {
    "sample": "The orders were drawn uniformly at random.",
    "unstated": "The orders were treated as a random sample.",
    "balanced": "The orders were drawn uniformly at random.",
    "fixed": "The orders were chosen in advance, and the results describe only those.",
}


def procedures(findings: Findings) -> str:
    """It describes the best method's runs. A warning says if the others' differ."""
    return " ".join(filter(None, _sentences(findings))) if len(findings.ranked) else ""


def _sentences(findings: Findings) -> Iterator[str]:
    best, pairs = findings.ranked.iloc[0], findings.comparisons.query("primary")
    sample = findings.labelled[best.arm].sample("final")
    yield f"We report means over {coverage(findings)}."
    if squares := sample.layout.squares:
        yield f"The orders form {count(squares, 'random Latin square')}."
    elif (
        best.design == "balanced" and findings.design.has_groups and findings.design.block_size > 1
    ):
        yield "The orders are rows of an unfinished Latin square, and share its groups of classes."
    else:
        yield CHOSEN.get(best.design, "")
    yield further_runs(findings)
    if not findings.complete:
        yield "Some of the planned runs are missing."
    if findings.ranked.low.notna().any():
        yield _intervals(sample)
    if findings.design.looks:
        yield (
            "The number of runs was set by a stopping rule on the width of an interval, so means "
            f"and differences used an error rate of {sample.alpha:.1%} in place of 5%."
        )
    if pairs.p.notna().any():
        test = "paired t tests on the same units" if pairs.paired.all() else "t tests (Banerjee's)"
        family = count(pairs.corrected_for.max(), "comparison")
        corrected = f", with Bonferroni's correction for {family}" * (len(findings.by_final) > 2)
        yield f"Methods were compared by two-sided {test}{corrected}."
    yield from _of_order(findings, sample)


def _intervals(sample: Sample) -> str:
    def named(units: Units) -> str:
        text = count(units.numbers.max() + 1, units.name)
        return f"{text}, stratified by {units.stratified_by}" if units.stratified_by else text

    first, *others = map(named, sample.layout.units)
    if not others:
        return f"95% confidence intervals are Student's t intervals on the means of the {first}."
    return (
        f"95% confidence intervals combine the t intervals on the means of the {first} and of the "
        f"{others[0]}, the latter with a finite-population correction, by Banerjee's rule."
    )


def _of_order(findings: Findings, sample: Sample) -> Iterator[str]:
    final, tests = findings.ranked, []
    if final.order_sd_high.notna().any():
        tests.append("that analysis's F test")
        yield (
            "The standard deviation between orders was estimated by an analysis of variance with "
            "the order as a random factor, and is given with the Williams-Tukey interval, using "
            "Satterthwaite's degrees of freedom."
        )
        if findings.design.has_shared_seed_runs or not sample.layout.own_seeds:
            yield (
                "Shared seeds were blocks. Since orders that begin alike share training, degrees "
                "of freedom counted only the branches at the orders' first fork."
            )
    if final.order_effect.notna().any():
        tests.append("an F test of the task in each position")
    if tests:
        yield (
            f"An effect of order was tested by {' and '.join(tests)}, with Bonferroni's correction "
            "over tests and methods."
        )
