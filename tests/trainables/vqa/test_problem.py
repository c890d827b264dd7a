"""The problem on a user's own table and folders of models."""

import csv
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from PIL import Image

from trainables import InputError
from trainables.training.learner import Training
from trainables.vqa.data.items import Filter
from trainables.vqa.data.source import Source
from trainables.vqa.memory import Memory
from trainables.vqa.methods.baselines import Majority, NeighbourVote, QuestionLookup
from trainables.vqa.methods.ecsa import ECSA
from trainables.vqa.problem import VQA
from trainables.vqa.questions import Answer, Question, accuracy

COLOURS = ["red", "green", "blue"]
SPLITS = ["train"] * 12 + ["val"] * 3 + ["test"] * 6


@pytest.fixture
def own(tmp_path, tiny_models):
    def make(test_answer=None, **settings):
        with (tmp_path / "questions.csv").open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["image", "question", "answer", "split"])
            for row, split in enumerate(SPLITS):
                colour = COLOURS[row % 3]
                if not (tmp_path / f"{row}.png").exists():
                    image = Image.new("RGB", (40, 30), colour)
                    image.putpixel((row, row), (255, 255, 255))
                    image.save(tmp_path / f"{row}.png")
                answer = test_answer if test_answer and split == "test" else colour
                table.writerow([f"{row}.png", "What is the colour?", answer, split])
        defaults = {
            "model": tiny_models,
            "train": Training(epochs=1),
            "data_root": tmp_path,
            "datasets": {"own": Source(file="questions.csv")},
            "filters": {
                "all": [Filter()],
                "red": [Filter(where={"answer": "red"})],
            },
        }
        return VQA(**defaults | settings)

    return make


def keys(nodes, problem, split, method=None, task="all"):
    kind = "fit" if split == "train" else "score"
    needs = (method or ECSA()).needs(problem, kind, task, split, 1, [])
    return {each.name: nodes.key(each) for each in needs}


def changed(before, after):
    return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}


@pytest.mark.parametrize("method", [ECSA(), NeighbourVote(), QuestionLookup(), Majority()])
def test_changing_every_test_answer_changes_no_prediction(nodes, own, method):
    def run(problem):
        scores, predictions = nodes.score(problem, method, nodes.fit(problem, method, "all"), "all")
        return scores["accuracy"], [(each["predicted"], each["evidence"]) for each in predictions]

    measures = ("log_likelihood", "matching")  # These read the answers.
    true, altered = run(own()), run(own(test_answer="yellow", measures=measures))
    assert true[1] == altered[1]
    assert true[0] > altered[0] == 0


def test_a_test_item_is_in_no_training_key(nodes, own, tmp_path):
    train, test = keys(nodes, own(), "train"), keys(nodes, own(), "test")
    Image.new("RGB", (9, 9)).save(tmp_path / "20.png")
    edited = own(test_answer="yellow")
    assert keys(nodes, edited, "train") == train
    assert changed(test, keys(nodes, edited, "test")) == {"all/test/questions", "own/test/images"}


def test_which_edits_change_which_preparations(nodes, own, tiny_models, tmp_path):
    before = keys(nodes, own(), "train")

    def effect(method=None, task="all", **settings):
        return changed(before, keys(nodes, own(**settings), "train", method, task))

    assert effect(ECSA(tau=0.5, k=1), train=Training(lr=1)) == set()
    assert effect(max_train_items=5) == {"all/train/questions"}
    assert effect(task="red") == {"all/train/questions", "red/train/questions"}
    assert effect(model=replace(tiny_models, image_size=16)) == {"own/train/images"}
    assert effect(model=replace(tiny_models, instruction="Say:")) == {
        "own/train/texts",
        "own/train/pairs",
    }
    moved = shutil.copytree(tiny_models.vision, tmp_path / "moved")
    assert effect(model=replace(tiny_models, vision=str(moved))) == set()
    with (moved / "model.safetensors").open("r+b") as file:
        file.seek(-1, 2)
        file.write(b"\x01")
    assert effect(model=replace(tiny_models, vision=str(moved))) == {"own/train/images"}


def test_subsets_are_stated(own):
    assert not any("subset" in each for each in own().notes(["all"]))
    assert own(max_train_items=5, max_scored_items=4).notes(["all", "red"])[-2:] == [
        "A fixed subset of the train questions is used: all 5 of 12, red 4 of 4.",
        "A fixed subset of the test questions is used: all 4 of 6, red 2 of 2.",
    ]


def test_a_first_memory_from_roco(nodes, own, tmp_path):
    (tmp_path / "roco" / "train").mkdir(parents=True)
    Image.new("RGB", (20, 20), "yellow").save(tmp_path / "roco/train/ROCOv2_2023_train_000001.jpg")
    (tmp_path / "roco/train_captions.csv").write_text(
        "ID,Caption\nROCOv2_2023_train_000001,A CT.\n"
    )
    roco = Source(format="roco_v2", root="roco", val_fraction=0)
    problem = own(
        datasets={"own": Source(file="questions.csv"), "roco": roco},
        filters={"all": [Filter(dataset="own")]},
    )
    entries = Memory.of(nodes.fit(problem, ECSA(first_memory="roco"), "all")).entries
    assert len(entries) == 13
    assert entries[-1][1:] == ("dataset:roco", "What does this image show?", "a ct.")
    with pytest.raises(InputError, match="roco"):
        keys(nodes, problem, "train", ECSA(first_memory="rocco"))


def test_a_task_without_test_questions_is_refused(own):
    problem = own(test_answer="yellow")
    with pytest.raises(InputError, match="'red' has no test questions"):
        problem.needs("red", "test", 1)


def test_a_model_that_cannot_be_had_says_what_to_do_and_lookups_need_none(nodes, own, tiny_models):
    problem = own(model=replace(tiny_models, language="/no/such/folder"))
    with pytest.raises(InputError, match=r"pass model\.language=/that/folder"):
        problem.needs("all", "train", 1)
    assert len(Memory.of(nodes.fit(problem, QuestionLookup(), "all")).entries) == 12


def test_eq_17_overall_open_and_closed():
    cases = [
        ("a", ["left lung"], False, " Left  LUNG"),
        ("a", ["ct", "ct scan"], False, "ct scan"),
        ("b", [""], False, None),
        ("b", ["yes"], True, "yes."),
        ("b", ["no"], True, "No"),
    ]
    questions = [Question("", name, "", "", truth, closed, "") for name, truth, closed, _ in cases]
    answers = [Answer(each[-1]) for each in cases]
    assert accuracy(questions, answers) == pytest.approx(
        {
            "accuracy": 60,
            "accuracy_open": 200 / 3,
            "accuracy_closed": 50,
            "accuracy_on_a": 100,
            "accuracy_on_b": 100 / 3,
        }
    )
    assert "accuracy_closed" not in accuracy(questions[:3], answers[:3])


def test_checking_a_study_imports_nothing_heavy():
    modules = ["generated", "methods.ecsa", "methods.baselines"]
    code = "import sys, " + ", ".join(f"trainables.vqa.{each}" for each in modules)
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True
    )
    assert not {"torch", "transformers", "faiss", "open_clip", "pydantic"} & set(loaded.split())
