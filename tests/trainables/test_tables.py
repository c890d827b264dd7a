import pandas as pd
import pytest

from trainables.data.records import read_table
from trainables.settings import InputError

CLEAN = [{"image": "a, 1.png", "patient_id": "007"}, {"image": "NA", "patient_id": ""}]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "t.csv", ["image", "patient_id"])


@pytest.mark.parametrize(
    "text",
    [
        'image,patient_id\n"a, 1.png",007\nNA,\n',
        '\ufeffimage,patient_id\r\n"a, 1.png",007\r\nNA\r\n',
        '"Image";"Patient ID"\n"a, 1.png";"007"\n"NA";""',
        "patient_id\tnote\timage\n007\tx\ta, 1.png\n\t\tNA\n",
        'Scans, 2024\n\n image , patient_id,\n,,\n "a, 1.png", 007 ,\nNA,,,\n\n',
        "sep=;\nimage;patient_id\na, 1.png;007\nimage;patient_id\nNA;\n",
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, text):
    assert [row.derive(CLEAN[0]) for row in read(tmp_path, text)] == CLEAN


def test_a_row_has_its_line_and_the_other_columns_of_its_file(tmp_path):
    (row,) = read(tmp_path, "title\nimage,patient_id,Split\n\na,b,val\n")
    assert row["split"] == "val"
    assert row.place.endswith("t.csv, line 4")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "is empty"),
        ("title\nimage;who\na;b\n", "no column named 'patient_id'.*image, who"),
        ("image,patient_id\na, 1.png,007\n", "line 2 has 3 cells"),
        ("image,patient_id,Image\na,b,c\n", "more than one column named 'image'"),
        ('image,patient_id\na,"b\nc,d\n', "Check the quotes"),
        ("image,patient_id\né,1\n", "not UTF-8"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, "latin-1")


TEXTS = ['"cut short', "plain", 'a nail of 3"', '"So," she said', 'a "b" c']


@pytest.mark.parametrize("flip", [1, -1])
def test_a_tsv_has_a_row_a_line_whatever_its_quotation_marks(tmp_path, flip):
    rows = [("image", "patient_id"), *((text, "1") for text in TEXTS)]
    found = read(tmp_path, "".join("\t".join(row[::flip]) + "\n" for row in rows))
    assert [row["image"] for row in found] == TEXTS


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("texts", [TEXTS, [*TEXTS, "two\nlines", "a\tb,c;d\n\ne", "x" * 200_000]])
def test_a_quoted_table_keeps_its_cells(tmp_path, separator, texts):
    table = pd.DataFrame({"patient_id": "1", "image": texts})
    found = read(tmp_path, table.to_csv(sep=separator, index=False))
    assert [row["image"] for row in found] == texts


@pytest.mark.parametrize(
    "text",
    ['image,patient_id\n"a,1\nb,2\nc",3\n', 'image\tpatient_id\n"a\t1\nb\t2\nc"\t3\nshort\n'],
)
def test_stray_quotes_never_join_rows_in_silence(tmp_path, text):
    with pytest.raises(InputError, match="line 2: a quotation mark joins 3 rows"):
        read(tmp_path, text)


@pytest.mark.parametrize("text", ['007,"a, 1.png"\n,NA\n', "\n007\ta, 1.png\n\tNA\n"])
def test_a_table_without_a_header_is_read_by_the_names_given(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    names = ["patient_id", "image"]
    assert read_table(tmp_path / "t.csv", names, header=names) == CLEAN
