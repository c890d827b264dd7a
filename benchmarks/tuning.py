"""python -m benchmarks.tuning MNIST.npz

What successive halving loses against a whole grid of twelve trials on the same twelve runs, and
what it saves. Both choices are scored on test data, with twelve further seeds.
"""

import sys
import tempfile
from pathlib import Path

import orchestrator
from orchestrator.study.search_space import OTHER_SEEDS

GRIDS = {
    "replay": {"lr_scale": [0.1, 0.3, 1, 3], "w_replay": [0.3, 1, 3]},
    "derpp": {"lr_scale": [0.1, 0.3, 1, 3], "alpha": [0.01, 0.1, 1]},
}
COMMON = ["orders=balanced:12", "repeats=1", "executor=inline", "mlflow.enabled=false"]


def compare(study, method, grid, folder):
    def run(name, **settings):
        out = Path(folder, f"{method}-{name}")
        return orchestrator.run(None, *study, *COMMON, methods=[method], out=out, **settings)

    store = {"store": Path(folder, "store")}
    tuned = run("tuned", tune={"settings": grid}, **store)
    as_tuning = {"seeds": [OTHER_SEEDS], "order_seed": OTHER_SEEDS}
    points = run("grid", space={"mode": "grid", "settings": grid}, **as_tuning, **store)
    best = points.table("points").nlargest(1, "objective").iloc[0]
    whole = run("whole", **{method: {name: float(best[name]) for name in grid}}, **store)
    return {
        "halving's choice": tuned.table("tables/tuning").chosen.tolist(),
        "its test score": f"{tuned.table('runs').final.mean():.2f}",
        "the grid's choice": [float(best[name]) for name in grid],
        "the grid's test score": f"{whole.table('runs').final.mean():.2f}",
        "share of the grid's runs": f"{tuned.table('trials').runs.sum() / 144:.0%}",
    }


def main(mnist):
    studies = {
        "digits": ["study=digits"],
        "MNIST": [
            *(
                "study=digits",
                "problem=classification",
                f"data_root={Path(mnist).absolute().parent}",
            ),
            *(f"data.path={Path(mnist).name}", "train.epochs=1", "train.batch_size=256"),
        ],
    }
    found = []
    for name, study in studies.items():
        with tempfile.TemporaryDirectory() as folder:
            found += [(name, it, compare(study, it, grid, folder)) for it, grid in GRIDS.items()]
    for row in found:
        print(*row)


if __name__ == "__main__":
    main(*sys.argv[1:])
