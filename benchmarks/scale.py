"""The real scheduler against a simulated clock: what each design costs for `seg_paper`.

    python -m benchmarks.scale

Nothing is trained. PA-EWC's Table 3 gives the hours of one order on two A100s. Here a stage has one
GPU, takes twice as long, and has its task's share of the training images. The prompts are the
paper's adaptive ones. Each seed has its own probes, so a balanced design pays for them every order.
"""

import heapq
import itertools
import random
from dataclasses import dataclass, replace

from orchestrator.execution.executors import JOB_SECONDS
from orchestrator.execution.scheduler import Scheduler
from orchestrator.planning.costs import RESUME_STATES
from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute
from orchestrator.planning.plan import make_plan
from orchestrator.store import Store
from orchestrator.study import load_study
from trainables import Preparation
from trainables.segmentation.from_files import FileSegmentation
from trainables.training.prompted import GROUPS

DESIGNS = ["paper", "balanced:10", "balanced:20", "balanced:40", "all"]
GPUS = (8, 64, 512)
GPU_HOURS_AN_ORDER = {"sequential": 2 * 8.1, "ewc": 2 * 8.5, "pa_ewc": 2 * 8.7}
STATE_GB = 136_813_153 * 4 / 1e9
TRAINER_START = 20  # seconds
EARLY_STOPPING = 0.3
"""A training is up to this much shorter or longer than its mean."""


@dataclass(frozen=True, kw_only=True)
class WithoutFiles(FileSegmentation):
    def needs(self, task, split, seed):
        pairs = Preparation(f"{task}/{split}", "", print)
        training = Preparation(f"{task}/train", "", print)
        return [pairs, Preparation(f"{task}/probe", "", print, inputs=[training], seeded=True)]

    def starting_weights(self):
        return None


def seconds(node, sizes, probe_epochs, draw):
    an_image = 3600 / sum(splits["train"] for splits in sizes.values())
    an_epoch = an_image * GPU_HOURS_AN_ORDER["sequential"] / 50
    if node.kind == "prepare":
        task, _, part = node.name.partition("/")
        if part != "probe":
            return 300
        return len(GROUPS) * probe_epochs * sizes[task]["train"] * an_epoch
    if node.kind == "score":  # A forward pass is a third of a training step.
        return sum(sizes[scored.task][scored.split] for scored in node.evaluations) * an_epoch / 3
    images = sizes[node.prefix[-1]]["train"]
    if node.kind == "consolidate":  # One image at a time, so about three epochs' worth.
        return images * an_epoch * 3
    hours = GPU_HOURS_AN_ORDER.get(node.name, GPU_HOURS_AN_ORDER["ewc"])
    return images * an_image * hours * draw.uniform(1 - EARLY_STOPPING, 1 + EARLY_STOPPING)


def replay(gpus, design):
    study = load_study(["study=seg_paper", f"orders={design}"])
    sizes = {task: source.expect for task, source in study.problem.datasets.items()}
    study = replace(study, problem=WithoutFiles(datasets=study.problem.datasets))
    plan = make_plan(Graph(study, Compute("cuda", 1)), Store("absent"))
    draw = random.Random(0)
    nodes = [*(prepared.node for prepared in plan.preparations), *plan.nodes]
    epochs = study.problem.prompts.probe_epochs
    lasts = {node: seconds(node, sizes, epochs, draw) for node in nodes}
    scheduler, ticket = Scheduler([plan], gpus, JOB_SECONDS["train"]), itertools.count()
    now, running, needed, peak = 0.0, [], {}, 0.0

    def begin(job, delay):
        heapq.heappush(running, (now + delay + lasts[job[0]], next(ticket), job))

    while scheduler.unfinished:
        while len(running) < gpus and (job := scheduler.take()):
            begin(job, TRAINER_START)
        now, _, (node, *rest) = heapq.heappop(running)
        scheduler.finish(node, lasts[node])
        if node.kind in ("fit", "consolidate"):
            needed[node.key] = STATE_GB * (1 if node.kind == "fit" else node.method.memory_size)
        resume_files = sum(job[0].trains for _, _, job in running) * RESUME_STATES * STATE_GB
        peak = max(peak, sum(needed.values()) + resume_files)
        needed = {key: size for key, size in needed.items() if scheduler.needs(key)}
        if rest:
            begin(rest, 0)
    work = sum(lasts.values())
    return sum(node.trains for node in plan.nodes), work / 3600, now / 3600, work / now / gpus, peak


if __name__ == "__main__":
    print("| `orders=` | Trainings | GPU-hours | GPUs | Hours | Utilisation | Peak disk |")
    for design in DESIGNS:
        for gpus in GPUS:
            trainings, work, hours, busy, peak = replay(gpus, design)
            print(
                f"| `{design}` | {trainings:,} | {work:,.0f} | {gpus} | {hours:,.0f} | {busy:.0%} "
                f"| {peak:,.0f} GB |"
            )
