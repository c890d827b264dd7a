"""The GPU memory that each method needs for `seg_paper`.

    python -m benchmarks.memory [METHOD ...]

It needs a GPU of 40 GB. The model is CLIPSeg at 512 px with random weights, in float32. A figure is
the most that torch reserved while an order was trained, consolidated and scored.
"""

import gc
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import torch

from tests.gpu.random_models import save_full_clipseg
from tests.trainables.bench import Bench, small_problem
from trainables import Training, make_deterministic
from trainables.segmentation.settings import Model, Pretraining

METHODS = ["sequential", "joint", "ewc", "pa_ewc", "replay", "lwf", "zscl", "derpp", "packnet"]
METHODS += ["progressive", "lora", "clip_adapter", "moe_adapters"]
GROWING = ["progressive", "lora", "moe_adapters"]
"""These may add weights with each task, so they learn all five. For the rest, two are enough."""


def peak_gb(bench, problem, method, order):
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    states = bench.states(problem, method, order)
    bench.answers(problem, method, order[-1], states[-1], order)
    return torch.cuda.max_memory_reserved() / 1e9


def main(names, folder):
    make_deterministic(threads=1)
    model = Model(name="clipseg", weights=str(save_full_clipseg(folder / "weights")), size=512)
    # Two steps, since the optimiser's moments exist only after the first.
    problem = small_problem(
        model=model, train_images=32, scoring_images=32, pretraining=Pretraining(images=16)
    )
    bench = Bench(folder, "cuda")
    print(f"On {torch.cuda.get_device_name()}\n| Method | Whole batches | Micro-batches of 8 |")
    for name in names:
        method = resolve_name(problem.methods[name])()
        order = problem.task_names()[: 5 if name in GROWING else 2]
        trainings = (Training(epochs=1, micro_batch_size=size) for size in (None, 8))
        row = [peak_gb(bench, replace(problem, train=train), method, order) for train in trainings]
        print(f"| `{name}` | {row[0]:.1f} GB | {row[1]:.1f} GB |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or METHODS, Path(scratch))
