"""The field's plain baseline: choose among the training answers, from the frozen features."""

from dataclasses import dataclass
from typing import ClassVar

from trainables.interface import Method, Metrics, Split, Stage, State
from trainables.lazy import Module, Tensor, nn, torch
from trainables.settings import setting
from trainables.training.learner import top_level
from trainables.training.seeding import seeded
from trainables.vqa.memory import Memory
from trainables.vqa.questions import Answer, read_questions, score_answers

_BATCH = 64


@dataclass(frozen=True, kw_only=True)
class Classifier(Method):
    """One hidden layer on the mean image and question tokens, trained anew on all items so far."""

    is_trivial = True
    sees_image: ClassVar[bool] = True

    passes: int = setting(40, "Passes over the remembered items.", ge=1)
    hidden_units: int = setting(512, "The width of the hidden layer.", ge=1)

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        questions = read_questions(stage, stage.task, "train")
        remembered = Memory.of(state).add(stage.task, questions, self._features(stage, "train"))
        items = remembered.distinct()
        number = {answer: index for index, answer in enumerate(_answers(items))}
        labels = torch.tensor([number[entry.answer] for entry in items.entries])
        # The task is not in the seed, so that a set of tasks gives one model in any order.
        with seeded(stage.seed, "classifier"):
            model, features = self._model(items), _standardised(items.keys, items)
            optimiser = torch.optim.AdamW(model.parameters(), fused=True)
            for done in range(self.passes):
                optimiser.param_groups[0]["lr"] = 1e-3 * (1 - done / self.passes)
                for rows in torch.randperm(len(labels)).split(_BATCH):
                    optimiser.zero_grad()
                    nn.functional.cross_entropy(model(features[rows]), labels[rows]).backward()
                    optimiser.step()
        return {**model.state_dict(), **remembered.state()}

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        questions, items = read_questions(stage, stage.task, split), Memory.of(state).distinct()
        given = [Answer(None)] * len(questions)
        if questions and state:
            model, answers = self._model(items).eval(), _answers(items)
            model.load_state_dict(top_level(state))
            logits = model(_standardised(self._features(stage, split), items))
            given = [Answer(answers[best]) for best in logits.argmax(1).tolist()]
        return score_answers(stage, questions, given)

    def _model(self, items: Memory) -> Module:
        return nn.Sequential(
            nn.Linear(items.keys.shape[1], self.hidden_units),
            nn.GELU(),
            nn.Dropout(0.3),
            nn.Linear(self.hidden_units, len(_answers(items))),
        )

    def _features(self, stage: Stage, split: Split) -> Tensor:
        from trainables.vqa.network import Inputs

        inputs, rows = Inputs(stage, stage.task, split), []
        for question in inputs.questions:
            tokens = [inputs.texts([question]).vectors]
            tokens += [inputs.images([question])] if self.sees_image else []
            rows.append(torch.cat([part.mean(1) for part in tokens], 1))
        return torch.cat(rows).cpu()


class ClassifierWithoutImage(Classifier):
    """`classifier` on the question alone, which shows how much the image adds."""

    sees_image: ClassVar[bool] = False


def _answers(items: Memory) -> list[str]:
    return sorted({entry.answer for entry in items.entries})


def _standardised(features: Tensor, items: Memory) -> Tensor:
    """Mean tokens are nearly alike, and it is their differences that tell answers apart."""
    return (features - items.keys.mean(0)) / (items.keys.std(0, correction=0) + 1e-3)
