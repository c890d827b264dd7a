"""A program that does not repeat itself: no run may rest on two models of one stage."""

import shutil
from pathlib import Path

import pytest

import orchestrator
from orchestrator.store.__main__ import main as store_command
from tests.orchestrator.commands.test_command_inputs import FROM_CHECKPOINT
from tests.sweeps import start
from trainables import InputError

pytestmark = pytest.mark.without_report

# The first task draws a score, and the later ones inherit it. So nothing is ever forgotten.
DRAWS = 'if [ -n "$1" ]; then cp "$1/n" "$4"; else od -An -N3 -tu4 /dev/urandom > "$4/n"; fi'


def forgets(swept):
    assert swept.status == 0, swept.said
    return bool(swept.table("runs").forgetting.abs().max())


def test_eviction_spares_what_the_sweep_still_needs(project, sweep):
    swept = sweep(project(DRAWS, FROM_CHECKPOINT), "store.max_gb=0")
    assert (forgets(swept), "repeated" in swept.said) == (False, False)


def test_what_came_from_a_lost_model_is_trained_anew(project, sweep):
    study = project(DRAWS, FROM_CHECKPOINT)
    first = sweep(study, "orders=a>b>c,b>a>c", "store.max_gb=0")
    stopped = sweep(study, "orders=a>b>c,b>a>c,a>c>b")
    assert (stopped.status, "gave another model" in stopped.said) == (2, True), stopped.said
    with pytest.raises(InputError, match="would give another"):
        orchestrator.Results(first.out).model("train", "a>b>c", 43)
    again = sweep(study, "orders=a>b>c,b>a>c,a>c>b", "store.max_gb=0")
    assert (forgets(again), again.plan["trainings_to_run"]) == (False, 5)
    assert len([*Path("store/superseded").glob("*.scores.*")]) == 3
    assert {file.name[:7] for file in Path("store/checkpoints").iterdir()} >= {"fit-1-a"}


def test_a_checkpoint_that_differs_only_by_a_time_is_accepted_again(project, sweep):
    study = project('date +%N > "$4/time"', orders=["a>b>c", "a>c>b"])
    sweep(study, "orders=a>b>c", "store.max_gb=0")
    again = sweep(study)
    assert (again.status, again.scores) == (0, sweep(study, "store=other").scores), again.said


def test_two_sweeps_that_share_a_store_share_their_models(project, sweep, tmp_path):
    waits = (
        "mkdir -p ../met; touch ../met/$$; until [ $(ls ../met | wc -l) -gt 1 ]; do sleep .1; done"
    )
    study = project(
        f"{waits}; {DRAWS}", FROM_CHECKPOINT, ignore_changes=["../met"], tasks=["a", "b"]
    )
    other = start(tmp_path, study, "out=other")
    ours = sweep(study)
    said = other.communicate(timeout=200)[0]
    assert (forgets(ours), other.returncode) == (False, 0), said
    assert ours.scores == Path("other/scores.csv").read_text()


def test_merging_joins_no_two_lineages_and_neither_does_copying(project, sweep):
    study = project(DRAWS, FROM_CHECKPOINT)
    sweep(study, "orders=a>b>c"), sweep(study, "orders=a>c>b,b>a>c", "store=other")
    shutil.copytree("other", "copied"), shutil.copytree("store", "copied", dirs_exist_ok=True)
    store_command(["merge", "store=store", "from=other", "conflicts=keep"])
    for store in ("store", "copied"):
        merged = sweep(study, "orders=a>b>c,a>c>b,b>a>c", f"store={store}")
        assert (forgets(merged), merged.plan["trainings_to_run"]) == (False, 2)


def test_a_timeout_does_not_count_the_training_of_a_lost_parent(project, sweep):
    evicts = 'sleep 1; [ "$2" != c ] || [ -e ../done ] || rm ../store/checkpoints/*; '
    study = project(evicts + '[ "$2" != c ] || touch ../done', ignore_changes=["../done"])
    swept = sweep(study, "orders=a>b>c>d,a>b>d>c", "tasks=a,b,c,d", "timeout=2.8s")
    assert (swept.status, "repeated 2" in swept.said) == (0, True), swept.said
