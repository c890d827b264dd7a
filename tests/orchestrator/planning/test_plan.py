import shutil

import pytest

from tests.release.projects import OLD_DEMO
from tests.sweeps import SMALL_DEMO, TOY

pytestmark = pytest.mark.without_report

FIVE_TASKS = OLD_DEMO


@pytest.mark.parametrize(
    ("arguments", "runs", "trainings", "unshared"),
    [
        ("methods=pa_ewc", 120, 325, 600),
        ("methods=sequential,ewc,pa_ewc", 360, 965, 1800),
        ("methods=pa_ewc share=false", 120, 600, 600),
        ("methods=sequential orders=paper", 5, 24, 25),
    ],
)
def test_a_dry_run_counts_and_trains_nothing(sweep, tmp_path, arguments, runs, trainings, unshared):
    swept = sweep(FIVE_TASKS, "seeds=43", "dry_run=true", *arguments.split())
    expected = {"runs": runs, "trainings": trainings, "trainings_unshared": unshared}
    assert swept.plan.items() >= (expected | {"trainings_cached": 0}).items()
    assert (
        f"trainings  {trainings}; sharing saves {unshared - trainings} of {unshared:,}"
        in swept.said
    )
    assert [each.name for each in tmp_path.iterdir()] == [swept.out.name]


def test_nothing_is_consolidated_at_a_leaf(sweep):
    plan = sweep(FIVE_TASKS, "seeds=43", "methods=ewc", "dry_run=true").plan
    assert plan["consolidations_to_run"] == 325 - 120


def test_a_method_can_declare_prefixes_equivalent(sweep):
    plan = sweep(TOY, "count=5", "methods=frozen", "dry_run=true").plan
    assert (plan["trainings"], plan["states"], plan["trainings_unshared"]) == (5, 80, 120)
    shared, alone = (sweep(TOY, "methods=frozen", f"share={each}") for each in (True, False))
    assert shared.scores == alone.scores


def test_only_what_is_new_is_computed(sweep, tmp_path):
    def fits(*arguments):
        (tmp_path / "journal").write_text("")
        swept = sweep(TOY, *arguments)
        done = (tmp_path / "journal").read_text().split()
        assert len(done) == swept.plan["trainings"] - swept.plan["trainings_cached"]
        return done

    assert fits("methods=plain", "orders=a>b>c") == ["a", "a>b", "a>b>c"]
    assert fits("methods=plain", "orders=a>b>c") == []
    assert fits("methods=plain", "orders=a>b>c,a>c>b") == ["a>c", "a>c>b"]
    assert fits("methods=plain,careful", "orders=a>b>c") == ["a>b", "a>b>c"]
    assert fits("methods=plain", "orders=a>b>c", "seeds=43,44") == ["a", "a>b", "a>b>c"]


def test_an_evicted_ancestor_is_counted_and_trained_again(sweep):
    sweep(TOY, "orders=a>b>c", "store.max_gb=0")
    assert sweep(TOY, "orders=a>b>c").plan["trainings_to_run"] == 0
    plan = sweep(TOY, "methods=plain", "orders=a>c>b").plan
    assert (plan["trainings_to_run"], plan["trainings_evicted"]) == (3, 1)


def test_the_peak_disk_is_close_to_what_is_used(reference):
    store = reference.out.parent / "store"
    used = sum(each.stat().st_size for each in store.rglob("*") if each.is_file())
    assert reference.plan["peak_disk_bytes"] == pytest.approx(used, rel=0.1)


def test_a_state_that_is_only_a_way_to_another_is_not_scored(sweep):
    plan = sweep(TOY, "methods=frozen", "orders=a>c>b", "dry_run=true").plan
    assert (plan["states"], plan["states_to_score"]) == (4, 4)  # a>b is built; step 0 is scored.


def test_a_runs_cost_is_that_of_all_its_trainings_although_they_are_shared(sweep):
    quick = ["executor=inline", "mlflow.enabled=false", "train.epochs=1", "prompts.tier=basic"]
    swept = sweep(FIVE_TASKS, "methods=individual,lora", "seeds=43", "orders=sample:3", *quick)
    assert "The model is not pretrained" in swept.said
    stages, costs = swept.table("stages"), swept.table("costs").set_index("method")
    apart = stages[(stages.name == "individual") & stages.epochs.notna()]
    assert len(apart) == 5
    assert (costs.seconds["individual"] > apart.seconds.sum()).all()
    assert {*costs.parameters["individual"]} == {5 * apart.parameters.max()}


def test_baselines_share_what_their_results_allow(sweep):
    def trainings(methods):
        return sweep(FIVE_TASKS, f"methods={methods}", "seeds=43", "dry_run=true").plan["trainings"]

    assert trainings("individual") == 5
    assert trainings("joint") == 2**5 - 1
    assert trainings("sequential,individual") == 325
    assert trainings("sequential,lwf,replay,progressive") == 5 + 4 * 320


def test_the_changed_line_names_every_setting(sweep, reference):
    shutil.copytree(reference.out.parent / "store/studies", "store/studies")
    shutil.copy(reference.out.parent / "store/store.json", "store")
    changes = [
        *("train.optimizer=sgd", "train.momentum=0.5", "train.epochs=3", "train.batch_size=3"),
        *("train.lr=0.5", "train.weight_decay=0.5", "w_ewc=7"),
    ]
    said = sweep(*SMALL_DEMO, *changes, "executor=inline", "dry_run=true").said
    line = said.partition("  changed  ")[2].partition("\n")[0]
    assert [change for change in changes if f"{change.partition('=')[0]} (was" not in line] == []
