"""What makes each baseline the method that it is, on the U-Net and on CLIPSeg."""

from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

from tests.tiny_clipseg import SIZE, save_tiny_clipseg
from tests.trainables.bench import HEART, POLYP, XRAY, Bench, same_bits, small_problem
from tests.trainables.test_resume_checkpoints import EveryEpoch
from trainables import Host
from trainables.methods import joint
from trainables.segmentation.cache import read_split
from trainables.segmentation.settings import Model, Pretraining, Prompts
from trainables.training import buffer
from trainables.training.learner import Training, top_level, under_prefix

TASKS = (POLYP, XRAY, HEART)
UNET = small_problem(pretraining=Pretraining(images=16))
TESTED_ELSEWHERE = {"mean_mask", "sequential", "ewc", "self_adaptive_ewc", "pa_ewc"}
BASELINES = [*UNET.methods.keys() - TESTED_ELSEWHERE]


def method(name, **settings):
    return resolve_name(UNET.methods[name])(**settings)


@pytest.fixture(scope="module", params=["unet", "clipseg"])
def problem(request, tmp_path_factory):
    if request.param == "unet":
        return UNET
    folder = save_tiny_clipseg(tmp_path_factory.mktemp("clipseg"))
    return replace(UNET, model=Model(name="clipseg", size=SIZE, weights=str(folder)))


@pytest.fixture
def logits(bench, problem):
    def of(method, state, learned, task):
        stage = replace(bench.stage(problem, task, "test"), learned=learned)
        learner = method.load(stage, state)
        learner.model.eval()
        return torch.cat([learner.outputs(each).detach() for each in learner.held_out("test")])

    return of


@pytest.mark.parametrize("name", ["packnet", "progressive", "individual"])
def test_these_forget_exactly_nothing_and_still_learn(bench, problem, logits, name):
    states = bench.states(problem, it := method(name), TASKS)
    for at, task in enumerate(TASKS, 1):
        before, after = (logits(it, states[n], TASKS[:n], task) for n in (at - 1, at))
        assert not torch.equal(before, after)
        assert torch.equal(after, logits(it, states[3], TASKS, task))


def test_packnet_gives_each_task_half_of_what_is_free(bench):
    state = bench.states(UNET, method("packnet", prune=0.5), TASKS)[3]
    owners = under_prefix(state, "owner")["film.0.weight"]
    assert (owners.ravel().bincount() / owners.numel()).tolist() == [1 / 8, 1 / 2, 1 / 4, 1 / 8]
    assert torch.equal(state["film.0.weight"] == 0, owners == 0)


def test_a_progressive_column_reads_the_earlier_ones(bench, problem, logits):
    state = bench.states(problem, it := method("progressive"), TASKS[:2])[2]
    other_first = {**state, **{k: 1.5 * v for k, v in top_level(state).items()}}
    assert not torch.equal(*(logits(it, each, TASKS[:2], XRAY) for each in (state, other_first)))


def test_an_individual_model_is_the_baseline_on_that_task_alone(bench, problem):
    state = bench.states(problem, method("individual"), TASKS[:2])[2]
    assert same_bits(under_prefix(state, XRAY), bench.fit(problem, method("sequential"), XRAY))


def test_joint_training_sees_every_item_so_far_whatever_the_order(bench, problem, monkeypatch):
    sizes, concatenate = [], buffer.concatenate
    monkeypatch.setattr(joint, "concatenate", lambda x: sizes.extend(x) or concatenate(x))
    state = bench.states(problem, method("joint"), TASKS[:2])[2]
    assert sum(len(each["masks"]) for each in sizes) == 2 * (10 + 20)  # Two epochs of each fit
    assert same_bits(state, bench.states(problem, method("joint"), TASKS[1::-1])[2])


@pytest.mark.parametrize("name", ["lora", "clip_adapter", "moe_adapters"])
def test_adapters_leave_the_base_weights_untouched(bench, problem, logits, name):
    states = bench.states(problem, it := method(name), TASKS[:2])
    stage = replace(bench.stage(problem, XRAY, "test"), learned=TASKS[:2])
    base = problem.load(stage, {}).model.state_dict()
    adapted = it.load(stage, states[2]).model.state_dict()
    adapted = {
        k.replace("parametrizations.weight.original", "weight"): v for k, v in adapted.items()
    }
    assert same_bits(base, {name: adapted[name] for name in base})
    assert not base.keys() & states[2].keys()
    assert not torch.equal(*(logits(it, states[n], TASKS[:n], XRAY) for n in (0, 2)))


def test_a_lora_update_has_its_rank(bench):
    state = bench.states(UNET, it := method("lora", rank=2), TASKS[:1])[1]
    stage = bench.stage(UNET, POLYP, "test")
    before, after = (it.load(stage, each).model.film[0].weight for each in ({}, state))
    assert torch.linalg.matrix_rank(after - before, rtol=1e-3) == 2


def test_experts_that_a_task_used_most_stay_frozen_and_images_find_their_router(bench):
    problem = replace(UNET, train_images=40)
    states = bench.states(problem, it := method("moe_adapters", tolerance=4), TASKS[:2])
    first, second = (
        {k.removeprefix("experts.mixtures.0."): v for k, v in each.items()} for each in states[1:]
    )
    frozen = first["frozen"]
    assert frozen.sum() == 2
    assert torch.equal(first["up"][frozen], second["up"][frozen])
    assert not torch.equal(first["up"][~frozen], second["up"][~frozen])
    assert torch.equal(first["routers.0"], second["routers.0"])
    for task, route in {POLYP: [1, 0], XRAY: [0, 1]}.items():
        stage = replace(bench.stage(problem, task, "test"), learned=TASKS[:2])
        (learner := it.load(stage, states[2])).evaluate("test")
        assert learner.model.experts.route.mean(0).tolist() == pytest.approx(route, abs=0.2)
    # An image like none of theirs gets the frozen model.
    batch = next(learner.held_out("test"))
    batch["images"] = torch.tensor([0, 255, 0]).byte().expand_as(batch["images"])
    assert torch.equal(learner.outputs(batch), problem.load(stage, {}).outputs(batch))


@pytest.mark.parametrize("name", ["replay", "derpp"])
def test_a_buffer_holds_training_items_of_every_task_and_no_more_than_its_size(
    bench, problem, name
):
    states = bench.states(problem, method(name, buffer=16), TASKS)
    stored = (bench.memory if name == "replay" else under_prefix(states[3], "buffer"))[
        "images"
    ].numpy()
    homes = {
        image.tobytes(): (task, split)
        for task in TASKS
        for split in ("train", "val", "test")
        for image in read_split(
            bench.stage(problem, task, split).prepared[f"{task}/{split}"]
        ).images
    }
    assert len(stored) == 16
    assert {homes[each.tobytes()] for each in stored} == {(task, "train") for task in TASKS}


def test_derpp_stores_each_item_with_the_logits_of_its_own_step(bench):
    problem = replace(UNET, train=replace(UNET.train, epochs=1))
    state = bench.states(problem, method("derpp", buffer=20), TASKS[:1])[1]
    stored = under_prefix(state, "buffer")

    def items_with_logits_of(weights):
        outputs = problem.learner(bench.stage(problem, POLYP), weights).outputs(stored)
        return ((outputs - stored[buffer.OUTPUTS]).abs().amax((1, 2)) < 1e-5).sum()

    assert len(stored[buffer.OUTPUTS]) == 10
    assert items_with_logits_of({}) == problem.train.batch_size
    assert items_with_logits_of(top_level(state)) == 0


@pytest.mark.parametrize("may_overwrite", [False, True])
def test_a_buffer_keeps_the_lowest_priorities_however_they_are_offered(may_overwrite):
    priorities, stored = torch.rand(200, generator=torch.Generator().manual_seed(0)).double(), {}
    for items in torch.arange(200).split(7):

        def load(places, items=items):
            return {"items": items[places]}

        stored = buffer.offer(stored, 12, priorities[items], load, may_overwrite)
    assert sorted(stored["items"].tolist()) == sorted(priorities.argsort()[:12].tolist())
    assert torch.equal(stored[buffer.PRIORITY], priorities[stored["items"]])


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("packnet", "retrain_lr_scale"),
        ("moe_adapters", "expert_scale"),
        ("moe_adapters", "expert_dropout"),
    ],
)
def test_the_authors_values_act_and_count_in_the_keys(bench, name, setting):
    ours, theirs = method(name), method(name, **{setting: 0.1})
    assert theirs.identity("fit") == {**ours.identity("fit"), setting: 0.1}
    assert not same_bits(bench.fit(UNET, ours, POLYP), bench.fit(UNET, theirs, POLYP))


@pytest.mark.parametrize(
    ("name", "off"),
    [("lwf", {"w_lwf": 0}), ("replay", {"w_replay": 0}), ("derpp", {"alpha": 0, "beta": 0})],
)
def test_these_keep_more_of_the_first_task_and_at_zero_are_the_baseline(bench, name, off):
    problem = replace(UNET, train=Training(epochs=12, batch_size=5, lr=0.02), train_images=20)
    held, free, plain = (
        bench.states(problem, each, TASKS[:2])
        for each in (method(name), method(name, **off), method("sequential"))
    )
    assert same_bits(top_level(free[2]), plain[2])

    def loss_on_first(state):
        learner = problem.learner(bench.stage(problem, POLYP), top_level(state))
        return learner.loss(learner.batch(torch.arange(20)))

    assert loss_on_first(held[2]) < loss_on_first(plain[2])


def test_lwf_stores_prompts_and_no_image(bench, problem):
    bench.states(problem, method("lwf"), TASKS[:2])
    assert {k: (v.dtype, len(v)) for k, v in bench.memory.items()} == {"cues": (torch.int64, 128)}


def test_zscl_ends_with_the_mean_of_its_weights_and_stays_near_the_starting_model(bench, problem):
    one_epoch = replace(problem, train=replace(problem.train, epochs=1))
    start = problem.learner(bench.stage(problem, POLYP), {}).state()
    end = bench.fit(one_epoch, method("sequential"), POLYP)
    mean = bench.fit(one_epoch, method("zscl", w_distil=0, w_anchor=0), POLYP)
    assert all(torch.allclose(mean[k], (start[k] + end[k]) / 2, atol=1e-6) for k in mean)

    def on_shapes(state):
        learner = problem.learner(bench.stage(problem, "(shapes)"), state)
        return learner.outputs(learner.batch(torch.arange(16)))

    free, held = (
        bench.fit(problem, method("zscl", w_distil=w, w_anchor=0), POLYP) for w in (0, 30)
    )
    assert on_shapes(held).dist(on_shapes({})) < 0.8 * on_shapes(free).dist(on_shapes({}))


@pytest.mark.parametrize("name", sorted(BASELINES))
def test_a_stage_resumes_to_the_same_bits_with_early_stopping_and_bfloat16(bench, name):
    problem = replace(UNET, train=replace(UNET.train, epochs=3, patience=3), precision="bfloat16")
    state, it = bench.states(problem, method(name), TASKS[:1])[1], method(name)

    def fit(*checkpoints):
        stage = bench.stage(problem, XRAY, needs=it.needs(problem, "fit", XRAY, "train", 43, TASKS))
        given = iter([*checkpoints, None])
        torch.manual_seed(0)
        return it.fit(
            replace(stage, learned=(POLYP,), host=Host(new_resume_checkpoint=given.__next__)),
            state,
            bench.memory,
        )

    whole = fit(checkpoint := EveryEpoch())
    assert same_bits(whole, fit(EveryEpoch(checkpoint.saved[1])))


def test_early_stopping_takes_zscls_average_back_to_the_best_epoch(bench):
    training = replace(UNET.train, epochs=6, patience=2, schedule="constant")
    stopped = bench.fit(replace(UNET, train=training), method("zscl"), POLYP)
    assert bench.log["best_epoch"] < bench.log["epochs"]
    shorter = replace(training, epochs=bench.log["best_epoch"], patience=None)
    assert same_bits(stopped, bench.fit(replace(UNET, train=shorter), method("zscl"), POLYP))


def test_pretraining_reads_no_task_and_is_the_same_for_every_seed(bench):
    problem = replace(UNET, pretraining=Pretraining(epochs=2, images=32))
    (pretrained,) = [each for each in problem.needs(POLYP, "test", 1) if each.name == "pretrained"]
    assert [each.name for each in pretrained.inputs] == ["(shapes)/train"]
    starts = [problem.load(bench.stage(problem, POLYP, "test", n), {}).state() for n in (1, 2)]
    assert same_bits(*starts)
    assert not same_bits(starts[0], UNET.load(bench.stage(UNET, POLYP, "test", 1), {}).state())


def test_pretraining_is_the_same_whatever_prompts_the_tasks_get(tmp_path):
    def start(share):
        prompts = Prompts(tier="comprehensive", basic_share=share)
        problem = replace(UNET, prompts=prompts, pretraining=Pretraining(epochs=1, images=16))
        (folder := tmp_path / str(share)).mkdir()
        return problem.load(Bench(folder).stage(problem, POLYP, "test"), {}).state()

    assert same_bits(start(0), start(0.5))


# Taken from the code, as in test_known_numbers.py. When one moves, raise that class's `version`.
KNOWN = {
    "clip_adapter": [-0.4121, 0.3946],
    "derpp": [-1.0695, 0.6945],
    "individual": [-1.0849, 0.8346],
    "joint": [-1.2512, 0.9113],
    "lora": [-1.2716, 0.7759],
    "lwf": [-1.0256, 0.6488],
    "moe_adapters": [-0.4094, 0.408],
    "packnet": [-1.016, 0.699],
    "progressive": [-1.0863, 0.8279],
    "replay": [-1.1466, 0.7943],
    "zscl": [-0.5258, 0.3785],
}


@pytest.mark.parametrize("name", sorted(BASELINES))
def test_known_numbers(bench, name):
    problem = replace(UNET, pretraining=Pretraining(epochs=1, images=16))
    state = bench.states(problem, it := method(name), TASKS[:2])[2]
    stage = replace(bench.stage(problem, XRAY, "test"), learned=TASKS[:2])
    learner = it.load(stage, state)
    found = learner.outputs(next(learner.held_out("test"))).detach().numpy()
    assert [np.mean(found), np.std(found)] == pytest.approx(KNOWN[name], abs=2e-3)
