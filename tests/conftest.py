import gc
import os
import shutil
from itertools import count

import pytest
from filelock import FileLock
from hypothesis import settings

from orchestrator.execution import driver
from orchestrator.sweep import main
from tests.shortcuts import leave_out_figures, leave_out_report
from tests.sweeps import REAL_COMMAND, SMALL_DEMO, Swept, run
from tests.toys import isolates_all_but_toys

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

# No test may reach a developer's own cluster or tracking server.
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["OMP_NUM_THREADS"] = "1"  # Tests run side by side, a core each.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (or its workers wait for every other test)
driver.isolates = isolates_all_but_toys
gc.set_threshold(50_000)  # With torch and transformers loaded, a full collection takes a second.


@pytest.fixture
def without_figures(monkeypatch):
    """They would take most of a test's time. `reference` has them."""
    leave_out_figures(monkeypatch.setattr)


@pytest.fixture
def sweep(tmp_path, monkeypatch, capsys, without_figures, request):
    """Runs the command in this process, in an empty folder, each time with a new `out`.

    In a test that is marked `without_report`, only a sweep with `report=True` has one.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    numbers, has_report = count(), not request.node.get_closest_marker("without_report")

    def command(*arguments, out=None, report=has_report):
        out = tmp_path / (out or f"out{next(numbers)}")
        with pytest.MonkeyPatch.context() as meanwhile:
            if not report:
                leave_out_report(meanwhile.setattr)
            status = main([*arguments, f"out={out}"])
        return Swept(status, "".join(capsys.readouterr()), out)

    return command


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The small demo, undisturbed, in one process. Its MLflow database is beside `out`."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "reference"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):  # Made once, however many processes run the tests.
        if not (said := folder / "said").exists():
            swept = run(folder, *SMALL_DEMO, "executor=inline", command=REAL_COMMAND)
            assert swept.status == 0, swept.said
            said.write_text(swept.said)
    return Swept(0, said.read_text(), folder / "out")


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[only_loopback])
        yield browser.new_page(viewport={"width": 1600, "height": 1000})
        browser.close()
