import json

import pandas as pd
import pytest

from trainables import InputError

SYSTEM = ("system", "You are a radiologist.")
TURNS = [
    ("human", "<image>\nIs there a spot?"),
    ("gpt", "Yes"),
    ("human", "Where?"),
    ("gpt", "Left"),
]
EXPECTED = [("Is there a spot?", ("yes",), True), ("Where?", ("left",), False)]


def llava(turns=TURNS, image="a.png"):
    return {"image": image, "conversations": [{"from": who, "value": text} for who, text in turns]}


def chat(first, **cells):
    contents = [first, *(text for _, text in TURNS[1:])]
    roles = ["user", "assistant"] * 2
    turns = [{"role": role, "content": text} for role, text in zip(roles, contents, strict=True)]
    return {"messages": turns, **cells}


def questions(dataset):
    return [(item.question, item.answers, item.closed) for item in dataset.splits["train"]]


@pytest.fixture
def read_rows(write, read):
    write("a.png")
    write("b.png")

    def read_rows(*rows, **settings):
        write("q.jsonl", "\n".join(map(json.dumps, rows)))
        return read(file="q.jsonl", **settings)

    return read_rows


QUESTION = {"type": "text", "text": "Is there a spot?"}
FORMS = {
    "llava": llava(),
    "a system turn": llava([SYSTEM, *TURNS]),
    "the image last": llava([("Human", "Is there a spot?\n<image>"), *TURNS[1:]]),
    "the image in a turn of its own": llava([("human", "<image>"), *TURNS]),
    "an object of lists": {
        "image": "a.png",
        "conversations": {"from": [x[0] for x in TURNS], "value": [x[1] for x in TURNS]},
    },
    "messages": chat("<image>Is there a spot?", images=["a.png"]),
    "parts": chat([{"type": "image"}, QUESTION], image_path="a.png"),
    "the image as a part": chat([{"type": "image", "image": "a.png"}, QUESTION]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_exchange_is_a_question(read_rows, form):
    dataset = read_rows(FORMS[form])
    assert questions(dataset) == EXPECTED
    assert [item.id for item in dataset.splits["train"]] == ["d/a.png#1", "d/a.png#2"]
    assert dataset.warnings == []


def test_json_and_parquet_with_other_columns(read_rows, write, read):
    rows = [llava() | {"site": "Wrist", "split": "train"}, llava(image="b.png") | {"split": "test"}]
    lines = read_rows(*rows)
    assert lines.splits["train"][1].labels["site"] == ("wrist",)
    assert [item.id for item in lines.splits["test"]] == ["d/b.png#1", "d/b.png#2"]
    for name, content in {
        "list.json": json.dumps(rows),
        "wrapped.json": json.dumps({"conversations": rows}),
        "q.parquet": pd.DataFrame(rows).to_parquet(),
    }.items():
        write(name, content)
        assert questions(read(file=name)) == EXPECTED


def test_the_column_may_be_named_and_plain_questions_come_first(read_rows):
    turns = llava()["conversations"]
    assert questions(read_rows({"image": "a", "chat": turns}, columns={"conversations": "Chat"}))
    both = llava() | {"question": "Why?", "answer": "So"}
    assert questions(read_rows(both)) == [("Why?", ("so",), False)]


def test_what_is_left_out_is_reported(read_rows):
    text_only = {"conversations": llava()["conversations"]}
    dataset = read_rows(llava([("human", "Why?"), *TURNS, ("human", "And?")]), text_only)
    assert questions(dataset) == EXPECTED
    assert "Left out 1 with no image, the first at" in dataset.warnings[0]
    assert "Left out 2 with no answer" in dataset.warnings[-1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (llava(TURNS[1:]), "record 1, turn 1 is an answer, but follows no question"),
        (llava([*TURNS, ("gpt", "Also")]), "turn 5 is an answer"),
        (llava([("doctor", "Why?")]), "turn 1 has the speaker 'doctor'"),
        (llava([TURNS[0], ("human", None), TURNS[1]]), "turn 2 has no question"),
        ({"image": "a.png", "messages": [{"role": "user"}], "tags": [{}]}, "turn 1 must have"),
        (llava([SYSTEM]), "record 1 has no question"),
        (llava(image=["a.png", "b.png"]), "has 2 images"),
        (llava(image=None), "No conversation in .* has an image"),
        ({"image": "a.png", "conversations": "Why? So."}, "must be a list of turns"),
        (chat([{"type": "video"}], image="a.png"), "type 'video'"),
    ],
)
def test_mistakes_are_named(read_rows, row, message):
    with pytest.raises(InputError, match=message):
        read_rows(row)
