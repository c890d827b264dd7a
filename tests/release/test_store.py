"""Stores and results folders that releases wrote. Today's code must reuse them whole."""

import zipfile

import pandas as pd
import pytest
from PIL import Image
from safetensors.torch import load_file

import orchestrator
from tests.release.projects import IN_THIS_PROCESS, OLD_PROMPTS, RECORDED, command
from tests.trainables.bench import same_bits

SWEEPS = {
    "segmentation": (
        f"study=segmentation.yaml {OLD_PROMPTS} methods=sequential,pa_ewc orders=png>nifti>jpeg "
        "model.train=decoder train.epochs=4 train.lr=0.05 prompts.probe_epochs=1"
    ),
    "vqa": "study=vqa.yaml methods=majority,question_lookup tasks=colour,size",
    "script": "problem=script.py data_root=numbers orders=[a>b>c,c>a>b] seeds=2 keep=final",
}
LATER_SWEEPS = {
    "command": "study=command/study.yaml orders=[a>b>c,c>a>b] seeds=1,2",
    "classes": "problem=grouped.py increment=2 orders=sample:2 seeds=1",
    "balanced": "problem=noisy.py tasks=a,b,c orders=balanced:6 seeds=1",
}
ARCHIVES = {"written.zip": SWEEPS, "written-f276458.zip": LATER_SWEEPS}
EVERY_SWEEP = SWEEPS | LATER_SWEEPS
PLACEHOLDER = "(the working folder)"
"""In the archive, it stands where the release wrote that folder's absolute path."""
COMPUTED = ("checkpoints", "predictions", "prepared", "records", "scores")


@pytest.fixture
def written(project, request):
    """The working folder as the release left it that ran the test's sweep."""
    name = request.node.callspec.params["name"] if hasattr(request.node, "callspec") else "script"
    file = next(file for file, sweeps in ARCHIVES.items() if name in sweeps)
    with zipfile.ZipFile(RECORDED / file) as archive:
        archive.extractall(project)
    for file in project.glob("results/*/study.yaml"):
        file.write_text(file.read_text().replace(PLACEHOLDER, str(project)))
    return project


def computed(folder):
    """When each file was written. Computing anything, even a score, adds or replaces one."""
    files = (file for name in COMPUTED for file in (folder / "store" / name).rglob("*"))
    return {str(file.relative_to(folder)): file.stat().st_mtime_ns for file in files}


def tables_of(out):
    """As text, so that equal means equal to the last digit."""
    files = [out / f"{name}.csv" for name in ("scores", "runs", "costs", "predictions")]
    return {file.name: pd.read_csv(file, dtype=str) for file in files if file.exists()}


@pytest.mark.parametrize("name", EVERY_SWEEP)
def test_the_same_command_computes_nothing_and_writes_to_its_old_folder(written, sweep, name):
    stored, released = computed(written), tables_of(written / "results" / name)
    swept = sweep(*EVERY_SWEEP[name].split(), *IN_THIS_PROCESS, out=f"results/{name}")
    assert swept.status == 0, swept.said
    assert computed(written) == stored
    assert swept.plan["trainings_cached"] == swept.plan["trainings"]
    assert (swept.out / "report.html").is_file()  # The archive has none.
    today = tables_of(swept.out)
    for file, table in released.items():
        pd.testing.assert_frame_equal(today[file][table.columns], table)


@pytest.mark.parametrize(
    ("name", "order", "points"),
    [("segmentation", "png>jpeg>nifti", 1), ("script", "a>c>b", 0), ("command", "a>c>b", 0)],
)
@pytest.mark.without_report
def test_a_new_order_goes_on_from_the_released_checkpoints(written, sweep, name, order, points):
    arguments = [*EVERY_SWEEP[name].split(), *IN_THIS_PROCESS, f"orders={order}"]
    stored = computed(written)
    continued, afresh = sweep(*arguments), sweep(*arguments, "store=another")
    assert (continued.status, afresh.status) == (0, 0), continued.said + afresh.said
    assert continued.plan["trainings_cached"] > 0
    files = {file: time for file, time in stored.items() if (written / file).is_file()}
    assert files.items() <= computed(written).items()
    # The release ran on another processor, whose last bits may turn a pixel.
    scores = [
        swept.table("scores").query("metric in ('dice', 'score')") for swept in (continued, afresh)
    ]
    assert list(scores[0].value) == pytest.approx(list(scores[1].value), abs=points)


def test_results_opens_a_scripts_folder_and_loads_its_model(written):
    stored = computed(written)
    results = orchestrator.Results("results/script")
    assert results.out == written / "results" / "script"
    assert results.plan["runs"] == len(results.table("runs")) == 2
    state = results.model("script", "c>a>b", seed=2).loaded
    # Each task halves the total, and adds twice its number and the seed: 18, then 17, then 20.5.
    assert (state["total"].tolist(), state["seen"]) == ([20.5], ["c", "a", "b"])
    last = results.scores.query("order == 'c>a>b' and seed == 2 and step == 3 and split == 'test'")
    assert dict(zip(last.task, last.value, strict=True)) == {"c": 22.5, "a": 23.5, "b": 24.5}
    assert computed(written) == stored


def test_results_loads_a_segmentation_model_that_predicts(written):
    stored = computed(written)
    results = orchestrator.Results("results/segmentation")
    model = results.model("pa_ewc", "png>nifti>jpeg", seed=43)
    checkpoints = (load_file(file) for file in written.glob("store/checkpoints/fit-3-*"))
    assert any(same_bits(model.state, checkpoint) for checkpoint in checkpoints)
    last = results.scores.query("method == 'pa_ewc' and order == 'png>nifti>jpeg' and step == 3")
    dice = last.query("task == 'jpeg' and split == 'test'").value.item()
    assert model.loaded.evaluate("test")["dice"] == pytest.approx(dice, abs=1)
    picture = Image.open("pictures/jpeg/images/0.jpg")
    assert model.predict(picture, "mole").shape == (picture.height, picture.width)
    assert computed(written) == stored


def test_results_loads_a_vqa_memory_that_answers(written):
    model = orchestrator.Results("results/vqa").model("question_lookup", "size>colour", seed=43)
    assert model.predict("pictures/png/images/0.png", "what is the size ?") == "small"


@pytest.mark.usefixtures("without_figures")
@pytest.mark.parametrize("name", EVERY_SWEEP)
def test_the_report_reads_a_released_folder(written, monkeypatch, name):
    scores = f"scores=results/{name}/scores.csv"
    assert command(monkeypatch, "orchestrator.report", scores, "out=again") == 0
    released = pd.read_csv(written / "results" / name / "summary.csv")
    today = pd.read_csv(written / "again" / "summary.csv")
    assert set(released.columns) <= set(today.columns)
    both = released.merge(today, "left", ["arm", "score"], suffixes=("", "_today"))
    for column in ("mean", "worst", "best"):
        assert list(both[f"{column}_today"]) == pytest.approx(list(both[column]), nan_ok=True)


@pytest.mark.parametrize("name", ["script", "command", "classes"])
def test_verify_runs_a_released_folder_again(written, monkeypatch, capsys, name):
    assert command(monkeypatch, "orchestrator.verify", f"results/{name}", "sample=1") == 0
    said = capsys.readouterr().out
    assert "were not recorded" in said
    # Only its own store says that the release counted a file which the command never reads.
    assert ("Differs in keys" in said) == (name == "command")


def test_the_store_commands_take_a_released_store_and_their_released_keys(written, monkeypatch):
    def store(*arguments):
        return command(monkeypatch, "orchestrator.store", *arguments)

    def checkpoints():
        return len(list(written.glob("store/checkpoints/*")))

    held = checkpoints()
    assert store("usage", "store=store") == 0
    assert store("follow") == 0
    assert store("free", "keep_gb=1") == 0
    assert checkpoints() == held
    assert store("free") == 0
    assert checkpoints() == 2  # The script's runs, which had keep=final.
    assert any(written.glob("store/prepared/*"))
    assert store("free", "prepared=true", "kept=true") == 0
    assert checkpoints() == 0
    assert not any(written.glob("store/prepared/*"))
