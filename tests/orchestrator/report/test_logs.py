"""Reports from other programs' logs."""

import json

import numpy as np
import pytest

from tests.program_logs import ROWS, avalanche_table, mammoth, pycil
from tests.scores import flat

pytestmark = pytest.mark.usefixtures("without_figures")
LOWER = [[value - 10 for value in row] for row in ROWS]


@pytest.fixture
def write(tmp_path):
    def files(texts):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))

    return files


def means(done, score="final", by="method", folder="."):
    summary = done.table(f"{folder}/summary")
    return summary[summary.score == score].set_index(by)["mean"].to_dict()


def test_each_data_set_is_ranked_on_its_own_and_by_the_logs_own_scores(report, write):
    items, sizes = np.repeat([90, 10], 5), [5, 5]
    # The first is ahead by items, and the second by classes.
    first, second = (np.tile(items * np.repeat(share, 5), (2, 1)) for share in ([1, 0], [0.8, 0.8]))
    write(
        {
            "logs/a/1.log": pycil(first, items, sizes, model_name="first", dataset="vtab"),
            "logs/b/1.log": pycil(second, items, sizes, model_name="second", dataset="vtab"),
            "logs/b/2.log": pycil(first, items, sizes, model_name="second", dataset="../cub"),
            "logs/notes.txt": "Not a log.",
        }
    )
    done = report("logs=logs")
    assert means(done, folder="benchmarks/vtab") == {"first": 90, "second": 80}
    assert means(done, "average_incremental", folder="benchmarks/vtab") == {
        "first": 95,
        "second": 80,
    }
    assert means(done, folder="benchmarks/___cub") == {"second": 90}
    assert "weighted as the program" in (done.out / "benchmarks/vtab/tables/main.md").read_text()
    assert means(report("logs=logs", "benchmarks=vtab", out="one")) == {"first": 90, "second": 80}


def test_a_method_has_one_label_on_every_data_set(report, write):
    runs = [("a", 0.1), ("a", 0.5), ("b", 0.5)]
    write({"logs.pyd": "".join(mammoth(dataset=name, lr=lr) for name, lr in runs)})
    assert (
        "| er (lr=0.5) | **50.0** | 50.0 |"
        in (report("logs=logs.pyd").out / "tables/main.md").read_text()
    )


def test_settings_are_kept_apart_and_a_later_run_replaces_an_earlier(report, write):
    runs = mammoth([[1.0] * n for n in (1, 2, 3)]) + mammoth() + mammoth(LOWER, lr=0.5, seed=2)
    write({"results/class-il/d/er/logs.pyd": runs, "results/task-il/d/er/logs.pyd": mammoth(LOWER)})
    done = report("logs=results")
    assert means(done, by="lr") == {0.1: 50, 0.5: 40}
    assert "later run" in done.said
    assert means(report("logs=results", "ignore=lr", out="pooled")) == {"er": 45}
    assert means(report("logs=results/task-il", out="told")) == {"er": 40}


@pytest.mark.parametrize("permutes", [False, True])
def test_seeds_give_an_interval_whether_or_not_they_change_the_order(report, write, permutes):
    runs = [
        mammoth(
            [[value + seed for value in row] for row in ROWS],
            seed=seed,
            permute_classes=permutes,
            class_order=np.roll(range(6), seed),
        )
        for seed in range(5)
    ]
    write({"logs.pyd": "".join(runs)})
    final = report("logs=logs.pyd").table("summary").iloc[0]
    assert (final["mean"], final.orders) == (52, 5 if permutes else 1)
    assert final.low < 51 < 53 < final.high


def test_paths_say_what_the_logs_do_not(report, write):
    write(
        {
            "runs/er_ace_1/csvlogs/eval_results.csv": avalanche_table(ROWS),
            "runs/er_ace_2/csvlogs/eval_results.csv": avalanche_table(LOWER),
            "runs/mine_1/scores.json": {"accuracy": ROWS},
        }
    )
    assert "does not name its method" in report("logs=runs").said
    assert "er_ace_2/csvlogs/eval_results.csv give different" in report("logs=runs/{method}_*").said
    assert means(report("logs=runs/{method}_{seed}")) == {"er_ace": 45, "mine": 50}
    write({"runs/mine_2/scores.json": {"accuracy": ROWS[:2]}})
    assert "mine_2/scores.json has scores for 2 steps" in report("logs=runs/{method}_{seed}").said


def test_steps_weigh_by_items_only_if_they_do_in_every_log(report, write):
    write({"a.json": {"accuracy": ROWS, "items": [1, 1, 2]}, "b.json": ROWS})
    assert "cannot be ranked together" in report("logs={method}.json").said
    done = report("logs=a.json")
    assert means(done) == {"a": 55}
    assert "by their test items" in (done.out / "tables/main.md").read_text()


def test_a_users_reader_and_a_log_of_means_alone(report, write):
    reader = "def read(path):\n    return {'seen': {'f1': [*map(float, path.read_text().split())]}}"
    write({"own_reader.py": reader, "runs/a.txt": "90 70", "runs/b.txt": "80 75"})
    done = report("logs=runs/{method}.txt", "format=own_reader.py:read")
    assert means(done) == {"a": 70, "b": 75}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["logs=absent"], "found no log"),
        (["scores=runs"], "use logs="),
        (["logs=runs", "format=mamoth"], "Did you mean 'mammoth'"),
        (["logs=runs", "benchmarks=c"], "unknown benchmark 'c'"),
        (["logs=runs", "baselines=ewc"], "unknown baseline"),
    ],
)
def test_mistakes_leave_no_files(report, write, arguments, message):
    runs = mammoth(dataset="a") + mammoth(dataset="a", model="sgd") + mammoth(dataset="b")
    write({"runs/logs.pyd": runs})
    done = report(*arguments)
    assert (done.status, done.out.exists()) == (2, False)
    assert message in done.said


def test_a_table_needs_no_split_or_metric(report):
    table = flat({"a>b": [50]}).drop(columns=["split", "metric"])
    assert [*means(report(table=table)).values()] == [50]
    assert "test loss" in report("metric=loss", table=table, out="named").said.lower()
