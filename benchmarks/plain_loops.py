"""python plain_loops.py script|clinc150 [EPOCHS]

The `for` loops that a sweep replaces, on one core. They train and score, and keep nothing.
"""

import sys
from itertools import permutations

import torch
from torch.nn.functional import cross_entropy


def script(epochs):
    """The tutorial's, from the working folder: all 24 orders with three seeds."""
    sys.path.insert(0, ".")
    import digits

    for seed in (1, 2, 3):
        for order in permutations(digits.TASKS):
            torch.manual_seed(seed)
            state = None
            for step, task in enumerate(order, 1):
                state = digits.train(state, task, int(epochs))
                for learned in order[:step]:
                    for split in ("val", "test"):
                        digits.score(state, learned, split)


def clinc150():
    """40 orders with and without replay, on random features of the study's shapes."""
    sizes = {"train": 100, "val": 20, "test": 30}
    features = {split: torch.randn(150, size, 384) for split, size in sizes.items()}

    def items(split, classes):
        return features[split][classes].flatten(0, 1), classes.repeat_interleave(sizes[split])

    def logits(model, inputs, known):
        return model(inputs).where(known, -1e4)

    for replays in (False, True) * 40:
        model, groups = torch.nn.Linear(384, 150), torch.randperm(150).split(15)
        known, stored = torch.zeros(150, dtype=torch.bool), None
        for group in groups:
            known[group] = True
            inputs, labels = items("train", group)
            optimiser = torch.optim.AdamW(model.parameters(), 0.01, fused=True)
            for batch in torch.randperm(len(labels)).split(50):
                loss = cross_entropy(logits(model, inputs[batch], known), labels[batch])
                if stored:
                    old = torch.randperm(300)[:50]
                    loss += cross_entropy(logits(model, stored[0][old], known), stored[1][old])
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            if replays:
                kept = torch.randperm(len(labels))[:300]
                stored = inputs[kept], labels[kept]
            with torch.no_grad():
                for split in ("val", "test"):
                    for inputs, labels in (items(split, scored) for scored in groups):
                        (logits(model, inputs, known).argmax(1) == labels).double().mean().item()


if __name__ == "__main__":
    torch.set_num_threads(1)
    {"script": script, "clinc150": clinc150}[sys.argv[1]](*sys.argv[2:])
