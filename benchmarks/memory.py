"""The GPU memory that each method needs for `seg_paper`, by counting tensors.

    python -m benchmarks.memory [METHOD ...]

It needs no GPU, and measures none. The real fit runs on torch's meta device, which has
shapes and no values, and the largest sum of the tensors alive at once is kept. That leaves out
CUDA's context, its libraries' workspaces and the allocator's waste. The stage is an order's last,
with two steps in float32, and attention takes the kernel that CUDA would choose for that.
"""

import gc
import sys
import tempfile
import weakref
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.gpu.random_models import save_full_clipseg
from tests.trainables.bench import Bench, small_problem
from trainables import Training
from trainables.segmentation.settings import Model, Pretraining

MICRO_BATCH_SIZES = (None, 8)
METHODS = ["sequential", "ewc", "pa_ewc", "replay", "lwf", "zscl", "derpp", "packnet", "joint"]
METHODS += ["progressive", "lora", "clip_adapter", "moe_adapters"]
aten = torch.ops.aten


class Counted(Exception):
    """The steps are over. What follows them in a fit needs values."""


class Counter(TorchDispatchMode):
    """Adds up the meta tensors that are alive, and makes up any value that is read from one."""

    def __init__(self):
        super().__init__()
        self.sizes, self.held, self.peak = {}, 0, 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        if arguments and getattr(arguments[0], "is_meta", False):
            source = arguments[0]
            if operation is aten._local_scalar_dense.default:
                return 1.0 if source.is_floating_point() else True
            if operation is aten._to_copy.default and options.get("device") == torch.device("cpu"):
                return torch.empty(source.shape, dtype=source.dtype)
            if operation is aten._fused_adamw_.default:  # It works in place.
                return None
        result = operation(*arguments, **options)
        for tensor in tree_leaves(result):
            if getattr(tensor, "is_meta", False):
                self.add(tensor.untyped_storage())
        return result

    def add(self, storage):
        if id(storage) not in self.sizes:
            self.sizes[id(storage)] = storage.nbytes()
            self.held += storage.nbytes()
            self.peak = max(self.peak, self.held)
            weakref.finalize(storage, self.remove, id(storage))

    def remove(self, name):
        self.held -= self.sizes.pop(name)


def efficient_attention(query, key, value, *, is_causal=False, scale=None, **others):
    attend = aten._scaled_dot_product_efficient_attention
    return attend(query, key, value, None, True, is_causal=is_causal, scale=scale)[0]


def peak_gb(call, *arguments):
    gc.collect()
    with (
        patch("torch.nn.functional.scaled_dot_product_attention", efficient_attention),
        patch("torch.optim.adam._device_dtype_check_for_fused"),
        patch("torch.autocast", lambda *arguments, **options: nullcontext()),
        patch("trainables.training.workers.add_up", stop_after_an_epoch),
        Counter() as counter,
        suppress(Counted),
    ):
        call(*arguments)
    return counter.peak / 1e9


def stop_after_an_epoch(tensor):
    if not tensor.ndim:  # The epoch's loss
        raise Counted
    return tensor


def main(names, folder):
    model = Model(name="clipseg", weights=str(save_full_clipseg(folder / "weights")), size=512)
    problem = small_problem(model=model, train_images=32, pretraining=Pretraining(images=2))
    bench, (*learned, task) = Bench(folder), problem.task_names()
    weights = problem.state_bytes() // 4
    batch = problem.learner(bench.stage(problem, task), {}).batch(torch.arange(16))
    memories = {
        "ewc": {"importance": torch.empty(weights), "anchor": torch.empty(weights)},
        "replay": {**batch, "(lot)": torch.rand(16)},
        "lwf": {"cues": batch["tokens"]},
    }
    memories["pa_ewc"] = memories["ewc"]
    print("| Method | Whole batches | Micro-batches of 8 |")
    for name in names:
        method, row = resolve_name(problem.methods[name])(), []
        needs = method.needs(problem, "fit", task, "train", 43, problem.task_names())
        stage = replace(bench.stage(problem, task, needs=needs), device="meta", learned=learned)
        for size in MICRO_BATCH_SIZES:
            sized = replace(problem, train=Training(epochs=1, micro_batch_size=size))
            fit = replace(stage, problem=sized)
            row.append(peak_gb(method.fit, fit, {}, memories.get(name, {})))
        print(f"| `{name}` | " + " | ".join(f"{gb:.1f} GB" for gb in row) + " |", flush=True)
        if name == "ewc":  # The other consolidations branch on values, which there are none of.
            gb = peak_gb(replace(method, fisher_samples=2).consolidate, stage, {}, {})
            print(f"| Its Fisher | {gb:.1f} GB | {gb:.1f} GB |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or METHODS, Path(scratch))
