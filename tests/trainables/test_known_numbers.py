"""A stored result is reused while the `version` of the code behind it stands. These guard that.

known_numbers.json holds what tiny sweeps gave, under the versions of the problem and of the method.
After raising a version, add its numbers:

    python -m tests.trainables.test_known_numbers

That never replaces a version's numbers. They are taken from the code, not worked out: the other
tests say whether they are right.
"""

import json
import os
import tempfile
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import pytest

import orchestrator
import trainables
from tests.release.projects import IN_THIS_PROCESS, OLD_DEMO, OLD_ECSA, copy_project
from tests.shortcuts import leave_out_report
from tests.sweeps import graph_of
from tests.tiny_clipseg import save_tiny_clipseg

TABLE = Path(__file__).with_name("known_numbers.json")
HELD_OUT_LOSS = f"metrics={Path(__file__).with_name('held_out_loss.py')}:held_out_loss"

# Trainings are short, because a long one would magnify the last bits, in which processors differ.
SHORT = "seeds=43 train.epochs=2 train.batch_size=4 train.lr=0.01"
SEGMENTATION = f"{OLD_DEMO} {SHORT} model.widths=4,4 train_images=10 scoring_images=4"
THREE_TASKS = (
    "tasks=generated_polyp,generated_xray,generated_heart "
    "orders=generated_xray>generated_polyp>generated_heart"
)
THREE_PAIRS = "groups.a=0,1 groups.b=2,3 groups.c=4,5 orders=c>a>b model.hidden=8"
VQA = f"{SHORT} train.lr=0.002 model.image_size=32 model.max_answer_tokens=4"
SWEEPS = {
    "every segmentation method": (
        f"{SEGMENTATION} {THREE_TASKS} prompts.tier=comprehensive "
        "pretraining.epochs=1 pretraining.images=16 buffer=12 "
        # What these two attach starts at zero, and would hardly show after so few steps.
        "progressive.lr_scale=5 progressive.reduction=1 moe_adapters.lr_scale=10"
    ),
    "the other tasks, with adaptive prompts and early stopping": (
        f"{SEGMENTATION} methods=sequential train.patience=1 prompts.probe_epochs=1 "
        "tasks=generated_mole,generated_tumor orders=generated_tumor>generated_mole"
    ),
    "CLIPSeg": (
        f"{SEGMENTATION} {THREE_TASKS} methods=sequential train.lr=0.001 prompts.tier=basic "
        "model.name=clipseg model.weights=clipseg model.size=48 train_images=4"
    ),
    "a frozen encoder": (
        f"{SEGMENTATION} {THREE_TASKS} methods=mean_mask,pa_ewc,lwf,derpp,progressive buffer=12 "
        "model.name=frozen model.size=32 model.vision=vision model.text=referee "
        "prompts.tier=comprehensive prompts.eval=name"
    ),
    "pictures from files": (
        f"study=segmentation.yaml {SHORT} methods=sequential orders=png>nifti>jpeg "
        "prompts.tier=comprehensive prompts.eval=same"
    ),
    "every VQA method": (
        f"study=vqa_demo {VQA} train_images=12 scoring_images=6 "
        "tasks=generated_colour,generated_place orders=generated_place>generated_colour " + OLD_ECSA
    ),
    "ECSA with fixed keys": (
        f"study=vqa_demo {VQA} train_images=12 scoring_images=6 methods=ecsa,ecsa_continual "
        "tasks=generated_colour,generated_place orders=generated_place>generated_colour "
        "ecsa_continual.keys=first"
    ),
    "questions from files": (
        f"study=vqa.yaml {VQA} methods=ecsa tasks=colour,size orders=size>colour "
        f"model.vision=vision model.language=language model.referee=referee {OLD_ECSA}"
    ),
    "every classification method": (
        f"problem=digits {SHORT} train.batch_size=64 {THREE_PAIRS} fisher_samples=8 buffer=12"
    ),
    "classes of pictures from files": (
        f"problem=classification data_root=pictures/png {SHORT} model.size=4 scenario=task "
        "methods=sequential groups.a=images,masks train.optimizer=sgd train.momentum=0.9"
    ),
    "a script": "problem=noisy.py tasks=a,b orders=b>a",
}
UNVERSIONED = {"AddedMetric"}
"""Built-in classes whose `version` is in no key."""
OF_PROGRAMS = tuple(f"trainables.user_code.{name}" for name in ("command", "baselines", "made"))
"""These only run a user's program, and their own tests check its numbers exactly."""


def arguments_of(name):
    """A sweep that names no method runs all of its problem's, so a new one needs numbers."""
    arguments = [*SWEEPS[name].split(), *IN_THIS_PROCESS]
    problem = graph_of(*arguments, "orders=sample:1").study.problem
    if "methods=" not in SWEEPS[name]:
        arguments.append(f"methods={','.join(problem.methods)}")
    return (
        [*arguments, HELD_OUT_LOSS]
        if problem.metric == "dice" or "groups." in SWEEPS[name]
        else arguments
    )


def make_models(name):
    if "model.weights=clipseg" in SWEEPS[name]:
        save_tiny_clipseg(Path("clipseg"))
    if "model.vision=vision" in SWEEPS[name]:
        generated = graph_of("study=vqa_demo", "orders=sample:1").study.problem
        for role in ("vision", "language", "referee"):
            if f"={role}" in SWEEPS[name]:
                Path(role).mkdir()
                generated.backbone(role).run(None, Path(role))


def with_versions(cls):
    """Such as `LoRA 2.1`: the class's own version, if it has one, and then those of its bases."""
    versions = [str(vars(base)["version"]) for base in cls.__mro__ if "version" in vars(base)]
    return f"{cls.__name__} {'.'.join(versions)}"


def measure(name):
    """Run a sweep in the working folder. Returns the numbers of each method, by its versions."""
    copy_project(Path.cwd())
    with pytest.MonkeyPatch.context() as meanwhile:
        meanwhile.setattr("trainables.vqa.generated._STEPS", 20)
        leave_out_report(meanwhile.setattr)
        make_models(name)
        arguments = arguments_of(name)
        results = orchestrator.run(None, *arguments, out="out")
    study = graph_of(*arguments).study
    problem = with_versions(type(study.problem))
    return {
        f"{problem}, {with_versions(type(method))}": numbers_of(results, method_name, study)
        for method_name, method in study.methods.items()
    }


def numbers_of(results, method, study):
    scores = results.scores
    final = scores[(scores.method == method) & (scores.step == len(study.tasks))]
    final = final[
        (final.split == "test") & final.metric.isin([study.problem.metric, "held_out_loss"])
    ]
    numbers = {f"{row.metric} on {row.task}": row.value for row in final.itertuples()}

    stages = results.table("stages")
    if "loss" in stages:
        trainings = stages[(stages["name"] == method) & stages.loss.notna()]
        numbers |= {f"loss after {row.prefix}": row.loss for row in trainings.itertuples()}

    if (results.out / "predictions.csv").exists():
        predictions = results.table("predictions")
        found = predictions.evidence[predictions.method == method].map(json.loads)
        distances = [1 - neighbour["similarity"] for row in found for neighbour in row]
        if distances:
            numbers["distance of the neighbours"] = sum(distances) / len(distances)
    return numbers


def about(name, value):
    """Within what another processor can change. Losses were seen to differ by 6 parts a million."""
    if name.startswith("dice"):
        return pytest.approx(value, abs=0.5)  # A pixel of a mask
    if name.startswith("distance"):
        return pytest.approx(value, abs=5e-5)  # A similarity is stored with four decimals.
    return pytest.approx(value, rel=1e-4)


@pytest.mark.parametrize("name", SWEEPS)
def test_numbers_stay_as_they_are_while_the_versions_do(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    known, found = json.loads(TABLE.read_text())[name], measure(name)
    assert found.keys() == known.keys(), f"Add the new class's or version's numbers.\n{__doc__}"
    expected = {
        versions: {number: about(number, value) for number, value in numbers.items()}
        for versions, numbers in known.items()
    }
    assert found == expected, (
        "These results have changed. If that is meant, raise the class's `version`, so that no "
        f"store serves the old results as the new code's.\n{__doc__}"
    )


def subclasses(cls):
    return {cls}.union(*map(subclasses, cls.__subclasses__()))


def test_every_built_in_problem_and_method_has_numbers_or_a_subclass_that_has():
    for module in walk_packages(trainables.__path__, "trainables."):
        if not module.name.startswith("trainables.supervision."):  # These are run as a program.
            import_module(module.name)
    classes = subclasses(trainables.Problem) | subclasses(trainables.Method)
    built_in = {cls for cls in classes if cls.__module__.startswith("trainables.")}
    built_in = {cls for cls in built_in if not cls.__module__.startswith(OF_PROGRAMS)}
    known = {
        versions
        for sweep in json.loads(TABLE.read_text()).values()
        for pair in sweep
        for versions in pair.split(", ")
    }
    covered = {base for cls in built_in if with_versions(cls) in known for base in cls.__mro__}
    assert {cls.__name__ for cls in built_in - covered} == UNVERSIONED


def add_numbers():
    before, table = json.loads(TABLE.read_text()), {}
    for name in SWEEPS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            found = measure(name)
        rounded = json.loads(
            json.dumps(found), parse_float=lambda text: float(f"{float(text):.7g}")
        )
        table[name] = {pair: before.get(name, {}).get(pair, rounded[pair]) for pair in found}
    TABLE.write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    add_numbers()
