"""Reading what other programs write."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.program_logs import ROWS, avalanche_table, avalanche_text, mammoth, pycil
from trainables import SEEN, InputError, Order, read_runs

NAN = np.nan
MATRIX = [[NAN] * 3, [90, NAN, NAN], [60, 80, NAN], [30, 50, 70]]
SQUARE = pd.DataFrame(MATRIX[1:])


@pytest.fixture
def read(tmp_path):
    def runs(text, name="log.txt", reader=""):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text))
        return read_runs(path, reader)

    return runs


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps({"accuracy": SQUARE.fillna(0).to_numpy().tolist(), "seconds": 3, "lr": [1]}),
        "90\n60,80\n30,50,70\n",
        "9.0e+01 0 0\n6.0e+01  80 0\n30 50 70\n",
        "Results\r\n\r\n90,0%;;\r\n60;80;\r\n30;50;70\r\n",
        "step,task 1,task 2,task 3\n1,90\n2,60,80\n3,30,50,70\n",
        SQUARE.to_csv(),
        SQUARE.to_csv(index=False, sep="\t"),
        mammoth(),
        avalanche_table(ROWS),
        avalanche_text(ROWS, [1, 2, 3]),
        avalanche_text(ROWS, [1, 2, 3], is_interactive=True),
    ],
)
def test_every_shape_gives_the_same_matrix(read, text):
    [run] = read(text)
    assert [*run.matrices] == ["accuracy"]
    assert_array_equal(run.matrices["accuracy"], MATRIX)
    run.check_order(Order(["0&1", "2&3", "4&5"]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "no matrix"),
        ({"accuracy": [90, 80]}, "no matrix"),
        ('{"accuracy": [[90], ', "not valid JSON"),
        ([[90], [60], [30, 50, 70]], "after step 2"),
        ([[90, 0, 0], [60, 80, 0]], "2 rows for 3 steps"),
        ([[90], [60, 80], [60, 80]], "3 rows for 2 steps"),
        ("a,b,c\n90\n60,80\n", "2 rows for 3 steps"),
        ("90,0\n60,80\n30,50\n", "3 rows of 2 scores"),
        (",0,1\n0,90,9\n1,60,80\n2,30,50\n", "3 rows of 2 scores"),
        ([[90], [60, "80"]], "'80', which is not a number"),
        (SQUARE.T.to_csv(), "a row for each task"),
        (SQUARE.T.fillna(0).to_numpy().tolist(), "a row for each task"),
        ({"accuracy": ROWS, "order": ["a", "b", "a"]}, "each class or task"),
        ({"accuracy": ROWS, "items": [5, 5]}, "each of 3 steps"),
        (mammoth()[:-80], "cut short"),
        (mammoth(stop_after=3), "no whole run"),
        (mammoth(eval_future=True), "--eval_future"),
        (pycil(np.ones((3, 6)), np.ones(6), [2] * 3, done=2), "2 steps. Expected 3"),
        (pycil(np.ones((3, 6)), np.ones(6), [2] * 3, done=0), "no scores"),
        (avalanche_table([[1, 0, 0], [1, 1, 0]]), "learns 2 experiences and scores 3"),
        (avalanche_table(ROWS) + "0,2,0.5,0,0\n", "line 8 repeats"),
        (2 * avalanche_text(ROWS, [1, 2, 3]), "one run in a file"),
        (2 * avalanche_text(ROWS, [1, 2, 3], is_interactive=True), "one whole run"),
    ],
)
def test_a_bad_matrix_is_refused_with_its_file_and_what_was_expected(read, text, expected):
    with pytest.raises(InputError, match=rf"log\.txt.*{expected}"):
        read(text)


def test_a_plain_matrix_may_have_splits_an_untrained_row_and_an_order(read):
    rows = [[7, 2], [90, 0], [60, 80]]
    val, test = read({"order": [[3, 0], [1]], "seed": 0, "val": {"f1": rows}, "test": {"f1": rows}})
    assert (val.split, test.split, test.seed, test.sizes) == ("val", "test", "0", [2, 1])
    assert_array_equal(test.matrices["f1"], rows)
    test.check_order(Order(["0&3", "1"]))
    for order in (["0&1", "3"], ["0", "1&3"], ["0", "3", "1"]):
        with pytest.raises(InputError, match=r"log\.txt"):
            test.check_order(Order(order))
    assert read(",b,a\nafter b,90\nafter a,60,80\n")[0].order == ["b", "a"]
    assert_array_equal(
        read("Untrained,7,2\n1,90,0\n2,60,80\n", "a.csv")[0].matrices["accuracy"], rows
    )


def test_a_users_reader_is_one_function(read, tmp_path):
    def mine(path):
        return {"f1": np.loadtxt(path), "seed": np.int64(3), "seen": {"f1": (1, 2.5)}}

    [run] = read("1 0\n2 3\n", reader=mine)
    assert run.seed == "3"
    assert [*run.scores(Order("ab"))][-2:] == [(1, SEEN, "f1", 1), (2, SEEN, "f1", 2.5)]
    with pytest.raises(InputError, match=r"log\.txt: mine cannot read it: ValueError"):
        read("one", reader=mine)
    with pytest.raises(InputError, match=r"no file .*absent"):
        read_runs(tmp_path / "absent")


def test_mammoth_relabels_classes_and_only_if_it_permutes_them(read):
    labels = np.random.RandomState(0).permutation(99)  # Its repr takes several lines.
    text = mammoth(permute_classes=True, class_order=labels, num_classes=99)
    permuted, plain = read(text + mammoth(class_order=[5, 4, 3, 2, 1, 0], seed=None))
    assert labels[[*map(int, permuted.order)]].tolist() == [*range(99)]
    assert (permuted.method, permuted.dataset, permuted.seed) == ("er", "seq-mnist", "1")
    assert (plain.order, plain.sizes, plain.seed) == ([*"012345"], [2] * 3, "0a1b2c3d")


def test_mammoths_further_rows_are_not_taken_for_steps(read):
    during = [[1.0], ROWS[0], [1.0] * 2, ROWS[1], [1.0] * 3, ROWS[2]]
    [run] = read(mammoth(during, eval_epochs=1))
    assert_array_equal(run.matrices["accuracy"], MATRIX)
    for text in (mammoth([*ROWS, [3.0] * 3]), mammoth([*during, [3.0] * 3], eval_epochs=1)):
        val, test = read(text)
        assert (val.split, test.split) == ("val", "test")
        assert_array_equal(val.matrices["accuracy"], MATRIX)
        assert_array_equal(test.seen["accuracy"], [NAN, NAN, NAN, 3])


def test_mammoths_other_settings(read):
    [told] = read(mammoth(), "task-il/seq-mnist/er/logs.pyd")
    assert [*told.matrices] == ["accuracy_task_il"]
    [domains] = read(mammoth(has_cells=False))
    assert_array_equal(domains.seen["accuracy"], [NAN, 90, 70, 50])


@pytest.mark.parametrize(
    ("sizes", "is_balanced", "known"),
    [([10] * 3, False, 6), ([20, 10, 10], True, 6), ([20, 10, 10], False, 5), ([5] * 3, True, 4)],
)
def test_pycils_blocks_of_ten_give_only_the_cells_that_they_fix(read, sizes, is_balanced, known):
    random, ends = np.random.default_rng(0), np.cumsum(sizes)
    items = np.full(ends[-1], 100) if is_balanced else np.arange(ends[-1]) * 20 + 100
    right = random.integers(100, size=(3, ends[-1]))
    [run] = read(pycil(right, items, sizes, done=1, lr=9) + pycil(right, items, sizes))
    starts = ends - sizes
    truth = 100 * np.add.reduceat(right, starts, axis=1) / np.add.reduceat(items, starts)
    cells = run.matrices["accuracy"][1:]
    assert np.isfinite(cells).sum() == known
    assert_allclose(cells[np.isfinite(cells)], truth[np.isfinite(cells)], atol=0.01)
    assert run.seen["accuracy"][-1] == round(100 * right[-1].sum() / items.sum(), 2)
    assert run.order == [*map(str, np.random.RandomState(1993).permutation(ends[-1]))]
    assert (run.sizes, run.method, run.seed, run.dataset) == (sizes, "icarl", "1993", "cifar100")


def test_avalanches_stream_counts_only_when_it_is_all_that_was_learned(read):
    [run] = read(avalanche_text([[0.9, 0.1], [0.6, 0.8]], [0.5, 0.75]))
    assert_array_equal(run.seen["accuracy"], [NAN, NAN, 0.75])
    [run] = read(avalanche_text([[0.9], [0.6, 0.8]], [0.9, 0.75]))
    assert_array_equal(run.seen["accuracy"], [NAN, 0.9, 0.75])
    [turned] = read(avalanche_table([[0.2, 0.3], [0.1, 0.9], [0.8, 0.6]], ["None", 1, 0]))
    assert_array_equal(turned.matrices["accuracy"], [[0.3, 0.2], [0.9, 0.1], [0.6, 0.8]])
