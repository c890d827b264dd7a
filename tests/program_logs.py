"""Outputs in the shapes that Mammoth, PyCIL and Avalanche write, from numbers of our own."""

import numpy as np

ROWS = [[90.0], [60.0, 80.0], [30.0, 50.0, 70.0]]


def mammoth(rows=ROWS, has_cells=True, **arguments):
    """One run's line, as NumPy 2 writes it."""
    record = {"seed": 1, "dataset": "seq-mnist", "model": "er", "lr": 0.1, "lr_milestones": [1, 2]}
    record |= {"transform": print, "permute_classes": False, "num_classes": 6}
    record |= {"conf_jobnum": "0a1b2c3d-4e5f", "stop_after": None, **arguments}
    record |= {f"accmean_task{step}": np.mean(row) for step, row in enumerate(rows, 1)}
    for step, row in enumerate(rows if has_cells else [], 1):
        record |= {f"accuracy_{at}_task{step}": value for at, value in enumerate(row, 1)}
    return f"{record | {'gpu_memory_usage': [{0: 5.0}], 'forgetting': None}}\n"


def pycil(right, items, sizes, block=10, done=None, **arguments):
    """`right` is [step, class]: how many of each class's `items` are right. Classes are in turn."""
    given = {"config": "a.json", "dataset": "cifar100", "model_name": "icarl", "seed": 1993}
    given |= {"init_cls": sizes[0], "increment": sizes[1], **arguments}
    order = np.random.RandomState(given["seed"]).permutation(sum(sizes)).tolist()
    lines = [f"[trainer.py] => {name}: {value}" for name, value in given.items()]
    lines.append(f"[data_manager.py] => {order}")
    for hits, end, size in [*zip(right, np.cumsum(sizes), sizes, strict=True)][:done]:
        spans = {
            f"{at:02}-{at + block - 1:02}": (at, at + block) for at in range(0, end - 1, block)
        }
        spans = {"total": (0, end), **spans, "old": (0, end - size), "new": (end - size, end)}
        row = {
            name: np.around(100 * hits[:end][a:b].sum() / items[:end][a:b].sum(), 2) if b else 0
            for name, (a, b) in spans.items()
        }
        lines += ["[trainer.py] => All params: 9", "[icarl.py] => lr: 0.1"]
        lines += [f"[trainer.py] => CNN: {row}", "[trainer.py] => CNN top1 curve: [1.0]\n"]
    return "".join(f"2025-01-01 10:00:00,000 {line}\n" for line in lines)


def avalanche_table(rows, trained=None):
    lines = ["eval_exp,training_exp,eval_accuracy,eval_loss,forgetting"]
    for learned, row in zip(trained or range(len(rows)), rows, strict=True):
        lines += [f"{at},{learned},{value:.4f},0,0" for at, value in enumerate(row)]
    return "\n".join(lines) + "\n"


def avalanche_text(rows, totals, is_interactive=False):
    name, lines = "\tTop1_Acc_{}/eval_phase/{}_stream/Task000{} = {:.4f}".format, []
    for step, (row, total) in enumerate(zip(rows, totals, strict=True)):
        lines.append("-- >> Start of training phase << --")
        if step:  # With eval_every, the last step's model is scored again before training.
            again = rows[step - 1][0]
            lines += ["-- >> Start of eval phase << --", name("Exp", "test", "/Exp000", again)]
        if not is_interactive:
            lines.append(f"-- Starting training on experience {step} (Task 0) from train stream --")
        lines += ["-- >> Start of eval phase << --", name("Exp", "test", "/Exp000", 0.01)]
        lines.append(name("Stream", "test", "", 0.01))
        lines += ["-- >> End of training phase << --", "-- >> Start of eval phase << --"]
        lines += [name("Exp", "test", f"/Exp{at:03}", value) for at, value in enumerate(row)]
        lines += [name("Stream", "test", "", total), name("Exp", "train", "/Exp000", 1)]
    return "\n".join(lines) + "\n"
