"""python -m benchmarks [NAME ...] [data=FOLDER] [work=FOLDER] [key=value ...]

Runs the named benchmarks, or all that this machine can. Run it on an idle machine.

  data=   holds seg/ and vqa/, the data roots of seg_cpu and vqa_cpu, text/clinc150/ and mnist/
  work=   a new folder in which to keep the sweeps; by default they are thrown away

Any other key=value goes to each sweep, such as model.size=32.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import engine, side_by_side, small_jobs, users_code

WITHOUT_DATA = [
    engine.stages,
    engine.planning,
    small_jobs.nothing,
    small_jobs.tutorial,
    small_jobs.one_second,
    small_jobs.large_store,
    small_jobs.logging,
    users_code.commands,
    users_code.processes,
    users_code.tracing,
    users_code.large_checkpoints,
]
WITH_DATA = [
    small_jobs.clinc150,
    small_jobs.stored,
    side_by_side.avalanche,
    side_by_side.seg_dino,
    side_by_side.one_point,
    side_by_side.pa_ewc,
    side_by_side.ecsa,
    side_by_side.ecsa_sensitivity,
]


def main(arguments):
    given = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    data, work = given.pop("data", None), given.pop("work", None)
    available = WITHOUT_DATA + WITH_DATA if data else WITHOUT_DATA
    known = {benchmark.__name__: benchmark for benchmark in available}
    names = [argument for argument in arguments if "=" not in argument] or known
    if not known.keys() >= {*names}:
        free = ", ".join(benchmark.__name__ for benchmark in WITHOUT_DATA)
        needing = ", ".join(benchmark.__name__ for benchmark in WITH_DATA)
        sys.exit(f"{__doc__}\nNames: {free}; with data=, {needing}")
    overrides = [f"{key}={value}" for key, value in given.items()]
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            if (folder := Path(work or scratch, name).absolute()).exists():
                sys.exit(f"{folder} exists, and a benchmark must start cold")
            for what, result in known[name](folder, data and Path(data).absolute(), overrides):
                print(f"{name}: {what}: {result}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
