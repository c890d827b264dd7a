"""How many trainings of `seg_dino` one GPU should run at once.

    python -m benchmarks.gpu_sharing

It needs a GPU and 16 cores. Each worker is a process that repeats one training of the study's size,
on the features that a random encoder of DINOv2-small's width gives for generated images.
"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

from tests.trainables.bench import POLYP, Bench, small_problem
from trainables import Sequential, Training, make_deterministic
from trainables.segmentation.settings import Model, Prompts
from trainables.vqa.generated import word_tokenizer

SHARINGS = [("cuda", 1), ("cuda", 2), ("cuda", 4), ("cuda", 8), ("cuda", 16), ("cpu", 16)]
SECONDS = 5


def problem_in(folder):
    return small_problem(
        model=Model(name="frozen", size=168, vision=f"{folder}/vision", text=f"{folder}/text"),
        prompts=Prompts(tier="comprehensive", basic_share=0.5),
        train=Training(epochs=12, batch_size=16, lr=0.006),
        train_images=280,
    )


def save_encoders(folder):
    sizes = {"hidden_size": 384, "num_hidden_layers": 2, "num_attention_heads": 6}
    vision = transformers.ViTConfig(**sizes, patch_size=14, image_size=168)
    transformers.ViTModel(vision).save_pretrained(folder / "vision")
    (folder / "vision" / "preprocessor_config.json").write_text("{}")
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(folder / "text")
    word_tokenizer().save_pretrained(folder / "text")


def work(rank, folder, sharings, together, rates):
    make_deterministic(threads=1)
    problem, method = problem_in(folder), Sequential()
    stages = {device: Bench(folder, device).stage(problem, POLYP) for device, _ in sharings}
    for stage in stages.values():
        method.fit(stage, {}, {})
    for device, workers in sharings:
        together.wait()
        began, trainings = time.perf_counter(), 0
        while rank < workers and time.perf_counter() < began + SECONDS:
            method.fit(stages[device], {}, {})
            trainings += 1
        rates.put(60 * trainings / (time.perf_counter() - began))
        together.wait()


def main(folder, sharings):
    save_encoders(folder)
    Bench(folder).stage(problem_in(folder), POLYP)
    spawning, count = multiprocessing.get_context("spawn"), max(n for _, n in sharings)
    shared = (folder, sharings, spawning.Barrier(count), rates := spawning.Queue())
    for rank in range(count):
        spawning.Process(target=work, args=(rank, *shared), daemon=True).start()
    print("| Device | Workers | Trainings a minute |")
    for device, workers in sharings:
        rate = sum(rates.get(timeout=300) for _ in range(count))
        print(f"| {device} | {workers} | {rate:.0f} |", flush=True)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), SHARINGS)
