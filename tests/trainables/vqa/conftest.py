import pickle

import pytest

from orchestrator.sweep import main
from tests.trainables.bench import Bench
from trainables import digest, seed_everything
from trainables.training.learner import Training
from trainables.vqa.generated import GeneratedVQA
from trainables.vqa.settings import Models


class Nodes:
    """Runs fits and scores without the engine, with what a worker would get."""

    def __init__(self, folder):
        self.bench = Bench(folder)

    def key(self, preparation):
        return digest([preparation.identity, [self.key(each) for each in preparation.inputs]])

    def stage(self, problem, method, task, split="train"):
        kind = "fit" if split == "train" else "score"
        needs = method.needs(problem, kind, task, split, 43, problem.task_names())
        problem, needs = pickle.loads(pickle.dumps((problem, needs)))
        stage = self.bench.stage(problem, task, needs=needs)
        seed_everything(43, task, kind)
        return stage

    def fit(self, problem, method, *order, state=None):
        state = state or {}
        for task in order:
            state = method.fit(self.stage(problem, method, task), state, {})
        return state

    def score(self, problem, method, state, task, split="test"):
        stage = self.stage(problem, method, task, split)
        return method.score(stage, state, split), stage.outputs.predictions


@pytest.fixture(scope="session")
def nodes(tmp_path_factory):
    return Nodes(tmp_path_factory.mktemp("prepared"))


@pytest.fixture(scope="session")
def generated():
    return GeneratedVQA(
        model=Models(image_size=32, max_answer_tokens=4),
        train=Training(epochs=2, lr=2e-3, schedule="linear"),
        train_images=96,
    )


@pytest.fixture(scope="session")
def tiny_models(nodes, generated):
    """Folders of models, as a user would have them."""
    needs = {role: generated.backbone(role) for role in ("vision", "language", "referee")}
    folders = nodes.bench.stage(generated, "", needs=needs.values()).prepared
    places = {role: str(folders[each.name]) for role, each in needs.items()}
    return Models(**places, image_size=32, max_answer_tokens=4)


@pytest.fixture
def inline(tmp_path, without_figures):
    """Runs the command in this process, on one store, and gives its folder of results."""

    def command(*arguments):
        out = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        own = [f"store={tmp_path / 'store'}", f"out={out}", "resources.gpus=0"]
        assert main([*arguments, *own, "executor=inline", "mlflow.enabled=false"]) == 0
        return out

    return command
