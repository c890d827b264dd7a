from dataclasses import replace
from itertools import permutations

import pytest
import torch
from safetensors.torch import save

from trainables.methods.self_adaptive_ewc import SelfAdaptiveEWC
from trainables.vqa.language import prompt
from trainables.vqa.learner import ECSALearner
from trainables.vqa.memory import Memory
from trainables.vqa.methods.classifier import Classifier, ClassifierWithoutImage
from trainables.vqa.methods.ecsa import (
    ECSA,
    ECSAContinual,
    WithoutContrastiveLoss,
    WithoutCSDM,
    WithoutDebiasing,
    WithoutPKC,
)
from trainables.vqa.network import Inputs, Network

COLOUR, PLACE, GROUND = "generated_colour", "generated_place", "generated_background"


@pytest.fixture(scope="module")
def first(nodes, generated):
    return nodes.fit(generated, ECSA(), COLOUR)


def weights(state):
    return save({name: each for name, each in state.items() if "/" not in name})


def test_it_learns_by_training_and_then_by_remembering_alone(nodes, generated):
    # The tiny T5 differs with the processor's rounding. With fewer images, that hides the gain.
    generated = replace(generated, train_images=240, scoring_images=200)

    def accuracy(state, task):
        return nodes.score(generated, ECSA(), state, task)[0]["accuracy"]

    first = nodes.fit(generated, ECSA(), COLOUR)
    second = nodes.fit(generated, ECSA(), GROUND, state=first)
    assert accuracy(first, COLOUR) > accuracy({}, COLOUR) + 20
    assert accuracy(second, GROUND) > accuracy(first, GROUND) + 30
    assert weights(second) == weights(first)


def test_equivalent_prefixes_give_the_same_bits(nodes, generated, first):
    forward = nodes.fit(generated, ECSA(), PLACE, GROUND, state=first)
    assert save(forward) == save(nodes.fit(generated, ECSA(), COLOUR, GROUND, PLACE))


def test_fused_features_are_recalled_only_for_the_same_weights_and_inputs(nodes, generated, first):
    def keys(state, task):
        inputs = Inputs(stage := nodes.stage(generated, ECSA(), task), task, "train")
        return Network(stage, state, inputs).keys(inputs)

    fresh = keys(first, PLACE)
    assert not keys(first, COLOUR).equal(fresh)
    assert keys(nodes.fit(generated, ECSA(), GROUND, state=first), PLACE) is fresh
    assert not keys({}, PLACE).equal(fresh)
    assert keys(first, PLACE) is fresh
    for shift in (1, 2):
        assert not keys({**first, "value.bias": first["value.bias"] + shift}, PLACE).equal(fresh)
    assert (again := keys(first, PLACE)) is not fresh
    assert again.equal(fresh)


def test_120_orders_are_5_trainings_and_80_states():
    prefixes = {order[:size] for order in permutations("abcde") for size in range(1, 6)}
    states = {ECSA().equivalent(each) for each in prefixes}
    assert (len(states), sum(ECSA().trains(len(each) - 1) for each in states)) == (80, 5)
    assert len({ECSAContinual().equivalent(each) for each in prefixes}) == 325


def test_continual_shares_the_first_stage_then_trains(nodes, generated, first):
    method = ECSAContinual()
    assert (method.acting(0), method.acting(1)) == (ECSA(), ECSA(csdm="continual"))
    changed = type("Changed", (type(method),), {})()
    assert changed.acting(0) is changed.acting(1) is changed
    assert save(nodes.fit(generated, method, COLOUR)) == save(first)
    second = nodes.fit(generated, method, PLACE, state=first)
    assert weights(second) != weights(first)
    assert Memory.of(second).only(COLOUR).keys.equal(Memory.of(first).keys)


@pytest.mark.parametrize("keys", ["untrained", "first", "stale"])
def test_later_training_changes_what_is_retrieved_only_with_stale_keys(nodes, generated, keys):
    method = ECSAContinual(keys=keys, search="task")
    before = nodes.fit(generated, method.acting(0), COLOUR)
    after = nodes.fit(generated, method, PLACE, GROUND, state=before)
    assert weights(after) != weights(before)
    assert (
        evidence(nodes, generated, method, before) == evidence(nodes, generated, method, after)
    ) == (keys != "stale")


def evidence(nodes, generated, method, state):
    return [each["evidence"] for each in nodes.score(generated, method, state, COLOUR)[1]]


def test_the_memory_holds_exactly_the_training_items(nodes, generated):
    stopping = replace(generated, train=replace(generated.train, patience=1))
    memory = Memory.of(nodes.fit(stopping, ECSA(), COLOUR, PLACE))
    expected = {f"generated/train/{n}#{topic}" for n in range(96) for topic in ("colour", "place")}
    assert {each.id for each in memory.entries} == expected


def test_answers_in_the_memory_decide_predictions(nodes, generated, first):
    memory = Memory.of(first)
    told = Memory([each._replace(answer="blue") for each in memory.entries], memory.keys)
    _, predictions = nodes.score(generated, ECSA(), {**first, **told.state()}, COLOUR)
    assert {n["answer"] for each in predictions for n in each["evidence"]} == {"blue"}
    assert sum(each["predicted"] == "blue" for each in predictions) > 0.6 * len(predictions)


@pytest.mark.parametrize("keys", ["untrained", "first"])
def test_eq_10_a_key_is_the_mean_of_the_unpadded_fused_tokens(nodes, generated, keys):
    stage, state = (
        nodes.stage(generated, ECSA(), COLOUR),
        nodes.fit(generated, ECSA(keys=keys), COLOUR),
    )
    inputs = Inputs(stage, COLOUR, "train")
    fusion, memory = (
        Network(stage, state if keys == "first" else {}, inputs).fusion,
        Memory.of(state),
    )
    keys = {entry.id: key for entry, key in zip(memory.entries, memory.keys, strict=True)}
    for each in inputs.questions:
        mean = fusion(inputs.images([each]), inputs.texts([each])).vectors[0].mean(0)
        torch.testing.assert_close(keys[each.id], mean / mean.norm())


def learner(nodes, generated, method):
    return ECSALearner(nodes.stage(generated, method, COLOUR), {}, method)


@pytest.mark.parametrize(("share", "counts"), [(0, [0]), (0.5, range(20, 41)), (1, [60])])
def test_a_share_of_training_retrieves_the_query_or_its_paraphrases(
    nodes, generated, share, counts
):
    each = learner(nodes, generated, ECSA(self_retrieval=share))
    # Groups of identical questions, which are one another's nearest; the answer names the group.
    each.inputs.questions = [
        each.inputs.questions[row // 6]._replace(
            id=str(row), group=str(row // 6), answers=[str(row // 6)]
        )
        for row in range(60)
    ]
    each.begin_epoch()
    assert [len(found) for found in each.retrieved] == [3] * 60
    assert sum(str(row // 6) in found for row, found in enumerate(each.retrieved)) in counts


def test_eq_15_weighs_generation_and_adds_the_contrastive_loss(nodes, generated):
    losses = {}
    for weight in (0, 2.5):
        each = learner(nodes, generated, ECSA(lambda_=weight))
        batch = each.batch(torch.arange(0, 96, 6))
        losses[weight] = each.loss(batch).item()
    assert losses[0] > 0
    assert losses[2.5] == pytest.approx(losses[0] - 2.5 * each.log_likelihood(batch).item())


def test_the_contrastive_loss_moves_weights_that_generation_uses(nodes, generated):
    problem = replace(generated, train=replace(generated.train, weight_decay=0))
    method = ECSA(lambda_=0)
    before = learner(nodes, problem, method)
    after = ECSALearner(before.stage, nodes.fit(problem, method, COLOUR), method)
    moved = {name for name, each in before.state().items() if not each.equal(after.state()[name])}
    batch = before.batch(torch.arange(16))
    before.log_likelihood(batch).backward()
    used = {name for name, each in before.parameters().items() if each.grad is not None}
    assert {"image_adapter.weight", "text_adapter.weight"} <= moved & used
    assert before.log_likelihood(batch) != after.log_likelihood(batch)


def test_the_measures_see_training_and_the_control_learns_no_matching(nodes, generated):
    # The heads need fifty to a hundred steps to rise above chance.
    generated = replace(generated, train=replace(generated.train, epochs=24))
    first = nodes.fit(generated, ECSA(hard_negatives=15, tau=0.5), COLOUR)
    measured = replace(generated, measures=("log_likelihood", "matching"))
    control = nodes.fit(generated, WithoutContrastiveLoss(), COLOUR)
    before, after, without = (
        nodes.score(measured, ECSA(), state, COLOUR)[0] for state in ({}, first, control)
    )
    assert after.items() > nodes.score(generated, ECSA(), first, COLOUR)[0].items()
    assert before["log_likelihood"] + 0.2 < min(after["log_likelihood"], without["log_likelihood"])
    assert after["matching"] > max(before["matching"], without["matching"]) + 5
    assert control["image_head.2.bias"] == pytest.approx(  # Only weight decay moves it.
        learner(nodes, generated, ECSA()).state()["image_head.2.bias"], rel=2e-3
    )


def test_the_measures_against_sums_by_hand(nodes, generated, first):
    measured = replace(generated, measures=("log_likelihood", "matching"))
    stage = nodes.stage(measured, ECSA(), COLOUR, "test")
    ECSA().score(stage, first, "test")
    inputs = Inputs(stage, COLOUR, "test")
    network, questions = Network(stage, first, inputs), inputs.questions
    similarity = network.fusion.similarity(inputs.images(questions), inputs.pairs(questions))
    for row in (0, 35):
        question, own = questions[row], similarity[row, row].item()
        others = [value for at, value in enumerate(similarity[row].tolist()) if at != row]
        wins = sum(0.5 if abs(own - value) < 1e-6 else own > value for value in others)
        retrieved = [found["answer"] for found in stage.outputs.predictions[row]["evidence"]]
        language = network.language
        fused = network.fusion(inputs.images([question]), inputs.texts([question]))
        context = language.context(fused, language.encode([prompt(question.text, retrieved)]))
        labels, _ = language.token_ids(question.answers[:1])
        loss = language.t5(encoder_outputs=(context.vectors,), labels=labels).loss.item()
        expected = {"log_likelihood": -loss * labels.numel(), "matching": 100 * wins / len(others)}
        assert stage.outputs.items[row].others == pytest.approx(expected, abs=1e-4)


def test_the_share_of_negatives_kept_follows_theta(nodes, generated):
    kept = []
    for theta in (-1, 0.85, 1):
        stage = nodes.stage(generated, ECSA(), COLOUR)
        ECSA(theta=theta).fit(stage, {}, {})
        kept.append(stage.log["negatives_kept"])
    assert 0 == kept[0] < kept[1] < kept[2] == 1


@pytest.mark.parametrize(
    ("method", "neighbours", "attends"),
    [(WithoutPKC(), 0, True), (WithoutCSDM(), 3, False), (WithoutDebiasing(), 3, True)],
)
def test_each_ablation_lacks_its_part_and_trains_on_every_task(
    nodes, generated, first, method, neighbours, attends
):
    own = nodes.fit(generated, method, COLOUR)
    assert save(own) == save(nodes.fit(generated, method.acting(0), COLOUR))
    assert weights(first) != weights(own) != weights(nodes.fit(generated, method, PLACE, state=own))
    assert ("query.weight" in own) == attends
    assert {len(each["evidence"]) for each in nodes.score(generated, method, own, COLOUR)[1]} == {
        neighbours
    }
    if neighbours:
        assert evidence(nodes, generated, method, own) == evidence(nodes, generated, ECSA(), first)


@pytest.mark.parametrize("change", [{"lambda_": 0.1}, {"tau": 0.5}, {"theta": -1}])
def test_with_fixed_keys_each_setting_of_fig_5_reaches_the_answers(nodes, generated, first, change):
    measured, method = replace(generated, measures=("log_likelihood",)), ECSA(**change)
    states = first, nodes.fit(generated, method, COLOUR)
    usual, changed = (nodes.score(measured, method, state, COLOUR)[0] for state in states)
    assert changed["log_likelihood"] != pytest.approx(usual["log_likelihood"], abs=1e-3)


def test_a_small_task_gets_more_epochs_to_reach_min_steps(nodes, generated):
    stage = nodes.stage(
        replace(generated, train=replace(generated.train, min_steps=13)), ECSA(), COLOUR
    )
    ECSA().fit(stage, {}, {})
    assert stage.log["epochs"] == 3  # Of six steps


def test_the_classifier_needs_the_image_and_is_the_same_in_any_order(nodes, generated):
    def accuracy(method, state):
        return nodes.score(generated, method, state, GROUND)[0]["accuracy"]

    seeing, blind = Classifier(), ClassifierWithoutImage()
    state = nodes.fit(generated, seeing, GROUND, COLOUR)
    assert save(state) == save(nodes.fit(generated, seeing, COLOUR, GROUND))
    assert accuracy(seeing, {}) == 0
    assert accuracy(seeing, state) > accuracy(blind, nodes.fit(generated, blind, GROUND)) + 20


def test_searching_a_tasks_own_part_of_the_memory(nodes, generated, first):
    method = ECSA(search="task", k=1)
    assert not any(each["evidence"] for each in nodes.score(generated, method, first, PLACE)[1])
    second = nodes.fit(generated, method, PLACE, state=first)
    _, predictions = nodes.score(generated, method, second, PLACE)
    assert {tuple(n["task"] for n in each["evidence"]) for each in predictions} == {(PLACE,)}


def test_general_methods_work_on_the_fusion(nodes, generated):
    method = SelfAdaptiveEWC(fisher_samples=8)
    state = nodes.fit(generated, method, COLOUR)
    memory = method.consolidate(nodes.stage(generated, method, COLOUR), state, {})
    held = method.fit(nodes.stage(generated, method, PLACE), state, memory)
    assert weights(held) != weights(nodes.fit(generated, method, PLACE, state=state))
    assert nodes.score(generated, method, held, PLACE)[0]["accuracy"] > 0


def test_bfloat16_scores_about_as_float32_does(nodes, generated, first):
    reduced = replace(generated, precision="bfloat16")
    state = nodes.fit(reduced, ECSA(), COLOUR)
    full = nodes.score(generated, ECSA(), first, COLOUR)[0]["accuracy"]
    assert nodes.score(reduced, ECSA(), state, COLOUR)[0]["accuracy"] == pytest.approx(full, abs=15)


def test_retrieving_from_the_scored_tasks_memory_is_being_told_the_task():
    assert [ECSA(search=search).needs_task for search in ("all", "task")] == [False, True]
