"""What a command opens itself, and what it leaves."""

import json
import sys
import venv
from pathlib import Path

import pytest

from tests.orchestrator.user_code.test_inputs import changed, finals, put

pytestmark = pytest.mark.without_report

SCORE_IS = 'echo "{{\\"score\\": {}}}" > "$3/scores.json"'
FROM_CHECKPOINT = SCORE_IS.format('$(cat "$1/n")')


@pytest.mark.parametrize(
    ("file", "reads"),
    [
        ("mine/conf/config.yaml", "cat conf/config.yaml"),
        ("elsewhere/n", "cd ../elsewhere && sh -c 'cat ?'"),
        ("framework/core.py", "PYTHONPATH=../framework {} -S -c 'import core; print(core.N)'"),
    ],
)
def test_a_file_that_no_command_line_names_counts_once_it_is_opened(project, sweep, file, reads):
    study = project(f'({reads.format(sys.executable)}) > "$4/n"', FROM_CHECKPOINT, tasks=["a"])
    put(file, 51)
    assert finals(sweep(study)) == {51}
    put("mine/plot.py", 1), put("mine/conf/other.yaml", 1)
    assert sweep(study).plan["trainings_to_run"] == 0
    put(file, 191)
    again = sweep(study, "seeds=43,44")
    assert (finals(again), changed(again)) == ({191}, f"the file {file}")


def test_a_file_that_only_the_score_opens_retrains_nothing(project, sweep):
    one_for_all = {"score": "sh all.sh {checkpoint} {out}"}
    study = project(command=one_for_all, tasks=["a", "b"])
    Path("mine/all.sh").write_text('echo "{\\"a\\": $(cat n), \\"b\\": $(cat n)}" > $2/scores.json')
    put("mine/n", 5), sweep(study), put("mine/n", 9)
    again = sweep(study)
    assert (finals(again), again.plan["trainings_to_run"]) == ({9}, 0)


def test_a_variable_that_the_program_reads_counts(project, sweep, monkeypatch):
    study = project('echo "${SIZE:-51}" > "$4/n"', FROM_CHECKPOINT, tasks=["a"])
    assert finals(sweep(study)) == {51}
    monkeypatch.setenv("SIZE", "71")
    assert finals(sweep(study)) == {71}


def test_so_does_one_that_only_the_command_line_names(project, sweep, monkeypatch):
    train = "sh -c 'echo $WIDTH > $0/n' {out} {checkpoint} {task}"
    study = project("", FROM_CHECKPOINT, {"train": train}, tasks=["a"])
    monkeypatch.setenv("WIDTH", "5")
    assert finals(sweep(study)) == {5}
    monkeypatch.setenv("WIDTH", "9")
    assert finals(sweep(study)) == {9}


def test_handing_on_outside_out_stops_the_sweep_and_a_log_does_not(project, sweep):
    study = project('echo "$2" >> train.log; echo "$2" >> buffer; cp buffer "$4"', tasks=["a", "b"])
    stopped = sweep(study)
    assert stopped.status == 2
    assert "one stage writes mine/buffer, and another reads it" in stopped.said
    assert sweep(study, "ignore_changes=mine/buffer").status == 0


def test_links_that_lead_nowhere_or_in_circles_are_left_out(project, sweep):
    study = project('cd "$4"; ln -s gone dangling; ln -s itself itself; ln -s . here')
    assert finals(sweep(study, "orders=a>b>c")) == {2}


def test_a_flood_of_output_loses_its_middle_and_is_stored_once(project, sweep):
    # What is printed in the very moment of a cut goes with the middle, so the last line waits.
    floods = "echo first; yes $(seq 99) | head -c 50000000; sleep 0.5; echo last"
    swept = sweep(project(floods, tasks=["a"]))
    [log] = swept.out.glob("stage-logs/fit-1-a-????????????????????????.log")
    text = log.read_text()
    assert (len(text) <= 20 * 10**6, "first" in text, text.endswith("last\n")) == (True,) * 3
    assert log.samefile(Path("store/stage-logs", log.name))


def test_an_editable_install_counts_by_its_files_and_by_its_folder(project, sweep):
    def install(folder):
        """What `pip install -e` leaves."""
        source = {"url": Path(folder).absolute().as_uri(), "dir_info": {"editable": True}}
        (site / "core-1.dist-info").mkdir(exist_ok=True)
        (site / "core-1.dist-info/direct_url.json").write_text(json.dumps(source))
        (site / "__editable__.core-1.pth").write_text(str(Path(folder).absolute()))

    venv.create("env")
    [site] = Path("env").glob("lib/*/site-packages")
    runs = "../env/bin/python -c 'import core; print(core.N)'"
    study = project(f'{runs} > "$4/n"', FROM_CHECKPOINT, tasks=["a"])
    put("one/core.py", 1), put("two/core.py", 2), install("one")
    assert finals(sweep(study)) == {1}
    put("one/core.py", 11)
    assert finals(sweep(study)) == {11}
    install("two")
    assert "core was editable in one/, and is editable in two/" in sweep(study).said
