"""What tests leave out of a sweep.

The figures take longer than a test's whole sweep, and the rest of the report most of what is left.
"""

from types import SimpleNamespace


def leave_out_figures(patch):
    from orchestrator.report import page

    patch(page, "_figures", lambda *arguments: ())
    patch(page, "_explorer", lambda *arguments: {})


def leave_out_report(patch):
    """The sweep writes its scores, runs and stages, but no statistics, verdict or page."""
    from orchestrator import publishing
    from orchestrator.report import Findings

    patch(publishing, "find", lambda scores, about, **options: Findings(about, None))
    patch(publishing, "make_report", lambda *arguments: SimpleNamespace(findings=None))
    for name in ("extras_of", "write_report", "for_terminal"):
        patch(publishing, name, lambda *arguments: "")
