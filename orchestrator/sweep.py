"""`python -m orchestrator.sweep [key=value ...]`

Nothing heavy is imported until the study has been checked, so `--help` and a typo answer at once.
"""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

from orchestrator.cli import command
from orchestrator.study import help_text
from orchestrator.study.hydra import load_typed_study


@command(help_text)
def main(arguments: Sequence[str]) -> int:
    study = load_typed_study(arguments)
    if study.settings.cluster:
        from orchestrator.remote.submit import submit

        return submit(study, study.settings.cluster)

    from orchestrator.pipeline import run_study

    return run_study(study).exit_status


if __name__ == "__main__":
    gc.set_threshold(20_000)  # At Python's own pace, collecting is a fifth of loading and planning.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # A pipe gets each line as it is printed.
    atexit.register(gc.freeze)  # Or it would end by spending seconds on collecting them all.
    sys.exit(main(sys.argv[1:]))
