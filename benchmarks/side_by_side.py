"""A sweep against the same work done a run at a time. docs/speed.md gives the method."""

import json
import re
import subprocess
import sys
from statistics import fmean

from scipy import stats

from benchmarks.timing import CORES, ENVIRONMENT, REPOSITORY, peer, processor_seconds, sweep
from orchestrator.wording import duration

SAMPLED = min(max(4, 2 * CORES), 120)
"""The slow side runs a sample of orders, which is scaled up."""
ON_ONE_CORE = ["executor=inline", "mlflow.enabled=false"]


def avalanche(folder, data, overrides):
    study = ["study=seg_cpu", f"data_root={data / 'seg'}", "methods=ewc", "seeds=43"]
    study += ["w_ewc=1", "orders=all", *overrides]
    ours = sweep(folder, *study)
    sample = ours.table("runs").sample(SAMPLED, random_state=0)
    jobs = [[ours.out, *sample.order[core::CORES]] for core in range(min(CORES, SAMPLED))]
    start, theirs = peer("avalanche_peer", jobs)
    slow = _scaled_up(start, [job[-1] for job in theirs], ours.plan["runs"])  # A first warms up.
    yield "EWC against Avalanche", _ratio(slow, ours.seconds)
    yield _comparable(sample.final, theirs)
    yield from _use_of_workers(ours)
    yield _again(folder, study)


def seg_dino(folder, data, overrides):
    """All three sides use one core, and are timed by their processor seconds."""
    study = ["study=seg_dino", f"data_root={data / 'seg'}", "methods=sequential", "seeds=43"]
    study += ["orders=all", "metrics=[]", *ON_ONE_CORE, *overrides]
    began = processor_seconds()
    ours = sweep(folder, *study)
    fast, runs = processor_seconds() - began, ours.plan["runs"]

    sample = ours.table("runs").sample(12, random_state=0)
    _, [theirs] = peer("avalanche_peer", [[ours.out, *sample.order]])
    preparing = ours.table("stages").query("kind == 'prepare'").cpu_seconds.sum()
    cached = preparing + runs * fmean(run["cpu_seconds"] for run in theirs[1:])  # A first warms up.
    command = [sys.executable, "-m", "benchmarks.avalanche_encoders", ours.out]
    item = json.loads(subprocess.check_output(command, cwd=REPOSITORY).splitlines()[-1])
    usual = runs * item["items"] * item["seconds"]
    for how, slow in (("with our cached features", cached), ("as it is normally used", usual)):
        yield f"against Avalanche {how}", _ratio(slow, fast)
    yield _comparable(sample.final, [theirs])
    gap = stats.ttest_rel(sample.final, [run["final"] for run in theirs]).confidence_interval()
    yield "95% interval of ours less theirs", f"{gap.low:.1f} to {gap.high:.1f}"
    yield from _use_of_workers(ours)
    yield _again(folder, study)


def one_point(folder, data, overrides):
    """Both sides use one core, and are timed by their processor seconds."""
    study = [f"study={REPOSITORY / 'examples/digit_kinds.yaml'}", "methods=sequential"]
    study += [f"data_root={data / 'mnist/mnist.npz'}", *ON_ONE_CORE]
    study += ["tasks=plain,turned30,turned90,mirrored,inverted", "orders=balanced", "until.width=2"]
    began = processor_seconds()
    ours = sweep(folder, *study, *overrides)
    between = processor_seconds()
    command = [sys.executable, "-m", "benchmarks.avalanche_loop", ours.out, "2"]
    theirs = json.loads(subprocess.check_output(command, cwd=folder, env=ENVIRONMENT))
    fast, slow = between - began, processor_seconds() - between
    yield "time to a mean within 1 point", f"{duration(fast)} against {duration(slow)}"
    yield "runs", f"{ours.plan['runs']} against {theirs['runs']}"
    yield "means", f"{ours.table('summary')['mean'][0]:.1f} and {theirs['mean']:.1f}"


def pa_ewc(folder, data, overrides):
    study = ["study=seg_cpu", f"data_root={data / 'seg'}", "methods=pa_ewc", "seeds=43"]
    study += ["w_ewc=1", "orders=all", *overrides]
    shared = sweep(folder / "shared", *study)
    alone = sweep(folder / "alone", *study, "share=false", f"orders=sample:{SAMPLED}")
    slow = alone.seconds + (shared.plan["runs"] / alone.plan["runs"] - 1) * _warm(alone) / CORES
    yield "PA-EWC against share=false", _ratio(slow, shared.seconds)
    yield _same_scores(shared, alone)
    yield from _use_of_workers(shared)
    yield from _estimate(shared)
    yield _again(folder / "shared", study)


def ecsa(folder, data, overrides):
    """Both sides use one core, and are timed by their processor seconds."""
    study = ["study=vqa_cpu", f"data_root={data / 'vqa'}", "orders=all", *ON_ONE_CORE, *overrides]
    began = processor_seconds()
    ours = sweep(folder, *study)
    fast, runs = processor_seconds() - began, ours.table("runs")
    # Only the first task is trained on, and the tasks differ in size.
    sample = runs.groupby(runs.order.str.split(">").str[0]).sample(1, random_state=0)
    _, theirs = peer("uncached_peer", [[ours.out, "sweep", *sample.order]])
    slow = len(runs) * fmean(run["cpu_seconds"] for run in theirs[0])
    yield "ECSA against a run an order with no feature cache", _ratio(slow, fast)
    yield _comparable(sample.final, theirs)
    yield from _estimate(ours)
    yield _again(folder, study)


def ecsa_sensitivity(folder, data, overrides):
    study = ["study=vqa_cpu", f"data_root={data / 'vqa'}", "space=ecsa_sensitivity", *overrides]
    ours = sweep(folder, *study)
    lines = [line.relative_to(ours.out) for line in sorted(ours.out.glob("chosen/*"))]
    scores = [ours.table(line / "scores").query("split == 'val' and step == 1") for line in lines]
    firsts = [table.iloc[0] for table in scores]
    jobs = [
        [ours.out / line, "search", first.order] for line, first in zip(lines, firsts, strict=True)
    ]
    start, theirs = peer("uncached_peer", jobs)
    slow = _scaled_up(start, [run for [run] in theirs], ours.plan["trainings"])
    yield "ECSA's sensitivity against no feature cache", _ratio(slow, ours.seconds)
    yield _comparable([first.value for first in firsts], theirs)
    yield _again(folder, study)


def _warm(timed):
    """Worker time without a worker's first imports, which must not be scaled up."""
    fits = timed.table("stages").query("kind == 'fit'").dropna(subset="epochs")
    usual = fits.groupby(fits.prefix.str.split(">").str[-1]).seconds.transform("median")
    return timed.busy - (fits.seconds - usual).sum()


def _comparable(ours, theirs):
    finals = fmean(ours), fmean(run["final"] for job in theirs for run in job)
    return "final scores of the same runs", "ours {:.1f}, theirs {:.1f}".format(*finals)


def _scaled_up(start, timed, runs):
    return start + runs * fmean(run["seconds"] for run in timed) / CORES


def _ratio(slow, fast):
    return f"{slow / fast:.2f} times as fast: {duration(fast)} against {duration(slow)}, scaled up"


def _same_scores(shared, alone):
    keys = ["order", "step", "task", "split", "metric"]
    both = alone.table("scores").merge(shared.table("scores"), "left", keys)
    return "scores shared and alone", f"{(both.value_x == both.value_y).mean():.2%} identical"


def _use_of_workers(timed):
    share = re.search(r"spent (\d+%)", timed.line("Workers spent")[1])[1]
    stage = timed.busy / timed.plan["trainings"]
    yield "worker time in training and scoring", f"{share}, with {stage:.1f} s stages"


def _estimate(timed):
    """The first that is made once a tenth is done."""
    pattern, ended = r" ([1-9]\d)% .* about ([\d.]+) (\w+) left", timed.line("100% ")[0]
    for when, found in ((when, re.match(pattern, text)) for when, text in timed.lines):
        if found:
            said = float(found[2]) * {"s": 1, "min": 60, "h": 3600}[found[3]]
            yield f"time left, estimated at {found[1]}%", f"{said / (ended - when) - 1:+.0%} off"
            return


def _again(folder, study):
    again = sweep(folder, *study)
    again.line("in the store already")
    return "the same command again", f"{again.seconds:.1f} s"
