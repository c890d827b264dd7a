"""python -m orchestrator.prepare [the arguments of the sweep]

Fetches every model and tokenizer that the sweep will need into the Hugging Face cache, and checks
that its data is there. Run it where there is internet, before a job on nodes that have none.
"""

import sys
from collections.abc import Sequence

from orchestrator.cli import SUCCESS, command
from orchestrator.pipeline import fetch_data
from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute, Prepared, RunSpec
from orchestrator.study import load_study
from orchestrator.study.tuning import studies_in
from orchestrator.wording import count, size
from trainables import Order


@command(__doc__)
def main(arguments: Sequence[str]) -> int:
    study = load_study(arguments)
    studies = studies_in(study)
    fetch_data(studies)
    # Planning knows a model by its files' content, so it is what fetches them.
    preparations: dict[str, Prepared] = {}
    for varied in studies:
        # One order needs them all, and a budget may not have chosen any yet.
        order, seed = Order(varied.tasks), varied.settings.seeds[0]
        specs = [RunSpec(method, seed, order, "") for method in varied.methods]
        preparations |= Graph(varied, Compute("cpu", 1), specs=specs).preparations
    models = [
        prepared.preparation
        for prepared in preparations.values()
        if prepared.node.name.startswith("model/")
    ]
    print(
        f"{study.name} is ready: its data is in place, and it uses {count(len(models), 'model')} "
        f"({size(sum(model.size for model in models))}), for which it now needs no hub."
    )
    return SUCCESS


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
