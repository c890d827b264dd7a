import pytest

from orchestrator.study.loading import load_study
from tests.trainables.bench import POLYP, small_problem
from trainables.methods.sequential import Sequential
from trainables.segmentation.cache import read_split
from trainables.segmentation.mean_mask import MeanMask

DEMO = load_study(["study=demo"])


@pytest.mark.parametrize("seed", DEMO.settings.seeds)
@pytest.mark.parametrize("task", DEMO.tasks)
def test_the_demo_learns_each_task_by_looking_and_forgets_it(bench, task, seed):
    problem = DEMO.problem
    state = bench.fit(problem, Sequential(), task, seed=seed)
    untrained, learned = (bench.score(problem, task, each, seed=seed) for each in ({}, state))
    for other in DEMO.tasks:
        if other != task:
            state = bench.fit(problem, Sequential(), other, state, seed=seed)
    left = bench.score(problem, task, state, seed=seed)
    masks = bench.fit(problem, MeanMask(), task)
    blind = MeanMask().score(bench.stage(problem, task, "test"), masks, "test")["dice"]
    assert learned > max(60, untrained + 25, blind + 20)
    assert left < learned - 15


def test_no_image_is_in_two_splits(bench):
    images = [
        image.tobytes()
        for split in ("train", "val", "test")
        for folder in bench.stage(small_problem(), POLYP, split).prepared.values()
        for image in read_split(folder).images
    ]
    assert len(set(images)) == len(images) == 10 + 6 + 6
