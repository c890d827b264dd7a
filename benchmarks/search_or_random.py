"""Does the order search find a worse order than as many random orders do?

python -m benchmarks.search_or_random OUT METHOD data_root=data_full.json
"""

import json
import sys
from pathlib import Path

import pandas as pd

import orchestrator
from orchestrator.statistics import split_into_arms

SEARCH = ["orders=search", "budget=400", "order_search.find=worst", "order_search.fresh_seeds=5"]


def main(out: Path, method: str, arguments: list[str]) -> None:
    def sweep(name: str, *more: str) -> orchestrator.Results:
        common = [f"methods={method}", "seeds=43", *arguments]
        return orchestrator.run("clinc150", *common, *more, out=out / f"{method}-{name}")

    [found] = json.loads((sweep("search", *SEARCH).out / "about.json").read_text())["found"]
    drawn = sweep("sample", f"orders=sample:{found['tried']}")
    [on_validation] = split_into_arms(drawn.scores, "accuracy", "val")
    worst_drawn = on_validation.runs.order[on_validation.runs.final.idxmin()]
    seeds = ",".join(map(str, found["fresh_seeds"]))
    confirmed = sweep("confirm", f"orders={worst_drawn}", f"seeds={seeds}").table("runs")

    finals = {
        "the search's worst": found["test"],
        "the worst of the random orders": list(confirmed.sort_values("seed").final),
        "a random order": found["random"],
    }
    table = pd.DataFrame(finals, pd.Index(found["fresh_seeds"], name="seed"))
    table.round(2).to_csv(out / f"{method}-fresh-seeds.csv")
    (out / f"{method}-worst-order.txt").write_text(found["order"].replace(">", "\n") + "\n")
    print(table.mean().round(1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
