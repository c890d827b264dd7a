"""A metric that a study adds with `metrics=`. It changes no key of a training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from trainables.interface import Method, Metrics, Outputs, Split, Stage, State, Trained
from trainables.lazy import torch
from trainables.settings import InputError
from trainables.user_code.importing import resolve


@dataclass(frozen=True, kw_only=True)
class AddedMetric(Method):
    """Scores another method's states with a user's `function(model, split)`."""

    of: Method
    """The method that trained the states."""
    path: str
    """The function, as `FILE.py:name`."""

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        return self.of.fit(stage, state, memory)

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        function = resolve(self.path)
        # With outputs of its own, so that any predictions which the function causes are not stored.
        own_stage = replace(stage, outputs=Outputs())
        trained = Trained(own_stage, self.of, state)
        model = getattr(trained.loaded, "model", None)
        if isinstance(model, torch.nn.Module):
            model.eval().requires_grad_(False)
        value = function(trained, split)
        if isinstance(value, Mapping):  # Several metrics that share their work
            if taken := {stage.problem.metric} & value.keys():
                raise InputError(f"{self.path} returns {taken.pop()}, which is the main metric")
            return value
        return {} if value is None else {function.__name__: value}
