"""python -m orchestrator.check [the arguments of the sweep]

Checks each of the study's methods, and so its problem, on three tasks and the first seed:

  repeats         a new process gives the same bits and the same scores
  shares safely   a run alone gives the same as one that shares its stages

That is about 20 trainings a method, one after another, so make them short: train.epochs=1.
"""

import sys
from collections.abc import Sequence

from orchestrator.cli import STAGES_FAILED, SUCCESS, command
from orchestrator.study import load_study


@command(__doc__)
def main(arguments: Sequence[str]) -> int:
    study = load_study(arguments)
    from orchestrator.check.contract import check

    passed = True
    for benchmark, own in study.each_benchmark.items():
        for method, fault in check(own):
            name = f"{method} on {benchmark}" if study.benchmarks else method
            print(f"{name}: FAILED\n  {fault}" if fault else f"{name}: passed", flush=True)
            passed &= not fault
    return SUCCESS if passed else STAGES_FAILED


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
