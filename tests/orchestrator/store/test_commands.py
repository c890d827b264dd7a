import subprocess
import sys

import pytest

from orchestrator.execution import worker
from orchestrator.report import provisional
from orchestrator.store import Store, heartbeat
from orchestrator.store.__main__ import main
from tests.sweeps import TOY, environment, wait_until

pytestmark = pytest.mark.without_report


@pytest.fixture
def command(capsys):
    return lambda *arguments: (main(arguments), "".join(capsys.readouterr()))


def test_usage_and_free(sweep, command, tmp_path):
    before, store = sweep(TOY, "methods=plain"), Store(tmp_path / "store")
    assert "15 files" in command("usage")[1].partition("checkpoints")[2].splitlines()[0]
    sizes = store.checkpoint_sizes()
    firsts = {key for key in sizes if key.startswith("fit-")}
    assert command("free", f"keep_gb={(sum(map(sizes.get, firsts)) + 1) / 1e9}")[0] == 0
    assert store.checkpoint_sizes().keys() == firsts
    assert command("free", "prepared=true")[0] == 0
    assert not store.checkpoint_sizes() and not store.files.entries("prepared")

    after = sweep(TOY, "methods=plain")
    assert (after.plan["trainings_to_run"], after.scores) == (0, before.scores)
    assert sweep(TOY).scores == sweep(TOY, "store=fresh").scores


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fre", "Did you mean 'free'"),
        ("free keep=1", "Did you mean 'keep_gb'"),
        ("free keep_gb=-1", "cannot be"),
        ("usage store=absent", "there is no store"),
        ("free store=photos", "is not a store"),
        ("usage store=gs://bucket", "neither a folder nor an s3:// URL"),
    ],
)
def test_a_mistake_is_named(command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos" / "checkpoints").mkdir(parents=True)
    status, said = command(*arguments.split())
    assert (status, message in said) == (2, True), said


def test_what_a_running_sweep_needs_is_spared_and_it_can_be_followed(sweep, command, tmp_path):
    sweep(TOY, "orders=a>b>c")
    store = Store(tmp_path / "store")
    needs = [max(store.checkpoint_sizes())]
    with heartbeat.Heartbeat(store, "other", lambda: ("40% done", needs)):
        assert "a sweep is running" in command("free", "prepared=true")[1]
        sweep(TOY, "store.max_gb=0")
        assert [*store.checkpoint_sizes()] == needs
        command("free")
        assert [*store.checkpoint_sizes()] == needs
        follow = [sys.executable, "-m", "orchestrator.store", "follow"]
        follower = subprocess.Popen(follow, env=environment(tmp_path), stdout=subprocess.PIPE)
        assert follower.stdout.readline().endswith(b": 40% done\n")
    assert follower.communicate(timeout=30)[0].startswith(b"No sweep is running")


def test_one_status_has_the_workers_failures_and_table_of_every_round(sweep, monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.01)
    monkeypatch.setattr(provisional, "MIN_SECONDS", 0.01)
    monkeypatch.setattr(provisional, "REST", 0)
    announce, seen = worker.announce, {}

    def announce_and_look(store, job, key):
        """Each training waits until another terminal could see it."""

        def is_shown():
            [(name, status)] = heartbeat.running(store).items()
            seen[status.progress] = name
            lacks_table = "orders 1 to" not in status.progress and "Provis" not in status.progress
            return (
                f"{key.split('-')[2]} (plain, seed 43), for" in status.progress and not lacks_table
            )

        announce(store, job, key)
        if key.startswith("fit-"):
            wait_until(is_shown, seconds=30)

    monkeypatch.setattr(worker, "announce", announce_and_look)
    swept = sweep(TOY, "methods=plain", "budget=1h", "trouble=raise", "trouble_at=a>b>c")
    assert swept.status == 1, swept.said
    assert len({*seen.values()}) == 1
    assert len({text.split("orders ")[1].split(",")[0] for text in seen}) > 1
    assert all(words in "".join(seen) for words in ("1 of 1 worker", "toy broke", "Provisional"))


@pytest.mark.slow
def test_two_sweeps_share_a_store_at_once(sweep, tmp_path):
    shared = [TOY, "count=4", "pause=0.02", "store.max_gb=1e-6"]
    other = [sys.executable, "-m", "orchestrator.sweep", *shared, "out=other", "care=2"]
    with subprocess.Popen(other, env=environment(tmp_path)) as process:
        wait_until((tmp_path / "journal").exists)
        ours = sweep(*shared)
    assert (ours.status, process.returncode) == (0, 0)
    assert ours.scores == sweep(TOY, "count=4", "store=fresh").scores
    alone = sweep(TOY, "count=4", "store=fresh", "care=2")
    assert (tmp_path / "other" / "scores.csv").read_text() == alone.scores
