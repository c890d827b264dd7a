"""Bad commands, and commands that must be ended."""

import signal
from pathlib import Path

import psutil
import pytest

from tests.sweeps import alive, run, start, wait_until

pytestmark = pytest.mark.without_report

TRAIN = "sh train.sh {checkpoint} {task} {seed} {out}"
HANGS = "setsid sleep 600 & echo $! $$ > ../.pids; mv ../.pids ../pids; sleep 600"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([f"command.train={TRAIN} {{rate}}"], "unknown placeholder {rate}"),
        ([f"command.train=no{TRAIN}"], "runs nosh, and there is no such program"),
        (["command.train=sh gone.sh {checkpoint} {task} {out}"], "no such file"),
        (["command.train=train.sh {checkpoint} {task} {out}"], "Put its interpreter before it"),
        ([f"command.train={TRAIN} > log"], "runs without a shell"),
        (["command.train=sh train.sh {task} {out}"], "needs {checkpoint}"),
        (["command.splits=val,test"], "command.score needs {split}"),
        ([f"command.train={TRAIN} {{space}}"], "rename the placeholder {space}"),
        ([f"command.train={TRAIN} {{data_root}}", "data_root=."], "holds more than data"),
        (["methods=one,two"], "would run the same command"),
        (["comand.metric=x"], "command.metric"),
        (["resources.workers=2", "executor=train"], "a command runs on one worker"),
        (["problem=mine/train.sh"], "problem=command"),
    ],
)
def test_bad_commands_are_refused_before_any_training(project, sweep, arguments, message):
    swept = sweep(project(), *arguments)
    assert (swept.status, message in swept.said) == (2, True), swept.said
    assert not Path("store").exists()


@pytest.mark.parametrize("program", ["print('training')", "import sys; sys.exit('usage')"])
def test_a_program_given_as_a_script_points_to_commands(sweep, program):
    Path("program.py").write_text(program)
    swept = sweep("problem=program.py", "tasks=a,b")
    assert (swept.status, "use problem=command" in swept.said) == (2, True), swept.said


@pytest.mark.parametrize(
    ("after_score", "message"),
    [
        ('rm "$3/scores.json"', "did not write {out}/scores.json"),
        ('echo "score: 1" > "$3/scores.json"', "is not JSON"),
        ("""echo '{"acc": 1}' > "$3/scores.json" """, "Set command.metric to the main one"),
        ("""echo '{"score": "high"}' > "$3/scores.json" """, "is not a number"),
        ("echo no such split; exit 3", "  | no such split"),
    ],
)
def test_a_score_that_never_works_stops_the_sweep_at_once(project, sweep, after_score, message):
    swept = sweep(project(after_score=after_score))
    assert (swept.status, message in swept.said) == (2, True), swept.said
    assert len([*Path("store/checkpoints").iterdir()]) == 1


def test_a_failed_training_names_its_log_and_spares_the_other_orders(project, sweep):
    swept = sweep(project('if [ "$1$2" = b ]; then echo first; echo it broke >&2; exit 3; fi'))
    assert swept.status == 1
    assert "command.train ended with exit status 3: it broke\n  | first\n  | it broke" in swept.said
    assert swept.table("runs").final.notna().sum() == 4
    log = (swept.out / "failures.txt").read_text().partition(": see ")[2].split()[0]
    assert "it broke" in (swept.out / log).read_text()
    assert "left no file in {out}" in sweep(project('rm "$4"/*')).said


def test_a_program_that_is_edited_during_the_sweep_stops_it(project, sweep):
    swept = sweep(project("echo '#' >> train.sh"))
    assert (swept.status, "changed while the sweep ran" in swept.said) == (2, True), swept.said
    assert [*Path("store/checkpoints").iterdir()] == []


def processes():
    return [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]


def test_a_timeout_ends_every_process_of_a_command(project, sweep):
    swept = sweep(project(HANGS), "tasks=a", "timeout=1s")
    assert "longer than the timeout" in swept.said
    assert not any(psutil.pid_exists(int(pid)) for pid in Path("pids").read_text().split())


@pytest.mark.parametrize(
    ("executor", "ending"),
    [
        ("inline", signal.SIGKILL),
        pytest.param("inline", signal.SIGINT, marks=pytest.mark.slow),
        pytest.param("ray", signal.SIGINT, marks=pytest.mark.slow),
        pytest.param("ray", signal.SIGKILL, marks=pytest.mark.slow),
    ],
)
def test_no_process_outlives_the_driver(project, tmp_path, executor, ending):
    driver = start(tmp_path, project(HANGS), "tasks=a", f"executor={executor}")
    try:
        wait_until(Path("pids").exists)
        # A worker that is killed between two commands leaves its folder for the store to remove.
        wait_until(lambda: len([*Path("store/scratch").glob("job-*")]) == 1)
        started = processes()
        driver.send_signal(ending)
        wait_until(lambda: not alive(started), 60)
        driver.communicate(timeout=60)
    finally:
        driver.kill()
    wait_until(lambda: not [*Path("store/scratch").glob("job-*")], 20)


def test_on_ray_the_scores_are_the_same_and_the_output_is_kept(project, sweep, tmp_path):
    study = project(
        'echo "learning $2"; env | grep -c ^RAY_; true',
        command={"train": TRAIN.replace("{task}", "{tasks}")},
        methods=["mine", "individual", "joint"],
        tasks=["a", "b"],
    )
    on_ray = run(tmp_path, study, "executor=ray", "store=on-ray")
    assert on_ray.status == 0, on_ray.said
    assert on_ray.scores == sweep(study).scores
    logs = [file.read_text() for file in on_ray.out.glob("stage-logs/fit-1-a-*")]
    assert any(log.endswith("learning a\n0\n") for log in logs)
