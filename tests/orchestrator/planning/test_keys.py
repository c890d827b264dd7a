"""Which edits change a key, and which do not."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests.sweeps import graph_of
from trainables.methods.ewc import EWC

TASKS = "abc"
STUDY = """
problem: segmentation
methods: [sequential, pa_ewc]
prompts: {tier: adaptive, eval: same}
datasets:
  a: {preset: csv, root: a/pairs.csv, name: spot, foreground: white}
  b: {preset: csv, root: b/pairs.csv, name: spot, foreground: white}
  c: {preset: csv, root: c/pairs.csv, name: spot, foreground: white}
"""


@pytest.fixture
def keys(tmp_path):
    """What every key of a study with three tasks on disk is, by a name that edits leave alone."""
    random = np.random.default_rng(0)
    for task in TASKS:
        (folder := tmp_path / "data" / task).mkdir(parents=True)
        rows = [f"{split}.png,{split}_mask.png,{split}" for split in ("train", "val", "test")]
        (folder / "pairs.csv").write_text("\n".join(["image,mask,split", *rows]))
        for name in ",".join(rows).split(","):
            if name.endswith(".png"):
                Image.fromarray(random.random((8, 8)) < 0.5).save(folder / name)
    (tmp_path / "study.yaml").write_text(STUDY)

    def find(*arguments, **compute):
        study, data = f"study={tmp_path / 'study.yaml'}", f"data_root={tmp_path / 'data'}"
        graph = graph_of(study, data, *arguments, **compute)
        found = {("prepare", each.node.name): key for key, each in graph.preparations.items()}
        for run in graph.runs:
            for step, (state, evaluations) in enumerate(run.steps):
                where = (run.method, run.seed, "".join(run.order[:step]))
                found[("fit", *where)] = state.key
                if state.memory:
                    found[("consolidate", *where[:2], where[2][:-1])] = state.memory.key
                for each in evaluations:
                    found[("score", *where, each.task, each.split)] = state.key + each.key
        return found

    return find


def changed(before, after):
    return {name for name in before if name in after and before[name] != after[name]}


def redraw(file):
    Image.fromarray(np.eye(8, dtype=bool)).save(file)


@pytest.mark.parametrize(
    "edit",
    [
        "orders=williams",
        "tasks=c,a,b",
        "methods=ewc,pa_ewc,sequential",
        "executor=train",
        "store=elsewhere",
        "store.max_gb=1",
        "out=elsewhere",
        "resources.concurrency=1",
        "description=new",
        "mlflow.experiment=new",
        "train.epochs=50",
        "w_ewc=10",
        "ewc.w_ewc=3",
    ],
)
def test_these_change_nothing(keys, edit):
    before, after = keys(), keys(edit)
    assert before.items() <= after.items()


def test_nor_does_moving_the_data(keys, tmp_path):
    shutil.copytree(tmp_path / "data", tmp_path / "moved", copy_function=shutil.copy)
    assert keys(f"data_root={tmp_path / 'moved'}") == keys()


def trained(name):
    return name[0] != "prepare" and name[3] != ""


def after_a_consolidation(name):
    return trained(name) and name[1] == "pa_ewc" and len(name[3]) > 1


def in_or_after_a_consolidation(name):
    return name[0] == "consolidate" or after_a_consolidation(name)


def all_but_decoding(name):
    return name[0] != "prepare" or name[1].endswith("probe")


def all_but_decoding_and_the_start(name):
    return all_but_decoding(name) and name[::3] != ("fit", "")


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        ("w_ewc=3", after_a_consolidation),
        ("alpha_visual=1", in_or_after_a_consolidation),
        ("fisher_scale=1", in_or_after_a_consolidation),
        ("groups=modules", in_or_after_a_consolidation),
        ("train.epochs=3", trained),
        ("train.patience=2", trained),
        ("prompts.eval=basic", lambda name: name[0] == "score"),
        ("train.lr=0.1", all_but_decoding_and_the_start),
        ("prompts.probe_epochs=1", all_but_decoding_and_the_start),
        ("w_dice=1", all_but_decoding_and_the_start),
        ("model.size=32", lambda name: name[::3] != ("fit", "")),
        ("share=false", lambda name: name[0] != "prepare"),
    ],
)
def test_a_setting_changes_exactly_what_depends_on_it(keys, edit, changes):
    before = keys()
    assert changed(before, keys(edit)) == set(filter(changes, before))


@pytest.mark.parametrize("compute", [{"device": "cuda"}, {"threads": 2}])
def test_the_device_and_the_threads_count(keys, compute):
    before = keys()
    assert changed(before, keys(**compute)) == set(filter(all_but_decoding, before))


def test_seeds_share_only_the_decoded_images(keys):
    first, second = keys("seeds=1"), keys("seeds=2")
    shared = {name for name, key in first.items() if key in set(second.values())}
    assert shared == {name for name in first if not all_but_decoding(name)}


def test_a_test_mask_changes_its_own_scores_only(keys, tmp_path):
    before = keys()
    redraw(tmp_path / "data" / "b" / "test_mask.png")
    expected = {name for name in before if name[-2:] == ("b", "test")} | {("prepare", "b/test")}
    assert changed(before, keys()) == expected


def test_a_training_mask_changes_what_learned_it_and_what_read_its_prompts(keys, tmp_path):
    before = keys("prompts.tier=visual")
    redraw(tmp_path / "data" / "b" / "train_mask.png")
    learned_it = {name for name in before if trained(name) and "b" in name[3]}
    # C_max is a maximum over the prompts of every task, and those are measured from the masks.
    read_it = set(filter(in_or_after_a_consolidation, before))
    expected = learned_it | read_it | {("prepare", "b/train")}
    assert changed(before, keys("prompts.tier=visual")) == expected


def test_another_task_changes_only_what_reads_c_max(keys):
    two, three = keys("tasks=a,b"), keys()
    assert changed(two, three) == set(filter(in_or_after_a_consolidation, two))


def test_the_version_of_a_base_class_counts(keys, monkeypatch):
    before = keys()
    monkeypatch.setattr(EWC, "version", 99)
    assert changed(before, keys()) == set(filter(in_or_after_a_consolidation, before))
