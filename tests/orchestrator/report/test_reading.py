import numpy as np
import pandas as pd
import pytest

from orchestrator.results.reading import read_scores, swept_settings, without_repeats
from tests.scores import flat
from trainables import InputError

HEADER = "method,seed,order,step,task,split,metric,value\n"
PLAIN = HEADER + "None,43,01>b,2,01,test,dice,85.5\nNone,43,01>b,2,b,test,dice,\n"
TABLE = flat({"a>b": [1, 2], "b>a": [3, 4]})


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        if isinstance(text, pd.DataFrame):
            text = text.to_csv(index=False)
        (tmp_path / "scores.csv").write_bytes(text.encode(encoding))
        return read_scores(tmp_path / "scores.csv")

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , ").replace(">", " > "),
        "My results,,\n\n" + PLAIN + ",,,,,,,\n" + HEADER,
        PLAIN.replace(HEADER, HEADER.upper()).replace("test", "Test"),
        PLAIN.replace("43", "43.0").replace(",2,", ",2.00,").replace("85.5", "85.5%"),
        PLAIN.replace("dice,\n", "dice,#N/A\n"),
    ],
)
def test_a_table_is_the_same_however_it_was_saved(read, text):
    first, second = read(text).to_numpy().tolist()
    assert first == ["None", "43", "01>b", 2, "01", "test", "dice", 85.5]
    assert np.isnan(second[-1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("85.5", "85,5"), "line 2 has 9 cells.* '5' has no column"),
        (PLAIN.replace("85.5", "85,5,5"), "line 2 has 10 cells"),
        (PLAIN.replace("85.5", "high"), "line 2: the value 'high' is not a number"),
        (PLAIN.replace("85.5", "inf"), "line 2: the value 'inf' is not a number"),
        (PLAIN.replace("dice,\n", 'dice,"1,234"\n'), "line 3: .* a comma, and others a decimal"),
        (PLAIN.replace(",2,b", ",3,b"), "line 3: the step '3'"),
        (PLAIN.replace(",2,b", ",-1,b"), "line 3: the step '-1'"),
        (PLAIN.replace("01>b,2,b", "b>c,2,b"), "line 3: the order 'b>c'"),
        (PLAIN + "Total,,,,,,,85.5\n", "line 4: .* has no seed"),
        (PLAIN.replace("seed", "run"), "no column named 'seed'"),
        (HEADER, "no scores"),
        ("", "empty"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_other_encodings_are_refused(read):
    with pytest.raises(InputError, match="Save it again as UTF-8"):
        read(PLAIN, "utf-16")


def test_settings_are_the_columns_that_tell_rows_apart(read):
    points = [TABLE.assign(lam=lam, tau=tau, theta=0.85) for lam, tau in [(1, 0.1), (2, 0.3)]]
    table = pd.concat([*points, TABLE.assign(method="plain")], ignore_index=True)
    table = table.assign(row=table.index, run_id=table.index // 6, gpu=table.seed)
    assert swept_settings(read(table)) == ["lam", "tau"]


def test_a_run_id_is_not_a_setting(read):
    table = pd.concat([TABLE, TABLE], ignore_index=True)
    with pytest.raises(InputError, match=r"'run_id'.* differs for every run"):
        swept_settings(read(table.assign(run_id=table.index // 6)))


def test_a_score_that_is_repeated_counts_once_and_one_that_differs_is_refused(read):
    again = [TABLE.assign(order_source="search"), TABLE.assign(value=np.nan), TABLE]
    kept = without_repeats(read(pd.concat(again)), [])
    assert (list(kept.value), set(kept.order_source)) == (list(TABLE.value), {"all"})
    differing = pd.concat([TABLE, TABLE.tail(1).assign(value=9.0)])
    table = read(differing.assign(row=range(25)))
    with pytest.raises(InputError, match=r"lines 25 and 26 give 4\.0 and 9\.0"):
        without_repeats(table, swept_settings(table))
