"""Predictions, examples and published figures, from a user's own study."""

import csv
import json
import shutil

import pandas as pd
import pytest
from PIL import Image

from orchestrator.report.extras import beside_published
from orchestrator.study.schema import Published, PublishedFigure
from trainables import InputError

QUESTION = "=1+1 <img src=x> 是什么?"
STUDY = """
problem: vqa
methods: [neighbour_vote, majority]
datasets: {own: {file: questions.csv, val_fraction: 0}}
filters: {all: [{}]}
published:
  source: <i>A paper</i>
  order: all
  differences: {data: Other images.}
  figures: [{name: Theirs, value: 80, method: neighbour_vote}]
"""


@pytest.fixture
def arguments(tmp_path, tiny_models):
    with (tmp_path / "questions.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["image", "question", "answer", "split"])
        for row in range(8):
            Image.new("RGB", (30 + row, 30), "red" if row % 2 else "blue").save(
                tmp_path / f"{row}.png"
            )
            answer = "@red" if row % 2 or row == 6 else "<b>blue</b>"
            table.writerow([f"{row}.png", QUESTION, answer, "train" if row < 6 else "test"])
    (tmp_path / "study.yaml").write_text(STUDY)
    models = [f"model.{each}={getattr(tiny_models, each)}" for each in ("vision", "language")]
    return [
        f"study={tmp_path / 'study.yaml'}",
        f"data_root={tmp_path}",
        "model.image_size=32",
        *models,
    ]


def test_predictions_come_with_their_neighbours_and_no_formula(inline, arguments):
    table = pd.read_csv(inline(*arguments) / "predictions.csv")
    vote = table[table.method == "neighbour_vote"]
    assert set(table.question) == {f"'{QUESTION}"}
    assert list(zip(vote.predicted, vote.correct, strict=True)) == [
        ("<b>blue</b>", False),
        ("'@red", True),
    ]
    assert {each["id"] for each in json.loads(vote.evidence.iloc[1])} == {
        f"own/{row}.png#1" for row in (1, 3, 5)
    }
    every = pd.read_csv(inline(*arguments, "predictions=all") / "predictions.csv")
    assert (len(table), len(every)) == (4, 8)


def test_real_items_stay_out_of_the_page_unless_they_are_asked_for(inline, arguments):
    page = (inline(*arguments) / "report.html").read_text("utf-8")
    assert not [text for text in ("是什么", "@red", "6.png", "7.png") if text in page]


def test_the_page_shows_examples_and_published_figures_as_text(inline, arguments):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    report = inline(*arguments, "examples=true") / "report.html"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(report.as_uri())
        wrong = page.inner_text(".example.wrong")
        assert QUESTION in wrong
        assert "neighbour_vote: <b>blue</b> (wrong)" in wrong
        assert "majority: <b>blue</b> (wrong)" in page.inner_text(".example.right")
        widths = page.eval_on_selector_all(".example img", "all => all.map(x => x.naturalWidth)")
        assert widths == [37, 36]
        text = page.inner_text("body")
    assert "<i>A paper</i>" in text
    assert "Other images." in text
    assert "Theirs\tneighbour_vote\t80.00\t50.00\t-30.00\t1" in text


def test_published_figures_stand_beside_the_same_order_and_score():
    values = {(1, "a"): 70, (1, "b"): 10, (2, "a"): 50, (2, "b"): 80}
    scores = pd.DataFrame(
        [
            ("m", seed, order, step, task, split, metric, value + seed + shift)
            for seed in (0, 2)
            for (step, task), value in values.items()
            for order, split, metric, shift in [
                ("a>b", "test", "accuracy", 0),
                ("a>b", "test", "open", 5),
                ("a>b", "val", "accuracy", 9),
                ("b>a", "test", "accuracy", 9),
            ]
        ],
        columns=["method", "seed", "order", "step", "task", "split", "metric", "value"],
    )
    runs = scores[["method", "seed", "order"]].drop_duplicates().assign(final=1.0)
    figures = (
        PublishedFigure(name="mean", value=60),
        PublishedFigure(name="one task", value=60, task="b", metric="open"),
        PublishedFigure(name="forgetting", value=60, score="forgetting"),
        PublishedFigure(name="no such metric", value=60, metric="closed"),
        PublishedFigure(name="another order", value=60, order="a"),
        PublishedFigure(name="another method", value=60, method="other"),
    )
    published = Published(order="a > b", figures=figures)
    table = beside_published(published, scores, runs, "accuracy")
    assert table.ours.fillna(-1).tolist() == [66, 86, 20, -1]
    assert table.difference[0] == 6
    failed = runs.assign(final=runs.final.where(runs.seed == 0))
    assert beside_published(published, scores, failed, "accuracy").ours.isna().all()


def test_a_published_figure_needs_its_order():
    with pytest.raises(InputError, match="'x' needs a value and an order"):
        Published(figures=(PublishedFigure(name="x", value=1),))
