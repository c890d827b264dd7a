"""The report: one HTML file that opens offline, with its figures and tables also as files.

findings = find(scores, about)              # every number, computed once
report = make_report(findings, Extras())    # the sentences, figures and tables that show them
write_report(out, report)
"""

from orchestrator.report.extras import Extras
from orchestrator.report.findings import Findings, find
from orchestrator.report.page import Report, make_report, write_report
