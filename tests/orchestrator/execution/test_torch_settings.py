"""resources.tf32 and resources.deterministic."""

import pytest
import torch

from orchestrator.cluster.site import Site
from orchestrator.execution.runtimes import runtime_of
from orchestrator.planning.graph import Graph
from orchestrator.study import load_study
from tests.sweeps import TOY
from trainables import InputError, make_deterministic


def graph_on(gpus, *arguments):
    study = load_study(["tasks=generated_polyp", "seeds=43", *arguments])
    site = Site("inline", None, [{"CPU": 1, "GPU": gpus}], gpus, study.settings.resources)
    return Graph(study, site.compute)


@pytest.mark.parametrize(
    "setting", ["resources.tf32=true", "resources.deterministic=false", "train.micro_batch_size=2"]
)
def test_it_counts_in_the_keys_of_all_that_it_can_change(setting):
    usual, other = graph_on(1), graph_on(1, setting)
    assert not any(node.prefix and key in other.nodes for key, node in usual.nodes.items())
    for key, prepared in usual.preparations.items():
        assert (key not in other.preparations) == prepared.preparation.uses_model


def test_tf32_moves_no_key_on_a_processor():
    assert graph_on(0).nodes.keys() == graph_on(0, "resources.tf32=true").nodes.keys()


def test_tf32_does_not_outlast_the_stages_that_asked_for_it():
    graph = graph_on(1, "resources.tf32=true")
    with runtime_of(graph.study.problem).computing(graph.compute):
        assert torch.backends.cuda.matmul.allow_tf32
    assert not torch.backends.cuda.matmul.allow_tf32


@pytest.mark.filterwarnings("ignore:put_ does not have")
@pytest.mark.without_report
def test_the_error_of_strict_determinism_names_the_setting_that_relaxes_it(sweep):
    arguments = [TOY, "count=2", "methods=plain", "trouble=unrepeatable", "trouble_at=a>b"]
    strict, relaxed = sweep(*arguments), sweep(*arguments, "resources.deterministic=false")
    make_deterministic(threads=1)
    assert strict.status == 1
    assert "no deterministic form of put_ here. Pass resources.deterministic=false" in strict.said
    assert relaxed.status == 0


def test_they_are_refused_for_commands():
    command = ["problem=command", "tasks=a,b", "command.train=train {task} {checkpoint} {out}"]
    with pytest.raises(InputError, match="do not reach a command"):
        load_study([*command, "command.metric=accuracy", "resources.tf32=true"])
