"""The three settings, the frozen encoders and nearest class mean."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.neighbors import NearestCentroid

from orchestrator import Results
from tests.trainables.bench import same_bits
from trainables import InputError, Sequential, Training
from trainables.classification.nearest_mean import NearestMean
from trainables.classification.problem import Digits, FileClassification
from trainables.classification.settings import Model

ORDER = ("b", "a")
DIGITS = Digits(
    groups={"a": ("0", "1"), "b": ("2", "3")},
    model=Model(hidden=(16,)),
    train=Training(epochs=6, batch_size=32, lr=0.02, schedule="constant"),
)


def accuracies(bench, problem, method, order=ORDER):
    state = bench.states(problem, method, order)[-1]
    return [bench.answers(problem, method, task, state, order)[0]["accuracy"] for task in order]


def test_fine_tuning_forgets_all_in_the_class_setting_and_little_when_told_the_task(bench):
    first, last = accuracies(bench, DIGITS, Sequential())
    assert first < 5 < 95 < last
    assert min(accuracies(bench, replace(DIGITS, scenario="task"), Sequential())) > 80


@pytest.mark.parametrize(
    ("scenario", "targets", "answers"),
    [("class", {2, 3}, {0, 1, 2, 3}), ("domain", {0, 1}, {0, 1}), ("task", {2, 3}, {2, 3})],
)
def test_a_setting_says_which_outputs_compete(bench, scenario, targets, answers):
    problem = replace(DIGITS, scenario=scenario)
    learner = problem.learner(replace(bench.stage(problem, "b"), learned=("a",)), {})
    batch = learner.batch(torch.arange(learner.size))
    assert {*batch["targets"].tolist()} == targets
    learner.loss(batch).backward()
    assert {*learner.model[-1].bias.grad.nonzero().ravel().tolist()} == answers


@pytest.mark.parametrize("scenario", ["class", "domain", "task"])
@pytest.mark.parametrize("name", ["replay", "derpp", "joint", "nearest_mean"])
def test_these_keep_the_first_task_in_every_setting(bench, scenario, name):
    method = resolve_name(DIGITS.methods[name])()
    assert min(accuracies(bench, replace(DIGITS, scenario=scenario), method)) > 80


@pytest.mark.parametrize("name", ["individual", "packnet"])
def test_a_method_that_is_told_the_task_chooses_among_its_classes(bench, name):
    method = resolve_name(DIGITS.methods[name])()
    problem = replace(DIGITS, train=replace(DIGITS.train, epochs=1, lr=1e-4))
    state = bench.states(problem, method, ORDER)[-1]
    for task in ORDER:
        learner = method.load(replace(bench.stage(problem, task), learned=ORDER), state)
        assert {*map(learner.predict, 9 * np.eye(64) - 1)} <= {*DIGITS.groups[task]}


def test_derpp_trains_with_one_epoch_of_plain_sgd(bench):
    train = Training(optimizer="sgd", lr=0.2, epochs=1, batch_size=4, schedule="constant")
    method = resolve_name(DIGITS.methods["derpp"])()
    assert min(accuracies(bench, replace(DIGITS, train=train), method)) > 80


def test_nearest_mean_is_scikit_learns_whatever_the_order(bench):
    def items(split):
        chosen = [item for item in DIGITS._dataset.splits[split] if item.label in "0123"]
        return np.stack([item.content for item in chosen]), np.array([i.label for i in chosen])

    with pytest.warns(UserWarning, match="zero standard deviation"):
        reference = NearestCentroid().fit(*items("train"))
    inputs, labels = items("test")
    is_right = reference.predict(inputs) == labels
    expected = [100 * is_right[np.isin(labels, DIGITS.groups[task])].mean() for task in ORDER]
    assert accuracies(bench, DIGITS, NearestMean()) == pytest.approx(expected)
    states = (bench.states(DIGITS, NearestMean(), order)[-1] for order in (ORDER, ORDER[::-1]))
    assert same_bits(*states)


def test_tasks_that_the_data_names_may_share_their_classes(tmp_path, bench):
    labels, tasks = np.tile([0, 1, 2, 1, 2], 20), np.tile([0, 0, 0, 1, 1], 20)
    noise = np.random.default_rng(0).normal(0, 0.1, (100, 3))
    np.savez(tmp_path / "a.npz", x=np.eye(3)[labels] + noise, y=labels, task=tasks)
    problem = FileClassification(data_root=tmp_path / "a.npz", scenario="domain")
    assert problem.task_names() == ["task_0", "task_1"]
    assert problem.learner(bench.stage(problem, "task_1"), {}).targets("task_1") == {"1": 1, "2": 2}
    assert accuracies(bench, problem, NearestMean(), ("task_1", "task_0")) == [100, 100]


def test_a_text_encoders_features_are_its_mean_tokens_and_a_model_names_a_texts_class(
    tmp_path, sweep
):
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "green", "blue"]
    tokenizer = BertTokenizer(vocab={word: number for number, word in enumerate(words)})
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    bert = BertModel(BertConfig(vocab_size=8, num_hidden_layers=1, **sizes)).eval()
    tokenizer.save_pretrained(tmp_path / "bert"), bert.save_pretrained(tmp_path / "bert")
    rows = [f"{f'{word} ' * count},{word}" for word in words[5:] for count in range(6, 14)]
    (tmp_path / "a.csv").write_text("\n".join(["text,label", *rows]))

    study = "problem=classification data_root=a.csv groups.a=red,green groups.b=blue"
    study += " methods=nearest_mean executor=inline mlflow.enabled=false"
    assert "texts need an encoder" in sweep(*study.split()).said
    swept = sweep(*study.split(), "model.encoder=bert")
    assert swept.plan["trainings"] == 2, swept.said
    model = Results(swept.out).model("nearest_mean", "b>a", 43)
    assert [model.predict(f"{word} " * 9) for word in words[5:]] == words[5:]

    # The shortest text was padded in its batch.
    mean = bert(**tokenizer("red " * 6, return_tensors="pt")).last_hidden_state[0].mean(0).detach()
    stored = np.concatenate([np.load(file) for file in tmp_path.glob("store/**/features.npy")])
    assert np.abs(stored - (4 * mean / mean.norm()).numpy()).max(1).min() < 1e-5


def test_an_image_encoder_gives_its_class_token_and_refuses_texts(tmp_path):
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    from trainables.classification.features import encoder_for

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    vit = ViTModel(ViTConfig(image_size=8, patch_size=4, num_hidden_layers=1, **sizes)).eval()
    vit.save_pretrained(tmp_path)
    ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained(tmp_path)
    grey = np.random.default_rng(0).integers(0, 256, (8, 8), dtype=np.uint8)
    pixels = torch.tensor(grey / 127.5 - 1).float().expand(1, 3, 8, 8)
    token = vit(pixels).last_hidden_state[0, 0].detach()
    encode = encoder_for(tmp_path, 32, "cpu")
    assert encode([grey])[0] == pytest.approx((4 * token / token.norm()).numpy(), abs=1e-4)
    with pytest.raises(InputError, match="does not read texts"):
        encode(["a text"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_lwf_pulls_as_avalanches_does(bench):
    regularization = pytest.importorskip("avalanche.training.regularization")
    stage = replace(bench.stage(DIGITS, "b"), learned=("a",))
    learner = DIGITS.learner(stage, bench.fit(DIGITS, Sequential(), "a"))
    ours = resolve_name(DIGITS.methods["lwf"])(w_lwf=0.25).penalty(stage, learner, {})
    theirs = regularization.LearningWithoutForgetting(alpha=1, temperature=2)
    theirs.prev_model, theirs.prev_classes_by_task = deepcopy(learner.model), {0: {0, 1}}
    weight, batch = learner.model[0].weight, learner.batch(torch.arange(32))
    weight.data *= 0.5
    losses = ours(batch), theirs(batch["inputs"], learner.outputs(batch), learner.model)
    our_gradient, their_gradient = (torch.autograd.grad(loss, weight)[0] for loss in losses)
    assert our_gradient.abs().max() > 1e-3
    assert torch.allclose(our_gradient, their_gradient, atol=1e-6)


HERE = ["executor=inline", "mlflow.enabled=false", "resources.gpus=0", "train.epochs=1"]


def test_the_domain_setting_gives_no_hint_of_a_small_task(bench):
    uneven = replace(DIGITS, scenario="domain", groups={"a": ("0",), "b": ("1", "2", "3")})
    learner = uneven.learner(replace(bench.stage(uneven, "a"), learned=("b", "a")), {})
    [batch] = learner.held_out("train")
    assert batch["asked"].sum(1).unique().tolist() == [3]
    # Only such tasks' keys have moved.
    assert uneven.correction(["a", "b"])
    assert not uneven.correction(["4&5", "6&7"]) + replace(uneven, scenario="task").correction("ab")


def test_an_added_metric_sees_the_classes_and_has_the_weights_of_the_accuracy(sweep):
    Path("mine.py").write_text(
        "def top1(model, split):\n"
        "    [batch] = model.loaded.held_out(split)\n"
        "    is_right = model.loaded.outputs(batch).argmax(1) == batch['targets']\n"
        "    return 100 * is_right.double().mean()"
    )
    classes = ["problem=digits", "classes=4", "increment=2", "orders=sample:1"]
    swept = sweep(*classes, "methods=sequential,individual", "metrics=mine.py:top1", *HERE)
    last = swept.table("scores").query("step == 2").groupby("metric")[["value", "task_items"]]
    assert np.allclose(last.get_group("top1"), last.get_group("accuracy"))


@pytest.mark.parametrize("scenario", ["class", "task"])
def test_the_class_setting_has_no_forward_transfer(sweep, scenario):
    tasks = ["problem=digits", "groups.a=0,1", "groups.b=2,3", "orders=a>b", "methods=sequential"]
    runs = sweep(*tasks, f"scenario={scenario}", *HERE).table("runs")
    assert runs[["forward_transfer", "forgetting"]].notna().iloc[0].tolist() == [
        scenario == "task",
        True,
    ]


def test_only_bytes_are_scaled_and_so_have_keys_of_their_own(tmp_path, bench):
    bits, problems = np.random.default_rng(0).random((100, 30)) < 0.5, []
    for kind in ("uint8", "bool"):
        np.savez(tmp_path / kind, x=bits.astype(kind), y=np.arange(100) % 2)
        problems.append(FileClassification(data_root=tmp_path / f"{kind}.npz"))
    as_bytes, as_bits = (problem.needs("0&1", "train", 0)[0].identity for problem in problems)
    assert as_bytes != as_bits
    echo = SimpleNamespace(loaded=SimpleNamespace(predict=lambda item: np.asarray(item).dtype))
    kinds = [problems[0].predict(echo, item) for item in ([0, 255], [0, 0.5])]
    assert kinds == ["uint8", "float64"]
