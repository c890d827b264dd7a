import json
import time
from types import SimpleNamespace

import pytest
import torch

from orchestrator.execution import checkpoints
from orchestrator.store import Store
from orchestrator.store.heartbeat import SweepStatus
from tests.sweeps import TOY

pytestmark = pytest.mark.without_report


def test_the_deepest_go_first_and_nothing_is_repeated_while_the_working_set_fits(sweep, tmp_path):
    swept = sweep(TOY, "count=4", "methods=plain", "store.max_gb=1.1e-6")
    kept = list((tmp_path / "store" / "checkpoints").iterdir())
    assert 850 < sum(each.stat().st_size for each in kept) <= 1100
    # The last leaf may fit in the room that its parent needed.
    depths = sorted(int(each.name.split("-")[1]) for each in kept)
    assert depths[:3] == [1, 1, 1]
    assert depths.count(4) <= 1
    assert len((tmp_path / "journal").read_text().split()) == swept.plan["trainings"] == 64


def test_resume_checkpoints_count_and_only_the_abandoned_ones_are_removed(sweep, tmp_path):
    arguments = [TOY, "methods=plain", "store.max_gb=1e-5"]
    sweep(*arguments, "count=1")
    store, elsewhere = Store(tmp_path / "store"), tmp_path / "store/sweeps/other.json"
    for key in ("fit-1-x-abandoned", "fit-1-x-running"):
        store.files.write(f"progress/{key}.0.safetensors", bytes(9_500))
    status = SweepStatus("other", "elsewhere", 1, time.time(), "", ["fit-1-x-running"])
    elsewhere.write_text(json.dumps(status._asdict()))

    assert sweep(*arguments).status == 0
    assert [*store.files.entries("progress")] == ["fit-1-x-running.0.safetensors"]
    assert 0 < sum(store.checkpoint_sizes().values()) <= 500


@pytest.mark.parametrize(("seconds_to_save", "wait"), [(1, 300), (20, 1000), (600, 3600)])
def test_a_stage_saves_less_often_where_saving_is_slow(
    tmp_path, monkeypatch, seconds_to_save, wait
):
    (store := Store(tmp_path)).create()
    times = [0, 300, 300 + seconds_to_save]
    times += [times[-1] + wait - 1, times[-1] + wait]
    clock = SimpleNamespace(**{**vars(time), "monotonic": iter(times).__next__})
    monkeypatch.setattr(checkpoints, "time", clock)
    monkeypatch.setattr(checkpoints, "MAX_BYTES_IN_MEMORY", 10)
    saved = checkpoints.StoredResumeCheckpoint(store, "progress/a.0.safetensors", 300)
    saved.save({"weights": torch.arange(9)})
    assert (saved.is_due(), saved.is_due()) == (False, True)
    assert saved.load()["weights"].equal(torch.arange(9))
