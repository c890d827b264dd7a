import pytest

from orchestrator import Results
from orchestrator.check.__main__ import main as check
from tests.orchestrator.user_code.conftest import TINY
from tests.real_data import real_data
from tests.sweeps import REPOSITORY

EXAMPLES = REPOSITORY / "examples"
INLINE = ["executor=inline", "mlflow.enabled=false"]


def means(swept, score):
    assert swept.status == 0, swept.said
    return swept.table("runs").groupby("method")[score].mean()


def test_the_new_method_is_short_forgets_less_and_shares_its_first_training(sweep):
    file = EXAMPLES / "anchor.py"
    assert len(file.read_text().splitlines()) < 40
    arguments = [f"methods=sequential,{file}:Anchor"]
    swept = sweep(*arguments, *INLINE, "seeds=43", "orders=sample:1")
    assert swept.plan["trainings"] == 7
    assert means(swept, "forgetting").anchor < means(swept, "forgetting").sequential
    assert check([*TINY, f"methods={file}:Anchor"]) == 0


@pytest.mark.slow
def test_the_general_methods_run_unchanged_on_the_new_problem(sweep):
    study = f"study={EXAMPLES / 'split_digits.yaml'}"
    swept = sweep(study, *INLINE, "seeds=43", "orders=sample:2")
    final = means(swept, "final")
    assert {*final.index} == {"sequential", "ewc", "lwf", "derpp", "replay"}
    assert final.drop("sequential").min() > final.sequential > 70

    order = swept.table("runs").order[0]
    model = Results(swept.out).model("replay", order, 43, task="a")
    test = model.loaded.split("test")
    right = test["digits"][test["labels"]].tolist()
    assert (
        sum(model.predict(x.numpy()) == y for x, y in zip(test["images"], right, strict=True)) > 80
    )
    assert check([study, "train.epochs=1", "fisher_samples=8"]) == 0


def test_split_mnist_reads_the_real_file(sweep):
    data = f"data_root={real_data('mnist') / 'mnist.npz'}"
    short = ["methods=sequential", "seeds=43", "train.epochs=1", "hidden=16"]
    swept = sweep(f"study={EXAMPLES / 'split_mnist.yaml'}", data, *INLINE, *short)
    assert swept.table("scores").query("step == 1 and task == 'a'").value.min() > 90
    assert "85.41" in (swept.out / "report.html").read_text()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_avalanche_ewc_forgets_less_with_its_penalty(sweep):
    pytest.importorskip("avalanche")
    script = f"problem={EXAMPLES / 'avalanche_ewc.py'}"
    both = ["methods=avalanche_ewc,naive", "define.naive=avalanche_ewc", "naive.ewc_lambda=0"]
    swept = sweep(script, *INLINE, *both, "orders=sample:1")
    assert means(swept, "forgetting").avalanche_ewc < means(swept, "forgetting").naive
    assert swept.table("stages").last_loss.notna().all()
    assert check([script, "epochs=1"]) == 0
