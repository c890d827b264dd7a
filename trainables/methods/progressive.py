"""Progressive neural networks (Rusu et al., 2016)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from trainables.interface import Stage, State
from trainables.lazy import Module, Tensor, nn, torch
from trainables.methods.bases import ExtendsModel, SharesFirstTask
from trainables.settings import setting
from trainables.training.learner import Learner, learner_for, top_level, under_prefix, with_prefix


@dataclass(frozen=True, kw_only=True)
class Progressive(ExtendsModel, SharesFirstTask):
    """A new column for each task, which reads the features of the frozen earlier columns."""

    needs_task: ClassVar[bool] = True
    sites: ClassVar[Sequence[str]] = ["blocks"]

    reduction: int = setting(2, "How much narrower than its block a lateral adapter is.", ge=1)

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        index = len(stage.learned)
        learners = [learner_for(stage, {}) for _ in range(index + 1)]
        column = self.train(stage, self.connected(stage, learners, state))
        stage.log["parameters"] = sum(
            weight.numel() for learner in learners for weight in learner.model.parameters()
        )
        if index == 0:  # The first column has no prefix, since it is shared with `Sequential`.
            return {**state, **column}
        return {**state, **with_prefix(str(index), column)}

    def load(self, stage: Stage, state: State) -> Learner:
        """The task's own column. A task not learned yet gets the latest."""
        if stage.task in stage.learned:
            count = stage.learned.index(stage.task) + 1
        else:
            count = max(len(stage.learned), 1)
        learners = [stage.problem.load(stage, {}) for _ in range(count)]
        return self.connected(stage, learners, state)

    def connected(self, stage: Stage, learners: Sequence[Learner], state: State) -> Learner:
        """Make a column of each learner's model, and return the last learner.

        Its model then runs the earlier columns first, and reads the outputs of their blocks.
        """
        from trainables.training.adapters import bottleneck, record_outputs

        columns: list[Any] = [learner.model for learner in learners]
        outputs: list[Mapping[int, Tensor]] = []  # By column, and then by block
        for index, column in enumerate(columns):
            column.laterals = nn.ModuleList()
            if index > 0:
                for block, site in enumerate(column.blocks()):
                    adapter: Any = bottleneck(index * site.width, site.width, self.reduction)
                    nn.init.zeros_(adapter[-1].weight)  # A column begins as the starting model.
                    column.laterals.append(adapter)
                    site.change(partial(_add_lateral, adapter, outputs.copy(), block))
            outputs.append(record_outputs(column.blocks()))
            weights = under_prefix(state, str(index)) if index > 0 else top_level(state)
            column.to(stage.device).load_state_dict(weights, strict=False)
        frozen_columns = [column.requires_grad_(False).eval() for column in columns[:-1]]

        def run_frozen_columns(model: Module, inputs: tuple[Tensor, ...]) -> None:
            for column in frozen_columns:
                column(*inputs)

        columns[-1].register_forward_pre_hook(run_frozen_columns)
        return learners[-1]


def _add_lateral(
    adapter: Module, earlier: Sequence[Mapping[int, Tensor]], block: int, output: Tensor
) -> Tensor:
    """Eq. 2: add to a block's output an adapter of the same block in the earlier columns."""
    return output + adapter(torch.cat([column[block] for column in earlier], -1))
