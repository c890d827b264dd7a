"""The shipped studies, through the command."""

import json

import pandas as pd
import pytest
import yaml

from orchestrator import Results
from orchestrator.study import load_study
from orchestrator.study.layers import SHIPPED
from tests.real_data import real_data
from tests.release.projects import OLD_ECSA
from trainables.vqa.generated import GeneratedVQA
from trainables.vqa.problem import VQA

ROLES = ("vision", "language", "referee")


def trainings(out):
    plan = json.loads((out / "plan.json").read_text())
    return plan["trainings"], plan["trainings_unshared"]


@pytest.mark.parametrize("name", [each for each in SHIPPED if each.startswith("vqa")])
def test_published_figures_name_tasks_and_methods_that_exist(name):
    study = load_study([f"study={name}"])
    published, problem = study.settings.published, study.problem
    assert bool(published.figures) == bool(published.differences) == (name != "vqa_demo")
    for each in published.figures:
        order = (each.order or published.order).split(">")
        assert set(order) <= set(problem.task_names())
        assert each.task in (None, *order)
        assert each.method in (None, *problem.methods)


def test_the_demos_120_orders_are_five_trainings(inline):
    assert trainings(inline("study=vqa_demo", "dry_run=true")) == (5, 120)


@pytest.mark.parametrize("space", ["ecsa_sensitivity", "ecsa_wide"])
def test_the_demo_draws_the_sensitivity_figure(inline, tiny_models, generated, monkeypatch, space):
    monkeypatch.setattr(type(generated), "backbone", VQA.backbone)
    models = [f"model.{role}={getattr(tiny_models, role)}" for role in ROLES]
    arguments = ["study=vqa_demo", f"space={space}", *models, "train_images=16", "train.epochs=1"]
    if space == "ecsa_sensitivity":
        assert trainings(inline(*arguments, "dry_run=true"))[0] == 13 * 2 * 3
        return
    fewer = ["space.settings={lambda: null, theta: null, tau: [0.5]}", "space.lines.place=null"]
    out = inline(*arguments, *fewer, "scoring_images=8")
    curves, lines = (pd.read_csv(out / f"{name}.csv") for name in ("sensitivity", "references"))
    assert {*curves.metric} == {"accuracy", "log_likelihood", "matching"}
    assert lines.groupby("method").size().to_dict() == {
        "ecsa_no_contrastive": 3,
        "neighbour_vote": 1,
        "question_lookup": 1,
    }
    assert curves.margin.notna().all()
    assert (lines.margin[lines.metric != "accuracy"] > 0).all()


def test_lookups_need_no_model_and_validation_can_be_left_out(inline, monkeypatch):
    monkeypatch.setattr("trainables.vqa.generated.GeneratedVQA.backbone", VQA.backbone)
    lookups = ["study=vqa_demo", "methods=majority,question_lookup", "tasks=generated_size"]
    out = inline(*lookups, "model.vision=/no/such/folder", "score_val=false")
    assert {*pd.read_csv(out / "scores.csv").split} == {"test"}


def test_sharing_changes_no_score_and_another_sweep_encodes_nothing(
    inline, tiny_models, generated, monkeypatch
):
    # The session's tiny models, so that they are not made again.
    monkeypatch.setattr(type(generated), "backbone", VQA.backbone)
    small = [
        "study=vqa_demo",
        "tasks=generated_colour,generated_place,generated_size",
        "methods=ecsa,ecsa_continual,neighbour_vote",
        "train.epochs=1",
        "train_images=40",
        "scoring_images=12",
        *(f"model.{role}={getattr(tiny_models, role)}" for role in ROLES),
    ]
    shared = inline(*small)
    monkeypatch.delattr("trainables.data.encoders.image_encoder")
    alone = inline(*small, "share=false")
    assert trainings(shared) == (15, 24)
    assert (shared / "scores.csv").read_text() == (alone / "scores.csv").read_text()
    # The neighbours and their cosines too, which a score could hide.
    first, second = (
        pd.read_csv(each / "predictions.csv").drop(columns="learned").drop_duplicates()
        for each in (shared, alone)
    )
    assert set(first.itertuples(index=False)) == set(second.itertuples(index=False))
    assert trainings(inline(*small, "seeds=44", "tau=0.2", "orders=sample:1"))[0] == 3


def test_a_question_about_a_new_image_gets_the_answer_that_it_was_scored_with(
    inline, tiny_models, generated, monkeypatch
):
    monkeypatch.setattr(type(generated), "backbone", VQA.backbone)
    models = [f"model.{role}={getattr(tiny_models, role)}" for role in ROLES]
    small = ["train_images=12", "scoring_images=3", "train.epochs=1", "orders=sample:1"]
    results = Results(inline("study=vqa_demo", *models, *small))
    predictions = results.table("predictions").query("split == 'test'")
    order = results.table("runs").order[0]
    for _, row in predictions.groupby("method").head(2).iterrows():
        image = GeneratedVQA(scoring_images=3).picture(row.task, "test", row["item"])
        answer = results.model(row.method, order, row.seed, row.task).predict(image, row.question)
        assert answer == ("" if row.predicted != row.predicted else row.predicted)
    assert predictions.method.nunique() == 3


def test_a_folder_from_before_the_keys_were_a_setting_still_gives_its_model(
    inline, tiny_models, generated, monkeypatch
):
    monkeypatch.setattr(type(generated), "backbone", VQA.backbone)
    models = [f"model.{role}={getattr(tiny_models, role)}" for role in ROLES]
    small = ["train_images=12", "scoring_images=3", "train.epochs=1", "tasks=generated_size"]
    out = inline("study=vqa_demo", "methods=ecsa", *models, *small, *OLD_ECSA.split())
    study = yaml.safe_load((out / "study.yaml").read_text())
    del study["ecsa"]["keys"], study["ecsa"]["self_retrieval"]
    (out / "study.yaml").write_text(yaml.safe_dump(study))
    method = Results(out).model("ecsa", "generated_size", 43).method
    assert (method.keys, method.self_retrieval) == ("stale", 0)


def test_vqa_rad_is_validated_as_it_is_tested_on_other_questions_about_training_images():
    problem = load_study(["study=vqa_table1", f"data_root={real_data('vqa')}"]).problem
    splits = problem.read("vqa_rad").splits
    images, groups = (
        {getattr(item, name) for item in splits["train"]} for name in ("image", "group")
    )
    assert 150 < len(splits["val"]) < 210
    assert sum(item.image in images for item in splits["val"]) > 0.9 * len(splits["val"])
    assert not any(item.group in groups for item in splits["val"])


# Right answers out of all, open and closed questions; worked out from the data sets' files alone.
@pytest.mark.parametrize(
    ("task", "sizes", "majority", "lookup"),
    [
        ("vqa_rad", (451, 179, 272), (133, 0, 133), (143, 4, 139)),
        ("slake", (1061, 645, 416), (175, 0, 175), (579, 299, 280)),
        ("vqa_med_2019", (50, 41, 9), (6, 6, 0), (12, 9, 3)),
        ("abnormality", (56, 18, 38), (22, 0, 22), (25, 0, 25)),
        ("organ", (253, 99, 154), (76, 0, 76), (148, 41, 107)),
        ("plane_modality", (59, 30, 29), (11, 0, 11), (15, 2, 13)),
        ("attributes", (292, 239, 53), (33, 33, 0), (136, 106, 30)),
        ("mixed", (852, 438, 414), (193, 0, 193), (401, 154, 247)),
    ],
)
def test_the_baselines_exact_values(nodes, task, sizes, majority, lookup):
    study = load_study(
        [
            "study=vqa_table1",
            f"data_root={real_data('vqa')}",
            "datasets.vqa_rad.val_fraction=0",
        ]
    )
    for name, right in {"majority": majority, "question_lookup": lookup}.items():
        method = study.methods[name]
        scores, _ = nodes.score(study.problem, method, nodes.fit(study.problem, method, task), task)
        found = [scores[each] for each in ("accuracy", "accuracy_open", "accuracy_closed")]
        assert found == [100 * each / size for each, size in zip(right, sizes, strict=True)]
