"""A running sweep's table, as text. It has no verdict: the first runs are not a fair sample."""

from orchestrator.report.findings import find
from orchestrator.report.narrator import overview
from orchestrator.results.snapshots import Tables

PROVISIONAL = "Provisional: the runs that have finished may differ from the rest."


def provisional_table(tables: Tables) -> str:
    lines = []
    for name, (scores, about) in tables.items():
        findings = find(scores[scores.metric == about.metric], about)
        if len(findings.by_final):
            lines += [f"{name or about.title}: test {findings.metric.label}"]
            lines += [overview(findings).cells.to_string(index=False), about.disclaimer]
    return "\n".join(filter(None, [PROVISIONAL, *lines])) if lines else ""
