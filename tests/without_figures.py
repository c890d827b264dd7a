"""The sweep's command, less the report's figures, which take longer than a test's whole sweep."""

import runpy
import sys

from orchestrator.execution import driver
from orchestrator.sweep import __file__ as command
from tests.shortcuts import leave_out_figures
from tests.toys import isolates_all_but_toys

if __name__ == "__main__":
    driver.isolates = isolates_all_but_toys
    if "dry_run=true" not in sys.argv:
        leave_out_figures(setattr)
    runpy.run_path(command, run_name="__main__")
