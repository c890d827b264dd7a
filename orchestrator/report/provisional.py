"""A running sweep's table, as text. It has no verdict: the first runs are not a fair sample."""

from orchestrator.report.benchmarks import as_text, benchmark_table
from orchestrator.report.findings import find
from orchestrator.report.narrator import overview
from orchestrator.results.snapshots import Tables

PROVISIONAL = "Provisional test scores: the runs that have finished may differ from the rest."


def provisional_table(tables: Tables) -> str:
    found = {
        name: find(scores[scores.metric == about.metric], about)
        for name, (scores, about) in tables.items()
    }
    if not any(len(findings.by_final) for findings in found.values()):
        return ""
    if "" in found:
        table = overview(found[""]).cells.to_string(index=False)
    else:
        table = as_text(benchmark_table(found))
    disclaimers = dict.fromkeys(findings.about.disclaimer for findings in found.values())
    return "\n".join(filter(None, [PROVISIONAL, table, *disclaimers]))
