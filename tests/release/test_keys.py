"""The keys and sweep ids that the release computed. One that moves costs users their stores."""

import json
import tempfile

import pytest

import orchestrator
from tests.real_data import real_data
from tests.release.projects import (
    IN_THIS_PROCESS,
    OLD_DEMO,
    OLD_ECSA,
    OLD_PROMPTS,
    OLD_VQA,
    RECORDED,
)
from tests.sweeps import graph_of

SEGMENTATION_METHODS = (
    "methods=sequential,ewc,self_adaptive_ewc,pa_ewc,lwf,replay,derpp,packnet,individual,joint,"
    "progressive,lora,clip_adapter,zscl,moe_adapters"
)
VQA_METHODS = (
    "methods=ecsa,ecsa_continual,ecsa_no_pkc,ecsa_no_csdm,ecsa_no_debias,majority,"
    "question_lookup,neighbour_vote,sequential,ewc,self_adaptive_ewc"
)
# No order here is alphabetical, because some methods sort their prefixes.
DEMO = f"{OLD_DEMO} seeds=43 tasks=generated_polyp,generated_xray"
ONE_RUN = f"{DEMO} orders=generated_xray>generated_polyp methods=ewc"
VQA_DEMO = "study=vqa_demo tasks=generated_colour,generated_size"
SCRIPT = "problem=script.py orders=c>a>b"

SWEEPS = {
    "generated segmentation": f"{ONE_RUN} {SEGMENTATION_METHODS}",
    "segmentation of files": (
        f"study=segmentation.yaml {OLD_PROMPTS} orders=png>nifti>jpeg {SEGMENTATION_METHODS}"
    ),
    "generated VQA": f"{VQA_DEMO} orders=generated_size>generated_colour {VQA_METHODS} {OLD_ECSA}",
    "VQA of files": f"study=vqa.yaml orders=size>place>colour {VQA_METHODS} {OLD_ECSA}",
    "built-in settings": (
        f"{ONE_RUN} methods=pa_ewc w_ewc=1 pa_ewc.fisher_samples=8 pa_ewc.groups=modules "
        "train.lr=1e-3 train.patience=2 precision=bfloat16 model.widths=4,8 prompts.tier=visual "
        "prompts.eval=basic pretraining.epochs=1"
    ),
    "unshared": f"{ONE_RUN} share=false",
    "a user's method": f"{ONE_RUN} methods=classes.py:Anchor strength=1",
    "a user's problem": "problem=classes.py:Counting orders=c>a>b step=2 offset=1 direction=max",
    "a user's model": f"{ONE_RUN} model.name=classes.py:OneLayer model.options.kernel=5",
    "a user's metric": f"{ONE_RUN} metrics=classes.py:tensors",
    "a script": SCRIPT,
    "a script with a folder of data": f"{SCRIPT} data_root=numbers",
    "a script with one file of data": f"{SCRIPT} data_root=numbers/a.txt",
    "a script with no TASKS": "problem=noisy.py tasks=1,2 orders=2>1",
    "a script under two names": f"{SCRIPT} define.naive=script methods=script,naive naive.lr=1",
    "a script's settings as arguments": (
        f"{SCRIPT} lr=1e-3 epochs=3 double=true name=Run_A widths=16,32 rates=[0.5,1] limit=5 "
        "logs=elsewhere/logs steps=20 decay=0.25 bonus=1"
    ),
    "a script's settings in YAML": "study=script.yaml orders=c>a>b",
    "a script's settings in YAML, with data": "study=script.yaml orders=c>a>b data_root=numbers",
    "a whole number for a script's float": f"{SCRIPT} lr=1 decay=2",
    "a fraction for a script's None": f"{SCRIPT} limit=0.5",
    "text for a script's None": f"{SCRIPT} limit=auto",
    "a truth value for a script's None": f"{SCRIPT} limit=false",
}
# These get no id: that takes a plan, which would load the stand-in for CLIPSeg, or need a GPU.
GRAPHS = {
    "CLIPSeg": (f"{ONE_RUN} model.name=clipseg model.weights=models/vision", {}),
    "on a GPU, with four threads": (ONE_RUN, {"device": "cuda", "threads": 4}),
}
# An id covers every run's last key and every evaluation. It names the results folder.
IDS = {
    "all orders": OLD_DEMO,
    "a sample": f"{OLD_DEMO} orders=paper+sample:3 order_seed=1",
    "a Williams design": f"{OLD_DEMO} orders=williams",
    "restricted orders": f"{OLD_DEMO} restrict.first=generated_xray",
    "a budget of trainings": f"{OLD_DEMO} budget=100",
    "a budget of time": f"{OLD_DEMO} budget=2h",
    "a stopping rule": f"{OLD_DEMO} until.width=2",
    "an order search": f"{OLD_DEMO} orders=search budget=200",
    "a search, one setting at a time": f"{DEMO} space=pa_ewc_sensitivity orders=all",
    "a search by TPE": f"{DEMO} space=pa_ewc_tpe",
    "a search of a script's grid": (
        "problem=script.py space.mode=grid space.settings.lr=[0.1,1] space.settings.epochs=1,2"
    ),
}
ON_REAL_DATA = {
    "seg": f"study=seg_cpu {OLD_PROMPTS} orders=paper",
    "vqa": (
        "study=vqa_cpu orders=paper model.vision=models/vision model.language=models/language "
        f"model.referee=models/referee {OLD_ECSA} {OLD_VQA}"
    ),
}
CORRECTED = {"derpp"}
"""Methods whose numbers have been corrected since. The id of a sweep that runs one has moved."""
ADVICE = (
    "The release's stores would be computed again. Only a change that corrects these very numbers "
    "may do that: see tests/release/record.py."
)


def keys_of(command, **compute):
    """The keys of the preparations, and of each method's stages and evaluations."""
    graph = graph_of(*command.split(), **compute)
    keys = {"(prepared)": set(graph.preparations)}
    for run in graph.runs:
        of_method = keys.setdefault(run.method, set())
        of_method.update(node.key for node in run.nodes())
        for state, evaluations in run.steps:
            of_method.add(state.key)
            of_method.update(f"{one.task}/{one.split} {one.key}" for one in evaluations)
    return {name: sorted(found) for name, found in keys.items()}


def id_of(command, *more):
    with tempfile.TemporaryDirectory() as out:
        arguments = [*command.split(), *more, *IN_THIS_PROCESS, "dry_run=true", f"out={out}"]
        return orchestrator.run(None, *arguments).plan["sweep"]


def id_on_real_data(name):
    return id_of(ON_REAL_DATA[name], f"data_root={real_data(name)}")


@pytest.fixture(scope="module")
def released():
    return json.loads((RECORDED / "keys.json").read_text())


@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweep_has_its_released_keys_and_id(project, released, name):
    today, recorded = keys_of(SWEEPS[name]), released["keys"][name]
    assert today.keys() == recorded.keys()
    moved = {method for method in today if today[method] != recorded[method]}
    assert moved == CORRECTED & today.keys(), ADVICE
    if not moved:
        assert id_of(SWEEPS[name]) == released["ids"][name], ADVICE


def test_of_the_vqa_methods_only_those_that_retrieve_with_ecsa_have_new_keys(project, released):
    today = keys_of(SWEEPS["generated VQA"].replace(OLD_ECSA, ""))
    moved = {name for name in today if today[name] != released["keys"]["generated VQA"][name]}
    assert moved == {"ecsa", "ecsa_continual", "ecsa_no_csdm", "ecsa_no_debias"}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_has_its_released_keys(project, released, name):
    command, compute = GRAPHS[name]
    assert keys_of(command, **compute) == released["keys"][name], ADVICE


@pytest.mark.parametrize("name", IDS)
def test_a_choice_of_runs_has_its_released_id(project, released, name):
    assert id_of(IDS[name]) == released["ids"][name], ADVICE


@pytest.mark.parametrize("name", ON_REAL_DATA)
def test_a_study_of_real_data_has_its_released_id(project, released, name):
    assert id_on_real_data(name) == released["ids"][name], ADVICE
