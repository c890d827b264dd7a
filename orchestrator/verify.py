"""python -m orchestrator.verify RESULTS [sample=N] [key=value ...]

Says what differs on this machine from the one that wrote a results folder, trains its runs again
in a temporary store, and compares the scores. Run it in the folder where the sweep was started.

  sample=N   only N runs of each method. With 0, it trains nothing.
  key=value  a setting that must be other here, such as data_root= or resources.gpus=

Exit status: 0 equal, 3 within the noise, 4 different, 1 a stage failed, 2 bad input.
"""

import json
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from orchestrator.api import Results
from orchestrator.cli import (
    BAD_INPUT,
    INTERRUPTED,
    STAGES_FAILED,
    SUCCESS,
    command,
    read_options,
    run_command,
)
from orchestrator.cluster.site import find_site
from orchestrator.execution.driver import Round
from orchestrator.execution.executors import Executor
from orchestrator.execution.manifest import differences
from orchestrator.execution.preflight import check_machines
from orchestrator.pipeline import open_store
from orchestrator.planning.costs import estimate
from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute, RunSpec
from orchestrator.planning.plan import make_plan
from orchestrator.results.folder import CHOSEN, MANIFEST, benchmark_folder, parts_of, write_scores
from orchestrator.results.reading import read_by_benchmark, read_scores
from orchestrator.results.stored import load_recorded_study
from orchestrator.results.tables import make_tables
from orchestrator.statistics.replication import shifts
from orchestrator.statistics.scores import KEY_COLUMNS, RUN
from orchestrator.wording import check_names, count
from trainables import InputError, Order, Settings, digest, setting

WITHIN_NOISE, DIFFERENT = 3, 4
VERDICTS = {
    SUCCESS: "The scores are equal.",
    WITHIN_NOISE: "The scores are within the noise.",
    STAGES_FAILED: "Not verified: stages failed.",
    BAD_INPUT: "Not verified.",
    DIFFERENT: "The scores are different.",
}
"""By exit status, from the best to the worst."""
MAX_NAMED = 6
"""How many differences of one kind are listed."""


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    sample: int | None = setting(None, "The runs of each method; null for all.", ge=0)


@command(__doc__)
def main(arguments: Sequence[str]) -> int:
    if not arguments or not Path(arguments[0]).expanduser().is_dir():
        raise InputError("name a results folder first, as in results/demo-1a2b3c. See --help.")
    top, typed = Results(arguments[0]).out, arguments[1:]
    ours = [argument for argument in typed if argument.startswith("sample=")]
    sample, settings = read_options(Options, ours).sample, [one for one in typed if one not in ours]
    statuses, parts = [], [*_parts(top)]
    named = (re.match(r"benchmarks\.([^.=]+)", one) for one in settings)
    known = [name.partition(".")[0] for name, _, _ in parts]
    check_names("benchmark", {found[1] for found in named if found}, known)
    for name, folder, scores in parts:
        prefix = f"benchmarks.{name}."
        if f"benchmarks.{name}=null" in settings:
            continue
        own = [one.removeprefix(prefix) for one in settings]
        own = [one for one in own if not one.startswith("benchmarks.")]
        print(folder)
        # A benchmark whose data is not here does not cost the others.
        statuses.append(run_command(partial(_verify, folder, scores, sample), own))
        if statuses[-1] == INTERRUPTED:
            return INTERRUPTED
    worst = max(statuses, key=[*VERDICTS].index, default=BAD_INPUT)
    print("No score was compared." if sample == 0 else VERDICTS[worst])
    return worst


def _parts(top: Path) -> Iterator[tuple[str, Path, pd.DataFrame]]:
    """Each one's benchmark, folder and scores. An experiment's are those of its main table."""
    if not (top / "runs.csv").is_file():
        raise InputError(f"{top} has no runs.csv, so its sweep has not ended with results")
    if (top / CHOSEN).exists():
        for folder in parts_of(top):
            yield folder.name, folder, read_scores(folder / "scores.csv")
    else:
        for name, scores in read_by_benchmark(top / "scores.csv").items():
            yield name, benchmark_folder(top, name) if name else top, scores


def _verify(folder: Path, before: pd.DataFrame, sample: int | None, settings: Sequence[str]) -> int:
    results = Results(folder)
    stages = results.table("stages")
    with tempfile.TemporaryDirectory(prefix="sweep-verify-") as scratch:
        afresh = [f"orchestrator.store.path={scratch}/store", "orchestrator.keep=none"]
        study = load_recorded_study(folder, *settings, *afresh)
        study = replace(study, name=results.plan["study"])
        store = open_store([study])
        site = find_site(study.settings.executor, study.settings.resources)
        runs = _runs_of(before, [*study.methods])
        graph = Graph(study, site.compute, specs=_specs(runs))
        found = [*_differences(results, stages, graph)]
        _list(found)
        if not found:
            print("  Nothing that was recorded differs.")
        if sample == 0:
            return SUCCESS

        if sample:
            runs = runs.groupby("method", observed=True).head(sample)
            graph = Graph(study, site.compute, specs=_specs(runs))
        plan = make_plan(graph, store)
        costs, work = estimate([plan], site.workers, store), Round([plan])
        of_all = count(len(before.drop_duplicates(RUN)), "run")
        print(f"  Running {len(runs):,} of {of_all}: {count(costs.trainings, 'training')}.")
        check_machines(site, store, costs, [plan])
        failures = Executor(site).run([work], store).failures
        tables = make_tables(work.scored()[0], store)
        was, now = ({*table.machine.dropna()} for table in (stages, tables["stages"]))
        _list(("machine", f"was {' and '.join(sorted(was))}, and is {new}") for new in now - was)
        if tables["scores"].empty:
            return STAGES_FAILED if failures else DIFFERENT
        write_scores(Path(scratch), tables["scores"])  # So that both are read alike.
        return _compare(before, read_scores(Path(scratch, "scores.csv")), runs, bool(failures))


def _runs_of(scores: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """Shuffled alike for every method, so that a sample is random and still shares its stages."""
    runs = scores.loc[scores.method.isin(methods), RUN].drop_duplicates()
    if runs.empty:
        raise InputError(f"the folder has no scores of {', '.join(methods)}")
    return runs.iloc[np.argsort([digest(row[1:]) for row in runs.to_numpy().tolist()])]


def _specs(runs: pd.DataFrame) -> list[RunSpec]:
    rows = runs.to_numpy().tolist()
    return [RunSpec(method, int(seed), Order.parse(order), "list") for method, seed, order in rows]


def _differences(results: Results, stages: pd.DataFrame, graph: Graph) -> Iterator[tuple[str, str]]:
    compute = Compute(**results.plan["compute"])
    for name, was, now in zip(Compute._fields, compute, graph.compute, strict=True):
        if was != now:
            yield "compute", f"{name} was {was}, and is {now}"
    if (file := results.out / MANIFEST).is_file():
        try:
            yield from differences(json.loads(file.read_bytes()), graph)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{file} is damaged ({error!r}). Remove it to go on.") from None
        return
    print(f"  Without {MANIFEST}, the git commit, libraries and files' digests were not recorded.")
    if other := {*stages.key} - graph.nodes.keys() - graph.preparations.keys():
        yield (
            "keys",
            f"{len(other):,} of {len(stages):,} stages, by code, data, settings or release",
        )


def _list(found: Iterable[tuple[str, str]]) -> None:
    for kind, lines in (
        pd.DataFrame(found, columns=["kind", "line"]).groupby("kind", sort=False).line
    ):
        more = [f"{len(lines) - MAX_NAMED:,} more"] if len(lines) > MAX_NAMED else []
        print(f"  Differs in {kind}: {'; '.join([*lines.head(MAX_NAMED), *more])}")


def _compare(
    before: pd.DataFrame, again: pd.DataFrame, runs: pd.DataFrame, has_failed: bool
) -> int:
    wanted = before.merge(runs).dropna(subset="value")
    both = wanted.merge(again, "left", KEY_COLUMNS, suffixes=("", "_again"))
    equal = np.isclose(both.value, both.value_again, rtol=1e-12, atol=0).sum()
    missing = both.value_again.isna().sum()
    print(f"  Of {count(len(both), 'score')}, {equal:,} are equal and {missing:,} are missing.")
    status = SUCCESS
    if equal + missing < len(both):
        moves = shifts(before, again)
        worst = moves.assign(ratio=moves.moved / moves.limit).sort_values("ratio", ascending=False)
        shown = worst.drop_duplicates("method").drop(columns="ratio")
        print("  The score of each method that moved most, against the limit of its noise:")
        print(shown.to_string(index=False, float_format="{:.3g}".format))
        status = WITHIN_NOISE if len(moves) and (moves.moved <= moves.limit).all() else DIFFERENT
    if status == DIFFERENT or (missing and not has_failed):
        return DIFFERENT
    return STAGES_FAILED if missing else status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
