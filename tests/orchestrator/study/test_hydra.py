import pytest

from orchestrator.study.hydra import load_typed_study
from tests.sweeps import TOY
from trainables import InputError


@pytest.mark.parametrize(
    ("argument", "pointer"),
    [
        ("-m", "tune:"),
        ("--multirun", "tune:"),
        ("hydra/launcher=joblib", "tune:"),
        ("--config-name=mine", "study=FILE"),
        ("++care=2", "Leave out the +"),
        ("~care", "key=null"),
        ("care=1e-5,1e-4", "space.settings.care=1e-5,1e-4"),
        ("careful.care=range(1,4)", "space.settings.careful.care="),
    ],
)
def test_a_habit_gets_a_pointer(argument, pointer):
    with pytest.raises(InputError) as refused:
        load_typed_study([TOY, "seeds=1,2", argument])
    assert pointer in str(refused.value)


def test_a_command_gets_a_list_unless_its_study_has_a_fraction_there(tmp_path):
    file = tmp_path / "study.yaml"
    file.write_text(
        "problem: command\ntasks: [a, b]\nlr: 0.1\nwidths: 64\n"
        "command: {train: 'true {checkpoint} {task} {seed} {out} {lr} {widths}'}"
    )
    with pytest.raises(InputError, match=r"space\.settings\.lr=0\.1,0\.2"):
        load_typed_study([f"study={file}", "lr=0.1,0.2"])
    study = load_typed_study([f"study={file}", "lr=[0.1,0.2]", "widths=64,64"])
    [given] = (study.resolved[method] for method in study.methods)
    assert (given["lr"], given["widths"]) == ("0.1,0.2", "64,64")
