import subprocess
import sys

import pytest

from orchestrator.study import help_text, load_study
from orchestrator.study.layers import SHIPPED
from trainables import InputError


def study_file(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.yaml").write_text(text, encoding=encoding)
    return f"study={tmp_path / 'mine.yaml'}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train.epoch=3", "Did you mean 'train.epochs'"),
        ("trian.epochs=3", "Did you mean 'train.epochs'"),
        ("epochs=3", "Did you mean 'train.epochs'"),
        ("seed=3", "Did you mean 'seeds'"),
        ("w_ewx=3", "Did you mean 'w_ewc'"),
        ("pa_ewc.alpha_visul=3", "Did you mean 'pa_ewc.alpha_visual'"),
        ("ewc.alpha_visual=3", "unknown setting 'ewc.alpha_visual'"),
        ("store.maxgb=3", "Did you mean 'store.max_gb'"),
        ("study=seg_cpu datasets.busi.limt=3", "Did you mean 'datasets.busi.limit'"),
        ("study=seg_cpu tasks=kvasir,isik", "Did you mean 'isic'"),
        ("methods=[PA-EWC]", "Did you mean 'pa_ewc'"),
        ("study=seg_cpi", "Did you mean 'seg_cpu'"),
        ("study=absent.yaml", "there is no study file"),
        ("orders=wiliams", "Did you mean 'williams'"),
        ("executor=rey", "'ray', 'train' or 'inline'"),
        ("train.epochs=0", "train.epochs cannot be '0'"),
        ("train.epochs=2.5", "train.epochs cannot be 2.5"),
        ("train.lr=nan", "finite"),
        ("train=3", "train is a group of settings"),
        ("model.size=30", "multiple of 4"),
        ("seeds=1,1", "a seed is given twice"),
        ("methods=ewc,ewc", "'ewc' is given twice"),
        ("methods=[]", "methods cannot be"),
        ("methods=[ewc", "cannot read"),
        ("orders", "is not key=value"),
        ("--orders=all", "is not key=value"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(InputError) as error:
        load_study(arguments.split())
    assert message in str(error.value)


def test_checking_a_study_and_help_load_no_heavy_library():
    script = """
import sys
from orchestrator.sweep import main
for study in sys.argv[1:]:
    assert main([f"study={study}", "orders=al"]) == 2, study
    assert main([f"study={study}", "--help"]) == 0, study
    heavy = {"torch", "ray", "mlflow", "transformers", "pandas", "optuna"} & {*sys.modules}
    assert not heavy, (study, heavy)
"""
    command = [sys.executable, "-c", script, *SHIPPED]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_help_lists_studies_methods_and_settings():
    text = help_text(["study=seg_cpu"])
    for expected in (
        "seg_paper",
        "self_adaptive_ewc",
        "train.epochs=8",
        "store.max_gb",
        "w_ewc=10",
    ):
        assert expected in text


def test_lists_can_be_written_without_brackets():
    bare = load_study(["study=seg_cpu", "tasks=isic, cxr", "methods=ewc", "seeds=7"])
    bracketed = load_study(["study=seg_cpu", "tasks=[isic,cxr]", "methods=[ewc]", "seeds=[7]"])
    assert bare.settings == bracketed.settings
    assert (bare.tasks, bare.settings.seeds) == (("isic", "cxr"), (7,))


def test_a_path_stays_text_and_store_takes_both_forms():
    settings = load_study(["out=1e3", "store.max_gb=2", "store=007"]).settings
    assert (str(settings.out), settings.store.path, settings.store.max_gb) == ("1e3", "007", 2)


def test_a_bare_setting_reaches_every_method_and_the_later_word_wins(tmp_path):
    study = study_file(tmp_path, "extends: demo\nmethods: [ewc, pa_ewc]\newc: {w_ewc: 2}\nw_ewc: 1")

    def weights(*arguments):
        return [each.w_ewc for each in load_study([study, *arguments]).methods.values()]

    assert weights() == [2, 1]
    assert weights("w_ewc=5") == [5, 5]
    assert weights("w_ewc=5", "pa_ewc.w_ewc=1e2") == [5, 100]


def test_a_file_may_be_written_as_the_command_line_is(tmp_path):
    text = "extends: demo\ntrain.epochs: 3\nspace: pa_ewc_tpe\nw_ewc: 2\npa_ewc:\n"
    study = load_study([study_file(tmp_path, text)])
    assert (study.problem.train.epochs, study.problem.train.lr) == (3, 0.015)
    assert (study.settings.space.mode, study.methods["pa_ewc"].w_ewc) == ("tpe", 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_extends_a_shipped_study(tmp_path, encoding):
    text = "extends: seg_cpu\r\ndescription: naïve\r\ntrain:\r\n  lr: 1e-3\r\n"
    study = load_study([study_file(tmp_path, text, encoding)])
    assert (study.name, study.settings.description) == ("mine", "naïve")
    assert (study.problem.train.lr, study.problem.train.epochs) == (0.001, 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs `extends:` or `problem:`"),
        ("- a\n- b", "key: value"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: demo\nseeds: [1]\nseeds: [2]", "duplicate key"),
        ("extends: demo\ntrain:\n\tepochs: 2", "line 3"),
        ("extends: demo\nout: !!python/object/apply:os.getcwd []", "cannot read"),
        ("problem: segmentatoin", "Did you mean 'segmentation'"),
        ("problem: os:getcwd", "not a subclass"),
        ("problem: segmentation", "defines no task"),
        ("problem: segmentation\ndatasets: {'=a>b': {preset: busi}}", "rename the task '=a>b'"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_study([study_file(tmp_path, text)])


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(9)
)


@pytest.mark.parametrize("key", ["study", "space", "cluster"])
@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (LAUGHS, "at most 10,000 values"),
        (MERGES, "at most 10,000 values"),
        ("a: &a [*a]", "at most 20 deep"),
        ("a: &a {b: *a}", "at most 20 deep"),
        ("a: " + "[" * 21 + "]" * 21, "at most 20 deep"),
        ("- " * 5000 + "x", "at most 20 deep"),
    ],
    ids=range(6),
)
def test_yaml_past_a_limit_is_refused(sweep, tmp_path, key, text, limit):
    (tmp_path / "mine.yaml").write_text(text)
    swept = sweep(f"{key}=mine.yaml")
    assert (swept.status, limit in swept.said) == (2, True), swept.said


def test_a_few_aliases_are_read(tmp_path):
    text = "extends: demo\nmethods: [ewc, pa_ewc]\newc: &both {w_ewc: 2}\npa_ewc: {<<: *both}"
    methods = load_study([study_file(tmp_path, text)]).methods
    assert [method.w_ewc for method in methods.values()] == [2, 2]


@pytest.mark.parametrize("study", SHIPPED)
def test_the_resolved_settings_are_a_study_file(tmp_path, study):
    import yaml

    first = load_study([f"study={study}"])
    again = load_study(
        [study_file(tmp_path, yaml.safe_dump(dict(first.resolved), sort_keys=False))]
    )
    assert (again.problem, again.methods, again.orders) == (
        first.problem,
        first.methods,
        first.orders,
    )


@pytest.mark.parametrize(
    "argument", ["out=${", "train..lr=1", ".=1", "seeds[0]=1", "out=${absent}"]
)
def test_an_odd_argument_is_refused(argument):
    with pytest.raises(InputError):
        load_study([argument])
