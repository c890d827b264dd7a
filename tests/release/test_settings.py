"""Every released key of the shipped studies and of the commands, with its value. More may come."""

import json

import pytest

from orchestrator.study import load_study
from tests.release.projects import OLD_DEMO, OLD_PROMPTS, RECORDED, command
from tests.release.test_keys import SEGMENTATION_METHODS, VQA_METHODS

VQA_STUDIES = [
    *("vqa_demo", "vqa_cpu", "vqa_paper", "vqa_table1", "vqa_table1_cpu", "vqa_table2"),
    *("vqa_table2_cpu", "vqa_table3", "vqa_table3_clip", "vqa_table3_clip_t5", "vqa_table3_t5"),
    "vqa_table4",
]
STUDIES = {
    "demo": OLD_DEMO,
    **{name: f"study={name} {OLD_PROMPTS}" for name in ("seg_cpu", "seg_paper")},
    **{name: f"study={name}" for name in VQA_STUDIES},
    "segmentation's methods": f"{OLD_DEMO} {SEGMENTATION_METHODS}",
    "VQA's methods": f"study=vqa_demo {VQA_METHODS}",
    "segmentation's defaults": f"problem=segmentation datasets.own.root=. {OLD_PROMPTS}",
    "VQA's defaults": "problem=vqa datasets.own.root=. filters.all=[{}]",
    "a script": "problem=script.py",
    "pa_ewc_sensitivity": f"{OLD_DEMO} space=pa_ewc_sensitivity",
    "pa_ewc_tpe": f"{OLD_DEMO} space=pa_ewc_tpe",
    "ecsa_sensitivity": "study=vqa_cpu space=ecsa_sensitivity",
}
REPORT_KEYS = ["scores", "experiment", "sweep", "out", "metric", "split", "settings"]


def settings_of(arguments):
    """What `study.yaml` would hold, by dotted key. A dry run would need the study's data."""
    return dict(flattened(load_study(arguments).resolved))


def flattened(values, prefix=""):
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def released_settings(study):
    settings = {}
    for group in json.loads((RECORDED / "settings.json").read_text()):
        if study in group["studies"]:
            settings |= group["settings"]
    return settings


def is_prose(key):
    return key.endswith("description") or key.startswith("published.differences.")


def holds(today, released):
    """Equal, but for the new keys of a group inside a list, such as a filter's."""
    if isinstance(released, dict) and isinstance(today, dict):
        return all(key in today and holds(today[key], value) for key, value in released.items())
    if isinstance(released, list) and isinstance(today, list):
        return len(today) == len(released) and all(map(holds, today, released))
    return today == released


def differences(today, released):
    return [
        f"{key} was {value!r}, and is {today.get(key, '(gone)')!r}"
        for key, value in released.items()
        if key not in today or not (is_prose(key) or holds(today[key], value))
    ]


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_has_its_released_settings(project, study):
    released = released_settings(study)
    assert {"seeds", "store.path"} <= released.keys()
    assert differences(settings_of(STUDIES[study].split()), released) == []


# Between them, these have every kind of key.
@pytest.mark.parametrize(
    "study", ["segmentation's methods", "seg_paper", "VQA's methods", "vqa_paper", "a script"]
)
def test_each_released_setting_can_be_given_as_an_argument(project, study):
    arguments, released = STUDIES[study].split(), released_settings(study)
    for key, value in released.items():
        if value != "" and not is_prose(key):
            arguments.append(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
    assert differences(settings_of(arguments), released) == []


def test_the_report_has_its_released_keys(monkeypatch, capsys, project):
    def refusal(*keys):
        assert command(monkeypatch, "orchestrator.report", *(f"{key}=x" for key in keys)) == 2
        return capsys.readouterr().err

    # It checks the keys' names first, and only then that these do not go together.
    assert "unknown" in refusal(*REPORT_KEYS, "nonsense")
    assert "unknown" not in refusal(*REPORT_KEYS)


@pytest.mark.parametrize("name", ["sweep", "check", "prepare"])
def test_a_command_reads_the_sweeps_keys(monkeypatch, capsys, project, name):
    assert command(monkeypatch, f"orchestrator.{name}", "--help") == 0
    assert command(monkeypatch, f"orchestrator.{name}", "study=demo", "train.epochs=0") == 2
    assert "train.epochs" in capsys.readouterr().err
